"""Plots that set systems side by side."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtr, ndtri

from ..evaluation import Comparison, Row, Scores
from ..evaluation.comparison import HEADLINE
from .figures import label, legend, panels, style
from .text import title

DET_TICKS = np.array([0.01, 0.1, 0.5, 2, 5, 10, 20, 40, 60, 80])  # in percent
DET_POINTS = 400
NOISES = ("white", "pink", "babble", "noise")
SMALL_PANEL = (3.2, 2.3)
TREND_PANEL = (4.6, 3.8)
# The fraction of the step between ticks over which systems are spread, so that their bars do not hide each other.
SPREAD = 0.3


def det(groups: Mapping[str, Mapping[str, Sequence[Scores]]]) -> Figure:
    """DET curves on probit axes. `groups` maps each panel's heading to its systems, and each to its seeds' scores."""
    figure, axes = panels(len(groups), (4.6, 4.6))
    systems = _distinct(name for group in groups.values() for name in group)
    for panel, (heading, group) in zip(axes, groups.items(), strict=True):
        limits = _det_limits([runs[0] for runs in group.values()])
        false_accept_probits = np.linspace(*limits, DET_POINTS)
        for name, runs in group.items():
            misses = _mean_miss_rates(runs, ndtr(false_accept_probits))
            miss_probits = ndtri(misses.clip(1e-6, 1 - 1e-6))
            panel.plot(false_accept_probits, miss_probits, label=label(name), **style(systems.index(name)))
        panel.axline((0, 0), slope=1, color="0.8", linewidth=0.8, zorder=0)
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_ticks(ndtri(DET_TICKS / 100), [f"{tick:g}" for tick in DET_TICKS])
        panel.set(xlim=limits, ylim=limits, xlabel="False accepts (%)", ylabel="Misses (%)", title=label(heading))
        panel.grid(color="0.92")
    legend(figure, axes)
    return figure


def _det_limits(systems: Sequence[Scores]) -> tuple[float, float]:
    """As probits: from about one false accept, to a rate that shows the worst system's curve."""
    lowest_rate = np.clip(1 / len(systems[0].ranking.nontargets), 1e-4, 4e-3)
    worst_eer, _ = max(scores.ranking.tally.eer() for scores in systems)
    highest_rate = 0.85 if worst_eer > 0.12 else 0.55
    return ndtri(lowest_rate), ndtri(highest_rate)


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
    panel.set_title(label(system), fontsize=10)
    panel.locator_params(nbins=4)


@dataclass(frozen=True)
class _Trend:
    """One panel of a metric against a setting. `lines` maps each line's name to its row at each value."""

    heading: str
    metric: str
    lines: dict[str, dict[float, Row]]


def by_components(comparison: Comparison) -> Figure | None:
    """The headline metrics against the number of components, if there are several."""
    lines: dict[str, dict[float, Row]] = {}
    for row in comparison.first_rows:
        if row.n_components:
            lines.setdefault(row.backend, {})[row.n_components] = row
    sizes = {size for line in lines.values() for size in line}
    if len(sizes) < 2:
        return None
    condition = comparison.first_rows[0].condition
    measured = comparison.first_rows[0].measurement.values
    return _plot_trends([_Trend(condition, metric, lines) for metric in HEADLINE if metric in measured], "Components")


def by_snr(comparison: Comparison) -> Figure | None:
    """For each kind of noise, if there are any, the EER against the SNR."""
    trends: dict[str, _Trend] = {}
    for row in comparison.rows:
        if not is_noise(row.condition):
            continue
        kind, snr, *path = row.condition.split(":", 2)
        noise = ":".join([kind, *path])
        trend = trends.setdefault(noise, _Trend(noise, "eer", {}))
        trend.lines.setdefault(row.system, {})[float(snr)] = row
    if not trends:
        return None
    return _plot_trends(list(trends.values()), "SNR (dB)")


def is_noise(condition: str) -> bool:
    """Whether the condition has an SNR."""
    return condition.partition(":")[0] in NOISES


def _plot_trends(trends: Sequence[_Trend], across: str) -> Figure:
    """The setting's values are evenly spaced, and intervals are drawn as bars."""
    ticks = sorted({value for trend in trends for line in trend.lines.values() for value in line})
    figure, axes = panels(len(trends), TREND_PANEL)
    for panel, trend in zip(axes, trends, strict=True):
        for number, (name, line) in enumerate(trend.lines.items()):
            values = sorted(line)
            shift = SPREAD * ((number + 0.5) / len(trend.lines) - 0.5)
            positions = np.searchsorted(ticks, values) + shift
            estimates = [line[value].measurement.estimate(trend.metric) for value in values]
            percent, low, high = 100 * np.array([(e.value, e.low, e.high) for e in estimates if e]).T
            panel.vlines(positions, low, high, style(number)["color"], alpha=0.4)
            panel.plot(positions, percent, marker="o", markersize=4, label=label(name), **style(number))
        panel.set_xticks(range(len(ticks)), [f"{tick:g}" for tick in ticks])
        panel.set(xlabel=across, ylabel=title(trend.metric), title=label(trend.heading))
        panel.set(xlim=(-0.5, len(ticks) - 0.5), ylim=0)
    legend(figure, axes)
    return figure


def _distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
