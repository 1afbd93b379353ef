"""One recipe, from its settings to its output folder."""

import io
import json
import logging
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from ..config.settings import Settings
from ..evaluation import measure
from ..inference.model_folder import ModelFolder
from ..report import curves, figures
from ..report.text import describe_run
from ..runtime.launch import joined
from ..runtime.versions import versions
from ..system.training import Trained
from .experiment import Experiment, Outcome, build_system

logger = logging.getLogger(__name__)


def run_recipe(recipe: str | Path, overrides: Mapping[str, Any]) -> dict[str, Any] | None:
    """Train, test and write. Returns what results.json holds; None on a torchrun rank other than the first."""
    with _logged() as log:
        settings = Settings.compose(recipe, overrides)
        settings.warn_of_unused(overrides)
        output = settings.output_folder(Path(str(settings["backend"])).stem)
        with joined(settings["device"], settings["distributed_backend"]) as processes:
            system = build_system(settings)
            experiment = Experiment.prepare(settings, output, processes)
            corpus = experiment.corpus
            logger.info("%s", ", ".join(f"{name} {version}" for name, version in versions().items()))
            logger.info(
                "%d background, %d enrolment and %d test segments",
                *map(len, (corpus.background, corpus.enrol, corpus.test)),
            )
            trained = experiment.train(system)
            outcomes = [experiment.test(trained, condition) for condition in experiment.conditions]
        if not processes.is_main:
            return None
        results, *others = (
            {"backend": settings["backend"]} | measure([o.scores]).results() | o.facts for o in outcomes
        )
        results |= {"other_conditions": others} if others else {}
        logger.info("\n%s", describe_run(results))
        with _staged(output) as stage:
            _write(stage, settings, experiment, trained, outcomes)
            (stage / "results.json").write_text(json.dumps(results, indent=2) + "\n")
            (stage / "log.txt").write_text(log.getvalue(), encoding="utf-8")
    return results | {"output_folder": str(output)}


def _write(folder: Path, settings: Settings, experiment: Experiment, trained: Trained, outcomes: list[Outcome]) -> None:
    (folder / "hyperparams.yaml").write_text(settings.text(), encoding="utf-8")
    experiment.corpus.save(folder / "prepared")
    ModelFolder.create(folder / "model", settings.standalone("system"), trained)
    for number, outcome in enumerate(outcomes):
        outcome.scores.write(folder / _scores_name(number, outcome.facts["condition"]))
    lines = {f"{settings['backend']}, {outcome.facts['condition']}": [outcome.scores] for outcome in outcomes}
    figures.save(curves.det({experiment.corpus.description: lines}), folder / "det.png")


def _scores_name(number: int, condition: str) -> str:
    suffix = f"-{number}-" + re.sub(r"\W+", "_", condition)[:40] if number else ""
    return f"scores{suffix}.txt"


@contextmanager
def _staged(output: Path) -> Iterator[Path]:
    """A folder whose contents move into `output` once all are written, so that a failure spoils no earlier run."""
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".staging-", dir=output) as name:
        stage = Path(name)
        yield stage
        if (model := output / "model").exists() and not ModelFolder.is_as_created(model):
            aside = next(path for n in count(1) if not (path := output / f"model.{n}").exists())
            logger.warning("%s was changed after it was trained, so it is kept as %s", model, aside)
            model.rename(aside)
        # Only the score files that the last run wrote: users keep their own here too.
        with suppress(OSError, ValueError, LookupError, TypeError):
            for number, run in enumerate(json.loads((output / "results.json").read_text())["other_conditions"], 1):
                (output / _scores_name(number, run["condition"])).unlink(missing_ok=True)
        for new in sorted(stage.iterdir()):
            if new.name == "prepared":
                shutil.copytree(new, output / new.name, dirs_exist_ok=True)
                continue
            if new.is_dir() and (output / new.name).exists():
                (output / new.name).rename(stage / f"old-{new.name}")
            new.replace(output / new.name)


@contextmanager
def _logged() -> Iterator[io.StringIO]:
    package, handler = logging.getLogger("fgmm_plugin"), logging.StreamHandler(io.StringIO())
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    level = package.level
    package.setLevel(logging.INFO)
    package.addHandler(handler)
    try:
        yield handler.stream
    finally:
        package.removeHandler(handler)
        package.setLevel(level)
