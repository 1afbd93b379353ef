"""Muting loud signals that are no pure tones: a keypad's two tones, a buzzer, a square wave."""

import torch
from torch import Tensor
from torch.nn.functional import max_pool1d, pad

from .grid import CHUNK, Grid, power_spectrum
from .vad import level, peak

FRAME_MS = 24
HOP_MS = 8
# Each frame is compared with the one that starts where it ends.
LAG_FRAMES = FRAME_MS // HOP_MS
# A machine holds its spectrum to within this share of the power. A voice does so only for a moment, if at all.
MAX_CHANGE = 0.01
# Or, where aliasing blurs its spectrum, it holds its level to within this for so many frames.
MAX_RIPPLE_DB = 0.25
LEVEL_FRAMES = 21
MIN_STEADY_FRAMES = 4
# A beep's first and last frames hold its click, and are not steady.
EDGE_FRAMES = 6
# Only frames this near the loudest are looked at, and a beep must be this much louder than all else.
RANGE_DB = 6.0
LOUDER_DB = 3.0


def without_steady_beeps(waveform: Tensor, rate: int) -> Tensor:
    """[samples], with any unchanging sounds muted that are louder than all else. If there are none, itself."""
    grid = Grid.of(rate, FRAME_MS, HOP_MS)
    if len(waveform) < grid.length + LAG_FRAMES * grid.hop:
        return waveform
    levels = torch.cat([level(frames) for frames in grid.frames(waveform)])
    is_loudest = levels > peak(levels) - RANGE_DB
    is_steady = _holds_spectrum(waveform, grid, is_loudest) | (is_loudest & _holds_level(levels))
    is_beep = _highest_around(is_steady.float(), 2 * EDGE_FRAMES + 1) > 0
    if is_steady.sum() < MIN_STEADY_FRAMES or is_beep.all() or peak(levels) < peak(levels[~is_beep]) + LOUDER_DB:
        return waveform

    # At the edges, what is no louder than the rest may be the start of a word.
    is_beep &= is_steady | (levels > peak(levels[~is_beep]) + LOUDER_DB)
    muted = waveform.clone()
    for frame in is_beep.nonzero()[:, 0].tolist():
        muted[frame * grid.hop : frame * grid.hop + grid.length] = 0
    return muted


def _holds_level(levels: Tensor) -> Tensor:
    """[T]: the frames of each stretch of `LEVEL_FRAMES` that is all but level."""
    if len(levels) < LEVEL_FRAMES:
        return torch.zeros(len(levels), dtype=torch.bool)
    lowest, highest = levels.unfold(0, LEVEL_FRAMES, 1).aminmax(dim=1)
    is_middle = pad((highest - lowest < MAX_RIPPLE_DB).float(), (LEVEL_FRAMES // 2, LEVEL_FRAMES // 2))
    return _highest_around(is_middle, LEVEL_FRAMES) > 0


def _highest_around(values: Tensor, width: int) -> Tensor:
    return max_pool1d(values[None], width, 1, width // 2)[0]


def _holds_spectrum(waveform: Tensor, grid: Grid, is_candidate: Tensor) -> Tensor:
    """[T]: the candidates whose magnitude spectrum the following sound repeats."""
    frames = waveform.unfold(0, grid.length, grid.hop)
    is_steady = torch.zeros_like(is_candidate)
    for indices in is_candidate[:-LAG_FRAMES].nonzero()[:, 0].split(CHUNK):
        if len(indices):
            first = _magnitudes(frames[indices], grid)
            second = _magnitudes(frames[indices + LAG_FRAMES], grid)
            is_steady[indices] = (first - second).square().sum(1) < MAX_CHANGE * first.square().sum(1)
    return is_steady


def _magnitudes(frames: Tensor, grid: Grid) -> Tensor:
    """Of the slope, so that a voice's steady lowest harmonic does not outweigh the others."""
    return power_spectrum(frames.diff() * torch.hann_window(grid.length - 1), grid.n_fft).sqrt()
