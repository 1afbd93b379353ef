"""The GLM over a back-end's bounds, then score normalisation."""

import torch
from torch import Tensor

from ..errors import InputError, check_choice, check_range
from ..runtime.stateful import Stateful
from .glm import GLM

NORMS = ("none", "posterior", "z", "t", "s", "as")
BOUNDS_SHRINK = 0.01


class Scorer(Stateful):
    """score_norm: "t" standardises a score by the test's scores against cohort models, "z" by the model's
    scores on cohort speech, "s" averages the two, and "as" is "s" over the `top` highest cohort scores.
    "posterior" (Matsui and Furui) needs no cohort, but presumes that the speaker is among the models.
    """

    def __init__(self, score_norm: str = "none", top: int = 50) -> None:
        super().__init__()
        check_choice("score_norm", score_norm, NORMS)
        check_range("cohort_top", top, 2, whole=True)
        self.score_norm, self.top, self.glm = score_norm, top, GLM()

    @property
    def uses_cohort_models(self) -> bool:
        return self.score_norm in ("t", "s", "as")

    @property
    def uses_cohort_speech(self) -> bool:
        return self.score_norm in ("z", "s", "as")

    def fit(self, scores: Tensor, is_target: Tensor) -> float:
        """Weigh the bounds on development trials, [U, M, k] and [U, M]. Returns their Cllr."""
        # What shifts all of one test's scores is normalisation's to remove, not the GLM's.
        centred = scores - scores.mean(1, keepdim=True)
        loss = self.glm.fit(centred.flatten(0, 1), is_target.flatten(), shrink=BOUNDS_SHRINK)
        self.glm.weights /= self.glm.weights.sum(1, keepdim=True)
        self.glm.bias.zero_()
        return loss

    def moments(self, cohort_scores: Tensor, leave_out: Tensor | None = None) -> Tensor:
        """Scores against the cohort [N, cohort, k] -> their mean and standard deviation [N, 2]."""
        scores = self.glm(cohort_scores)
        if leave_out is not None:
            scores = scores.masked_fill(leave_out, -torch.inf)
        if self.score_norm == "as":
            scores = scores.topk(min(self.top, scores.shape[1])).values
        scores = scores.where(scores.isfinite(), torch.nan)
        mean = scores.nanmean(1, keepdim=True)
        return torch.cat([mean, (scores - mean).square().nanmean(1, keepdim=True).sqrt().clamp(min=1e-9)], 1)

    def standardise(self, scores: Tensor, test_moments: Tensor | None, model_moments: Tensor | None) -> Tensor:
        """Reduced scores [...], and moments [..., 2] that broadcast against them."""
        sides = [test_moments] * self.uses_cohort_models + [model_moments] * self.uses_cohort_speech
        total = torch.zeros_like(scores) if sides else scores
        for side in sides:
            if side is None:
                raise InputError(f"score_norm={self.score_norm!r} needs scores against a cohort")
            total += (scores - side[..., 0]) / side[..., 1] / len(sides)
        return total

    def forward(
        self,
        scores: Tensor,
        test_cohort: Tensor | None = None,
        model_cohort: Tensor | None = None,
        lengths: Tensor | None = None,
    ) -> Tensor:
        """A back-end's scores [U, M, k] -> [U, M].

        test_cohort: the tests against cohort models, [U, N, k]. model_cohort: cohort speech against the
        models, [N, M, k]. lengths: each test's number of frames, for "posterior".
        """
        reduced = self.glm(scores)
        if self.score_norm == "posterior":
            return matsui_furui(reduced, reduced.new_ones(len(reduced)) if lengths is None else lengths)
        test_moments = None if test_cohort is None else self.moments(test_cohort)[:, None]
        model_moments = None if model_cohort is None else self.moments(model_cohort.transpose(0, 1))
        return self.standardise(reduced, test_moments, model_moments)


def matsui_furui(scores: Tensor, lengths: Tensor, absent: Tensor | None = None) -> Tensor:
    """log p(X | claimed) - log sum p(X | other speakers), a frame, from mean frame scores [U, M].

    With the claimant in the sum the order is the same, but the values saturate at 0.
    `absent` [U, M] marks speakers to leave out of the sum, as if they had never been enrolled.
    """
    if scores.shape[1] < 2:
        raise InputError("score_norm 'posterior' compares speakers with each other, so at least two must be enrolled")
    lengths = lengths.to(scores)[:, None]
    totals = scores * lengths
    rivals = totals.masked_fill(absent, -torch.inf) if absent is not None and scores.shape[1] > 2 else totals
    edge = totals.new_full((len(totals), 1), -torch.inf)
    before = torch.cat([edge, rivals[:, :-1]], 1).logcumsumexp(1)
    after = torch.cat([edge, rivals[:, 1:].flip(1)], 1).logcumsumexp(1).flip(1)
    return (totals - before.logaddexp(after)) / lengths
