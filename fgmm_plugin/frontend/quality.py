"""Quality measures of a recording: how much sound it holds, how noisy it is, and what its channel is like."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch
import torchaudio.functional as F
from torch import Tensor

from .grid import Grid, deviation, power_spectrum
from .memo import memoised
from .speech import Speech
from .vad import SILENCE_DB, EnergyGate

FRAME_MS = 40
HOP_MS = 20
ACTIVE_RANGE_DB = 30.0
# A recording with less active sound than this is not scored.
MIN_SECONDS = 0.09
# Enough frames for steady estimates; a long recording is sampled evenly.
MAX_FRAMES = 300
BIN_HZ = 1000 / 64
# The SNR is measured from 62 to 3,750 Hz, so that it means the same at any sample rate.
SNR_FIRST_BIN = 4
SNR_LAST_BIN = 240
SNR_BANDS = 8
N_BANDS = 20
# Codecs and resamplers take away the top of the band, and that is no change of channel.
BANDWIDTH = 0.875
# The noise floor shows best in the pauses just before and after speech.
MARGIN_FRAMES = 25
# Mains hum lies below this. It is loud, but hides little of a voice.
HUM_HZ = 220
FIRST_BIN_ABOVE_HUM = int(HUM_HZ / BIN_HZ) + 1
# Pitch is sought between these, in the harmonics under the last.
PITCH_HZ = (60, 400)
HARMONICS_HZ = (70, 1500)
N_MEASURES = 5 + 3 * N_BANDS


@dataclass(frozen=True)
class Quality:
    """The measures of U recordings. Those of silence are zeros."""

    measures: Tensor  # [U, N_MEASURES]

    @classmethod
    def of(cls, speech: Speech) -> "Quality":
        [recordings] = speech.extract(measure_quality)
        silence = torch.zeros(1, N_MEASURES)
        return cls(torch.cat([measures if len(measures) else silence for measures in recordings]))

    @classmethod
    def join(cls, parts: Sequence["Quality"]) -> "Quality":
        return cls(torch.cat([torch.empty(0, N_MEASURES), *(part.measures for part in parts)]))

    def __len__(self) -> int:
        return len(self.measures)

    def __getitem__(self, recordings: Any) -> "Quality":
        return Quality(self.measures[recordings])

    @property
    def seconds(self) -> Tensor:
        """[U], of active sound."""
        return self.measures[:, 0]

    @property
    def snr(self) -> Tensor:
        """[U], in dB."""
        return self.measures[:, 1]

    @property
    def snr_above_hum(self) -> Tensor:
        """[U], in dB."""
        return self.measures[:, 2]

    @property
    def pitch(self) -> Tensor:
        """[U]: the median, in semitones above 100 Hz."""
        return self.measures[:, 3]

    @property
    def frication(self) -> Tensor:
        """[U]: how much the top of the band varies against the bottom, in dB. Fricatives make it large."""
        return self.measures[:, 4]

    @property
    def spectrum(self) -> Tensor:
        """[U, N_BANDS]: the long-term spectrum of the active frames, in dB about its mean."""
        return self.profile[:, :N_BANDS]

    @property
    def noise_floor(self) -> Tensor:
        """[U, N_BANDS], on the scale of `spectrum`."""
        return self.profile[:, N_BANDS : 2 * N_BANDS]

    @property
    def deviations(self) -> Tensor:
        """[U, N_BANDS]: how much each band varies over the active frames, in dB."""
        return self.profile[:, 2 * N_BANDS :]

    @property
    def profile(self) -> Tensor:
        """[U, 3 * N_BANDS]: that spectrum, the noise floor on the same scale, and each band's deviation."""
        return self.measures[:, 5:]

    @property
    def is_audible(self) -> Tensor:
        """[U]: neither silent nor too short to score."""
        return self.seconds >= MIN_SECONDS

    def pooled(self) -> "Quality":
        """The recordings as one: their seconds add up, and weigh the other measures."""
        total = self.seconds.sum()
        measures = self.seconds @ self.measures / total.clamp(min=1e-9)
        measures[0] = total
        return Quality(measures[None])


@memoised
def measure_quality(waveform: Tensor, rate: int) -> Tensor:
    """[samples] -> [1, N_MEASURES], as `Quality` reads them. No row for silence or under 60 ms."""
    grid = Grid.of(rate, FRAME_MS, HOP_MS)
    gate = EnergyGate(ACTIVE_RANGE_DB)
    if len(waveform) < grid.length + grid.hop:
        return torch.empty(0, N_MEASURES)
    levels = torch.cat([gate.measure(frames, grid) for frames in grid.frames(waveform)])
    is_active = gate.decide(levels, grid, waveform).keep
    if not is_active.any():
        return torch.empty(0, N_MEASURES)

    within, margins = _sample_frames(is_active)
    margins = margins[levels[margins, 0] > SILENCE_DB]  # padding is no part of the channel
    frames = waveform.unfold(0, grid.length, grid.hop).index_select(0, torch.cat([within, margins]))
    frames = frames - frames.mean(1, keepdim=True)
    power = power_spectrum(frames * torch.hann_window(grid.length), _fft_size(rate))

    seconds = int(is_active.sum()) * HOP_MS / 1000
    # The silence around speech says nothing of the noise within it.
    spoken = power[: len(within), :SNR_LAST_BIN]
    snr = _snr(spoken, rate)
    snr_above_hum = _snr(spoken * (torch.arange(spoken.shape[1]) >= FIRST_BIN_ABOVE_HUM), rate)
    measures = torch.cat(
        [torch.tensor([seconds, snr, snr_above_hum, _pitch(power, rate)]), _band_measures(power, rate)]
    )
    return measures[None]


