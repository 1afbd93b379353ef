"""One recipe, from its settings to its output folder. Each recipe's train.py takes the steps of `run_recipe`."""

import json
import logging
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from ..config.settings import Settings
from ..evaluation import DataSummary, Result
from ..inference.model_folder import ModelFolder
from ..naming import SystemName
from ..report import curves, figures
from ..report.terminal import describe_run
from ..report.text import printable
from ..runtime.files import write_file
from ..system import TrainedSystem
from .experiment import Experiment, build_system, condition_names, prepare_corpus
from .file_names import MANIFESTS, result_names, scores_name
from .job import Job, start_job
from .run_folder import RunFolder

logger = logging.getLogger(__name__)


def run_recipe(settings: Settings) -> None:
    """Prepare, train, test and write, and print the figures."""
    with start_run(settings) as job:
        system = build_system(settings)
        corpus = prepare_corpus(job)
        experiment = Experiment(job, corpus)
        trained, training = experiment.train(system)
        results = [experiment.test(trained, training, condition) for condition in experiment.conditions]
        if job.processes.is_main:
            print(write_run(job, experiment, trained, results))


def start_run(settings: Settings) -> AbstractContextManager[Job]:
    """`start_job`, once the output folder is checked."""
    return start_job(settings, check_output_folder(settings))


def check_output_folder(settings: Settings) -> Path:
    """The run's output folder, unless someone else's file is in its way."""
    output_folder = settings.output_folder(Path(str(settings["backend"])).stem)
    names = [*result_names(condition_names(settings)), *MANIFESTS]
    RunFolder(output_folder).check(names, recipe=settings.recipe)
    return output_folder


def write_run(job: Job, experiment: Experiment, trained: TrainedSystem, results: Sequence[Result]) -> str:
    """Put the model, scores and figures in the place of the output folder's last run. Returns them as text."""
    backend = str(job.settings["backend"])
    data = experiment.data_summary()
    results = [experiment.protocol.applied_to(result) for result in results]
    description = describe_run(backend, results, data)
    logger.info("\n%s", description)

    def write_model(folder: Path) -> None:
        ModelFolder.create(folder, job.settings.standalone("system"), trained)

    with RunFolder(job.output_folder).replacing(write_model) as stage:
        write_file(stage / "hyperparams.yaml", job.settings.text())
        experiment.corpus.save(stage / "prepared")
        for number, result in enumerate(results):
            result.scores.write(stage / scores_name(number, result.condition))
        lines = {SystemName(f"{backend}, {result.condition}"): [result.scores] for result in results}
        figures.save(curves.det({data.heading(): lines}), stage / "det.png")
        write_file(stage / "results.json", _results_json(backend, results, data))
        write_file(stage / "log.txt", printable(job.log.getvalue()))
    return f"{description}\nWritten to {job.output_folder}"


def _results_json(backend: str, results: Sequence[Result], data: DataSummary) -> str:
    first, *others = (result.as_json(backend, data) for result in results)
    if others:
        first["other_conditions"] = others
    return json.dumps(first, indent=2) + "\n"
