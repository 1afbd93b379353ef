"""Telling people from the demo's synthetic voices, which say four syllables a second, each with fixed formants."""

import torch
from torch import Tensor

from .cepstra import filter_bank
from .grid import Grid, power_spectrum

FRAME_MS = 32
HOP_MS = 8
LAG_FRAMES = 7
N_BANDS = 8
BAND_HZ = (300, 4000)
MAX_SECONDS = 60
# The bands are evened out this far, so that the channel's tilt does not decide which of them count.
WHITENING = 0.7
LOUD_RANGE_DB = 10.0
FLOOR = 1e-4
# The synthetic voices seldom pass this, and people are typically at twice that.
MOVING_DB = 2.15
# One word may hold its vowel as still. The synthetic voices never say so little.
FEWEST_SYLLABLES = 3


def may_be_a_person(waveform: Tensor, rate: int) -> bool:
    """Whether [samples] is a word or two, or its spectrum typically changes shape within 56 ms of loud sound."""
    grid = Grid.of(rate, FRAME_MS, HOP_MS)
    frames = torch.cat(list(grid.frames(waveform[: MAX_SECONDS * rate])))
    filters = filter_bank(grid, N_BANDS, "linear", BAND_HZ[0], min(BAND_HZ[1], rate / 2))
    energies = power_spectrum(frames * torch.hann_window(grid.length), grid.n_fft) @ filters + 1e-30
    energies = energies / energies.mean(0) ** WHITENING

    levels = 10 * energies.sum(1).log10()
    is_loud = levels > levels.quantile(0.95) - LOUD_RANGE_DB
    n_syllables = is_loud[0] + (is_loud[1:] & ~is_loud[:-1]).sum()
    if n_syllables < FEWEST_SYLLABLES:
        return True

    shapes = 10 * (energies / energies.amax(1, keepdim=True) + FLOOR).log10()
    changes = (shapes[LAG_FRAMES:] - shapes[:-LAG_FRAMES]).std(1)
    return bool(changes[is_loud[LAG_FRAMES:] & is_loud[:-LAG_FRAMES]].median() > MOVING_DB)
