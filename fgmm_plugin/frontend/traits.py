"""What a recording at 16 kHz is like, in the respects that make strangers who share them sound alike."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from .grid import power_spectrum
from .quality import N_BANDS, Quality, measure_quality

# Each pair is a measure's value where a trait is absent, and where it is complete. Levels are in dB about the
# spectrum's mean, and a range is how far speech stands above a band's noise floor.
NARROW_TOP_LEVEL = (-26.0, -36.0)
NOISY_SNR = (26.0, 10.0)
HUMMING_RANGE = (15.0, 5.0)
ECHOING_FALL_DB = (11.5, 6.5)
CLIPPED_SHARE = (0.2, 0.7)
MUFFLED_LEVEL = (-18.0, -45.0)
THIN_LEVEL = (-5.0, -30.0)
# The top of the band is cut, as by a low sample rate or bit rate, if the second range lies so far under the first.
CUT_RANGES_HZ = ((4000, 5000), (6500, 7000))
CUT_DROP_DB = (13.0, 35.0)
# Of `Quality.spectrum`: the bands from about 4.3 kHz up, and those up to about 450 Hz.
TOP_BANDS = slice(17, None)
LOW_BANDS = slice(0, 4)
# Levels and peaks are measured every 10 ms, in at most this much speech.
RATE = 16000
HOP = 160
MAX_SAMPLES = 60 * RATE
FALL_HOPS = 5
LOWEST_LEVEL_DB = -70.0
N_DYNAMICS = 5
# These traits show in how a recording changes over time, and so less and less under this much speech.
SLOW_TRAITS = ("noisy", "humming", "echoing", "clipped")
SHOWN_SECONDS = 1.5
# Ripple is measured in bins of 31 Hz, from 0.9 to 3.5 kHz, about the mean of the bins within this reach.
RIPPLE_FRAME = 512
RIPPLE_FIRST_BIN = 29
N_RIPPLE_BINS = 84
RIPPLE_REACH = 8
NAMES = ("narrow", "noisy", "humming", "echoing", "clipped", "muffled", "thin", "cut")
N_TRAITS = 1 + len(NAMES)
PROFILE = slice(N_TRAITS, N_TRAITS + 3 * N_BANDS + N_DYNAMICS)
N_TOTALS = PROFILE.stop + N_RIPPLE_BINS


@dataclass(frozen=True)
class Traits:
    """totals: [..., N_TOTALS], the seconds of speech, then traits, profile and ripple times those, so they add up."""

    totals: Tensor

    @classmethod
    def of(cls, quality: Quality, speech: Tensor) -> Self:
        """For one recording, given its `speech` [samples] without pauses."""
        spectrum = quality.spectrum[0]
        seconds = len(speech) / RATE
        hops = speech[:MAX_SAMPLES].unfold(0, HOP, HOP)
        traits = {
            "narrow": ramp(spectrum[TOP_BANDS].mean(), *NARROW_TOP_LEVEL),
            "noisy": ramp(quality.snr_above_hum[0], *NOISY_SNR),
            "humming": ramp((spectrum - quality.noise_floor[0])[LOW_BANDS].mean(), *HUMMING_RANGE),
            "echoing": ramp(_steepest_fall(_levels(hops)), *ECHOING_FALL_DB),
            "clipped": ramp(_share_at_ceiling(hops), *CLIPPED_SHARE),
            "muffled": ramp(spectrum[-1], *MUFFLED_LEVEL),
            "thin": ramp(spectrum[0], *THIN_LEVEL),
            "cut": ramp(_drop_at_top(hops), *CUT_DROP_DB),
        }
        for name in SLOW_TRAITS:
            traits[name] *= min(seconds / SHOWN_SECONDS, 1.0) ** 2
        named = torch.tensor([1.0, *(traits[name] for name in NAMES)])
        # Pauses come and go with how a file was cut, so the profile leaves them out.
        measures = measure_quality(speech, RATE)
        of_speech = Quality(measures) if len(measures) else quality
        return cls(seconds * torch.cat([named, of_speech.profile[0], _dynamics(hops), _ripple(speech)]))

    @property
    def seconds(self) -> Tensor:
        return self.totals[..., 0]

    def __getitem__(self, name: str) -> Tensor:
        """One of the `NAMES`, from 0 to 1. Narrow audio has no speech above a telephone's band."""
        return self.totals[..., 1 + NAMES.index(name)] / self.seconds

    def profile(self, bands: slice) -> Tensor:
        """[..., P], in dB: the speech's `Quality.profile` within these bands, and then its dynamics."""
        values = self.totals[..., PROFILE] / self.seconds[..., None]
        spectrum, floor, deviations = (part[..., bands] for part in values[..., :-N_DYNAMICS].chunk(3, dim=-1))
        level = spectrum.mean(-1, keepdim=True)
        return torch.cat([spectrum - level, floor - level, deviations, values[..., -N_DYNAMICS:]], -1)

    @property
    def ripple(self) -> Tensor:
        """[..., N_RIPPLE_BINS], in dB: the long-term spectrum's fine peaks and notches, as of echoes or tones."""
        return self.totals[..., PROFILE.stop :] / self.seconds[..., None]

    def beside(self, other: Self, name: str) -> Tensor:
        """The trait in a trial. As far as this side is too short to show it, it is taken to be the other side's."""
        if name not in SLOW_TRAITS:
            return self[name]
        unshown = 1 - (self.seconds / SHOWN_SECONDS).clamp(max=1) ** 2
        return self[name] + unshown * other[name]


