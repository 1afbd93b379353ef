"""report.html, with the CSV files and plots beside it."""

import base64
from collections.abc import Iterable
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from ..evaluation import Comparison
from ..runtime.files import read_text, write_file
from ..runtime.versions import versions
from . import curves, figures, tables
from .notes import comparison_notes
from .speakers import confusions, speaker_errors
from .spreadsheets import results_csv, speakers_csv
from .text import printable

TEMPLATE = Path(__file__).with_name("page.html")
WORST_SPEAKERS = 20


def report_names(conditions: Iterable[str] = (), sizes: Iterable[int | None] = (), trains: bool = False) -> list[str]:
    """The files that `write_report` will write for these conditions and numbers of components."""
    plots = ["det", "scores"]
    if len(set(sizes) - {None}) > 1:
        plots.append("components")
    if any(map(curves.is_noise, conditions)):
        plots.append("snr")
    if trains:
        plots.append("training")
    plot_files = [f"plots/{plot}.{extension}" for plot in plots for extension in ("png", "pdf")]
    return ["report.html", "results.csv", "speakers.csv", *plot_files]


def write_report(comparison: Comparison, folder: Path) -> None:
    """Write the page, the CSV files and the plots into `folder`, which should be empty."""
    rows = comparison.first_rows
    speakers = speaker_errors(rows)
    write_file(folder / "results.csv", printable(results_csv(comparison)))
    write_file(folder / "speakers.csv", printable(speakers_csv(rows, speakers)))

    images = {}
    for name, plot in _plots(comparison).items():
        png = folder / "plots" / f"{name}.png"
        figures.save(plot, png, png.with_suffix(".pdf"))
        images[name] = base64.b64encode(png.read_bytes()).decode()

    template = jinja2.Template(read_text(TEMPLATE), autoescape=True, undefined=jinja2.StrictUndefined)
    page = template.render(
        comparison=comparison,
        condition=rows[0].condition,
        rows=rows,
        verdicts=tables.verdict_table(comparison),
        metrics=tables.metric_table(comparison),
        costs=tables.cost_table(comparison),
        notes=comparison_notes(comparison),
        images=images,
        worst_speakers=speakers[:WORST_SPEAKERS],
        n_speakers=len(speakers),
        confusions={row.system: confusions(row) for row in rows},
        versions=versions(),
    )
    write_file(folder / "report.html", printable(page))


def _plots(comparison: Comparison) -> dict[str, Figure]:
    """Those that have something to show."""
    det_panels = {}
    for condition, rows in comparison.conditions.items():
        heading = f"{comparison.data.description}, {condition}" if comparison.data.description else condition
        det_panels[heading] = {row.system: row.runs for row in rows}
    plots = {
        "det": curves.det(det_panels),
        "scores": curves.distributions(comparison.first_rows),
        "components": curves.by_components(comparison),
        "snr": curves.by_snr(comparison),
        "training": curves.training(comparison.first_rows),
    }
    return {name: plot for name, plot in plots.items() if plot is not None}
