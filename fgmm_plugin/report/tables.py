"""Tables for the terminal and the page. A table is a list of rows of text, the first of which holds the titles."""

from collections.abc import Sequence

from tabulate import tabulate

from ..evaluation import Comparison, DataSummary, Result
from ..evaluation.comparison import HEADLINE
from .notes import comparison_notes, run_notes
from .text import METRICS, title, with_interval

Table = list[list[str]]


def describe_run(name: str, results: Sequence[Result], data: DataSummary) -> str:
    """For the terminal: one system's metrics, a column for each condition, and the notes on them."""
    table = [[name]]
    for result in results:
        heading = result.condition if result.training else "value"
        table[0].append(f"{heading} [95% interval]")
    for metric in METRICS:
        cells = [with_interval(metric, result.measurement.estimate(metric)) for result in results]
        if any(cells):
            table.append([title(metric), *cells])
    return "\n".join([_aligned(table), *run_notes(results, data)])


def describe_comparison(comparison: Comparison) -> str:
    """For the terminal: the verdicts, and the notes on them."""
    return "\n".join([_aligned(verdict_table(comparison)), *comparison_notes(comparison)])


def verdict_table(comparison: Comparison) -> Table:
    """The headline metrics, each against the baseline's and the paper's."""
    titles = ["System", "Condition"]
    for metric in HEADLINE:
        titles += [title(metric), "Difference", "Verdict", "Published"]
    table = [titles]
    for rows in comparison.conditions.values():
        for row in rows:
            cells = [row.system, row.condition]
            for metric in HEADLINE:
                published = comparison.published_figure(row, metric)
                cells.append(with_interval(metric, row.measurement.estimate(metric)))
                cells.append(with_interval(metric, comparison.difference(row, metric), signed=True))
                cells.append(comparison.verdict(row, metric))
                cells.append("" if published is None else f"{100 * published:.2f}")
            table.append(cells)
    return _without_empty_columns(table)


def metric_table(comparison: Comparison) -> Table:
    """The metrics that `verdict_table` leaves out."""
    metrics = [metric for metric in METRICS if metric not in HEADLINE]
    table = [["System", "Condition", *map(title, metrics)]]
    for rows in comparison.conditions.values():
        for row in rows:
            cells = [with_interval(metric, row.measurement.estimate(metric)) for metric in metrics]
            table.append([row.system, row.condition, *cells])
    return _without_empty_columns(table)


def cost_table(comparison: Comparison) -> Table:
    """What each system was trained on, and how long it took."""
    table = [["System", "Trained on", "Normalisation", "Training (s)", "Scoring (s)"]]
    for row in comparison.first_rows:
        if not row.trainings:
            continue
        summary = row.trainings[0].summary
        speech = f"{summary.training_speech_seconds / 60:.1f} min of {summary.training_speakers} speakers"
        if any(backend.get("pretrained") for backend in summary.backends):
            speech = f"its makers' data, then {speech}"
        times = [f"{row.training_seconds:.2f}", f"{row.scoring_seconds:.2f}"]
        table.append([row.system, speech, summary.score_norm, *times])
    return table


def _without_empty_columns(table: Table) -> Table:
    """A column of verdicts that holds only "baseline" counts as empty."""
    titles, *rows = table
    kept = [index for index in range(len(titles)) if any(row[index] not in ("", "baseline") for row in rows)]
    return [[row[index] for index in kept] for row in table]


def _aligned(table: Table) -> str:
    return tabulate(table, tablefmt="plain", disable_numparse=True)
