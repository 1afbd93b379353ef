"""Plots of error against a number: a swept setting, the number of components, or the SNR."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..evaluation import Comparison, Row
from ..evaluation.comparison import HEADLINE
from ..naming import SystemName, as_number
from .figures import label, legend_below, print_panels, set_heading, style, system_label
from .text import NOISES, heading, setting_title, title

PANEL_ASPECT = 0.68
# Lines are set side by side over this fraction of the axis at most, so that their bars do not hide each other.
SPREAD = 0.05
MAX_CONDITIONS = 3  # more would not fit a page
MIN_LABEL_GAP = 0.05  # as a fraction of the axis
MAX_LEVEL_TICKS = 8  # with more, their labels are slanted


@dataclass(frozen=True)
class _Trend:
    """One panel.

    lines: for each system, less the setting that is on the axis, its row at each value.
    levels: systems that have no value on the axis, drawn across it.
    """

    heading: str
    metric: str
    lines: dict[SystemName, dict[float, Row]] = field(default_factory=dict)
    levels: list[Row] = field(default_factory=list)


def numeric_axes(systems: Sequence[SystemName]) -> dict[str, str]:
    """The settings that have several numbers among these systems, by the names of their plots."""
    numbers: dict[str, set[float | None]] = {}
    for system in systems:
        for key, value in system.settings.items():
            numbers.setdefault(key, set()).add(as_number(value))
    return {_plot_name(key): key for key in numbers if len(numbers[key] - {None}) > 1}


def against_setting(comparison: Comparison, key: str) -> Figure:
    """The headline metrics against one of the `numeric_axes`, with a row of panels for each of the first conditions."""
    metrics = [metric for metric in HEADLINE if metric in comparison.rows[0].measurement.values]
    trends = []
    for condition, rows in list(comparison.conditions.items())[:MAX_CONDITIONS]:
        values = {row: as_number(row.name.settings.get(key, "")) for row in rows}
        lines: dict[SystemName, dict[float, Row]] = {}
        for row, value in values.items():
            if value is not None:
                lines.setdefault(_without(row.name, key), {})[value] = row
        # For reference: what these are compared with, and any that chose the value itself, as with m=null.
        baselines = {comparison.baseline_for(row) for line in lines.values() for row in line.values()}
        levels = [row for row in rows if values[row] is None and (row in baselines or key in row.name.settings)]
        trends += [_Trend(heading(comparison, condition), metric, lines, levels) for metric in metrics]
    across = f"${key}$" if len(key) == 1 else label(setting_title(key))
    return _plot_trends(trends, across, columns=len(metrics), origin=1 if key == "m" else 0)


def against_snr(comparison: Comparison) -> Figure | None:
    """For each kind of noise, if there are any, the EER against the SNR."""
    trends: dict[str, _Trend] = {}
    for row in comparison.rows:
        if not is_noise(row.condition):
            continue
        kind, snr, *path = row.condition.split(":", 2)
        noise = ":".join([kind, *path])
        trend = trends.setdefault(noise, _Trend(comparison.data.heading(noise), "eer"))
        trend.lines.setdefault(row.name, {})[float(snr)] = row
    if not trends:
        return None
    return _plot_trends(list(trends.values()), "SNR (dB)", columns=2, origin=None)


def is_noise(condition: str) -> bool:
    """Whether the condition has an SNR."""
    return condition.partition(":")[0] in NOISES


def _plot_name(key: str) -> str:
    return "components" if key == "n_components" else "error_against_" + re.sub(r"\W", "_", key)


def _without(system: SystemName, key: str) -> SystemName:
    if key == "n_components":
        return replace(system, n_components=None)
    return replace(system, swept=tuple(setting for setting in system.swept if setting[0] != key))


def _plot_trends(trends: Sequence[_Trend], across: str, columns: int, origin: float | None) -> Figure:
    """origin: where a logarithmic axis would measure the values from; None if it must be linear."""
    ticks = np.array(sorted({value for trend in trends for line in trend.lines.values() for value in line}))
    places = _from_0_to_1(ticks)
    if origin is not None and ticks[0] > origin:
        log_places = _from_0_to_1(np.log(ticks - origin))
        if np.diff(log_places).min() > np.diff(places).min():
            places = log_places
            across += f" (log scale of {across} \u2212 {origin:g})" if origin else " (log scale)"

    figure, axes = print_panels(len(trends), PANEL_ASPECT, columns)
    systems = list(dict.fromkeys(name for trend in trends for name in [*trend.lines, *(r.name for r in trend.levels)]))
    for panel, trend in zip(axes, trends, strict=True):
        _draw(panel, trend, dict(zip(ticks, places, strict=True)), systems)
        slant: dict[str, Any] = {"rotation": 45, "ha": "right"} if len(ticks) > MAX_LEVEL_TICKS else {}
        panel.set_xticks(places, _tick_labels(ticks, places), **slant)
        panel.set(xlabel=across, ylabel=title(trend.metric), xlim=(-0.08, 1.08), ylim=0)
        set_heading(panel, trend.heading)
    legend_below(figure, axes)
    return figure


def _tick_labels(ticks: np.ndarray, places: np.ndarray) -> list[str]:
    """A tick that is too near the last label gets none."""
    labels = []
    last_place = -np.inf
    for tick, place in zip(ticks, places, strict=True):
        has_room = place - last_place >= MIN_LABEL_GAP
        labels.append(f"{tick:g}" if has_room else "")
        last_place = place if has_room else last_place
    return labels


def _from_0_to_1(values: np.ndarray) -> np.ndarray:
    if len(values) == 1:
        return np.array([0.5])
    return (values - values[0]) / (values[-1] - values[0])


def _draw(panel: Axes, trend: _Trend, places: dict[float, float], systems: list[SystemName]) -> None:
    """Intervals are drawn as bars, and a system whose components collapsed is ringed."""
    collapsed = []
    for position, (system, line) in enumerate(trend.lines.items()):
        look = style(systems.index(system))
        shift = SPREAD * ((position + 0.5) / len(trend.lines) - 0.5)
        rows = [line[value] for value in sorted(line)]
        across = np.array([places[value] for value in sorted(line)]) + shift
        percent, low, high = np.array([_percent(row, trend.metric) for row in rows]).T
        panel.vlines(across, low, high, look["color"], linewidth=0.6, alpha=0.6)
        panel.plot(across, percent, label=system_label(system), clip_on=False, **look)
        collapsed += [(x, y) for x, y, row in zip(across, percent, rows, strict=True) if row.has_collapsed]
    for row in trend.levels:
        percent, _, _ = _percent(row, trend.metric)
        look = style(systems.index(row.name)) | {"marker": ""}
        panel.axhline(percent, label=system_label(row.name), zorder=1, **look)
    if collapsed:
        ring: dict[str, Any] = {
            "s": 110,
            "facecolors": "none",
            "edgecolors": "black",
            "linewidths": 0.6,
            "clip_on": False,
        }
        panel.scatter(*zip(*collapsed, strict=True), label="components collapsed", **ring)


def _percent(row: Row, metric: str) -> tuple[float, float, float]:
    estimate = row.measurement.estimate(metric)
    assert estimate is not None
    return 100 * estimate.value, 100 * estimate.low, 100 * estimate.high
