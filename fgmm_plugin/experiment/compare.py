"""A recipe over back-ends, sizes, seeds and conditions. Each finished system is cached, so a sweep resumes."""

import logging
from pathlib import Path

from ..config.sweep import Entry, Sweep
from ..errors import InputError, one_line
from ..evaluation import Comparison, DataSummary, Row
from ..report.page import report_names, write_report
from ..runtime.progress import progress
from .cached_results import results_of
from .evaluate import report_folder, score_file_row
from .experiment import Experiment, condition_names, prepare_corpus
from .job import start_job

logger = logging.getLogger(__name__)


def compare_systems(sweep: Sweep, output_folder: Path, command: str = "") -> Comparison | None:
    """Run the sweep and write its report, which quotes `command`. Returns None on all torchrun ranks but the main."""
    report = report_folder(output_folder)
    sizes = [entry.n_components for entry in sweep.entries]
    report.check(report_names(condition_names(sweep.common), sizes, trains=True))

    with start_job(sweep.common, output_folder) as job:
        experiment = Experiment(job, prepare_corpus(job))
        first_condition = next(iter(experiment.conditions))
        trials = experiment.corpus.trials
        outside_rows = [score_file_row(name, Path(name), trials, first_condition) for name in sweep.score_files]

        rows = []
        failures = {}
        for entry in progress("Systems", sweep.entries):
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
        data=DataSummary.of(experiment.corpus),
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


def _rows(experiment: Experiment, entry: Entry) -> list[Row]:
    """One for each condition."""
    by_seed = [results_of(experiment, settings) for settings in entry.seeds]
    return [
        Row(entry.backend, entry.n_components, [results[condition] for results in by_seed])
        for condition in experiment.conditions
    ]
