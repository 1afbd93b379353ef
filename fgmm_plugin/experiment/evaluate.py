"""Score files, from any toolkit. Nothing here imports torch."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..data.trials import Trials
from ..errors import InputError
from ..evaluation import Comparison, Result, Row, read_scores
from ..metrics import P_TARGET, check_prior
from ..naming import SystemName, chosen_names, find_baseline
from . import unrecorded
from .output_folder import OutputFolder

logger = logging.getLogger(__name__)


def compare_score_files(
    paths: Sequence[Path], trials: Trials | None = None, names: str = "", baseline: str = "", p_target: float = P_TARGET
) -> Comparison:
    """Each file as a system, on `trials` or else on those of the first file."""
    check_prior(p_target)
    for path in paths:
        if paths.count(path) > 1:
            raise InputError(f"{path}: is given twice")
    has_distinct_names = len({path.name for path in paths}) == len(paths)
    titles = {path: path.name if has_distinct_names else str(path) for path in paths}
    chosen = chosen_names(names, list(titles.values()))
    systems = [SystemName(title, chosen=chosen.get(title, "")) for title in titles.values()]
    baseline = find_baseline(titles.get(Path(baseline), baseline), systems)

    first = score_file_result(paths[0], trials)
    results = [first, *(score_file_result(path, first.scores.trials) for path in paths[1:])]
    if trials is None:
        _warn_of_further_trials(paths, len(first.scores.trials))
    rows = [Row(system, [replace(result, p_target=p_target)]) for system, result in zip(systems, results, strict=True)]
    return Comparison(rows, baseline)


def _warn_of_further_trials(paths: Sequence[Path], n_paired: int) -> None:
    """If the first file was cut short, nothing else would show it."""
    for path in paths[1:]:
        with suppress(InputError):  # a file without labels has no trials of its own
            if (count := len(read_scores(path).trials)) > n_paired:
                logger.warning("%s has %d trials, of which only the %d in %s count", path, count, n_paired, paths[0])


def score_file_result(path: Path, trials: Trials | None = None, condition: str = "clean") -> Result:
    """With `trials`, the file must score them all and needs no labels."""
    scores = read_scores(path, trials)
    if hint := scores.polarity_hint():
        logger.warning("%s: %s", path, hint)
    return Result(scores, condition)


def report_folder(path: Path) -> OutputFolder:
    """Where `fgmm compare` and `fgmm evaluate` write. Either replaces the other's report."""
    return OutputFolder(path, "report", unrecorded.report_files)
