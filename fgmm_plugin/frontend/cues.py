"""A few numbers about a recording: how much speech it holds, how noisy it is, and whether it is speech."""

import math
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from .grid import Grid, power_spectrum
from .vad import EnergyGate

SECONDS, SNR, SPEECHLIKE = 0, 1, slice(2, None)
# The least that speech shows of each speechlike cue, and what a sound below it is like.
LIMITS = {
    "it is a narrow tone": 600.0,  # Hz of spectrum within 40 dB of its peak
    "it is too steady": 0.005,  # cosine distance between successive spectra
    "its timbre never changes": 1.4,  # dB that broad bands' shares vary by
    "it is noise with no pitch": 0.85,  # the same, times the harmonics' strength
}
FRAME_MS, HOP_MS = 40, 20
BIN_HZ = 1000 / 64
LOW_BIN, TOP_BIN = 4, 240
PITCHES = (55.0, 500.0)
LOUD_DB = 15.0
# Enough frames for steady estimates; a long recording is sampled evenly.
MAX_FRAMES = 300


def measure_cues(waveform: Tensor, rate: int) -> Tensor:
    """[1, 6]: seconds of speech, SNR in dB, then the speechlike cues. No row for silence or under 60 ms."""
    grid, gate = Grid.of(rate, FRAME_MS, HOP_MS), EnergyGate(30.0)
    levels = torch.cat([gate.measure(frames, grid) for frames in grid.frames(waveform)] or [torch.empty(0, 1)])
    if len(levels) < 2 or not len(active := gate.decide(levels, grid).keep.nonzero()[:, 0]):
        return torch.empty(0, 6)
    # Silence around the speech says nothing of the noise within it.
    first, last = int(active[0]), max(int(active[-1]), int(active[0]) + 1)
    first, last = min(first, len(levels) - 2), min(last, len(levels) - 1)
    starts = torch.arange(first, last)[:: max(1, 2 * (last - first) // MAX_FRAMES)]
    places, pairs = torch.stack([starts, starts + 1]).unique(return_inverse=True)
    frames = waveform.unfold(0, grid.length, grid.hop)[places]
    window, smoother, combs, bands = _operators(grid)
    power = power_spectrum((frames - frames.mean(1, keepdim=True)).mul_(window), round(rate / BIN_HZ))
    power = power[:, LOW_BIN : LOW_BIN + len(smoother)]
    power = power.div(power.max() + 1e-30).add_(1e-12)
    energies = power @ bands
    totals = energies.sum(1)
    loud = totals >= totals.topk(min(5, len(totals))).values[-1] * 10 ** (-LOUD_DB / 10)
    magnitudes = power.sqrt()

    roots = magnitudes[loud].sqrt()
    ripples = roots - roots @ smoother
    pitch = (ripples @ combs).amax(1) / ripples.norm(dim=1).clamp_(min=1e-12)
    richness = (power[loud] > 1e-4 * power[loud].amax(1, keepdim=True)).sum(1).numpy() * BIN_HZ
    steps = 1 - torch.cosine_similarity(*magnitudes[pairs[:, loud[pairs].any(0)]])
    shapes = (energies[loud] / totals[loud, None]).clamp_(min=1e-4).log10().numpy() * 10
    variety = float(shapes.std(0).mean())

    noise = np.sort(energies.numpy(), 0)[len(energies) // 10].sum()
    return torch.tensor(
        [
            [
                len(active) * HOP_MS / 1000,
                10 * math.log10(float(totals.mean()) / noise),
                _quantile(richness, 0.8),
                _quantile(steps.numpy(), 0.5),
                variety,
                variety * _quantile(pitch.numpy(), 0.8),
            ]
        ],
        dtype=torch.float32,
    )


def _quantile(values: np.ndarray, share: float) -> float:
    return float(np.sort(values)[int(share * len(values))])


@lru_cache(maxsize=16)
def _operators(grid: Grid) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The window; a smoother wider than any pitch; a harmonic comb for each pitch; and broad bands."""
    hertz = torch.arange(LOW_BIN, min(TOP_BIN, int(0.47 * grid.rate / BIN_HZ))) * BIN_HZ
    smoother = torch.exp(-0.5 * ((hertz[:, None] - hertz) / 170) ** 2)
    periods = torch.arange(1 / PITCHES[1], 1 / PITCHES[0], 1 / 12000)
    combs = torch.cos(2 * math.pi * hertz[:, None] * periods) * torch.exp(-hertz / 1500)[:, None]
    octaves = (hertz + 700).log2()
    bands = torch.nn.functional.one_hot(((octaves - octaves[0]) / (octaves[-1] - octaves[0]) * 7.999).long())
    return (torch.hann_window(grid.length), smoother / smoother.sum(0), combs / combs.norm(dim=0), bands.float())
