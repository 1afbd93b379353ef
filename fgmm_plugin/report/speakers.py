"""Who is misidentified, and as whom."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..evaluation import Row

MAX_CONFUSIONS = 5


@dataclass(frozen=True)
class SpeakerErrors:
    name: str
    n_tests: int
    rates: list[float]  # each system's identification error on this speaker's tests


@dataclass(frozen=True)
class Confusion:
    speaker: str
    taken_for: str
    n_tests: float  # the mean over seeds


def speaker_errors(rows: Sequence[Row]) -> list[SpeakerErrors]:
    """For each speaker who has identification tests; the worst first."""
    any_scores = rows[0].runs[0]
    tests, _ = any_scores.identification()
    test_speakers = any_scores.trials.test_speakers[tests]
    n_tests = np.bincount(test_speakers)

    n_errors_by_system = []
    for row in rows:
        wrong_by_seed = [is_wrong for _, is_wrong in (scores.identification() for scores in row.runs)]
        n_errors_by_system.append(np.bincount(test_speakers, weights=np.mean(wrong_by_seed, axis=0)))

    speakers = []
    for speaker in np.flatnonzero(n_tests):
        rates = [float(n_errors[speaker] / n_tests[speaker]) for n_errors in n_errors_by_system]
        speakers.append(SpeakerErrors(any_scores.trials.speaker_names[speaker], int(n_tests[speaker]), rates))
    return sorted(speakers, key=lambda errors: sum(errors.rates), reverse=True)


def confusions(row: Row) -> list[Confusion]:
    """The commonest mistakes of one system."""
    names = row.measurement.trials.speaker_names
    counts: Counter[tuple[int, ...]] = Counter()
    for scores in row.runs:
        counts.update(map(tuple, scores.confusions().tolist()))
    return [
        Confusion(names[speaker], names[taken_for], count / len(row.runs))
        for (speaker, taken_for), count in counts.most_common(MAX_CONFUSIONS)
    ]
