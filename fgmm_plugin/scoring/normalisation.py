"""Score normalisation: making one threshold fit every speaker and every test.

To add one, subclass `Normalisation` and name it in `NORMALISATIONS`. `--score_norm NAME` then selects it, and
stored models keep it.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..errors import InputError

MIN_DEVIATION = 1e-9


@dataclass(frozen=True)
class Context:
    """What is known beside the scores of U tests against M models. Only what a normalisation needs is sure to be set.

    test_statistics: [U, 1, S], the `statistics` of each test's scores against the cohort's models.
    model_statistics: [M, S], the `statistics` of each model's scores on the cohort's speech.
    lengths: [U], each test's number of frames.
    is_absent: [U, M], the models that a test is to be scored as if they were not enrolled.
    """

    test_statistics: Tensor
    model_statistics: Tensor
    lengths: Tensor
    is_absent: Tensor


class Normalisation:
    """Leaves scores as they are. Subclasses say what they need, and override `__call__` and perhaps `statistics`.

    top: the `cohort_top` setting, for those that use only the nearest of the cohort.
    """

    needs_cohort_models = False  # for `Context.test_statistics`
    needs_cohort_speech = False  # for `Context.model_statistics`
    is_closed_set = False  # whether a score depends on the other enrolled speakers

    def __init__(self, top: int) -> None:
        self.top = top

    def statistics(self, cohort_scores: Tensor) -> Tensor:
        """[N, cohort] -> [N, S]; here the mean and standard deviation. NaN marks a score that must not count."""
        mean = cohort_scores.nanmean(1, keepdim=True)
        deviation = (cohort_scores - mean).square().nanmean(1, keepdim=True).sqrt()
        return torch.cat([mean, deviation.clamp(min=MIN_DEVIATION)], 1)

    def __call__(self, scores: Tensor, context: Context) -> Tensor:
        """[U, M] -> [U, M]."""
        return scores


class ZNorm(Normalisation):
    """Standardises by the model's scores on impostors' speech."""

    needs_cohort_speech = True

    def __call__(self, scores: Tensor, context: Context) -> Tensor:
        return standardise(scores, context.model_statistics)


class TNorm(Normalisation):
    """Standardises by the test's scores against impostors' models."""

    needs_cohort_models = True

    def __call__(self, scores: Tensor, context: Context) -> Tensor:
        return standardise(scores, context.test_statistics)


class SNorm(Normalisation):
    """The mean of T-norm and Z-norm."""

    needs_cohort_models = True
    needs_cohort_speech = True

    def __call__(self, scores: Tensor, context: Context) -> Tensor:
        by_test = standardise(scores, context.test_statistics)
        by_model = standardise(scores, context.model_statistics)
        return (by_test + by_model) / 2


class AdaptiveSNorm(SNorm):
    """S-norm over the `top` highest cohort scores."""

    def statistics(self, cohort_scores: Tensor) -> Tensor:
        count = min(self.top, cohort_scores.shape[1])
        highest = cohort_scores.nan_to_num(nan=-torch.inf).topk(count).values
        return super().statistics(highest.where(highest.isfinite(), torch.nan))


class Posterior(Normalisation):
    """Matsui and Furui: (log p(X | claimed) - log sum p(X | other speakers)) / frames. It needs no cohort.

    With the claimant in the sum the order is the same, but the values saturate at 0.
    """

    is_closed_set = True

    def __call__(self, scores: Tensor, context: Context) -> Tensor:
        n_models = scores.shape[1]
        if n_models < 2:
            raise InputError(
                "this system scores speakers against each other, so at least two must be enrolled; "
                "enrol another, or train with background speakers"
            )
        lengths = context.lengths.to(scores)[:, None]
        log_likelihoods = scores * lengths
        others = log_likelihoods
        if n_models > 2:  # of two, neither can be spared
            others = log_likelihoods.masked_fill(context.is_absent, -torch.inf)
        return (log_likelihoods - _log_sum_of_others(others)) / lengths


NORMALISATIONS: dict[str, type[Normalisation]] = {
    "none": Normalisation,
    "posterior": Posterior,
    "z": ZNorm,
    "t": TNorm,
    "s": SNorm,
    "as": AdaptiveSNorm,
}


def standardise(scores: Tensor, statistics: Tensor) -> Tensor:
    """(scores - mean) / deviation, where `statistics` [..., 2] holds the two and broadcasts against `scores`."""
    return (scores - statistics[..., 0]) / statistics[..., 1]


def _log_sum_of_others(log_values: Tensor) -> Tensor:
    """[U, M] -> for each column, the log-sum-exp of the other columns. Subtracting it from the total would cancel."""
    nothing = log_values.new_full((len(log_values), 1), -torch.inf)
    to_the_left = torch.cat([nothing, log_values[:, :-1]], 1).logcumsumexp(1)
    to_the_right = torch.cat([nothing, log_values[:, 1:].flip(1)], 1).logcumsumexp(1).flip(1)
    return to_the_left.logaddexp(to_the_right)
