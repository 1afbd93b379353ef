"""Figures for the terminal, in at most 100 columns."""

import re
import textwrap
from collections.abc import Sequence

from tabulate import tabulate
from wcwidth import wcswidth

from ..evaluation import Comparison, DataSummary, Result
from ..evaluation.comparison import HEADLINE
from ..evaluation.measurement import NO_DIFFERENCE
from .notes import comparison_notes, run_notes
from .tables import Table, group_table, verdict_cells, verdict_titles, without_empty_columns
from .text import METRICS, printable, title, with_interval

WIDTH = 100
INDENT = "  "
GAP = 2  # between columns
RESULTS_SIDE_BY_SIDE = 3
SHORT_VERDICT = "n.s."  # where the names need the room


def describe_run(name: str, results: Sequence[Result], data: DataSummary) -> str:
    """One system's metrics, a column for each condition and group, and the notes on them."""
    columns = {}
    for result in results:
        heading = result.condition if result.training else "value"
        columns[f"{heading} [95% interval]"] = result
        columns |= {f"{heading}, {group}": within for group, within in result.groups.items()}

    headings = list(columns)
    blocks = []
    for first in range(0, len(headings), RESULTS_SIDE_BY_SIDE):
        shown = headings[first : first + RESULTS_SIDE_BY_SIDE]
        table = [[name, *shown]]
        for metric in METRICS:
            cells = [with_interval(metric, columns[heading].measurement.estimate(metric)) for heading in shown]
            if any(cells):
                table.append([title(metric), *cells])
        blocks.append(_aligned(table, can_wrap=range(len(table[0]))))
    return "\n".join(["\n\n".join(blocks), *_wrapped(run_notes(results, data))])


def describe_comparison(comparison: Comparison) -> str:
    """A table for each condition and headline metric, then any by group, and the notes on them."""
    metrics = [metric for metric in HEADLINE if metric in comparison.rows[0].measurement.values]
    verdicts = [_verdicts(comparison, condition, metric) for condition in comparison.conditions for metric in metrics]
    notes = comparison_notes(comparison)
    if any(NO_DIFFERENCE in row and _excess(_widths(table)) > 0 for table in verdicts for row in table):
        verdicts = [_with_short_verdicts(table) for table in verdicts]
        notes.insert(0, f"{SHORT_VERDICT}: {NO_DIFFERENCE}.")

    blocks = [_aligned(table, can_wrap=range(1)) for table in verdicts]
    for condition, rows in comparison.conditions.items():
        if rows[0].groups:
            blocks.append(_aligned(group_table(rows, condition, HEADLINE), can_wrap=range(2)))
    return "\n\n".join([*blocks, "\n".join(_wrapped(notes))])


def _verdicts(comparison: Comparison, condition: str, metric: str) -> Table:
    table = [[f"System ({condition})" if comparison.has_own_conditions else "System", *verdict_titles(metric)]]
    table += [
        [printable(row.system), *verdict_cells(comparison, row, metric)] for row in comparison.conditions[condition]
    ]
    return without_empty_columns(table)


def _with_short_verdicts(table: Table) -> Table:
    return [[SHORT_VERDICT if cell == NO_DIFFERENCE else cell for cell in row] for row in table]


def _aligned(table: Table, can_wrap: range) -> str:
    """Of the columns that can wrap, the widest gives way until the table fits."""
    widths = _widths(table)
    for _ in range(_excess(widths)):
        widths[max(can_wrap, key=widths.__getitem__)] -= 1
    return tabulate(table, tablefmt="plain", disable_numparse=True, maxcolwidths=widths)


def _widths(table: Table) -> list[int]:
    return [max(1, *map(wcswidth, column)) for column in zip(*table, strict=True)]


def _excess(widths: list[int]) -> int:
    return sum(widths) + GAP * (len(widths) - 1) - WIDTH


def _wrapped(notes: Sequence[str]) -> list[str]:
    """A long note is broken between its clauses where it can be, so that a search for a phrase still finds it."""
    lines = []
    for note in filter(None, notes):
        clauses = re.split(r"(?<=[.,:;]) ", note)
        first, *others = (piece for clause in clauses for piece in textwrap.wrap(clause, WIDTH - len(INDENT)))
        lines.append(first)
        for piece in others:
            if len(lines[-1]) + 1 + len(piece) <= WIDTH:
                lines[-1] += f" {piece}"
            else:
                lines.append(INDENT + piece)
    return lines
