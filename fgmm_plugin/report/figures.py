"""What all plots share: panels, line styles, legends and saving."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..naming import SystemName
from .text import printable

# Okabe and Ito's palette for colour-blind readers, without its yellow. The three lists' lengths share no factor, so
# in greyscale 45 lines differ in their dashes or markers, and neighbours differ in both.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#000000", "#CC79A7", "#E69F00", "#56B4E9")
DASHES = ("-", (0, (5, 2)), (0, (1, 1.3)), (0, (6, 1.5, 1, 1.5)), (0, (3, 1.2, 1, 1.2, 1, 1.2)))
MARKERS = "os^Dv<>Ph"
COLUMN_WIDTH = 3.4  # in inches, as in a two-column paper, so that the type is printed at its own size
FONT_SIZE = 8
DPI = 110
PRINT_DPI = 300
MAX_LABEL = 60
MAX_HEADING = 48
LEGEND_ROWS_AN_INCH = 5
LEGEND_MARGIN = 0.1  # in inches


def panels(count: int, size: tuple[float, float] = (4.6, 4.0), columns: int = 3) -> tuple[Figure, list[Axes]]:
    """A figure with `count` panels in rows of at most `columns`. `size` is each one's, in inches."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    width, height = size
    figure = Figure((width * columns, height * rows), DPI, layout="constrained")
    grid = figure.add_gridspec(rows, columns)
    with rc_context({"font.size": FONT_SIZE}):
        axes = [figure.add_subplot(grid[index]) for index in range(count)]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=FONT_SIZE - 1)
    return figure, axes


def print_panels(count: int, aspect: float, columns: int) -> tuple[Figure, list[Axes]]:
    """`panels` for a paper: one column wide if there is one across, and otherwise two.

    aspect: each panel's height over its width.
    """
    width = COLUMN_WIDTH * min(1, 2 / columns)
    figure, axes = panels(count, (width, aspect * width), columns)
    figure.set_dpi(PRINT_DPI)
    return figure, axes


def set_heading(panel: Axes, heading: str, is_narrow: bool = False) -> None:
    """Above a narrow panel, or if it is long, what follows the last comma takes a second line."""
    needs_two_lines = is_narrow or len(heading) > MAX_HEADING
    lines = heading.rsplit(", ", 1) if needs_two_lines else [heading]
    panel.set_title("\n".join(map(label, lines)), fontsize=FONT_SIZE)


def style(number: int) -> dict[str, Any]:
    """The colour, dashes and marker of the line of this number."""
    return {
        "color": COLOURS[number % len(COLOURS)],
        "linestyle": DASHES[number % len(DASHES)],
        "marker": MARKERS[number % len(MARKERS)],
        "linewidth": 1.0,
        "markersize": 4,
        "markeredgewidth": 0.8,
        "markerfacecolor": "white",
    }


def system_label(system: SystemName) -> str:
    """Such as "fgmm 64, m = 1.02, lfcc". A front end's name says what it is."""
    settings = [value if key == "frontend" else f"{key} = {value}" for key, value in system.swept]
    return ", ".join(label(part) for part in [system.family, *settings])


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
    lines = _labelled_lines(axes)
    if not lines:
        return
    columns = math.ceil(len(lines) / (LEGEND_ROWS_AN_INCH * figure.get_figheight()))
    _, (width, _) = _add_legend(figure, lines, "outside right upper", columns)
    figure.set_figwidth(figure.get_figwidth() + width)


def legend_below(figure: Figure, axes: Sequence[Axes]) -> None:
    """One legend for all panels, in room that is added below them, so that the figure keeps a paper's width."""
    lines = _labelled_lines(axes)
    trial, (column_width, _) = _add_legend(figure, lines, "outside lower center", columns=1)
    trial.remove()
    columns = max(1, min(len(lines), int(figure.get_figwidth() / column_width)))
    columns = math.ceil(len(lines) / math.ceil(len(lines) / columns))  # no more than its rows need
    _, (width, height) = _add_legend(figure, lines, "outside lower center", columns)
    figure.set_size_inches(max(width + LEGEND_MARGIN, figure.get_figwidth()), figure.get_figheight() + height)


def _labelled_lines(axes: Sequence[Axes]) -> dict[str, Artist]:
    lines: dict[str, Artist] = {}
    for panel in axes:
        handles, names = panel.get_legend_handles_labels()
        lines.update(zip(names, handles, strict=True))
    return lines


def _add_legend(figure: Figure, lines: dict[str, Artist], place: Any, columns: int) -> tuple[Artist, list[float]]:
    """The legend, and its width and height in inches."""
    look: dict[str, Any] = {"fontsize": FONT_SIZE - 1, "frameon": False, "handlelength": 3.4, "columnspacing": 0.8}
    box = figure.legend(list(lines.values()), list(lines), loc=place, ncols=columns, **look)
    with _any_script():
        return box, [pixels / figure.dpi for pixels in box.get_window_extent().size]


def save(figure: Figure, *paths: Path) -> None:
    """Write the figure to each path, in the format that its extension names."""
    # Publishers refuse the Type 3 fonts that Matplotlib embeds by default.
    with _any_script(), rc_context({"pdf.fonttype": 42}):
        # Laid out once, rather than again for each file.
        if layout := figure.get_layout_engine():
            layout.execute(figure)
            figure.set_layout_engine(None)
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
            figure.savefig(path, dpi=figure.dpi)


@contextmanager
def _any_script() -> Iterator[None]:
    """A name in a script that the font lacks is drawn as boxes, which needs no warning."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield
