"""Detection metrics, by sorting, in linear memory. Rates are fractions.

Scores are arrays, lists or tensors. A trial is accepted if its score is at or above the threshold.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import isotonic_regression

from .errors import InputError, check_range

P_TARGET = 0.01


@dataclass(frozen=True)
class Tally:
    """How many trials of each class, or how much weight, fall in each of B bins. Bins are in order of score.

    An operating point is a place for the threshold: point b is below bin b, and point B above the last.
    """

    targets: np.ndarray  # [B]
    nontargets: np.ndarray  # [B]

    @cached_property
    def rates(self) -> tuple[np.ndarray, np.ndarray]:
        """The miss rate and the false-accept rate at each operating point, each [B + 1]."""
        targets_below = np.concatenate([[0], self.targets.cumsum()])
        nontargets_below = np.concatenate([[0], self.nontargets.cumsum()])
        return targets_below / targets_below[-1], 1 - nontargets_below / nontargets_below[-1]

    @cached_property
    def hull(self) -> "Tally":
        """Bins pooled until the fraction of targets only rises: the ROC's convex hull."""
        sizes = self.targets + self.nontargets
        occupied = sizes > 0
        targets = self.targets[occupied]
        nontargets = self.nontargets[occupied]
        fit = isotonic_regression(targets / sizes[occupied], weights=sizes[occupied])
        first_bins = fit.blocks[:-1]
        return Tally(np.add.reduceat(targets, first_bins), np.add.reduceat(nontargets, first_bins))

    def eer(self) -> tuple[float, int]:
        """The rate at which the ROC crosses miss = false accept, and the nearest operating point."""
        misses, false_accepts = self.rates
        gaps = misses - false_accepts
        after = int(np.argmax(gaps >= 0))
        before = after - 1
        way_back = gaps[after] / (gaps[after] - gaps[before])
        rate = misses[after] + way_back * (misses[before] - misses[after])
        nearest = before if way_back > 0.5 else after
        return float(rate), nearest

    def min_dcf(self, p_target: float = P_TARGET, c_miss: float = 1.0, c_fa: float = 1.0) -> tuple[float, int]:
        """The least normalised detection cost, and its operating point."""
        misses, false_accepts = self.rates
        costs = dcf(misses, false_accepts, p_target, c_miss, c_fa)
        return float(costs.min()), int(costs.argmin())

    def min_cllr(self) -> float:
        """Cllr with each bin of the hull scored by its own likelihood ratio, which is the best calibration."""
        counts = np.stack([self.hull.targets, self.hull.nontargets])
        likelihoods = counts / counts.sum(axis=1, keepdims=True)
        # The floor only keeps an empty bin's bits finite. They are then weighted by 0.
        bits = np.log2(likelihoods.sum(axis=0) / np.maximum(likelihoods, 1e-300))
        return float(0.5 * (likelihoods * bits).sum())


class Ranking:
    """Both classes' scores, sorted, and their `tally`.

    The ROC turns only at target scores. So each distinct one has an odd bin, for the scores that tie with it, and
    the even bins hold the non-target scores between.
    """

    def __init__(self, target_scores: Any, nontarget_scores: Any) -> None:
        self.targets = np.sort(_checked(target_scores, "target"))
        self.nontargets = np.sort(_checked(nontarget_scores, "non-target"))

        edges, n_tied = np.unique(self.targets, return_counts=True)
        target_counts = np.zeros(2 * len(edges) + 1, np.int64)
        target_counts[1::2] = n_tied

        n_below = self.nontargets.searchsorted(edges, "left")
        n_up_to = self.nontargets.searchsorted(edges, "right")
        cumulative = np.stack([n_below, n_up_to], axis=1).ravel()
        nontarget_counts = np.diff(cumulative, prepend=0, append=len(self.nontargets))
        self.tally = Tally(target_counts, nontarget_counts)

    def threshold(self, point: int) -> float:
        """The threshold of one of the tally's operating points: halfway between the scores on either side."""
        rejected = []
        accepted = []
        for scores, counts in ((self.targets, self.tally.targets), (self.nontargets, self.tally.nontargets)):
            n_rejected = counts[:point].sum()
            if n_rejected > 0:
                rejected.append(scores[n_rejected - 1])
            if n_rejected < len(scores):
                accepted.append(scores[n_rejected])
        if not rejected:
            return float(min(accepted) - 1)
        if not accepted:
            return float(max(rejected) + 1)
        halfway = max(rejected) / 2 + min(accepted) / 2
        # Between neighbouring floats, halfway can round down onto the score that is to be rejected.
        return float(max(halfway, np.nextafter(max(rejected), np.inf)))


