"""Figures with 95% intervals, and paired differences between systems, from the bootstrap's replicates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import chdtri, stdtr, stdtrit

from ..data.trials import Trials
from ..metrics import P_TARGET
from .bootstrap import REPLICATES, replicate_metrics, speaker_draws
from .scores import Scores

SIGNIFICANCE = 0.05
NO_DIFFERENCE = "no detectable difference"
UNBOUNDED = ("actual_dcf", "cllr")
CHANCE_EER = 0.5
# A few seeds can agree by luck, so their variance is allowed to be as high as its upper bound at this confidence.
SEED_CONFIDENCE = 0.9


@dataclass(frozen=True)
class Estimate:
    """A figure and its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Difference(Estimate):
    """A system's cost less the baseline's, so negative is better.

    p_value: for the claim that the two differ and that the one with the lower cost does better than chance.
    """

    p_value: float

    @property
    def verdict(self) -> str:
        """For this difference alone. `Comparison` corrects for how many are looked at."""
        if self.p_value >= SIGNIFICANCE:
            return NO_DIFFERENCE
        return "better" if self.value < 0 else "worse"


@dataclass(frozen=True)
class Measurement:
    """One system's metrics on some trials; the mean over its seeds, if it has several.

    values: for each metric, [1 + REPLICATES]: the figure, then its bootstrap replicates.
    by_seed: for each metric, each seed's figure.
    n_speakers: those who have target trials.
    sample_size: how many independent groups of speakers the figures rest on.
    """

    values: dict[str, np.ndarray]
    by_seed: dict[str, np.ndarray]
    trials: Trials
    n_speakers: int
    sample_size: int

    @property
    def n_target(self) -> int:
        return int(self.trials.is_target.sum())

    @property
    def n_nontarget(self) -> int:
        return len(self.trials) - self.n_target

    def estimate(self, metric: str) -> Estimate | None:
        """The interval is symmetric in the figure's square root, on which scale error rates vary evenly."""
        if metric not in self.values:
            return None
        roots = self._roots(metric)
        margin = self._margin(self._standard_error(roots))
        low = max(0.0, roots[0] - margin) ** 2
        high = (roots[0] + margin) ** 2

        # No resampling shows an error that never happened. This is the exact bound for none in so many trials.
        n_trials = self.n_nontarget if metric == "false_accept_rate" else self.n_target
        high = max(high, 1 - (SIGNIFICANCE / 2) ** (1 / n_trials))
        if metric not in UNBOUNDED:
            high = min(high, 1.0)
        return Estimate(float(self.values[metric][0]), float(low), float(high))

    def difference(self, baseline: "Measurement", metric: str) -> Difference | None:
        """This system's figure less the baseline's, paired on the same draws."""
        if metric not in self.values or metric not in baseline.values:
            return None
        gaps = self.values[metric] - baseline.values[metric]
        gap = float(gaps[0])
        standard_error = max(self._standard_error(gaps), self._least_standard_error(metric, gap))
        margin = self._margin(standard_error)
        gaps_by_seed = _paired_gaps(self.by_seed[metric], baseline.by_seed[metric])
        p_equal = 2 * self._p_not_below_zero(-abs(gap), standard_error, gaps_by_seed)

        # Two systems that know nothing can still differ, by the luck of their training, which no draw of
        # speakers repeats. So the winner must also be shown to know something.
        winner = self if gap < 0 else baseline
        p_value = max(p_equal, winner.p_at_chance(metric))
        return Difference(gap, gap - margin, gap + margin, p_value)

    def p_at_chance(self, metric: str) -> float:
        """The p-value of the system's doing no better than chance. All detection metrics go by the EER."""
        if metric == "identification_error":
            chance = _chance_identification_error(self.trials)
        else:
            metric = "eer"
            chance = CHANCE_EER
        roots = self._roots(metric)
        shortfall = roots[0] - math.sqrt(chance)
        return self._p_not_below_zero(shortfall, self._standard_error(roots), np.sqrt(self.by_seed[metric]))

    def results(self) -> dict[str, Any]:
        """The figures, trial counts and intervals, as results.json has them."""
        figures: dict[str, float | None] = {"identification_error": None}
        intervals = {}
        for metric in self.values:
            estimate = self.estimate(metric)
            assert estimate is not None
            figures[metric] = estimate.value
            intervals[metric] = [estimate.low, estimate.high]
        counts = {"n_target": self.n_target, "n_nontarget": self.n_nontarget, "n_speakers": self.n_speakers}
        return {**figures, **counts, "intervals": intervals}

    def _roots(self, metric: str) -> np.ndarray:
        return np.sqrt(self.values[metric].clip(0))

    def _standard_error(self, values: np.ndarray) -> float:
        # With few speakers the bootstrap's spread is too small, by this factor.
        correction = math.sqrt(self.sample_size / (self.sample_size - 1))
        return correction * float(np.nanstd(values[1:]))

    def _least_standard_error(self, metric: str, gap: float) -> float:
        """A gap of k errors in n trials is uncertain by at least sqrt(k) / n, as in McNemar's test.

        The bootstrap sees no spread at all if a few speakers happen to show the same gap.
        """
        n_trials = {
            "identification_error": self.n_target,
            "false_reject_rate": self.n_target,
            "false_accept_rate": self.n_nontarget,
        }
        return math.sqrt(abs(gap) / n_trials.get(metric, len(self.trials)))

    def _margin(self, standard_error: float) -> float:
        """Half the 95% interval. With few speakers the spread is itself uncertain; hence Student's t."""
        return float(stdtrit(self.sample_size - 1, 1 - SIGNIFICANCE / 2)) * standard_error

    def _p_not_below_zero(self, value: float, standard_error: float, by_seed: np.ndarray) -> float:
        """The one-sided p-value of a quantity's being 0 or more, when it was measured as `value`."""
        if value == 0:
            return 0.5
        if standard_error == 0:
            return float(value > 0)
        variance, degrees_of_freedom = _allowing_for_seeds(standard_error**2, self.sample_size - 1, by_seed)
        return float(stdtr(degrees_of_freedom, value / math.sqrt(variance)))


