"""Why voice activity detection kept the frames that it kept."""

from pathlib import Path

import numpy as np
import torch

from ..config.settings import Settings
from ..data import audio
from ..errors import InputError, check_choice
from ..frontend import Cepstra
from ..frontend.vad import crossing_rate
from .figures import label, legend, panels, save, style

# Longer recordings are drawn as the range within each of this many columns.
COLUMNS = 3000


def inspect_audio(path: Path, frontend_name: str, output: Path) -> str:
    """Plot to `output`, and return a line on what was kept."""
    check_choice(f"{output}: the extension", output.suffix.lower(), (".png", ".pdf", ".svg"))
    settings = Settings.compose("custom", {"data_folder": ".", "frontend": frontend_name})
    frontend, rate = settings.build("features"), min(audio.probe(path).rate, settings["sample_rate"])
    if not isinstance(frontend, Cepstra) or frontend.vad is None:
        raise InputError(f"the front end {frontend_name} has no voice activity detector")
    rate = frontend.sample_rate or rate
    waveform, grid = torch.from_numpy(audio.read(path, rate)), frontend.grid(rate)
    if len(waveform) < grid.length:
        raise InputError(f"{path}: too short, it holds less than one frame")
    measures = torch.cat(
        [torch.cat([frontend.vad.measure(f, grid), crossing_rate(f, rate)[:, None]], 1) for f in grid.frames(waveform)]
    )
    decision, seconds = frontend.vad.decide(measures, grid), len(waveform) / rate
    edges = np.flatnonzero(np.diff(decision.keep.numpy(), prepend=False, append=False))
    spans = (edges * grid.hop + (grid.length - grid.hop) / 2).reshape(-1, 2) / rate

    figure, axes = panels(3, (11.0, 2.3), 1)
    tracks = [
        ("Amplitude", waveform, {}),
        ("Energy (dB)", measures[:, 0].clamp(min=measures[:, 0].max() - 100), decision.levels),
        ("Crossings a second", measures[:, 1], decision.rates),
    ]
    for number, (panel, (name, values, thresholds)) in enumerate(zip(axes, tracks, strict=True)):
        starts = np.arange(0, len(values), -(-len(values) // COLUMNS))
        low, high = (ends.reduceat(values.numpy(), starts) for ends in (np.minimum, np.maximum))
        times = (starts * grid.hop + grid.length / 2) / rate if number else starts / rate
        panel.fill_between(times, low, high, color="0.25", linewidth=0.8)
        shading = [(start, stop - start) for start, stop in spans]
        panel.broken_barh(
            shading, (0, 1), transform=panel.get_xaxis_transform(), color="#c7e9c0", zorder=0, label="kept"
        )
        for other, (threshold, value) in enumerate(thresholds.items()):
            panel.axhline(
                value, label=f"{threshold} threshold", linestyle="--", color=style(3 * number - 3 + other)["color"]
            )
        panel.set(ylabel=name, xlim=(0, seconds))
    axes[0].set_title(label(f"{path.name}: {type(frontend.vad).__name__}"))
    axes[-1].set_xlabel("Seconds")
    legend(figure, axes)
    save(figure, output)
    return f"{int(decision.keep.sum()):,} of {len(decision.keep):,} frames kept, in {seconds:.2f} s."
