"""The names of the files that a run writes beside its model."""

import re
from collections.abc import Iterable

MANIFESTS = ("prepared/background.csv", "prepared/enrol.csv", "prepared/test.csv")


def result_names(conditions: Iterable[str]) -> list[str]:
    """All but the manifests, for a run under these conditions."""
    score_files = [scores_name(number, condition) for number, condition in enumerate(conditions)]
    return ["results.json", "hyperparams.yaml", "log.txt", "det.png", *score_files]


def scores_name(number: int, condition: str) -> str:
    """The score file of the run's condition of this number, counted from 0."""
    if number == 0:
        return "scores.txt"
    words = re.sub(r"\W+", "_", condition)[:40]
    return f"scores-{number}-{words}.txt"
