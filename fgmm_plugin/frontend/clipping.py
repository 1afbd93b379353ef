"""Hard-clipped speech, which the speech detector can take for a buzz."""

import scipy  # scipy.signal is slow to import, and loads on first use
import torch
from torch import Tensor

CEILING = 0.9  # of the largest sample
MIN_CLIPPED_SHARE = 0.05
SOFTENING_HZ = 500


def is_clipped(waveform: Tensor) -> bool:
    """Whether many of [samples] are at its ceiling."""
    magnitudes = waveform.abs()
    return bool((magnitudes > CEILING * magnitudes.max()).float().mean() > MIN_CLIPPED_SHARE)


def softened(waveform: Tensor, rate: int) -> Tensor:
    """Clipping flattens a voice's spectrum, and this gives it back its slope."""
    sections = scipy.signal.butter(1, SOFTENING_HZ, fs=rate, output="sos")
    return torch.from_numpy(scipy.signal.sosfilt(sections, waveform.numpy())).float()
