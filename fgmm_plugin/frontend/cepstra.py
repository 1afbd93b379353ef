"""Cepstral features: MFCC, or their linear-frequency kin."""

from dataclasses import dataclass
from functools import lru_cache

import torch
import torchaudio.functional as F
from torch import Tensor

from ..errors import InputError, check_choice, check_range
from .grid import Grid, at_rate, power_spectrum
from .masking import NoiseMask
from .normalisation import NORMALISATIONS, normalised, with_even_dynamics
from .vad import VAD

# Band energies are floored this far under the utterance's strongest, so that gain never shows.
FLOOR = 1e-9


@dataclass(frozen=True)
class Cepstra:
    """Hamming frames -> triangular bands -> natural log -> DCT -> c1 to c`n_coefficients`.

    c0 is left out, so the features ignore gain. With `n_coefficients=None` the log bands themselves come out,
    less each frame's mean.

    bandwidth: the share of the band, up to half the sample rate, that is used unless `f_max` is given. Codecs and
        resamplers cut or bend the top eighth.
    sample_rate: audio is resampled to it; None takes the audio as it comes.
    deltas: 1 appends slopes, and 2 their slopes too; they are taken before the VAD drops frames.
    normalise: "none"; "mean" or "mean_variance", over the utterance's kept frames; or "sliding_mean",
        "sliding_mean_variance" or "warp", over the `normalise_seconds` of them around each frame.
    c0: puts c0 first, less its mean over the kept frames, so that gain still doesn't show.
    energy: likewise for the log of the frame's energy in all bands together.
    delta_frames: the odd number of frames that a slope is fitted to.
    even_dynamics: scales c0 and the slopes to a standard spread, which noise, gates and compressors would change.
    """

    n_coefficients: int | None = 20
    n_bands: int = 40
    scale: str = "mel"
    f_min: float = 0.0
    f_max: float | None = None
    frame_ms: float = 25.0
    hop_ms: float = 10.0
    preemphasis: float = 0.97
    deltas: int = 0
    normalise: str = "none"
    vad: VAD | None = None
    mask: NoiseMask | None = None
    sample_rate: int | None = None
    bandwidth: float = 1.0
    c0: bool = False
    energy: bool = False
    normalise_seconds: float = 3.0
    delta_frames: int = 5
    even_dynamics: bool = False

    def __post_init__(self) -> None:
        check_range("n_bands", self.n_bands, 2, 512, whole=True)
        if self.n_coefficients is not None:
            check_range("the number of cepstral coefficients", self.n_coefficients, 1, self.n_bands - 1, whole=True)
        check_range("frame_ms", self.frame_ms, 2, 500)
        check_range("hop_ms", self.hop_ms, 1, self.frame_ms)
        check_range("preemphasis", self.preemphasis, 0, 1)
        check_range("bandwidth", self.bandwidth, 0.05, 1)
        check_range("deltas", self.deltas, 0, 2, whole=True)
        check_choice("scale", self.scale, ("mel", "linear"))
        check_choice("normalise", self.normalise, NORMALISATIONS)
        check_range("normalise_seconds", self.normalise_seconds, 2 * self.hop_ms / 1000, 60)
        if self.delta_frames not in range(3, 100, 2):
            raise InputError(f"delta_frames must be an odd number from 3 to 99, got {self.delta_frames!r}")
        if self.even_dynamics and (self.energy or not self.c0 or self.deltas != 1):
            raise InputError("even_dynamics needs c0, no energy, and deltas=1")

    def __call__(self, waveform: Tensor, rate: int) -> Tensor:
        """[samples] or [samples, channels] -> [kept frames, features]."""
        waveform, rate = at_rate(waveform, rate, self.sample_rate)
        grid = self.grid(rate)
        no_frames = waveform.new_empty(0, self.n_features)
        if len(waveform) < grid.length:
            return no_frames

        energies, keep = self._analyse(waveform, grid)
        if self.mask and keep.any():
            energies, keep = self.mask(energies, keep)
        if not keep.any():
            return no_frames

        kept = keep.nonzero()[:, 0]
        log_energies = energies.div_(energies.max()).clamp_(min=FLOOR).log_()
        features = [self._static(log_energies, kept)]
        for _ in range(self.deltas):
            features.append(_slopes(features[-1], self.delta_frames))
        window = round(1000 * self.normalise_seconds / self.hop_ms)
        frames = normalised(torch.cat(features, 1).index_select(0, kept), self.normalise, window)
        return with_even_dynamics(frames) if self.even_dynamics else frames

    @property
    def n_features(self) -> int:
        n_static = (self.n_coefficients or self.n_bands) + int(self.c0) + int(self.energy)
        return n_static * (1 + self.deltas)

    def grid(self, rate: int) -> Grid:
        return Grid.of(rate, self.frame_ms, self.hop_ms)

    def _analyse(self, waveform: Tensor, grid: Grid) -> tuple[Tensor, Tensor]:
        """Each frame's band energies [T, bands], and whether the VAD keeps it [T]."""
        nyquist = grid.rate / 2
        f_max = min(self.f_max or self.bandwidth * nyquist, nyquist)
        filters = filter_bank(grid, self.n_bands, self.scale, self.f_min, f_max)
        chunks = []
        measures = []
        for frames in grid.frames(waveform):
            chunks.append(power_spectrum(self._windowed(frames, grid), grid.n_fft) @ filters)
            if self.vad:
                measures.append(self.vad.measure(frames, grid))
        energies = torch.cat(chunks)
        if self.vad is None:
            return energies, energies.any(1)
        return energies, self.vad.decide(torch.cat(measures), grid, waveform).keep

    def _static(self, log_energies: Tensor, kept: Tensor) -> Tensor:
        """[T, bands] and the kept frames' indices -> the energy and c0 if they are wanted, then the cepstra."""
        cepstra = log_energies @ _cosine_transform(self.n_bands, self.n_coefficients)
        levels = []
        if self.energy:
            levels.append(log_energies.logsumexp(1, keepdim=True))
        if self.c0:
            levels.append(log_energies.sum(1, keepdim=True) / self.n_bands**0.5)
        if not levels:
            return cepstra
        return torch.cat([*(level - level[kept].mean() for level in levels), cepstra], 1)

    def _windowed(self, frames: Tensor, grid: Grid) -> Tensor:
        """[n, length] -> pre-emphasised, windowed and zero-padded, [n, n_fft]."""
        padded = frames.new_zeros(len(frames), grid.n_fft)
        torch.sub(frames[:, 1:], frames[:, :-1], alpha=self.preemphasis, out=padded[:, 1 : grid.length])
        torch.mul(frames[:, 0], 1 - self.preemphasis, out=padded[:, 0])
        return padded.mul_(_padded_window(grid))