def eer(target_scores: Any, nontarget_scores: Any) -> tuple[float, float]:
    """The equal error rate, interpolated on the ROC, and its threshold."""
    ranking = Ranking(target_scores, nontarget_scores)
    value, point = ranking.tally.eer()
    return value, ranking.threshold(point)


def rocch_eer(target_scores: Any, nontarget_scores: Any) -> float:
    """The equal error rate on the ROC's convex hull."""
    value, _ = Ranking(target_scores, nontarget_scores).tally.hull.eer()
    return value


def min_dcf(
    target_scores: Any, nontarget_scores: Any, p_target: float = P_TARGET, c_miss: float = 1.0, c_fa: float = 1.0
) -> tuple[float, float]:
    """The least normalised detection cost, and its threshold."""
    check_prior(p_target)
    check_range("c_miss", c_miss, 1e-12)
    check_range("c_fa", c_fa, 1e-12)
    ranking = Ranking(target_scores, nontarget_scores)
    value, point = ranking.tally.min_dcf(p_target, c_miss, c_fa)
    return value, ranking.threshold(point)


def cllr(target_scores: Any, nontarget_scores: Any) -> float:
    """The cost, in bits, of the scores as natural log-likelihood ratios."""
    target_bits = log_loss_bits(_checked(target_scores, "target"))
    nontarget_bits = log_loss_bits(-_checked(nontarget_scores, "non-target"))
    return float(target_bits.mean() + nontarget_bits.mean()) / 2


def min_cllr(target_scores: Any, nontarget_scores: Any) -> float:
    """Cllr after the best calibration that keeps the scores' order."""
    return Ranking(target_scores, nontarget_scores).tally.min_cllr()


def dcf(miss: Any, false_accept: Any, p_target: float = P_TARGET, c_miss: float = 1.0, c_fa: float = 1.0) -> Any:
    """The detection cost, over that of the better of accepting all and rejecting all."""
    miss_weight = c_miss * p_target
    false_accept_weight = c_fa * (1 - p_target)
    cost = miss_weight * miss + false_accept_weight * false_accept
    return cost / min(miss_weight, false_accept_weight)


def bayes_threshold(p_target: float = P_TARGET) -> float:
    """The log-likelihood ratio from which accepting is the cheaper decision, at equal costs."""
    return math.log((1 - p_target) / p_target)


def check_prior(p_target: Any) -> None:
    if not (hasattr(p_target, "__float__") and 1e-12 <= p_target <= 1 - 1e-12):
        raise InputError(f"p_target must be a probability above 0 and below 1, such as 0.05; got {p_target!r}")


def log_loss_bits(log_odds: np.ndarray) -> np.ndarray:
    """log2(1 + exp(-log_odds)), without overflow: the loss when the outcome with these log odds comes true."""
    return (np.log1p(np.exp(-np.abs(log_odds))) - np.minimum(log_odds, 0)) / math.log(2)


def _checked(scores: Any, kind: str) -> np.ndarray:
    """The scores as float64 [N]. Tensors are told by their methods, so that torch need not be imported."""
    if hasattr(scores, "detach"):
        scores = scores.detach().cpu().double()
    values = np.asarray(scores, np.float64).ravel()
    if not len(values):
        raise InputError(f"there are no {kind} trials; metrics need both classes")
    if not np.isfinite(values).all():
        raise InputError(f"{np.count_nonzero(~np.isfinite(values))} {kind} scores are NaN or infinite")
    return values