@lru_cache(maxsize=16)
def band_centres(rate: int) -> Tensor:
    """[N_BANDS]: the middle of each band of `Quality.spectrum`, in Hz."""
    return _mel_bands(rate).argmax(0) * BIN_HZ


def _sample_frames(is_active: Tensor) -> tuple[Tensor, Tensor]:
    """Indices from the first active frame to the last, and indices in the margins on either side."""
    active = is_active.nonzero()[:, 0]
    first = min(int(active[0]), len(is_active) - 2)
    last = max(int(active[-1]), first + 1)
    step = max(1, 2 * (last - first) // MAX_FRAMES)
    starts = torch.arange(first, last, step)
    before = torch.arange(max(0, first - MARGIN_FRAMES), first)
    after = torch.arange(last + 1, min(last + 1 + MARGIN_FRAMES, len(is_active)))
    return torch.cat([starts, starts + 1]).unique(), torch.cat([before, after])


def _snr(power: Tensor, rate: int) -> float:
    """Power spectra [T, bins] -> their mean power over that of each band's quietest tenth, in dB."""
    bands = _snr_bands(rate)
    power = power[:, SNR_FIRST_BIN : SNR_FIRST_BIN + len(bands)]
    energies = (power / (power.max() + 1e-30) + 1e-12) @ bands
    signal = energies.sum(1).mean()
    noise = _lowest_tenth(energies).sum()
    return 10 * math.log10(float(signal) / float(noise))


def _pitch(power: Tensor, rate: int) -> float:
    """Power spectra [T, bins] -> the loud frames' median pitch by autocorrelation, in semitones above 100 Hz."""
    below_top = power[:, : math.ceil(HARMONICS_HZ[1] / BIN_HZ)]
    harmonics = below_top * (torch.arange(below_top.shape[1]) * BIN_HZ > HARMONICS_HZ[0])
    totals = harmonics.sum(1)
    loud = harmonics[totals >= 0.03 * totals.max()]
    # Magnitudes rather than powers, so that one strong harmonic does not decide.
    autocorrelation = torch.fft.irfft(loud.sqrt(), _fft_size(rate))
    shortest = rate // PITCH_HZ[1]
    periods = shortest + autocorrelation[:, shortest : rate // PITCH_HZ[0]].argmax(1)
    return 12 * math.log2(rate / int(periods.median()) / 100)


def _band_measures(power: Tensor, rate: int) -> Tensor:
    """Power spectra [T, bins] -> `Quality.frication`, then `Quality.profile`."""
    energies = power @ _mel_bands(rate)
    decibels = 10 * (energies / (energies.max() + 1e-30) + 1e-10).log10()
    totals = power[:, FIRST_BIN_ABOVE_HUM:].sum(1)
    loud = decibels[totals >= totals.max() * 10 ** (-ACTIVE_RANGE_DB / 10)]
    spectrum = loud.mean(0)
    level = spectrum[band_centres(rate) > HUM_HZ].mean()
    deviations = deviation(loud, 0)
    tilts = loud[:, -2:].mean(1) - loud[:, 2:6].mean(1)
    frication = deviation(tilts)
    return torch.cat([frication[None], spectrum - level, _lowest_tenth(decibels) - level, deviations])


def _lowest_tenth(values: Tensor) -> Tensor:
    """[T, bands] -> each band's tenth percentile."""
    return values.kthvalue(len(values) // 10 + 1, dim=0).values


def _fft_size(rate: int) -> int:
    return round(rate / BIN_HZ)


@lru_cache(maxsize=16)
def _snr_bands(rate: int) -> Tensor:
    """[bins, SNR_BANDS]: which of a few broad bands, equally wide in mel, each bin falls in."""
    last_bin = min(SNR_LAST_BIN, int(0.47 * rate / BIN_HZ))
    mels = (torch.arange(SNR_FIRST_BIN, last_bin) * BIN_HZ + 700).log2()
    position = (mels - mels[0]) / (mels[-1] - mels[0])
    return torch.nn.functional.one_hot((position * (SNR_BANDS - 0.001)).long()).float()


@lru_cache(maxsize=16)
def _mel_bands(rate: int) -> Tensor:
    return F.melscale_fbanks(_fft_size(rate) // 2 + 1, 0.0, BANDWIDTH * rate / 2, N_BANDS, rate)
