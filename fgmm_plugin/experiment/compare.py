"""A recipe over back-ends, swept settings, seeds and conditions. Each system is cached, so a sweep resumes."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..config.sweep import Entry, Sweep
from ..data.trials import Trials
from ..errors import InputError, one_line
from ..evaluation import Comparison, Row
from ..report.page import report_names, write_report
from ..runtime.progress import progress
from .cached_results import results_of
from .evaluate import report_folder, score_file_result
from .experiment import Experiment, build_system, condition_names, prepare_corpus, working_rate
from .job import Job, start_job

logger = logging.getLogger(__name__)


def compare_systems(sweep: Sweep, output_folder: Path, command: str = "") -> Comparison | None:
    """Run the sweep and write its report, which quotes `command`. Returns None on all torchrun ranks but the main."""
    sweep = replace(sweep, entries=_suitable(sweep.entries))
    report = report_folder(output_folder)
    conditions = condition_names(sweep.common)
    systems = [entry.system for entry in sweep.entries]
    report.check(report_names(conditions, systems, trains=True, has_groups=bool(sweep.common.listed("by"))))

    with start_job(sweep.common, output_folder) as job:
        experiments = _experiments(job, sweep.entries)
        first = experiments[0]
        outside_rows = []
        for path, name in sweep.score_files.items():
            result = score_file_result(Path(path), first.corpus.trials, conditions[0])
            outside_rows.append(Row(name, [first.protocol.applied_to(result)]))
        if job.processes.is_main:
            print(sweep.describe(len(conditions)), flush=True)

        rows = []
        failures = {}
        for entry, experiment in progress("Systems", list(zip(sweep.entries, experiments, strict=True))):
            try:
                rows += _rows(experiment, entry)
            except InputError as error:
                failures[entry.name] = one_line(error)
            except Exception as error:  # one system's failure must not lose the others
                if job.processes.size > 1:
                    raise  # the ranks may be out of step
                failures[entry.name] = one_line(repr(error))

    if not rows and not outside_rows:
        raise failure_error(failures)
    if not job.processes.is_main:
        return None
    comparison = Comparison(
        rows=rows + outside_rows,
        baseline=sweep.baseline,
        data=first.data_summary(),
        failures=failures,
        published=sweep.common["published"],
        command=command,
        settings={entry.name: entry.seeds[0].text() for entry in sweep.entries},
    )
    with report.replacing() as stage:
        write_report(comparison, stage)
    return comparison


def failure_error(failures: dict[str, str]) -> InputError:
    """One error that names each system that failed, with its cause."""
    return InputError("; ".join(f"{name} failed: {cause}" for name, cause in failures.items()))


def _suitable(entries: list[Entry]) -> list[Entry]:
    """A swept value need only suit one back-end, as k = 0.1 suits t2_um and is out of t2_uv's range.

    A value that suits none, or a back-end that no value suits, stays in to fail.
    """
    causes = {}
    for entry in entries:
        if entry.system.swept:
            try:
                build_system(entry.seeds[0])
            except InputError as error:
                causes[entry.name] = one_line(error)
    built = [entry.system for entry in entries if entry.name not in causes]
    backends = {system.backend for system in built}
    values = {value for system in built for value in system.swept}

    suitable = []
    for entry in entries:
        if entry.name in causes and entry.system.backend in backends and values.issuperset(entry.system.swept):
            logger.warning("%s is left out: %s", entry.name, causes[entry.name])
        else:
            suitable.append(entry)
    return suitable


def _experiments(job: Job, entries: list[Entry]) -> list[Experiment]:
    """Each entry's. Those with the same data share a corpus, and an experiment too if they hear it at one rate."""
    corpora = {}
    distinct = {}
    experiments: list[Experiment] = []
    for entry in entries:
        settings = entry.seeds[0]
        preparation = settings.standalone("prepare")
        if preparation not in corpora:
            corpus = prepare_corpus(replace(job, settings=settings))
            if experiments:
                corpus = replace(corpus, trials=_same_trials(corpus.trials, experiments[0].corpus.trials, entry))
            corpora[preparation] = corpus
        rate = working_rate(settings, corpora[preparation])
        if (preparation, rate) not in distinct:
            distinct[preparation, rate] = Experiment(job, corpora[preparation], rate)
        experiments.append(distinct[preparation, rate])
    return experiments


def _same_trials(trials: Trials, first: Trials, entry: Entry) -> Trials:
    """The first system's, which these must equal."""
    has_same_names = (trials.model_names, trials.test_names) == (first.model_names, first.test_names)
    pairs = [trials.models, trials.tests, trials.is_target], [first.models, first.tests, first.is_target]
    if not (has_same_names and np.array_equal(*pairs)):
        raise InputError(
            f"{entry.name} has other trials than the first system, so the two cannot be paired; "
            "run one comparison for each choice of data, or split the figures by a column with --by"
        )
    return first


def _rows(experiment: Experiment, entry: Entry) -> list[Row]:
    """One for each condition."""
    by_seed = [results_of(experiment, settings) for settings in entry.seeds]
    return [
        Row(entry.system, [experiment.protocol.applied_to(results[condition]) for results in by_seed])
        for condition in experiment.conditions
    ]
