"""Scores on trials, and what identification makes of them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ..data.trial_lists import read_score_file, read_scores_for, write_score_file
from ..data.trials import Trials
from ..metrics import Ranking

# Chance is 0.5, and small sets of trials stray from it.
REVERSED_EER = 0.6


@dataclass(frozen=True, eq=False)
class Scores:
    """One system's scores, `values` [N], on N trials.

    `threshold` is the system's own, set before it saw these trials, and `is_accepted` [N] holds its decisions. A score
    file has neither.
    """

    trials: Trials
    values: np.ndarray
    threshold: float | None = None
    is_accepted: np.ndarray | None = None

    @cached_property
    def ranking(self) -> Ranking:
        """The target and non-target scores, sorted once for all metrics."""
        is_target = self.trials.is_target
        return Ranking(self.values[is_target], self.values[~is_target])

    @cached_property
    def best(self) -> np.ndarray:
        """Each test's best non-target and best target score, [U, 2]; -inf where it has none."""
        best = np.full(2 * len(self.trials.test_names), -np.inf)
        np.maximum.at(best, 2 * self.trials.tests + self.trials.is_target, self.values)
        return best.reshape(-1, 2)

    def identification(self) -> tuple[np.ndarray, np.ndarray]:
        """The indices [K] of tests that meet both their own speaker and another, and which go wrong, [K].

        A tie is wrong.
        """
        tests = np.flatnonzero(np.isfinite(self.best).all(axis=1))
        best_nontarget, best_target = self.best[tests].T
        return tests, best_nontarget >= best_target

    def confusions(self) -> np.ndarray:
        """For each of the K tests that went to one wrong speaker: the true speaker and that one, [K, 2]."""
        trials = self.trials
        n_tests = len(trials.test_names)
        tests, is_wrong = self.identification()
        misidentified = tests[is_wrong]
        winning_score = np.full(n_tests, np.nan)
        winning_score[misidentified] = self.best[misidentified, 0]
        winners = np.flatnonzero(~trials.is_target & (self.values == winning_score[trials.tests]))

        # A test on which several wrong speakers tie went to none of them.
        n_winners = np.bincount(trials.tests[winners], minlength=n_tests)
        winners = winners[n_winners[trials.tests[winners]] == 1]
        true_speakers = trials.test_speakers[trials.tests[winners]]
        chosen_speakers = trials.model_speakers[trials.models[winners]]
        return np.stack([true_speakers, chosen_speakers], axis=1)

    def polarity_hint(self) -> str:
        """Advice for scores that rank the classes the wrong way round, as distances do; otherwise empty."""
        eer, _ = self.ranking.tally.eer()
        if eer < REVERSED_EER:
            return ""
        return (
            f"an EER of {eer:.1%} is worse than chance: a higher score must mean the same speaker, "
            "so if these are distances, negate them; or check that the label 1 marks the targets"
        )

    def write(self, path: Path) -> None:
        """Write a score file, with lines `model test label score`."""
        write_score_file(path, self.trials, self.values)


def read_scores(path: Path, trials: Trials | None = None) -> Scores:
    """A score file. With `trials`, its scores on exactly those trials; it then needs no labels."""
    if trials is None:
        return Scores(*read_score_file(path))
    return Scores(trials, read_scores_for(trials, path))
