"""Tables for the terminal and the page. A table is a list of rows of text, the first of which holds the titles."""

from collections.abc import Sequence

from ..evaluation import Comparison, Row
from ..evaluation.comparison import HEADLINE
from .text import METRICS, number, title, with_interval

Table = list[list[str]]


def verdict_table(comparison: Comparison) -> Table:
    """The headline metrics, each against the baseline's and the paper's."""
    titles = ["System", "Condition"]
    for metric in HEADLINE:
        titles += verdict_titles(metric)
    table = [titles]
    for rows in comparison.conditions.values():
        for row in rows:
            cells = [row.system, row.condition]
            for metric in HEADLINE:
                cells += verdict_cells(comparison, row, metric)
            table.append(cells)
    return without_empty_columns(table)


def verdict_titles(metric: str) -> list[str]:
    return [title(metric), "Difference", "Verdict", "Published"]


def verdict_cells(comparison: Comparison, row: Row, metric: str) -> list[str]:
    published = comparison.published_figure(row, metric)
    return [
        with_interval(metric, row.measurement.estimate(metric)),
        with_interval(metric, comparison.difference(row, metric), signed=True),
        comparison.verdict(row, metric),
        "" if published is None else number(metric, published),
    ]


def group_table(rows: Sequence[Row], condition: str, metrics: Sequence[str]) -> Table:
    """The figures of these systems, which are under one condition, on each group of tests."""
    table = [[f"System ({condition})", "Tests", "Speakers", *map(title, metrics)]]
    for group in rows[0].groups:
        for row in rows:
            measurement = row.groups[group].measurement
            cells = [with_interval(metric, measurement.estimate(metric)) for metric in metrics]
            table.append([row.system, group, str(measurement.n_speakers), *cells])
    return without_empty_columns(table)


def metric_table(comparison: Comparison) -> Table:
    """The metrics that `verdict_table` leaves out."""
    metrics = [metric for metric in METRICS if metric not in HEADLINE]
    table = [["System", "Condition", *map(title, metrics)]]
    for rows in comparison.conditions.values():
        for row in rows:
            cells = [with_interval(metric, row.measurement.estimate(metric)) for metric in metrics]
            table.append([row.system, row.condition, *cells])
    return without_empty_columns(table)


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


def without_empty_columns(table: Table) -> Table:
    """A column of verdicts that holds only "baseline" counts as empty."""
    titles, *rows = table
    kept = [0] + [index for index in range(1, len(titles)) if any(row[index] not in ("", "baseline") for row in rows)]
    return [[row[index] for index in kept] for row in table]
