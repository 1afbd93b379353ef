"""Score files, from any toolkit. Nothing here imports torch."""

import logging
from collections.abc import Sequence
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

    rows = []
    for path, system in zip(paths, systems, strict=True):
        result = score_file_result(path, trials)
        trials = result.scores.trials
        rows.append(Row(system, [replace(result, p_target=p_target)]))
    return Comparison(rows, baseline)


def score_file_result(path: Path, trials: Trials | None = None, condition: str = "clean") -> Result:
    """With `trials`, the file must score them all and needs no labels."""
    scores = read_scores(path, trials)
    if hint := scores.polarity_hint():
        logger.warning("%s: %s", path, hint)
    return Result(scores, condition)


def report_folder(path: Path) -> OutputFolder:
    """Where `fgmm compare` and `fgmm evaluate` write. Either replaces the other's report."""
    return OutputFolder(path, "report", unrecorded.report_files)
