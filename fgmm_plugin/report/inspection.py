"""Why voice activity detection kept the frames that it kept."""

import math
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..config.settings import Settings
from ..data import audio
from ..errors import InputError
from ..frontend import Cepstra
from ..frontend.grid import Grid
from ..frontend.vad import crossing_rate
from .figures import label, legend, panels, style

# Longer recordings are drawn as the range within each of this many columns.
COLUMNS = 3000
LEVEL_RANGE_DB = 100
KEPT_COLOUR = "#c7e9c0"


@dataclass(frozen=True)
class _Track:
    """One panel: `values` [T], the first of them at `start` seconds and the rest `step` seconds apart."""

    name: str
    values: np.ndarray
    start: float
    step: float
    thresholds: dict[str, float] = field(default_factory=dict)


def inspect_audio(path: Path, frontend_name: str, vad_name: str | None = None) -> tuple[Figure, str]:
    """A plot of the recording with the detector's measures and decisions, and a line on what was kept."""
    overrides = {"data_folder": ".", "frontend": frontend_name}
    if vad_name:
        overrides["vad"] = vad_name
    settings = Settings.compose("custom", overrides)
    frontend = settings.build("features")
    if not isinstance(frontend, Cepstra) or frontend.vad is None:
        raise InputError(f"the front end {frontend_name} has no voice activity detector")
    rate = frontend.sample_rate or min(audio.sample_rate(path), settings["sample_rate"])
    waveform = torch.from_numpy(audio.read(path, rate))
    grid = frontend.grid(rate)
    if len(waveform) < grid.length:
        raise InputError(f"{path}: too short, it holds less than one frame")

    measures = torch.cat([frontend.vad.measure(frames, grid) for frames in grid.frames(waveform)])
    decision = frontend.vad.decide(measures, grid, waveform)
    if measures.shape[1] > 1:
        crossings = measures[:, 1]
    else:
        crossings = torch.cat([crossing_rate(frames, rate) for frames in grid.frames(waveform)])
    levels = measures[:, 0].clamp(min=measures[:, 0].max() - LEVEL_RANGE_DB)
    keep = decision.keep.numpy()

    first_centre = grid.length / 2 / rate
    tracks = [
        _Track("Amplitude", waveform.numpy(), 0, 1 / rate),
        _Track("Energy (dB)", levels.numpy(), first_centre, grid.hop / rate, decision.levels),
        _Track("Crossings a second", crossings.numpy(), first_centre, grid.hop / rate, decision.rates),
    ]
    seconds = len(waveform) / rate
    figure = _plot(f"{path.name}: {type(frontend.vad).__name__}", tracks, _kept_spans(keep, grid), seconds)
    return figure, f"{int(keep.sum()):,} of {len(keep):,} frames kept, in {seconds:.2f} s."


def _kept_spans(keep: np.ndarray, grid: Grid) -> list[tuple[float, float]]:
    """The start and length, in seconds, of each run of kept frames. A frame stands for its middle hop."""
    edge_frames = np.flatnonzero(np.diff(keep, prepend=False, append=False))
    edge_seconds = (edge_frames * grid.hop + (grid.length - grid.hop) / 2) / grid.rate
    return [(start, stop - start) for start, stop in edge_seconds.reshape(-1, 2)]


def _plot(heading: str, tracks: list[_Track], kept: list[tuple[float, float]], seconds: float) -> Figure:
    figure, axes = panels(len(tracks), (11.0, 2.3), columns=1)
    n_thresholds = 0
    for panel, track in zip(axes, tracks, strict=True):
        _draw_range(panel, track)
        full_height = panel.get_xaxis_transform()
        panel.broken_barh(kept, (0, 1), transform=full_height, color=KEPT_COLOUR, zorder=0, label="kept")
        for name, value in track.thresholds.items():
            panel.axhline(value, label=f"{name} threshold", linestyle="--", color=style(n_thresholds)["color"])
            n_thresholds += 1
        panel.set(ylabel=track.name, xlim=(0, seconds))
    axes[0].set_title(label(heading))
    axes[-1].set_xlabel("Seconds")
    legend(figure, axes)
    return figure


def _draw_range(panel: Axes, track: _Track) -> None:
    column_width = math.ceil(len(track.values) / COLUMNS)
    column_starts = np.arange(0, len(track.values), column_width)
    low = np.minimum.reduceat(track.values, column_starts)
    high = np.maximum.reduceat(track.values, column_starts)
    panel.fill_between(track.start + column_starts * track.step, low, high, color="0.25", linewidth=0.8)
