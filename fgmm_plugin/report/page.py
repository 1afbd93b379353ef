"""report.html, with the CSV files, results.tex and the plots beside it."""

import base64
from collections.abc import Iterable, Sequence
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from ..evaluation import Comparison
from ..naming import SystemName
from ..runtime.files import read_text, write_file
from ..runtime.versions import versions
from . import curves, figures, tables, trends
from .latex import SHOWN_METRICS, results_tex
from .notes import comparison_notes
from .speakers import confusions, speaker_errors
from .spreadsheets import groups_csv, results_csv, speakers_csv
from .text import heading, printable, setting_title

TEMPLATE = Path(__file__).with_name("page.html")
WORST_SPEAKERS = 20


def report_names(
    conditions: Iterable[str] = (), systems: Sequence[SystemName] = (), trains: bool = False, has_groups: bool = False
) -> list[str]:
    """The files that `write_report` will write for these conditions and systems."""
    plots = ["det", "scores", *trends.numeric_axes(systems)]
    if any(map(trends.is_noise, conditions)):
        plots.append("snr")
    if trains:
        plots.append("training")
    names = ["report.html", "results.csv", "results.tex", "speakers.csv"]
    if has_groups:
        names.append("groups.csv")
    return names + [f"plots/{plot}.{extension}" for plot in plots for extension in ("png", "pdf")]


def write_report(comparison: Comparison, folder: Path) -> None:
    """Write the page, the tables and the plots into `folder`, which should be empty."""
    rows = comparison.first_rows
    speakers = speaker_errors(rows)
    write_file(folder / "results.csv", printable(results_csv(comparison)))
    write_file(folder / "results.tex", results_tex(comparison))
    write_file(folder / "speakers.csv", printable(speakers_csv(rows, speakers)))
    group_tables = []
    if rows[0].groups:
        write_file(folder / "groups.csv", printable(groups_csv(comparison)))
        for condition, systems in comparison.conditions.items():
            group_tables.append(tables.group_table(systems, condition, SHOWN_METRICS))

    swept = trends.numeric_axes([row.name for row in comparison.rows])
    images = {}
    for name, plot in _plots(comparison, swept).items():
        png = folder / "plots" / f"{name}.png"
        figures.save(plot, png, png.with_suffix(".pdf"))
        images[name] = {"png": base64.b64encode(png.read_bytes()).decode(), "inches": plot.get_figwidth()}

    template = jinja2.Template(read_text(TEMPLATE), autoescape=True, undefined=jinja2.StrictUndefined)
    page = template.render(
        comparison=comparison,
        condition=rows[0].condition,
        rows=rows,
        verdicts=tables.verdict_table(comparison),
        metrics=tables.metric_table(comparison),
        costs=tables.cost_table(comparison),
        notes=comparison_notes(comparison),
        group_tables=group_tables,
        images=images,
        swept={name: setting_title(key) for name, key in swept.items()},
        worst_speakers=speakers[:WORST_SPEAKERS],
        n_speakers=len(speakers),
        confusions={row.system: confusions(row) for row in rows},
        versions=versions(),
    )
    write_file(folder / "report.html", printable(page))


def _plots(comparison: Comparison, swept: dict[str, str]) -> dict[str, Figure]:
    """Those that have something to show. `swept` has the key of each numeric axis, by its plot's name."""
    det_panels = {}
    for condition, rows in comparison.conditions.items():
        det_panels[heading(comparison, condition)] = {row.name: row.runs for row in rows}
    plots = {
        "det": curves.det(det_panels),
        "scores": curves.distributions(comparison.first_rows),
        **{name: trends.against_setting(comparison, key) for name, key in swept.items()},
        "snr": trends.against_snr(comparison),
        "training": curves.training(comparison.first_rows),
    }
    return {name: plot for name, plot in plots.items() if plot is not None}
