"""Scores into log-likelihood ratios, and the threshold for a stated false-accept rate."""

import math

import torch
from torch import Tensor

from ..errors import check_choice, check_range
from ..runtime.stateful import Stateful
from .glm import GLM

# This top share of the non-target scores is modelled as exponential. That is close to a Gaussian's tail
# at 1% and errs high beyond, where few development trials could tell.
TAIL = 0.1
# The mean excess of a Gaussian's top tenth, in standard deviations.
GAUSSIAN_TAIL_SCALE = 0.473
MIN_GROUP_TRIALS = 100


class Calibration(Stateful):
    """threshold_rule: "false_accept_rate", or "mean" for the papers' mean of the development scores.

    by_length: slope and offset follow the test's seconds of speech, within the range seen in development.
    """

    span: Tensor  # [2]: a short and a long development test, in log seconds
    tails: Tensor  # [1 + groups, 2]: where the tail starts and its scale, for all non-target trials and for each group
    mean: Tensor

    def __init__(
        self, false_accept_rate: float = 0.01, threshold_rule: str = "false_accept_rate", by_length: bool = True
    ) -> None:
        super().__init__()
        check_rate(false_accept_rate)
        check_choice("threshold_rule", threshold_rule, ("false_accept_rate", "mean"))
        self.false_accept_rate = false_accept_rate
        self.threshold_rule = threshold_rule
        self.by_length = by_length
        self.glm = GLM()
        self.declare("span", "tails", "mean")

    def forward(self, scores: Tensor, seconds: Tensor) -> Tensor:
        """Normalised scores [...] of tests with `seconds` [...] of speech -> log-likelihood ratios [...]."""
        return self.glm(scores[..., None], self._position(seconds))

    def inverse(self, ratio: float, seconds: float) -> float:
        """The normalised score that gives this log-likelihood ratio."""
        offset, at_one = self(torch.tensor([0.0, 1.0]), torch.tensor(seconds)).tolist()
        return (ratio - offset) / (at_one - offset)

    def fit(self, scores: Tensor, is_target: Tensor, seconds: Tensor, groups: Tensor) -> None:
        """On development trials, all [N]. The threshold must hold in each of the numbered `groups` by itself."""
        log_seconds = seconds.double().log().sort().values
        outliers = len(seconds) // 20
        self.span = log_seconds[[outliers, -1 - outliers]]
        self.glm.fit(scores[:, None], is_target, self._position(seconds))

        ratios = self(scores, seconds)
        tails = [_fit_tail(ratios[~is_target])]
        for group in groups.unique():
            nontargets = ratios[~is_target & (groups == group)]
            if len(nontargets) >= MIN_GROUP_TRIALS:
                tails.append(_fit_tail(nontargets))
        self.tails = torch.stack(tails)
        self.mean = ratios.mean()

    def pass_through(self, earlier: "Calibration") -> None:
        """In place of `fit`, for scores that `earlier` has calibrated: keep them, and take over its thresholds."""
        self.span = torch.zeros(2)
        self.tails = earlier.tails.clone()
        self.mean = earlier.mean.clone()

    def aims_at_rate(self, false_accept_rate: float | None) -> bool:
        """Whether `threshold` promises a rate: the papers' rule doesn't, unless the call names one."""
        return self.threshold_rule != "mean" or false_accept_rate is not None

    def threshold(self, false_accept_rate: float | None = None, models: int = 1) -> float:
        """For the best of `models` scores, each gets its share of the rate, so false alarms don't add up."""
        starts, scales = self.tails.T
        if not self.aims_at_rate(false_accept_rate):
            return float(self.mean + scales.max() * math.log(models))
        if false_accept_rate is None:
            false_accept_rate = self.false_accept_rate
        check_rate(false_accept_rate)
        thresholds = starts + scales * math.log(TAIL * models / false_accept_rate)
        return float(thresholds.max())

    @property
    def impostor_deviation(self) -> float:
        """The spread of the non-target log-likelihood ratios, as their tail shows it."""
        return float(self.tails[0, 1]) / GAUSSIAN_TAIL_SCALE

    def _position(self, seconds: Tensor) -> Tensor | float:
        """0 for the short end of `span` and 1 for the long end."""
        short, long = self.span.tolist()
        if not self.by_length or long <= short:
            return 0.0
        return ((seconds.double().log() - short) / (long - short)).clamp(0, 1)


def check_rate(false_accept_rate: float) -> None:
    check_range("false_accept_rate, a fraction,", false_accept_rate, 1e-9, 0.5)


def _fit_tail(scores: Tensor) -> Tensor:
    """[N] -> where the top `TAIL` of them starts, and their mean excess over that."""
    n_above = min(len(scores) - 1, max(3, round(TAIL * len(scores))))
    highest = scores.topk(n_above + 1).values
    start = highest[-1]
    scale = (highest[:-1] - start).sum() / max(1, n_above)
    return torch.stack([start, scale])
