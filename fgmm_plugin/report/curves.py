"""Plots that set systems side by side: DET curves, score distributions and training curves."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtr, ndtri

from ..evaluation import Row, Scores
from ..naming import SystemName
from .figures import legend, legend_below, panels, print_panels, set_heading, style, system_label

DET_TICKS = np.array([0.01, 0.1, 0.5, 2, 5, 10, 20, 40, 60, 80])  # in percent
FEWER_DET_TICKS = np.array([0.01, 0.2, 1, 5, 20, 50, 80])
DET_POINTS = 400
MARKERS_A_CURVE = 6
SMALL_PANEL = (3.2, 2.3)


def det(groups: Mapping[str, Mapping[SystemName, Sequence[Scores]]]) -> Figure:
    """DET curves on probit axes. `groups` maps each panel's heading to its systems, and each to its seeds' scores."""
    columns = 3 if len(groups) % 3 == 0 else 2
    figure, axes = print_panels(len(groups), aspect=1, columns=columns)
    ticks = FEWER_DET_TICKS if columns == 3 else DET_TICKS
    limits, miss_limits = _det_limits([runs[0] for group in groups.values() for runs in group.values()])
    systems = list(dict.fromkeys(system for group in groups.values() for system in group))
    for panel, (heading, group) in zip(axes, groups.items(), strict=True):
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_ticks(ndtri(ticks / 100), [f"{tick:g}" for tick in ticks])
        panel.set(xlim=limits, ylim=miss_limits, xlabel="False accepts (%)", ylabel="Misses (%)")
        for system, runs in group.items():
            eer = float(np.mean([scores.ranking.tally.eer()[0] for scores in runs]))
            # The panels share a legend, so only one panel's figures can stand in it.
            name = system_label(system) + (f" (EER {100 * eer:.2f}%)" if len(groups) == 1 else "")
            _draw_det_curve(panel, runs, eer, name, systems.index(system), len(systems))
        panel.axline((0, 0), slope=1, color="0.7", linewidth=0.6, zorder=0)
        panel.plot([], [], "ko", markersize=4, label="Filled markers: EER")
        set_heading(panel, heading, is_narrow=columns == 3)
        panel.grid(color="0.92", linewidth=0.5)
        panel.set_axisbelow(True)
    legend_below(figure, axes)
    return figure


def _draw_det_curve(panel: Axes, runs: Sequence[Scores], eer: float, name: str, number: int, count: int) -> None:
    """The curve of this `number`, among `count`. Its markers are its own, so they show where curves coincide."""
    false_accept_probits = np.linspace(*panel.get_xlim(), DET_POINTS)
    misses = _mean_miss_rates(runs, ndtr(false_accept_probits))
    miss_probits = ndtri(misses.clip(1e-6, 1 - 1e-6))
    step = DET_POINTS // MARKERS_A_CURVE
    first_marker = int(step * (number + 0.5) / count)
    look = style(number)
    panel.plot(false_accept_probits, miss_probits, label=name, markevery=(first_marker, step), **look)
    # An EER beyond the axes is marked where the diagonal leaves them.
    place = np.clip(ndtri(eer), max(panel.get_xlim()[0], panel.get_ylim()[0]), panel.get_ylim()[1])
    filled: dict[str, Any] = look | {"markerfacecolor": look["color"], "markersize": 5, "linestyle": ""}
    panel.plot(place, place, zorder=3, clip_on=False, **filled)


def _det_limits(systems: Sequence[Scores]) -> list[tuple[float, float]]:
    """For false accepts and for misses, as probits: from about one error, to a rate that shows the worst curve."""
    ranking = systems[0].ranking
    lowest_rates = np.clip([1 / len(ranking.nontargets), 1 / len(ranking.targets)], 1e-4, 4e-3)
    worst_eer, _ = max(scores.ranking.tally.eer() for scores in systems)
    highest_rate = 0.85 if worst_eer > 0.12 else 0.55
    return [(ndtri(lowest_rate), ndtri(highest_rate)) for lowest_rate in lowest_rates]


def _mean_miss_rates(runs: Sequence[Scores], false_accept_rates: np.ndarray) -> np.ndarray:
    curves = []
    for scores in runs:
        misses, false_accepts = scores.ranking.tally.rates
        curves.append(np.interp(false_accept_rates, false_accepts[::-1], misses[::-1]))
    return np.mean(curves, axis=0)


def distributions(rows: Sequence[Row]) -> Figure:
    """For each system, histograms of its first seed's target and non-target scores."""
    figure, axes = panels(len(rows), SMALL_PANEL, columns=4)
    for panel, row in zip(axes, rows, strict=True):
        scores = row.runs[0]
        classes = {"non-target": scores.ranking.nontargets, "target": scores.ranking.targets}
        ends = [end for values in classes.values() for end in _ends_without_outliers(values)]
        edges = np.histogram_bin_edges(ends, bins=40)
        for number, (name, values) in enumerate(classes.items()):
            counts, _ = np.histogram(values, edges)
            percent = 100 * counts / len(values)
            panel.stairs(percent, edges, fill=True, alpha=0.55, label=name, color=style(number)["color"])
        if scores.threshold is not None:
            panel.axvline(scores.threshold, color="black", linewidth=1, label="threshold")
        _caption(panel, row.system, "Score", "Trials (%)")
    legend(figure, axes)
    return figure


def _ends_without_outliers(sorted_values: np.ndarray) -> tuple[float, float]:
    n_outliers = len(sorted_values) // 1000
    return sorted_values[n_outliers], sorted_values[-1 - n_outliers]


def training(rows: Sequence[Row]) -> Figure | None:
    """The first seed's training curves, if there are any. A panel a system, since their units differ."""
    histories: dict[str, list[list[float]]] = {}
    for row in rows:
        if not row.trainings:
            continue
        for backend in row.trainings[0].summary.backends:
            if backend.get("objective"):
                histories.setdefault(row.system, []).append(backend["objective"])
    if not histories:
        return None
    figure, axes = panels(len(histories), SMALL_PANEL, columns=4)
    for panel, (system, objectives) in zip(axes, histories.items(), strict=True):
        for objective in objectives:
            panel.plot(range(1, len(objective) + 1), objective, marker=".")
        _caption(panel, system, "Iteration or epoch", "Objective")
    return figure


def _caption(panel: Axes, system: str, across: str, up: str) -> None:
    panel.set(xlabel=across, ylabel=up)
    set_heading(panel, system)
    panel.locator_params(nbins=4)
