"""Who is misidentified, and as whom."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..evaluation.comparison import Row

MAX_CONFUSIONS = 5


def speaker_errors(rows: Sequence[Row]) -> list[list[Any]]:
    """Each speaker's number of tests and each system's identification error on them; the worst speaker first."""
    protocol = rows[0].runs[0].protocol
    speakers = protocol.test_speakers[rows[0].runs[0].identification()[0]]
    counts = np.bincount(speakers)
    tested = np.flatnonzero(counts)
    wrong = (np.mean([scores.identification()[1] for scores in row.runs], 0) for row in rows)
    rates = np.array([np.bincount(speakers, shares)[tested] / counts[tested] for shares in wrong]).T
    order = np.argsort(-rates.mean(1), kind="stable")
    return [[protocol.speaker_names[tested[i]], int(counts[tested[i]]), *rates[i].tolist()] for i in order]


def confusions(row: Row) -> list[tuple[str, str, float]]:
    """The commonest pairs of a speaker and who they were taken for, with the number of tests a seed."""
    names = row.runs[0].protocol.speaker_names
    counts = Counter((true, taken) for scores in row.runs for true, taken in scores.confusions().tolist())
    return [
        (names[true], names[taken], count / len(row.runs))
        for (true, taken), count in counts.most_common(MAX_CONFUSIONS)
    ]
