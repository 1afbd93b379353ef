"""Plots that set systems side by side."""

import re
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from scipy.special import ndtr, ndtri

from ..evaluation import Scores
from ..evaluation.comparison import Comparison, Row
from .figures import label, legend, panels, style
from .text import HEADLINE, title

DET_TICKS = np.array([0.01, 0.1, 0.5, 2, 5, 10, 20, 40, 60, 80])
DET_POINTS = 400
NOISE = re.compile(r"(white|pink|babble|noise):([^:]+)(:.*)?")


def det(groups: Mapping[str, Mapping[str, Sequence[Scores]]]) -> Figure:
    """A panel for each group and a curve for each system, on probit axes. Seeds' miss rates are averaged."""
    figure, axes = panels(len(groups), (4.6, 4.6))
    systems = list(dict.fromkeys(name for group in groups.values() for name in group))
    for panel, (heading, group) in zip(axes, groups.items(), strict=True):
        first = next(iter(group.values()))[0].ranking
        low = ndtri(np.clip(1 / len(first.nontargets), 1e-4, 4e-3))
        high = ndtri(0.85 if any(runs[0].ranking.tally.eer()[0] > 0.12 for runs in group.values()) else 0.55)
        across = np.linspace(low, high, DET_POINTS)
        for name, runs in group.items():
            curves = (scores.ranking.tally.rates for scores in runs)
            misses = np.mean([np.interp(ndtr(across), accepts[::-1], miss[::-1]) for miss, accepts in curves], 0)
            panel.plot(across, ndtri(misses.clip(1e-6, 1 - 1e-6)), label=label(name), **style(systems.index(name)))
        panel.axline((0, 0), slope=1, color="0.8", linewidth=0.8, zorder=0)
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_ticks(ndtri(DET_TICKS / 100), [f"{tick:g}" for tick in DET_TICKS])
        panel.set(
            xlim=(low, high), ylim=(low, high), xlabel="False accepts (%)", ylabel="Misses (%)", title=label(heading)
        )
        panel.grid(color="0.92")
    legend(figure, axes)
    return figure


def distributions(rows: Sequence[Row]) -> Figure:
    figure, axes = panels(len(rows), (3.2, 2.3), 4)
    for panel, row in zip(axes, rows, strict=True):
        scores = row.runs[0]
        classes = {"non-target": scores.ranking.nontargets, "target": scores.ranking.targets}
        ends = [values[[len(values) // 1000, -1 - len(values) // 1000]] for values in classes.values()]
        edges = np.histogram_bin_edges([np.min(ends), np.max(ends)], 40)
        for number, (name, values) in enumerate(classes.items()):
            shares = np.diff(values.searchsorted(edges), append=len(values))[:-1] / len(values)
            panel.stairs(100 * shares, edges, fill=True, alpha=0.55, label=name, color=style(number)["color"])
        if scores.threshold is not None:
            panel.axvline(scores.threshold, color="black", linewidth=1, label="threshold")
        panel.set(xlabel="Score", ylabel="Trials (%)")
        panel.set_title(label(row.system), fontsize=10)
        panel.locator_params(nbins=4)
    legend(figure, axes)
    return figure


def by_components(comparison: Comparison) -> Figure | None:
    rows = [row for row in next(iter(comparison.conditions.values())) if row.n_components]
    groups = {(metric, rows[0].condition): rows for metric in HEADLINE} if rows else {}
    return _trends(groups, "Components", lambda row: row.n_components or 0, lambda row: row.backend, least=2)


def by_snr(comparison: Comparison) -> Figure | None:
    groups: dict[tuple[str, str], list[Row]] = {}
    for row in comparison.rows:
        if noise := NOISE.fullmatch(row.condition):
            groups.setdefault(("eer", noise[1] + (noise[3] or "")), []).append(row)
    return _trends(groups, "SNR (dB)", lambda row: float(row.condition.split(":")[1]), lambda row: row.system)


def training(rows: Sequence[Row]) -> Figure | None:
    """A panel each, since objectives are not in the same units."""
    histories = {
        row.system: [part["objective"] for part in row.facts[0].get("backends", []) if part.get("objective")]
        for row in rows
    }
    histories = {name: parts for name, parts in histories.items() if parts}
    if not histories:
        return None
    figure, axes = panels(len(histories), (3.2, 2.3), 4)
    for panel, (name, parts) in zip(axes, histories.items(), strict=True):
        for values in parts:
            panel.plot(range(1, len(values) + 1), values, marker=".")
        panel.set(xlabel="Iteration or epoch", ylabel="Objective")
        panel.set_title(label(name), fontsize=10)
        panel.locator_params(nbins=4)
    return figure


def _trends(
    groups: Mapping[tuple[str, str], Sequence[Row]],
    across: str,
    position: Callable[[Row], float],
    line: Callable[[Row], str],
    least: int = 1,
) -> Figure | None:
    """For each (metric, heading), a panel with a line for each `line`, and intervals as bars."""
    places = sorted({position(row) for rows in groups.values() for row in rows})
    if len(places) < least:
        return None
    figure, axes = panels(len(groups), (4.6, 3.8))
    for panel, ((metric, heading), rows) in zip(axes, groups.items(), strict=True):
        names = list(dict.fromkeys(map(line, rows)))
        for number, name in enumerate(names):
            found = [(position(row), row.measurement.estimate(metric)) for row in rows if line(row) == name]
            if points := sorted((x, 100 * e.value, 100 * e.low, 100 * e.high) for x, e in found if e):
                x, value, low, high = np.array(points).T
                # Side by side, so that one system's bars don't hide another's.
                x = np.searchsorted(places, x) + 0.3 * (number + 0.5) / len(names) - 0.15
                panel.vlines(x, low, high, style(number)["color"], alpha=0.4)
                panel.plot(x, value, marker="o", markersize=4, label=label(name), **style(number))
        panel.set_xticks(range(len(places)), [f"{place:g}" for place in places])
        panel.set(xlabel=across, ylabel=title(metric), title=label(heading), ylim=0, xlim=(-0.5, len(places) - 0.5))
    legend(figure, axes)
    return figure
