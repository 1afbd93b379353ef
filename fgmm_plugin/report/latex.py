r"""results.tex: tables for a paper. It compiles by itself, and can be `\input` into a document."""

from collections.abc import Sequence
from string import Template
from typing import NamedTuple

from ..evaluation import Comparison, Row
from ..evaluation.comparison import HEADLINE
from .latex_text import escape
from .notes import caption_notes, correction_note, published_notes, reference_note, sample_note
from .text import heading, number, setting_title, title

SHOWN_METRICS = (*HEADLINE, "min_dcf")
# A longer table would run off its page.
MAX_ROWS = 36
VERDICT_MARKS = {"better": r"$\downarrow$", "worse": r"$\uparrow$"}
COLLAPSE_MARK = r"$^\dagger$"

# LaTeX makes \@nodocument mean nothing once a document has begun.
OPENING = r"""% Written by fgmm. Compile it as it is, or \input it into a document that loads booktabs and graphicx.
\expandafter\ifx\csname @nodocument\endcsname\relax
  \def\fgmmend{}
\else
  \documentclass{article}
  \usepackage[margin=2cm]{geometry}
  \usepackage{booktabs,graphicx}
  \pagestyle{empty}
  \def\fgmmend{\end{document}}
  \begin{document}
\fi
"""
TABLE = Template(r"""\begin{table*}[tp]
  \centering\small
  \caption{$caption}
  \label{tab:fgmm-$number}
  \smallskip
  \resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%
  \begin{tabular}{$alignment}
    \toprule
    $titles
    \midrule
    $lines
    \bottomrule
  \end{tabular}}
\end{table*}
""")
CLOSING = "\\fgmmend\n"


class _Column(NamedTuple):
    title: str
    alignment: str
    cells: list[str]


def results_tex(comparison: Comparison) -> str:
    """A table for each condition, and for each group within it."""
    tables = []
    for condition, rows in comparison.conditions.items():
        subject = heading(comparison, condition)
        notes = _verdict_notes(comparison, rows)
        notes += map(escape, published_notes(comparison) if condition == "clean" else [])
        tables += _pages(_columns(comparison, rows, is_whole=True), _caption(comparison, subject, rows, notes))
        for group in rows[0].groups:
            within = [row.groups[group] for row in rows]
            caption = _caption(comparison, f"{subject}, tests with {group}", within, [])
            tables += _pages(_columns(comparison, within, is_whole=False), caption)
    texts = [TABLE.substitute(table, number=position) for position, table in enumerate(tables, 1)]
    return "\n".join([OPENING, *texts, CLOSING])


def _pages(columns: Sequence[_Column], caption: str) -> list[dict[str, str]]:
    """What `TABLE` needs, for each page's worth of rows."""
    lines = [" & ".join(cells) + r" \\" for cells in zip(*(column.cells for column in columns), strict=True)]
    return [
        {
            "caption": "The table above, continued." if first else caption,
            "alignment": "".join(column.alignment for column in columns),
            "titles": " & ".join(column.title for column in columns) + r" \\",
            "lines": "\n    ".join(lines[first : first + MAX_ROWS]),
        }
        for first in range(0, len(lines), MAX_ROWS)
    ]


def _columns(comparison: Comparison, rows: Sequence[Row], is_whole: bool) -> list[_Column]:
    """`is_whole` is false for a group's rows, to which no published figure applies."""
    columns = _name_columns(rows)
    for metric in SHOWN_METRICS:
        if metric not in rows[0].measurement.values:
            continue
        cells = [f"{_figure(row, metric)} & {_mark(comparison, row, metric)}{_interval(row, metric)}" for row in rows]
        columns.append(_Column(rf"\multicolumn{{2}}{{c}}{{{escape(title(metric))}}}", "r@{}l", cells))
        published = [comparison.published_figure(row, metric) for row in rows]
        if is_whole and any(figure is not None for figure in published):
            cells = ["--" if figure is None else number(metric, figure) for figure in published]
            columns.append(_Column("Published", "r", cells))
    return columns


def _name_columns(rows: Sequence[Row]) -> list[_Column]:
    """The system, and each setting that is swept."""
    names = [escape(row.name.title) + (COLLAPSE_MARK if row.has_collapsed else "") for row in rows]
    columns = [_Column("System", "l", names)]
    for key in dict.fromkeys(key for row in rows for key in row.name.settings):
        if key == "n_components" and _common_size(rows):
            continue
        shown_key = f"${key}$" if key in ("m", "k") else escape(setting_title(key))
        columns.append(_Column(shown_key, "l", [escape(row.name.settings.get(key, "")) or "--" for row in rows]))
    return columns


def _common_size(rows: Sequence[Row]) -> int | None:
    """The number of components, if all have the same."""
    sizes = {row.name.n_components for row in rows}
    return sizes.pop() if len(sizes) == 1 else None


def _figure(row: Row, metric: str) -> str:
    estimate = row.measurement.estimate(metric)
    return number(metric, estimate.value) if estimate else "--"


def _interval(row: Row, metric: str) -> str:
    estimate = row.measurement.estimate(metric)
    return rf"{{\scriptsize[{number(metric, estimate.low)}, {number(metric, estimate.high)}]}}" if estimate else ""


def _mark(comparison: Comparison, row: Row, metric: str) -> str:
    """In a box of one width, so that the intervals stay aligned."""
    mark = VERDICT_MARKS.get(comparison.verdict(row, metric)) if metric in HEADLINE else None
    return rf"\makebox[1em]{{{mark}}}" if mark else r"\hspace{1em}"


def _verdict_notes(comparison: Comparison, rows: Sequence[Row]) -> list[str]:
    differences = [comparison.difference(row, metric) for row in rows for metric in HEADLINE]
    verdicts = {difference.verdict for difference in differences if difference}
    if not verdicts:
        return []
    if verdicts.isdisjoint(VERDICT_MARKS):
        finding = "No identification error or EER differs detectably"
    else:
        finding = f"{' and '.join(VERDICT_MARKS.values())} mark a detectably lower and higher error"
    return [escape(reference_note(comparison)), f"{finding} ($p<0.05$).", escape(correction_note(comparison))]


def _caption(comparison: Comparison, subject: str, rows: Sequence[Row], own_notes: list[str]) -> str:
    sentences = [f"{escape(subject[:1].upper() + subject[1:])}:" if subject else "", escape(sample_note(rows))]
    if size := _common_size(rows):
        sentences.append(f"Mixtures have {size} components.")
    sentences.append(f"minDCF has a target prior of {comparison.p_target:g}.")
    sentences += own_notes
    if any(row.has_collapsed for row in rows):
        sentences.append(f"{COLLAPSE_MARK}Components collapsed onto each other in training.")
    sentences += map(escape, caption_notes(comparison, rows))
    return " ".join(filter(None, sentences))
