"""report.html, with the CSV files and plots beside it."""

import base64
from pathlib import Path

import jinja2

from ..evaluation.comparison import Comparison
from ..runtime.files import read_text, write_file
from ..runtime.versions import versions
from . import curves, figures, speakers, text

WORST_SPEAKERS = 20


def write_report(comparison: Comparison, folder: Path) -> None:
    write_file(folder / "results.csv", text.results_csv(comparison))
    condition, rows = next(iter(comparison.conditions.items()))
    errors = speakers.speaker_errors(rows)
    write_file(folder / "speakers.csv", text.to_csv([["speaker", "n_tests", *(row.system for row in rows)], *errors]))
    heading = f"{comparison.data}, " if comparison.data else ""
    plots = {
        "det": curves.det(
            {heading + name: {r.system: r.runs for r in own} for name, own in comparison.conditions.items()}
        ),
        "scores": curves.distributions(rows),
        "components": curves.by_components(comparison),
        "snr": curves.by_snr(comparison),
        "training": curves.training(rows),
    }
    images = {}
    for name, plot in plots.items():
        for path in (folder / "plots" / f"{name}.{kind}" for kind in ("png", "pdf")):
            figures.save(plot, path) if plot else path.unlink(missing_ok=True)
        if plot:
            images[name] = base64.b64encode((folder / "plots" / f"{name}.png").read_bytes()).decode()
    template = jinja2.Template(
        read_text(Path(__file__).with_name("page.html")), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = template.render(
        comparison=comparison,
        condition=condition,
        rows=rows,
        verdicts=text.verdict_table(comparison),
        metrics=text.metric_table(comparison),
        costs=text.cost_table(comparison),
        notes=text.notes(comparison),
        images=images,
        errors=errors[:WORST_SPEAKERS],
        n_speakers=len(errors),
        confusions={row.system: speakers.confusions(row) for row in rows},
        versions=versions(),
    )
    write_file(folder / "report.html", page)
