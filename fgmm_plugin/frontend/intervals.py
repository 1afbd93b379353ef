"""Log-mel cells, each with the interval in which the clean speech must lie.

In cepstra, noise spreads over every coefficient. Here it stays in its own bands and frames, so a recording can say
which of its cells to believe. Shapes are written with T frames and D bands.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from statistics import median

import torch
from torch import Tensor

from ..errors import InputError, check_range
from ..mixture.intervals import Cells
from .cepstra import filter_bank
from .grid import Grid, at_rate, power_spectrum
from .vad import peak

PREEMPHASIS = 0.97
# Every channel passes these frequencies, so levels are measured there. In Hz.
CORE_BAND = (320.0, 3300.0)
LEVEL_QUANTILE = 0.9
# No cell of speech lies further above the recording's level.
CEILING_DB = 30.0
# Frames this far under the peak are padding, and say nothing of the noise.
PADDING_DB = 90.0
QUIET_SHARE = 0.1
# Subtraction leaves at least this share of a cell's energy.
MIN_REMAINDER = 0.1
# Frames with a smaller share of clean cells are dropped, if that leaves MIN_FRAMES.
MIN_CLEAN_SHARE = 0.05
MIN_FRAMES = 20
# An outermost band that lies this far under the core band was removed by the channel.
REMOVED_DB = 35.0
# The filter's slope goes on while a band lies this far under the median of the next few.
SLOPE_DB = 6.0
SLOPE_BANDS = 4


@dataclass(frozen=True)
class IntervalBands:
    """Hann frames -> mel bands -> noise subtraction -> natural log, relative to the recording's level.

    A cell well above the noise is a point. Any other lies between the floor and what was observed. One in a band
    that the channel removed lies between the floor and the ceiling.

    bandwidth: the share of the band, up to half the sample rate, that is used.
    clean_db: how far above the noise a cell must be to count as a point.
    floor_db: how far under the recording's level the floor lies.
    range_db: frames further than this under the peak, after subtraction, are dropped.
    intervals: False makes every cell a point at its estimate, to show what the intervals add.
    sample_rate: audio is resampled to it; None takes the audio as it comes.
    """

    n_bands: int = 48
    f_min: float = 60.0
    bandwidth: float = 0.925
    frame_ms: float = 32.0
    hop_ms: float = 10.0
    clean_db: float = 7.0
    floor_db: float = 50.0
    range_db: float = 35.0
    intervals: bool = True
    sample_rate: int | None = None

    def __post_init__(self) -> None:
        check_range("n_bands", self.n_bands, 8, 128, whole=True)
        check_range("f_min", self.f_min, 0, CORE_BAND[0])
        check_range("bandwidth", self.bandwidth, 0.25, 1)
        check_range("frame_ms", self.frame_ms, 10, 500)
        check_range("hop_ms", self.hop_ms, 1, self.frame_ms)
        check_range("clean_db", self.clean_db, 0, 40)
        check_range("floor_db", self.floor_db, 10, 120)
        check_range("range_db", self.range_db, 1, 120)

    def __call__(self, waveform: Tensor, rate: int) -> Tensor:
        """[samples] or [samples, channels] -> the frames of speech [T, 4 D], which `Cells.of` takes apart."""
        cells, is_speech = self.analyse(waveform, rate)
        return cells.as_frames()[is_speech]

    def analyse(self, waveform: Tensor, rate: int) -> tuple[Cells, Tensor]:
        """The cells of every frame, and which frames are speech [T]."""
        waveform, rate = at_rate(waveform, rate, self.sample_rate)
        energies = self._energies(waveform, rate)
        if not energies.any():
            nothing = torch.zeros_like(energies)
            return Cells(nothing, nothing, nothing, nothing), energies.any(1)
        energies /= energies.max()

        centres = self.band_centres(rate)
        is_core = (centres > CORE_BAND[0]) & (centres < CORE_BAND[1])
        is_heard = detect_band(energies.mean(0), is_core)
        totals = energies[:, is_heard].sum(1)
        is_sound = totals > peak(totals) * _ratio(-PADDING_DB)
        noise = estimate_noise(energies[is_sound], totals[is_sound])

        speech = torch.maximum(energies - noise, MIN_REMAINDER * energies)
        is_clean = energies > noise * _ratio(self.clean_db)
        level = speech[is_sound][:, is_core].mean(1).quantile(LEVEL_QUANTILE).clamp(min=_ratio(-PADDING_DB))
        cells = self._cells(energies / level, speech / level, is_clean, is_heard)
        return cells, self._select_frames(speech[:, is_heard], is_clean[:, is_heard])

    def band_centres(self, rate: int) -> Tensor:
        """In Hz, [D]."""
        filters = _mean_filters(self._grid(rate), self.n_bands, self.f_min, self.bandwidth)
        return torch.linspace(0, rate / 2, len(filters)) @ filters

    def _grid(self, rate: int) -> Grid:
        return Grid.of(rate, self.frame_ms, self.hop_ms)

    def _energies(self, waveform: Tensor, rate: int) -> Tensor:
        """[T, D]. Hamming's window would leak so much into a removed band as to hide that it was."""
        grid = self._grid(rate)
        filters = _mean_filters(grid, self.n_bands, self.f_min, self.bandwidth)
        window = torch.hann_window(grid.length)
        emphasised = waveform[1:] - PREEMPHASIS * waveform[:-1]
        chunks = [power_spectrum(frames * window, grid.n_fft) @ filters for frames in grid.frames(emphasised)]
        return torch.cat(chunks) if chunks else waveform.new_empty(0, self.n_bands)

    def _cells(self, observed: Tensor, speech: Tensor, is_clean: Tensor, is_heard: Tensor) -> Cells:
        """From energies [T, D] relative to the recording's level, before and after subtraction."""
        floor = _ratio(-self.floor_db)
        estimates = (speech + floor).log()
        if not self.intervals:
            return Cells(estimates, estimates, estimates, torch.ones_like(estimates))
        is_point = is_clean & is_heard
        highest = (observed + floor).log().where(is_heard, math.log(_ratio(CEILING_DB)))
        return Cells(
            estimates=estimates,
            lowest=estimates.where(is_point, math.log(floor)),
            highest=estimates.where(is_point, highest),
            heard=is_heard.float().expand_as(estimates),
        )

    def _select_frames(self, speech: Tensor, is_clean: Tensor) -> Tensor:
        totals = speech.sum(1)
        is_loud = totals > peak(totals) * _ratio(-self.range_db)
        is_telling = is_loud & (is_clean.float().mean(1) >= MIN_CLEAN_SHARE)
        return is_telling if is_telling.sum() >= MIN_FRAMES else is_loud