def _paired_gaps(figures: np.ndarray, baseline_figures: np.ndarray) -> np.ndarray:
    """Seed by seed, as far as both have seeds. A system with only one, such as a score file, meets them all."""
    n_shared = min(len(figures), len(baseline_figures))
    if n_shared == 1:
        return figures - baseline_figures
    return figures[:n_shared] - baseline_figures[:n_shared]


def _allowing_for_seeds(variance: float, speaker_degrees: int, by_seed: np.ndarray) -> tuple[float, float]:
    """The bootstrap's variance, corrected for the small number of seeds, and its degrees of freedom.

    Whatever part of the variance is the seeds' rests on those few alone, however many speakers there are.
    """
    n_seeds = len(by_seed)
    if np.ptp(by_seed) == 0:
        return variance, speaker_degrees
    seed_degrees = n_seeds - 1
    seed_variance = by_seed.var(ddof=1) / n_seeds
    # Drawing n seeds from n shows only (n - 1) / n of their variance.
    speaker_variance = max(0.0, variance - seed_variance * seed_degrees / n_seeds)

    # Welch and Satterthwaite's degrees of freedom, for a sum of two estimated variances.
    seed_bound = seed_variance * seed_degrees / chdtri(seed_degrees, SEED_CONFIDENCE)
    uncertainty = speaker_variance**2 / speaker_degrees + seed_bound**2 / seed_degrees
    degrees_of_freedom = (speaker_variance + seed_bound) ** 2 / uncertainty
    return speaker_variance + seed_variance, min(degrees_of_freedom, speaker_degrees)


def measure(runs: Sequence[Scores], p_target: float = P_TARGET) -> Measurement:
    """`runs` are one system's scores under each seed, on the same trials. Seeds are drawn as well as speakers."""
    n_seeds = len(runs)
    seed_weights = np.random.default_rng(1).multinomial(n_seeds, np.full(n_seeds, 1 / n_seeds), 1 + REPLICATES).T
    seed_weights[:, 0] = 1
    replicated = [replicate_metrics(scores, p_target) for scores in runs]
    values = {}
    by_seed = {}
    for metric in replicated[0]:
        figures = np.stack([metrics[metric] for metrics in replicated])
        by_seed[metric] = figures[:, 0]
        values[metric] = (seed_weights * figures).mean(axis=0)
    draws = speaker_draws(runs[0].trials)
    return Measurement(values, by_seed, runs[0].trials, draws.n_speakers, draws.sample_size)


def _chance_identification_error(trials: Trials) -> float:
    """The error of picking at random among each test's models, over the tests that meet both kinds."""
    n_tests = len(trials.test_names)
    n_models = np.bincount(trials.tests, minlength=n_tests)
    n_right = np.bincount(trials.tests[trials.is_target], minlength=n_tests)
    counted = (n_right > 0) & (n_right < n_models)
    return float(1 - np.mean(n_right[counted] / n_models[counted]))
