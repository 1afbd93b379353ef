"""What all plots share: panels, line styles, legends and saving."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .text import printable

DASHES = ("-", "--", ":", "-.")
DPI = 110
MAX_LABEL = 40
LEGEND_ROWS_AN_INCH = 5


def panels(count: int, size: tuple[float, float] = (4.6, 4.0), columns: int = 3) -> tuple[Figure, list[Axes]]:
    """A figure with `count` panels in rows of at most `columns`. `size` is each one's, in inches."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    width, height = size
    figure = Figure((width * columns, height * rows), DPI, layout="constrained")
    grid = figure.add_gridspec(rows, columns)
    axes = [figure.add_subplot(grid[index]) for index in range(count)]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=8)
    return figure, axes


def style(number: int) -> dict[str, Any]:
    """A colour and a dash for the line of this number: ten colours, then the same with other dashes."""
    dash, colour = divmod(number, 10)
    return {"color": colormaps["tab10"](colour), "linestyle": DASHES[dash % len(DASHES)]}


def label(name: str) -> str:
    """A user's name, shortened, and kept from being read as mathematics or as a hidden legend entry."""
    name = printable(name)
    if len(name) > MAX_LABEL:
        name = "…" + name[1 - MAX_LABEL :]
    if name.startswith("_"):
        name = " " + name
    return name.replace("$", r"\$")


def legend(figure: Figure, axes: Sequence[Axes]) -> None:
    """One legend for all panels, in room that is added on the right."""
    lines: dict[str, Artist] = {}
    for panel in axes:
        handles, names = panel.get_legend_handles_labels()
        lines.update(zip(names, handles, strict=True))
    if not lines:
        return
    columns = math.ceil(len(lines) / (LEGEND_ROWS_AN_INCH * figure.get_figheight()))
    look: dict[str, Any] = {"loc": "outside right upper", "ncols": columns, "fontsize": 8, "frameon": False}
    box = figure.legend(list(lines.values()), list(lines), **look)
    with _any_script():
        figure.set_figwidth(figure.get_figwidth() + box.get_window_extent().width / DPI)


def save(figure: Figure, *paths: Path) -> None:
    """Write the figure to each path, in the format that its extension names."""
    with _any_script():
        # Laid out once, rather than again for each file.
        if layout := figure.get_layout_engine():
            layout.execute(figure)
            figure.set_layout_engine(None)
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
            figure.savefig(path)


@contextmanager
def _any_script() -> Iterator[None]:
    """A name in a script that the font lacks is drawn as boxes, which needs no warning."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield
