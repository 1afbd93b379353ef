"""Metrics on a sample of speakers and on bootstrap replicates of it.

Trials that share a speaker are not independent, so whole speakers are drawn, on both sides of the trials.
The draws depend on the trials alone: all systems meet the same ones, which pairs their differences.

Arrays of shape [1 + R] hold a figure on the sample itself, then on each of the R replicates.
"""

from functools import lru_cache

import numpy as np
from scipy.special import ndtr, ndtri

from ..data.trials import Trials
from ..metrics import Tally, bayes_threshold, dcf, log_loss_bits
from .scores import Scores

REPLICATES = 400
# More speakers than this are dealt at random into groups that are drawn whole, which bounds the cost.
MAX_GROUPS = 100
# Replicates see the scores in bins, cut at this many target scores. Figures on the sample itself are exact.
MAX_EDGES = 200
RANKING_METRICS = ("eer", "rocch_eer", "min_dcf", "min_cllr")


class SpeakerDraws:
    """How often each of G groups of speakers is drawn. A cell is a model's group paired with a test's.

    n_speakers: how many speakers have target trials.
    sample_size: how many independent groups the figures rest on.
    group_weights: [1 + R, G].  test_groups: each test's group, [U].
    cell_weights: [1 + R, G * G].  cells: each trial's cell, [N].
    """

    def __init__(self, trials: Trials) -> None:
        has_targets = np.zeros(len(trials.speaker_names), bool)
        has_targets[trials.test_speakers[trials.tests[trials.is_target]]] = True
        self.n_speakers = int(has_targets.sum())

        # Speakers with target trials are drawn apart from mere impostors, so that every replicate has some.
        strata = [np.flatnonzero(has_targets), np.flatnonzero(~has_targets)]
        test_speakers = trials.test_speakers.copy()
        sample_size = self.n_speakers
        if self.n_speakers == 1:
            # Every draw would be that speaker. Their tests are drawn instead, as if each were another speaker.
            own_tests = has_targets[test_speakers]
            stand_ins = len(has_targets) + np.arange(own_tests.sum())
            test_speakers[own_tests] = stand_ins
            sample_size = min(len(stand_ins), len(strata[1]))
            strata.append(stand_ins)
        self.sample_size = max(2, min(sample_size, MAX_GROUPS))

        groups, self.group_weights = _draw_groups(strata)
        n_groups = self.group_weights.shape[1]
        self.test_groups = groups[test_speakers]
        first_cells = n_groups * groups[trials.model_speakers]
        self.cells = first_cells[trials.models] + self.test_groups[trials.tests]

        # A speaker who is drawn twice meets each other speaker twice as often, and has twice the target trials.
        pair_weights = self.group_weights[:, :, None] * self.group_weights[:, None, :]
        diagonal = np.arange(n_groups)
        pair_weights[:, diagonal, diagonal] = self.group_weights
        self.cell_weights = pair_weights.reshape(1 + REPLICATES, -1)

    def total(self, cells: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        """The weighted count of the trials in `cells`, or the weighted sum of their `values`: [1 + R]."""
        n_cells = self.cell_weights.shape[1]
        return self.cell_weights @ np.bincount(cells, values, n_cells)

    def histogram(self, cells: np.ndarray, bins: np.ndarray, n_bins: int) -> np.ndarray:
        """The weighted count of trials in each bin, [1 + R, n_bins], from each trial's cell and bin."""
        n_cells = self.cell_weights.shape[1]
        counts = np.bincount(cells * n_bins + bins, minlength=n_cells * n_bins).reshape(n_cells, n_bins)
        occupied = counts.any(axis=1)
        return self.cell_weights[:, occupied] @ counts[occupied].astype(float)


@lru_cache(maxsize=1)
def speaker_draws(trials: Trials) -> SpeakerDraws:
    """The draws for these trials, made once for all the systems that are scored on them."""
    return SpeakerDraws(trials)


def _draw_groups(strata: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each speaker's group [S] and the groups' weights [1 + R, G]. The speakers of a stratum are drawn together."""
    random = np.random.default_rng(0)
    groups = np.empty(sum(map(len, strata)), np.int32)
    times_drawn = np.empty((REPLICATES, 0))
    for stratum in strata:
        n_speakers = len(stratum)
        if n_speakers == 0:
            continue
        n_groups = min(n_speakers, MAX_GROUPS)
        first_group = times_drawn.shape[1]
        groups[stratum] = first_group + random.permutation(n_speakers) % n_groups
        draws = random.multinomial(n_groups, np.full(n_groups, 1 / n_groups), REPLICATES)
        times_drawn = np.hstack([times_drawn, draws])
    once_each = np.ones(times_drawn.shape[1])
    return groups, np.vstack([once_each, times_drawn])


class _TrialClass:
    """The target trials, or the non-target ones, under the draws."""

    def __init__(self, scores: Scores, members: np.ndarray) -> None:
        self.draws = speaker_draws(scores.trials)
        self.cells = self.draws.cells[members]
        self.scores = scores.values[members]
        self.count = self.draws.total(self.cells)

    def fraction(self, chosen: np.ndarray) -> np.ndarray:
        return self.draws.total(self.cells[chosen]) / self.count

    def mean(self, values: np.ndarray) -> np.ndarray:
        return self.draws.total(self.cells, values) / self.count

    def histogram(self, edges: np.ndarray) -> np.ndarray:
        """[1 + R, 2 * edges + 1]. Odd bins hold scores that tie with an edge, and even ones those between."""
        places = edges.searchsorted(self.scores)
        ties = edges.take(places, mode="clip") == self.scores
        return self.draws.histogram(self.cells, 2 * places + ties, 2 * len(edges) + 1)


@np.errstate(invalid="ignore", divide="ignore")
def replicate_metrics(scores: Scores, p_target: float) -> dict[str, np.ndarray]:
    """Each metric that these scores allow, [1 + R]; NaN in a replicate that lacks the trials for it."""
    targets = _TrialClass(scores, scores.trials.is_target)
    nontargets = _TrialClass(scores, ~scores.trials.is_target)

    def error_rates(is_accepted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        is_target = scores.trials.is_target
        return targets.fraction(~is_accepted[is_target]), nontargets.fraction(is_accepted[~is_target])

    metrics = _identification_metrics(scores) | _ranking_metrics(scores, targets, nontargets, p_target)
    target_bits = targets.mean(log_loss_bits(targets.scores))
    nontarget_bits = nontargets.mean(log_loss_bits(-nontargets.scores))
    metrics["cllr"] = (target_bits + nontarget_bits) / 2
    metrics["actual_dcf"] = dcf(*error_rates(scores.values >= bayes_threshold(p_target)), p_target)
    if scores.is_accepted is not None:
        metrics["false_reject_rate"], metrics["false_accept_rate"] = error_rates(scores.is_accepted)
    return metrics


def _identification_metrics(scores: Scores) -> dict[str, np.ndarray]:
    tests, is_wrong = scores.identification()
    if len(tests) == 0:
        return {}
    draws = speaker_draws(scores.trials)
    groups = draws.test_groups[tests]
    n_groups = draws.group_weights.shape[1]
    n_errors = draws.group_weights @ np.bincount(groups, is_wrong, n_groups)
    n_tests = draws.group_weights @ np.bincount(groups, minlength=n_groups)
    return {"identification_error": n_errors / n_tests}


def _ranking_metrics(
    scores: Scores, targets: _TrialClass, nontargets: _TrialClass, p_target: float
) -> dict[str, np.ndarray]:
    """The metrics that depend only on the order of the scores."""
    edges = _bin_edges(scores.ranking.targets)
    replicates = map(Tally, targets.histogram(edges)[1:], nontargets.histogram(edges)[1:])
    metrics = {name: np.full(1 + REPLICATES, np.nan) for name in RANKING_METRICS}
    for index, tally in enumerate([scores.ranking.tally, *replicates]):
        if tally.nontargets.any():
            metrics["eer"][index], _ = tally.eer()
            metrics["rocch_eer"][index], _ = tally.hull.eer()
            metrics["min_dcf"][index], _ = tally.min_dcf(p_target)
            metrics["min_cllr"][index] = tally.min_cllr()
    return metrics


def _bin_edges(sorted_targets: np.ndarray) -> np.ndarray:
    """Of the target scores, at most MAX_EDGES that are evenly spaced on the DET plot."""
    n_targets = len(sorted_targets)
    if n_targets <= MAX_EDGES:
        return np.unique(sorted_targets)
    lowest_probit = ndtri(0.5 / n_targets)
    miss_rates = ndtr(np.linspace(lowest_probit, -lowest_probit, MAX_EDGES))
    return np.unique(sorted_targets[(miss_rates * n_targets).astype(int)])