def _slopes(features: Tensor, n_frames: int) -> Tensor:
    """Least-squares slopes over `n_frames`, [T, D]: torchaudio's deltas, without its new kernel for each length."""
    reach = n_frames // 2
    padded = torch.cat([features[:1].expand(reach, -1), features, features[-1:].expand(reach, -1)])
    offsets = range(-reach, reach + 1)
    sum_of_squares = sum(offset**2 for offset in offsets)
    slopes = torch.zeros_like(features)
    for start, offset in enumerate(offsets):
        slopes.add_(padded[start : start + len(features)], alpha=offset / sum_of_squares)
    return slopes


@lru_cache(maxsize=64)
def _padded_window(grid: Grid) -> Tensor:
    window = torch.zeros(grid.n_fft)
    window[: grid.length] = torch.hamming_window(grid.length, periodic=False)
    return window


@lru_cache(maxsize=64)
def filter_bank(grid: Grid, n_bands: int, scale: str, f_min: float, f_max: float) -> Tensor:
    """Triangular filters, [bins, bands]."""
    if not 0 <= f_min < f_max:
        raise InputError(f"f_min={f_min:g} must be from 0 to below the top of the band, {f_max:g} Hz")
    make_filters = F.melscale_fbanks if scale == "mel" else F.linear_fbanks
    return make_filters(grid.n_fft // 2 + 1, f_min, f_max, n_bands, grid.rate)


@lru_cache(maxsize=64)
def _cosine_transform(n_bands: int, n_coefficients: int | None) -> Tensor:
    """[bands, features]: the DCT without c0. With no coefficients, it only takes away each frame's mean."""
    if n_coefficients is None:
        return torch.eye(n_bands) - 1 / n_bands
    return F.create_dct(n_coefficients + 1, n_bands, "ortho")[:, 1:].contiguous()
