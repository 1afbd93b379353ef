"""Voice activity detectors. Thresholds are relative to the utterance, so gain and DC offset don't matter."""

from dataclasses import dataclass, field
from typing import Protocol

import torch
from torch import Tensor

from ..errors import check_range
from .grid import Grid

# Below any recording's noise, and above what float32 rounding leaves of a constant.
SILENCE_DB = -130.0
PEAK_FRAMES = 5


@dataclass(frozen=True)
class Decision:
    """Which frames to keep, and the thresholds behind that, for `fgmm inspect` to draw."""

    keep: Tensor  # [T] bool
    levels: dict[str, float]  # in dB
    rates: dict[str, float] = field(default_factory=dict)  # in zero crossings a second


class VAD(Protocol):
    """A detector measures the frames a chunk at a time, then decides on the whole utterance."""

    def measure(self, frames: Tensor, grid: Grid) -> Tensor:
        """[n, samples] -> [n, 1 or 2]: the level in dB and, if the rule uses it, the zero-crossing rate."""

    def decide(self, measures: Tensor, grid: Grid, waveform: Tensor) -> Decision:
        """`measures` [T, 1 or 2] are those of all the frames of `waveform` [samples]."""


def level(frames: Tensor) -> Tensor:
    """[n, samples] -> each frame's RMS level in dB, [n]."""
    rms = torch.linalg.vector_norm(frames, dim=1) * frames.shape[1] ** -0.5
    return 20 * rms.clamp(min=1e-10).log10()


def crossing_rate(frames: Tensor, rate: int) -> Tensor:
    """[n, samples] -> each frame's zero crossings a second, [n]."""
    crossings = (frames > 0).diff(dim=1).sum(1)
    return crossings * (rate / (frames.shape[1] - 1))


def peak(levels: Tensor) -> float:
    """The level that a few of the frames [T] reach, so that one click doesn't set it."""
    loudest = levels.topk(min(PEAK_FRAMES, len(levels))).values
    return float(loudest[-1])


@dataclass(frozen=True)
class EnergyGate:
    """Keeps frames within `range_db` of the utterance's peak."""

    range_db: float = 35.0

    def __post_init__(self) -> None:
        check_range("range_db", self.range_db, 1, 120)

    def measure(self, frames: Tensor, grid: Grid) -> Tensor:
        return level(frames)[:, None]

    def decide(self, measures: Tensor, grid: Grid, waveform: Tensor) -> Decision:
        levels = measures[:, 0]
        threshold = max(peak(levels) - self.range_db, SILENCE_DB)
        return Decision(levels > threshold, {"gate": threshold})


@dataclass(frozen=True)
class EnergyZcrVAD(EnergyGate):
    """Gayathri's rule: keeps voiced frames, those of high energy and few zero crossings.

    Noise adds crossings to every frame, so the limit rises to the median of the loud frames if that is higher.
    """

    range_db: float = 30.0
    max_crossings: float = 3000.0

    def measure(self, frames: Tensor, grid: Grid) -> Tensor:
        return torch.stack([level(frames), crossing_rate(frames, grid.rate)], 1)

    def decide(self, measures: Tensor, grid: Grid, waveform: Tensor) -> Decision:
        gate = super().decide(measures, grid, waveform)
        crossings = measures[:, 1]
        limit = self.max_crossings
        if gate.keep.any():
            limit = max(limit, float(crossings[gate.keep].median()))
        return Decision(gate.keep & (crossings <= limit), gate.levels, {"voiced": limit})


@dataclass(frozen=True)
class RabinerSambur:
    """Keeps everything between the endpoints of Rabiner and Sambur (1975).

    They take the first 100 ms as silence. Here it is the quietest 100 ms, or the quietest tenth of a short
    file, and no lower than 50 dB under the peak: trimmed files and digital silence then work too.
    """

    def measure(self, frames: Tensor, grid: Grid) -> Tensor:
        # Their frames don't overlap, so only the middle of ours counts.
        start = (grid.length - grid.hop) // 2
        middle = frames[:, start : start + grid.hop]
        magnitude = middle.abs().mean(1).clamp(min=1e-10)
        return torch.stack([20 * magnitude.log10(), crossing_rate(middle, grid.rate)], 1)

    def decide(self, measures: Tensor, grid: Grid, waveform: Tensor) -> Decision:
        energy = 10 ** (measures[:, 0] / 20)
        crossings = measures[:, 1]
        frames_a_second = grid.rate / grid.hop

        n_silent = max(1, min(round(0.1 * frames_a_second), len(energy) // 10))
        silence = energy.topk(n_silent, largest=False).indices
        peak_energy = float(energy.max())  # IMX
        silence_energy = max(float(energy[silence].mean()), peak_energy * 10 ** (-50 / 20))  # IMN

        lower = min(0.03 * (peak_energy - silence_energy) + silence_energy, 4 * silence_energy)  # ITL
        upper = max(lower, min(5 * lower, 0.5 * peak_energy))  # ITU
        silence_crossings = crossings[silence].mean() + 2 * crossings[silence].std(correction=0)
        crossing_limit = min(2500.0, float(silence_crossings))  # IZCT

        is_loud = energy >= upper
        is_quiet = energy < lower
        is_fricative = crossings > crossing_limit
        keep = torch.zeros(len(energy), dtype=torch.bool)
        if measures[:, 0].max() > SILENCE_DB and is_loud.any():
            reach = round(0.25 * frames_a_second)
            start = _word_start(is_loud, is_quiet, is_fricative, reach)
            from_end = _word_start(is_loud.flip(0), is_quiet.flip(0), is_fricative.flip(0), reach)
            keep[start : len(keep) - from_end] = True

        lower_db, upper_db = (20 * torch.tensor([lower, upper]).log10()).tolist()
        return Decision(keep, {"ITL": lower_db, "ITU": upper_db}, {"IZCT": crossing_limit})


def _word_start(is_loud: Tensor, is_quiet: Tensor, is_fricative: Tensor, reach: int) -> int:
    """Where the rise that reaches the upper threshold begins, moved back by up to `reach` over a weak fricative."""
    first_loud = int(is_loud.nonzero()[0])
    quiet_before = is_quiet[:first_loud].nonzero()
    start = int(quiet_before[-1]) + 1 if len(quiet_before) else 0
    earliest = max(0, start - reach)
    fricative = is_fricative[earliest:start].nonzero()
    if len(fricative) >= 3:
        return earliest + int(fricative[0])
    return start
