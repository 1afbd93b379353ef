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
    """How many trials of each class, or how much weight, fall in each bin. Bins are in order of score."""

    targets: np.ndarray
    nontargets: np.ndarray

    @cached_property
    def rates(self) -> tuple[np.ndarray, np.ndarray]:
        """Miss and false-accept rates with the threshold below each bin, then above the last."""
        below, passed = (np.concatenate([[0], counts.cumsum()]) for counts in (self.targets, self.nontargets))
        return below / below[-1], 1 - passed / passed[-1]

    @cached_property
    def hull(self) -> "Tally":
        """Bins pooled until the share of targets only rises: the ROC's convex hull."""
        sizes = self.targets + self.nontargets
        kept = sizes > 0
        starts = isotonic_regression(self.targets[kept] / sizes[kept], weights=sizes[kept]).blocks[:-1]
        return Tally(*(np.add.reduceat(counts[kept], starts) for counts in (self.targets, self.nontargets)))

    def eer(self) -> tuple[float, int]:
        """Where the ROC crosses miss = false accept, and the nearest of `rates`."""
        misses, false_accepts = self.rates
        gaps = misses - false_accepts
        after = int(np.argmax(gaps >= 0))
        share = gaps[after] / (gaps[after] - gaps[after - 1])
        return float(misses[after] + share * (misses[after - 1] - misses[after])), after - int(share > 0.5)

    def min_dcf(self, p_target: float = P_TARGET, c_miss: float = 1.0, c_fa: float = 1.0) -> tuple[float, int]:
        costs = dcf(*self.rates, p_target, c_miss, c_fa)
        return float(costs.min()), int(costs.argmin())

    def min_cllr(self) -> float:
        shares = np.stack([counts / counts.sum() for counts in (self.hull.targets, self.hull.nontargets)])
        return float(0.5 * (shares * np.log2(shares.sum(0) / np.maximum(shares, 1e-300))).sum())


class Ranking:
    """Both classes' scores, sorted. The ROC turns only at target scores, so those are the bins' edges."""

    def __init__(self, target_scores: Any, nontarget_scores: Any) -> None:
        self.targets = np.sort(_checked(target_scores, "target"))
        self.nontargets = np.sort(_checked(nontarget_scores, "non-target"))
        edges, counts = np.unique(self.targets, return_counts=True)
        sides = np.stack([self.nontargets.searchsorted(edges, side) for side in ("left", "right")], 1)
        targets = np.zeros(2 * len(edges) + 1, np.int64)
        targets[1::2] = counts
        self.tally = Tally(targets, np.diff(sides.ravel(), prepend=0, append=len(self.nontargets)))

    def threshold(self, point: int) -> float:
        """Halfway between the scores on either side of one of the tally's `rates`."""
        cuts = [
            (self.targets, self.tally.targets[:point].sum()),
            (self.nontargets, self.tally.nontargets[:point].sum()),
        ]
        below = [scores[count - 1] for scores, count in cuts if count]
        above = [scores[count] for scores, count in cuts if count < len(scores)]
        if not below or not above:
            return float(min(above) - 1 if above else max(below) + 1)
        return float(max(max(below) / 2 + min(above) / 2, np.nextafter(max(below), np.inf)))


def eer(target_scores: Any, nontarget_scores: Any) -> tuple[float, float]:
    """The equal error rate, interpolated on the ROC, and its threshold."""
    ranking = Ranking(target_scores, nontarget_scores)
    value, point = ranking.tally.eer()
    return value, ranking.threshold(point)


def rocch_eer(target_scores: Any, nontarget_scores: Any) -> float:
    """The equal error rate on the ROC's convex hull."""
    return Ranking(target_scores, nontarget_scores).tally.hull.eer()[0]


def min_dcf(
    target_scores: Any, nontarget_scores: Any, p_target: float = P_TARGET, c_miss: float = 1.0, c_fa: float = 1.0
) -> tuple[float, float]:
    """The least normalised detection cost, and its threshold."""
    check_range("p_target", p_target, 1e-12, 1 - 1e-12)
    check_range("c_miss", c_miss, 1e-12)
    check_range("c_fa", c_fa, 1e-12)
    ranking = Ranking(target_scores, nontarget_scores)
    value, point = ranking.tally.min_dcf(p_target, c_miss, c_fa)
    return value, ranking.threshold(point)


def cllr(target_scores: Any, nontarget_scores: Any) -> float:
    """The cost, in bits, of the scores as natural log-likelihood ratios."""
    targets, nontargets = _checked(target_scores, "target"), _checked(nontarget_scores, "non-target")
    return float(surprise(targets).mean() + surprise(-nontargets).mean()) / 2


def min_cllr(target_scores: Any, nontarget_scores: Any) -> float:
    """Cllr after the best calibration that keeps the scores' order."""
    return Ranking(target_scores, nontarget_scores).tally.min_cllr()


def dcf(miss: Any, false_accept: Any, p_target: float = P_TARGET, c_miss: float = 1.0, c_fa: float = 1.0) -> Any:
    """The detection cost, over that of the better of accepting all and rejecting all."""
    on_miss, on_false_accept = c_miss * p_target, c_fa * (1 - p_target)
    return (on_miss * miss + on_false_accept * false_accept) / min(on_miss, on_false_accept)


def bayes_threshold(p_target: float = P_TARGET) -> float:
    return math.log((1 - p_target) / p_target)


def surprise(log_odds: np.ndarray) -> np.ndarray:
    """Bits, when the outcome that had these log odds comes true."""
    return (np.log1p(np.exp(-np.abs(log_odds))) - np.minimum(log_odds, 0)) / math.log(2)


def _checked(scores: Any, kind: str) -> np.ndarray:
    if hasattr(scores, "detach"):
        scores = scores.detach().cpu().double()
    values = np.asarray(scores, np.float64).ravel()
    if not len(values):
        raise InputError(f"there are no {kind} trials; metrics need both classes")
    if not np.isfinite(values).all():
        raise InputError(f"{np.count_nonzero(~np.isfinite(values))} {kind} scores are NaN or infinite")
    return values