def _dynamics(hops: Tensor) -> Tensor:
    """[n, HOP] -> [N_DYNAMICS] in dB, which gates, limiters and coarse quantisation change."""
    levels = _levels(hops)
    levels = (levels - levels.quantile(0.95)).clamp(min=LOWEST_LEVEL_DB)
    mean_step = levels.diff().abs().mean()
    crest = 20 * ((hops - hops.mean()).abs().max() / hops.std()).log10()
    return torch.stack([levels.quantile(0.1), levels.quantile(0.5), mean_step, _steepest_fall(levels), crest])


def _ripple(speech: Tensor) -> Tensor:
    """[samples] -> [N_RIPPLE_BINS]. A voice has next to none, since its harmonics move and its formants are broad."""
    if len(speech) < RIPPLE_FRAME:
        return torch.zeros(N_RIPPLE_BINS)
    frames = speech[:MAX_SAMPLES].unfold(0, RIPPLE_FRAME, RIPPLE_FRAME // 2)
    power = power_spectrum(frames * torch.hann_window(RIPPLE_FRAME), RIPPLE_FRAME)
    power = power[:, RIPPLE_FIRST_BIN - RIPPLE_REACH : RIPPLE_FIRST_BIN + N_RIPPLE_BINS + RIPPLE_REACH]
    levels = 10 * (power / (power.max() + 1e-30) + 1e-9).log10().mean(0)
    neighbourhoods = levels.unfold(0, 2 * RIPPLE_REACH + 1, 1)
    return neighbourhoods[:, RIPPLE_REACH] - neighbourhoods.mean(1)


def _levels(hops: Tensor) -> Tensor:
    """[n, HOP] -> [n], in dB."""
    return 10 * hops.var(1).clamp(min=1e-20).log10()


def _steepest_fall(levels: Tensor) -> Tensor:
    """[n] -> how many dB the level can fall in 50 ms. Reverberation slows that."""
    falls = levels[:-FALL_HOPS] - levels[FALL_HOPS:]
    return falls.quantile(0.95) if len(falls) else torch.tensor(ECHOING_FALL_DB[0])


def _drop_at_top(hops: Tensor) -> Tensor:
    """[n, HOP] -> the median of how many dB the second of the `CUT_RANGES_HZ` lies under the first."""
    power = power_spectrum(hops * torch.hann_window(HOP), HOP).clamp(min=1e-30)
    below, top = (power[:, low * HOP // RATE : high * HOP // RATE].mean(1) for low, high in CUT_RANGES_HZ)
    return 10 * (below / top).median().log10()


def _share_at_ceiling(hops: Tensor) -> Tensor:
    """[n, HOP] -> the share whose peak is within 2 dB of the highest ones, as after clipping or a limiter."""
    peaks = (hops - hops.mean()).abs().amax(1)
    return (peaks >= 0.8 * peaks.quantile(0.98)).float().mean()


def ramp(values: Tensor, at_0: float, at_1: float) -> Tensor:
    return ((values - at_0) / (at_1 - at_0)).clamp(0, 1)
