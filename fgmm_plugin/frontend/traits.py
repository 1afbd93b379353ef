"""What a recording at 16 kHz is like, in the respects that make strangers who share them sound alike."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from .quality import Quality

# Each pair is a measure's value where a trait is absent, and where it is complete. Levels are in dB about the
# spectrum's mean, and a range is how far speech stands above a band's noise floor.
NARROW_TOP_LEVEL = (-26.0, -36.0)
# A band that hardly varies holds only noise, however loud.
NARROW_TOP_DEVIATION = (4.5, 2.0)
NOISY_SNR = (26.0, 10.0)
HUMMING_RANGE = (15.0, 5.0)
ECHOING_FALL_DB = (11.5, 6.5)
CLIPPED_SHARE = (0.2, 0.7)
MUFFLED_LEVEL = (-18.0, -45.0)
THIN_LEVEL = (-5.0, -30.0)
# Of `Quality.spectrum`: the bands from about 4.3 kHz up, and those up to about 450 Hz.
TOP_BANDS = slice(17, None)
LOW_BANDS = slice(0, 4)
# Levels and peaks are measured every 10 ms, in at most this much speech.
HOP = 160
MAX_SAMPLES = 60 * 16000
FALL_HOPS = 5
# These traits show in how a recording changes over time, and so less and less under this much speech.
SLOW_TRAITS = ("noisy", "humming", "echoing", "clipped")
SHOWN_SECONDS = 1.5
NAMES = ("narrow", "noisy", "humming", "echoing", "clipped", "muffled", "thin")
N_TRAITS = 1 + len(NAMES)


@dataclass(frozen=True)
class Traits:
    """totals: [..., N_TRAITS], the seconds of speech and then each trait times those, so that recordings add up."""

    totals: Tensor

    @classmethod
    def of(cls, quality: Quality, speech: Tensor, seconds: float) -> Self:
        """For one recording, given its `speech` [samples] without pauses."""
        spectrum = quality.spectrum[0]
        is_weak = _ramp(spectrum[TOP_BANDS].mean(), *NARROW_TOP_LEVEL)
        is_steady = _ramp(quality.deviations[0, TOP_BANDS].mean(), *NARROW_TOP_DEVIATION)
        hops = speech[:MAX_SAMPLES].unfold(0, HOP, HOP)
        traits = {
            "narrow": is_weak.maximum(is_steady),
            "noisy": _ramp(quality.snr_above_hum[0], *NOISY_SNR),
            "humming": _ramp((spectrum - quality.noise_floor[0])[LOW_BANDS].mean(), *HUMMING_RANGE),
            "echoing": _ramp(_steepest_fall(hops), *ECHOING_FALL_DB),
            "clipped": _ramp(_share_at_ceiling(hops), *CLIPPED_SHARE),
            "muffled": _ramp(spectrum[-1], *MUFFLED_LEVEL),
            "thin": _ramp(spectrum[0], *THIN_LEVEL),
        }
        for name in SLOW_TRAITS:
            traits[name] *= min(seconds / SHOWN_SECONDS, 1.0) ** 2
        return cls(seconds * torch.tensor([1.0, *(traits[name] for name in NAMES)]))

    @property
    def seconds(self) -> Tensor:
        return self.totals[..., 0]

    def __getitem__(self, name: str) -> Tensor:
        """One of the `NAMES`, from 0 to 1. Narrow audio has no speech above a telephone's band."""
        return self.totals[..., 1 + NAMES.index(name)] / self.seconds

    def beside(self, other: Self, name: str) -> Tensor:
        """The trait in a trial. As far as this side is too short to show it, it is taken to be the other side's."""
        if name not in SLOW_TRAITS:
            return self[name]
        unshown = 1 - (self.seconds / SHOWN_SECONDS).clamp(max=1) ** 2
        return self[name] + unshown * other[name]


def _steepest_fall(hops: Tensor) -> Tensor:
    """[n, HOP] -> how many dB the level can fall in 50 ms. Reverberation slows that."""
    levels = 10 * hops.var(1).clamp(min=1e-20).log10()
    falls = levels[:-FALL_HOPS] - levels[FALL_HOPS:]
    return falls.quantile(0.95) if len(falls) else torch.tensor(ECHOING_FALL_DB[0])


def _share_at_ceiling(hops: Tensor) -> Tensor:
    """[n, HOP] -> the share whose peak is within 2 dB of the highest ones, as after clipping or a limiter."""
    peaks = (hops - hops.mean()).abs().amax(1)
    return (peaks >= 0.8 * peaks.quantile(0.98)).float().mean()


def _ramp(values: Tensor, at_0: float, at_1: float) -> Tensor:
    return ((values - at_0) / (at_1 - at_0)).clamp(0, 1)
