"""Figures with 95% intervals, from a bootstrap over speakers.

Trials that share a speaker are not independent, so whole speakers are drawn, on both sides of the trials.
The draws depend on the protocol alone: all systems meet the same ones, which pairs their differences.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from ..metrics import Tally, bayes_threshold, dcf, surprise
from .scores import Protocol, Scores

REPLICATES = 400
# More speakers than this are dealt at random into groups that are drawn whole, which bounds the cost.
MAX_GROUPS = 100
# Replicates see the scores in bins, cut at this many target scores. Point figures are exact.
MAX_EDGES = 200
UNBOUNDED = ("actual_dcf", "cllr")


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    @property
    def verdict(self) -> str:
        """For a difference in a cost."""
        return "better" if self.high < 0 else "worse" if self.low > 0 else "no detectable difference"


@dataclass(frozen=True)
class Measurement:
    """One system on one protocol; the mean over its seeds, if it has several."""

    values: dict[str, np.ndarray]  # each [1 + REPLICATES]: the figure, then its replicates
    protocol: Protocol

    def estimate(self, metric: str) -> Estimate | None:
        """The interval is symmetric in the figure's square root, on which scale error rates vary evenly."""
        if metric not in self.values:
            return None
        value, roots = float(self.values[metric][0]), np.sqrt(self.values[metric].clip(0))
        margin, is_target = self._margin(roots), self.protocol.trials.is_target
        # No resampling shows an error that never happened. This is the exact bound for none in so many trials.
        unseen = 1 - 0.025 ** (1 / np.count_nonzero(is_target != (metric == "false_accept_rate")))
        high = max((roots[0] + margin) ** 2, unseen)
        return Estimate(value, max(0.0, roots[0] - margin) ** 2, high if metric in UNBOUNDED else min(high, 1.0))

    def difference(self, baseline: "Measurement", metric: str) -> Estimate | None:
        if metric not in self.values or metric not in baseline.values:
            return None
        gaps = self.values[metric] - baseline.values[metric]
        margin = self._margin(gaps)
        return Estimate(float(gaps[0]), float(gaps[0] - margin), float(gaps[0] + margin))

    def results(self) -> dict[str, Any]:
        """As results.json has them."""
        n_target = int(self.protocol.trials.is_target.sum())
        estimates = {metric: found for metric in self.values if (found := self.estimate(metric))}
        return (
            {"identification_error": None}
            | {metric: found.value for metric, found in estimates.items()}
            | {"n_target": n_target, "n_nontarget": len(self.protocol.trials.is_target) - n_target}
            | {"n_speakers": _draws(self.protocol).n_speakers}
            | {"intervals": {metric: [found.low, found.high] for metric, found in estimates.items()}}
        )

    def _margin(self, values: np.ndarray) -> float:
        # With few speakers the bootstrap's spread is too small and itself uncertain; hence Student's t.
        count = max(2, min(_draws(self.protocol).n_speakers, MAX_GROUPS))
        return float(stdtrit(count - 1, 0.975) * math.sqrt(count / (count - 1)) * np.nanstd(values[1:]))


def measure(runs: Sequence[Scores]) -> Measurement:
    """`runs` are one system's scores under each seed. Seeds are drawn as well as speakers."""
    each = [_figures(scores) for scores in runs]
    shares = np.random.default_rng(1).multinomial(len(runs), [1 / len(runs)] * len(runs), 1 + REPLICATES).T
    shares[:, 0] = 1
    values = {metric: (shares * [figures[metric] for figures in each]).mean(0) for metric in each[0]}
    return Measurement(values, runs[0].protocol)


