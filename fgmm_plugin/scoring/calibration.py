"""Scores into log-likelihood ratios, and the threshold for a stated false-accept rate."""

import math

import torch
from torch import Tensor

from ..errors import check_choice, check_range
from ..runtime.stateful import Stateful
from .glm import GLM

# The tail of the non-target scores above this share is modelled as exponential. That is close to a Gaussian's
# at 1% and errs high beyond, where few development trials could tell.
TAIL = 0.1
MIN_GROUP = 100


class Calibration(Stateful):
    """threshold_rule: "false_accept_rate", or "mean" for the papers' mean of the development scores.

    by_length: slope and offset follow the test's seconds of speech, within the range seen in development.
    """

    span: Tensor  # the shortest and longest development test, in log seconds
    tails: Tensor  # [group, 2]: where each group's tail starts, and its scale
    mean: Tensor

    def __init__(
        self, false_accept_rate: float = 0.01, threshold_rule: str = "false_accept_rate", by_length: bool = True
    ) -> None:
        super().__init__()
        check_rate(false_accept_rate)
        check_choice("threshold_rule", threshold_rule, ("false_accept_rate", "mean"))
        self.false_accept_rate, self.threshold_rule, self.by_length = (false_accept_rate, threshold_rule, by_length)
        self.glm = GLM()
        self.declare("span", "tails", "mean")

    def forward(self, scores: Tensor, seconds: Tensor) -> Tensor:
        return self.glm(scores[..., None], self._position(seconds))

    def fit(self, scores: Tensor, is_target: Tensor, seconds: Tensor, groups: Tensor) -> None:
        """On development trials [N]. The threshold must hold in each of the `groups` of trials by itself."""
        self.span = seconds.double().log().sort().values[[len(seconds) // 20, -1 - len(seconds) // 20]]
        self.glm.fit(scores[:, None], is_target, self._position(seconds))
        ratios = self(scores, seconds)
        parts = [ratios[~is_target & (groups == group)] for group in groups.unique()]
        self.tails = torch.stack(
            [_tail(part) for part in [ratios[~is_target], *(p for p in parts if len(p) >= MIN_GROUP)]]
        )
        self.mean = ratios.mean()

    def threshold(self, false_accept_rate: float | None = None, models: int = 1) -> float:
        """For the best of `models` scores, each gets its share of the rate, so false alarms don't add up."""
        if false_accept_rate is not None:
            check_rate(false_accept_rate)
        start, scale = self.tails.T
        if self.threshold_rule == "mean" and false_accept_rate is None:
            return float(self.mean + scale.max() * math.log(models))
        return float((start + scale * math.log(TAIL * models / (false_accept_rate or self.false_accept_rate))).max())

    def _position(self, seconds: Tensor) -> Tensor | float:
        low, high = self.span.tolist()
        return ((seconds.double().log() - low) / (high - low)).clamp(0, 1) if self.by_length and high > low else 0.0


def check_rate(false_accept_rate: float) -> None:
    check_range("false_accept_rate, a fraction,", false_accept_rate, 1e-9, 0.5)


def _tail(scores: Tensor) -> Tensor:
    top = scores.topk(min(len(scores), max(3, round(TAIL * len(scores))) + 1)).values
    return torch.stack([top[-1], (top[:-1] - top[-1]).sum() / max(1, len(top) - 1)])
