"""How often the 95% intervals hold the truth, on simulated scores: python -m benchmarks.coverage"""

import numpy as np
from scipy.special import ndtr

from fgmm_plugin.data.trials import Trials
from fgmm_plugin.evaluation import Scores, measure

TESTS_EACH = 20
# Standard deviations of a score's parts: its model's speaker, its test's speaker, their pairing, and the rest.
MODEL, TEST, PAIR, REST = 0.3, 0.3, 0.4, 0.8
SEPARATION = 2.6
TRUE_EER = ndtr(-SEPARATION / 2 / np.linalg.norm([MODEL, TEST, PAIR, REST]))


def all_pairs(speakers: int, tests_each: int) -> Trials:
    owners = np.arange(speakers).repeat(tests_each)
    names = [f"s{i}" for i in range(speakers)]
    return Trials.all_pairs(names, [f"t{i}" for i in range(len(owners))], [names[i] for i in owners])


def simulate(trials: Trials, random: np.random.Generator) -> np.ndarray:
    """Scores less their class's mean."""
    models, owners = trials.models, trials.test_speakers[trials.tests]
    count = len(trials.speaker_names)
    pairs = random.normal(0, PAIR, (count, count))
    pairs = np.triu(pairs) + np.triu(pairs, 1).T + random.normal(0, MODEL, (count, 1)) + random.normal(0, TEST, count)
    return pairs[models, owners] + random.normal(0, REST, len(models))


def coverage(speakers: int, repeats: int) -> tuple[float, float]:
    """The share of EER intervals that hold the truth, and of equal systems found not to differ."""
    trials, random, held = all_pairs(speakers, TESTS_EACH), np.random.default_rng(speakers), []
    for _ in range(repeats):
        shared = 0.8 * simulate(trials, random) + SEPARATION * trials.is_target
        first, second = (measure([Scores(trials, shared + 0.6 * simulate(trials, random))]) for _ in range(2))
        eer, gap = first.estimate("eer"), first.difference(second, "eer")
        held.append((eer.low <= TRUE_EER <= eer.high, gap.low <= 0 <= gap.high))
    return tuple(np.mean(held, 0))


if __name__ == "__main__":
    for speakers in (6, 16, 42, 150):
        print("{} speakers: EER {:.1%}, difference {:.1%}".format(speakers, *coverage(speakers, 300)), flush=True)