class _Draws:
    """Weights for the sample itself, then for each replicate."""

    def __init__(self, protocol: Protocol) -> None:
        random, trials = np.random.default_rng(0), protocol.trials
        tested = np.zeros(len(protocol.speaker_names), bool)
        tested[protocol.test_speakers[trials.tests[trials.is_target]]] = True
        self.n_speakers = int(tested.sum())
        # Speakers with target trials are drawn apart from mere impostors, so that every replicate has some.
        groups, weights = np.empty(len(tested), np.int32), np.empty((REPLICATES, 0))
        for members in filter(len, map(np.flatnonzero, (tested, ~tested))):
            count = min(len(members), MAX_GROUPS)
            groups[members] = weights.shape[1] + random.permutation(len(members)) % count
            weights = np.c_[weights, random.multinomial(count, [1 / count] * count, REPLICATES)]
        self.weights = np.r_[np.ones((1, weights.shape[1])), weights]
        count = weights.shape[1]
        self.test_groups = groups[protocol.test_speakers]
        self.cells = (count * groups[protocol.model_speakers])[trials.models] + self.test_groups[trials.tests]
        pairs = self.weights[:, :, None] * self.weights[:, None, :]
        pairs[:, range(count), range(count)] = self.weights
        self.cell_weights = pairs.reshape(len(pairs), -1)

    def tally(self, cells: np.ndarray, bins: np.ndarray, n_bins: int) -> np.ndarray:
        size = self.cell_weights.shape[1]
        counts = np.bincount(cells * n_bins + bins, minlength=size * n_bins).reshape(size, n_bins)
        used = counts.any(1)
        return self.cell_weights[:, used] @ counts[used].astype(float)

    def total(self, cells: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        return self.cell_weights @ np.bincount(cells, values, self.cell_weights.shape[1])


_draws = lru_cache(maxsize=1)(_Draws)


@np.errstate(invalid="ignore", divide="ignore")
def _figures(scores: Scores) -> dict[str, np.ndarray]:
    draws, is_target, ranking = _draws(scores.protocol), scores.protocol.trials.is_target, scores.ranking
    (target_cells, targets), (other_cells, others) = (
        (draws.cells[m], scores.values[m]) for m in (is_target, ~is_target)
    )
    n_targets, n_others = draws.total(target_cells), draws.total(other_cells)

    def rates(threshold: float) -> tuple[np.ndarray, np.ndarray]:
        misses, false_accepts = target_cells[targets < threshold], other_cells[others >= threshold]
        return draws.total(misses) / n_targets, draws.total(false_accepts) / n_others

    figures = {}
    tests, wrong = scores.identification()
    if len(tests):
        groups, size = draws.test_groups[tests], draws.weights.shape[1]
        errors, counts = (draws.weights @ np.bincount(groups, values, size) for values in (wrong, None))
        figures["identification_error"] = errors / counts

    edges = _edges(ranking.targets)
    binned = (
        draws.tally(c, _bins(edges, s), 2 * len(edges) + 1)[1:]
        for c, s in ((target_cells, targets), (other_cells, others))
    )
    tallies = [ranking.tally, *map(Tally, *binned)]
    columns = np.array(
        [
            (t.eer()[0], t.hull.eer()[0], t.min_dcf()[0], t.min_cllr()) if t.nontargets.any() else [np.nan] * 4
            for t in tallies
        ]
    )
    figures |= dict(zip(("eer", "rocch_eer", "min_dcf", "min_cllr"), columns.T, strict=True))
    bits = (
        draws.total(target_cells, surprise(targets)) / n_targets
        + draws.total(other_cells, surprise(-others)) / n_others
    )
    figures |= {"cllr": bits / 2, "actual_dcf": dcf(*rates(bayes_threshold()))}
    if scores.threshold is not None:
        figures["false_reject_rate"], figures["false_accept_rate"] = rates(scores.threshold)
    return figures


def _edges(targets: np.ndarray) -> np.ndarray:
    """Of sorted target scores, some that are evenly spaced on the DET plot."""
    if len(targets) > MAX_EDGES:
        reach = ndtri(0.5 / len(targets))
        targets = targets[(ndtr(np.linspace(reach, -reach, MAX_EDGES)) * len(targets)).astype(int)]
    return np.unique(targets)


def _bins(edges: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Odd bins hold scores that tie with an edge, and even ones those between."""
    places = edges.searchsorted(scores)
    return 2 * places + (edges.take(places, mode="clip") == scores)
