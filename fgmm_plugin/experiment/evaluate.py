"""Score files, from any toolkit. Nothing here imports torch."""

import logging
from pathlib import Path

from ..data.trials import Trials
from ..evaluation import Result, Row, read_scores
from . import unrecorded
from .output_folder import OutputFolder

logger = logging.getLogger(__name__)


def score_file_row(name: str, path: Path, trials: Trials | None = None, condition: str = "clean") -> Row:
    """A score file as a system of this name. With `trials`, it must score them all and needs no labels."""
    scores = read_scores(path, trials)
    if hint := scores.polarity_hint():
        logger.warning("%s: %s", path, hint)
    return Row(name, None, [Result(scores, condition)])


def report_folder(path: Path) -> OutputFolder:
    """Where `fgmm compare` and `fgmm evaluate` write. Either replaces the other's report."""
    return OutputFolder(path, "report", unrecorded.report_files)
