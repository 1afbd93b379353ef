"""What all plots share: panels, line styles, legends and saving."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..runtime.files import replacing

DASHES = ("-", "--", ":", "-.")
DPI = 110
MAX_LABEL = 40


def panels(count: int, size: tuple[float, float] = (4.6, 4.0), columns: int = 3) -> tuple[Figure, list[Axes]]:
    """Margins are fixed, in inches: a layout engine would draw everything several times over."""
    columns = min(columns, count)
    rows, (width, height) = -(-count // columns), size
    figure = Figure((width * columns, height * rows), DPI)
    axes = []
    for index in range(count):
        row, column = divmod(index, columns)
        box = width * column + 0.75, height * (rows - 1 - row) + 0.6, width - 0.95, height - 0.95
        axes.append(
            figure.add_axes(
                (box[0] / width / columns, box[1] / height / rows, box[2] / width / columns, box[3] / height / rows)
            )
        )
        axes[-1].spines[["top", "right"]].set_visible(False)
        axes[-1].tick_params(labelsize=8)
    return figure, axes


def style(number: int) -> dict[str, Any]:
    return {"color": colormaps["tab10"](number % 10), "linestyle": DASHES[number // 10 % len(DASHES)]}


def label(name: str) -> str:
    """A user's name, kept from being read as mathematics or as a hidden legend entry."""
    name = name if len(name) <= MAX_LABEL else f"…{name[1 - MAX_LABEL :]}"
    return " " * name.startswith("_") + name.replace("$", r"\$")


def legend(figure: Figure, axes: Sequence[Axes]) -> None:
    """One legend for all panels, in room that is added on the right."""
    entries = {name: line for panel in axes for line, name in zip(*panel.get_legend_handles_labels(), strict=True)}
    (width, height), longest = figure.get_size_inches(), max(map(len, entries), default=0)
    columns = max(1, -(-len(entries) // int((height - 0.3) / 0.175)))
    shrink = width / (width + columns * (0.75 + 0.07 * longest))
    figure.set_size_inches(width / shrink, height)
    for panel in figure.axes:
        left, bottom, across, up = panel.get_position().bounds
        panel.set_position((left * shrink, bottom, across * shrink, up))
    figure.legend(
        entries.values(),
        entries,
        loc="upper left",
        bbox_to_anchor=(shrink, 0.97),
        fontsize=8,
        frameon=False,
        ncols=columns,
    )


def save(figure: Figure, path: Path) -> None:
    with replacing(path) as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(scratch, format=path.suffix[1:].lower())