def estimate_noise(energies: Tensor, totals: Tensor) -> Tensor:
    """The mean spectrum [D] of those frames [T, D] whose `totals` [T] are the least."""
    n_quiet = max(1, int(QUIET_SHARE * len(energies)))
    return energies[totals.topk(n_quiet, largest=False).indices].mean(0)


def detect_band(spectrum: Tensor, is_core: Tensor) -> Tensor:
    """A recording's mean energies [D] -> which bands its channel passes, [D]. The strongest always counts."""
    decibels = 10 * spectrum.clamp(min=1e-20).log10()
    levels = (decibels - decibels[is_core].median()).tolist()
    strongest = int(spectrum.argmax())
    first = min(_count_removed(levels), strongest)
    last = max(len(levels) - 1 - _count_removed(levels[::-1]), strongest)
    bands = torch.arange(len(levels))
    return (bands >= first) & (bands <= last)


def _count_removed(levels: list[float]) -> int:
    """Of bands in dB, from one end inward: how many the channel removed, or bent on its filter's slope."""
    if levels[0] > -REMOVED_DB:
        return 0
    for band, level in enumerate(levels[:-SLOPE_BANDS]):
        inner = levels[band + 1 : band + 1 + SLOPE_BANDS]
        if level > -REMOVED_DB and level > median(inner) - SLOPE_DB:
            return band + 1  # the slope's shoulder goes too
    return len(levels)


def _ratio(decibels: float) -> float:
    return 10 ** (decibels / 10)


@lru_cache(maxsize=64)
def _mean_filters(grid: Grid, n_bands: int, f_min: float, bandwidth: float) -> Tensor:
    """Mel filters [bins, D] that each sum to 1, so that wide and narrow bands can be compared."""
    filters = filter_bank(grid, n_bands, "mel", f_min, bandwidth * grid.rate / 2)
    if not filters.any(0).all():
        raise InputError(f"frames of {grid.length} samples are too short for {n_bands} bands; raise frame_ms")
    return filters / filters.sum(0)
