"""Voice activity detectors. Thresholds are relative to the utterance, so gain and DC offset don't matter."""

from dataclasses import dataclass, field
from typing import Protocol

import torch
from torch import Tensor

from ..errors import check_range
from .grid import Grid

# Below any recording's noise, and above what float32 rounding leaves of a constant.
SILENCE_DB = -130.0


@dataclass(frozen=True)
class Decision:
    keep: Tensor  # [T] bool
    levels: dict[str, float]  # thresholds, in dB
    rates: dict[str, float] = field(default_factory=dict)  # thresholds, in crossings a second


class VAD(Protocol):
    def measure(self, frames: Tensor, grid: Grid) -> Tensor:
        """[n, length] -> [n, 1 or 2]: the level in dB and, if the rule uses it, the zero-crossing rate."""

    def decide(self, measures: Tensor, grid: Grid) -> Decision: ...


def level(frames: Tensor) -> Tensor:
    return torch.linalg.vector_norm(frames, dim=1).mul_(frames.shape[1] ** -0.5).clamp_(min=1e-10).log10_().mul_(20)


def crossing_rate(frames: Tensor, rate: int) -> Tensor:
    return (frames > 0).diff(dim=1).sum(1) * (rate / (frames.shape[1] - 1))


def peak(levels: Tensor) -> float:
    """The level that a few frames reach, so that one click doesn't set it."""
    return float(levels.topk(min(5, len(levels))).values[-1])


@dataclass(frozen=True)
class EnergyGate:
    """Keeps frames within `range_db` of the utterance's peak."""

    range_db: float = 35.0

    def __post_init__(self) -> None:
        check_range("range_db", self.range_db, 1, 120)

    def measure(self, frames: Tensor, grid: Grid) -> Tensor:
        return level(frames)[:, None]

    def decide(self, measures: Tensor, grid: Grid) -> Decision:
        threshold = max(peak(measures[:, 0]) - self.range_db, SILENCE_DB)
        return Decision(measures[:, 0] > threshold, {"gate": threshold})


@dataclass(frozen=True)
class EnergyZcrVAD(EnergyGate):
    """Gayathri's rule: keeps voiced frames, those of high energy and few zero crossings.

    Noise adds crossings to every frame, so the limit rises to the median of the loud frames if that is higher.
    """

    range_db: float = 30.0
    max_crossings: float = 3000.0

    def measure(self, frames: Tensor, grid: Grid) -> Tensor:
        return torch.stack([level(frames), crossing_rate(frames, grid.rate)], 1)

    def decide(self, measures: Tensor, grid: Grid) -> Decision:
        gate, crossings = super().decide(measures, grid), measures[:, 1]
        limit = max(self.max_crossings, float(crossings[gate.keep].median())) if gate.keep.any() else self.max_crossings
        return Decision(gate.keep & (crossings <= limit), gate.levels, {"voiced": limit})


@dataclass(frozen=True)
class RabinerSambur:
    """Keeps everything between the endpoints of Rabiner and Sambur (1975).

    They take the first 100 ms as silence. Here it is the quietest 100 ms, or the quietest tenth of a short
    file, and no lower than 50 dB under the peak: trimmed files and digital silence then work too.
    """

    def measure(self, frames: Tensor, grid: Grid) -> Tensor:
        middle = frames[:, (grid.length - grid.hop) // 2 :][:, : grid.hop]
        return torch.stack([20 * middle.abs().mean(1).clamp_(min=1e-10).log10(), crossing_rate(middle, grid.rate)], 1)

    def decide(self, measures: Tensor, grid: Grid) -> Decision:
        energy, crossings = 10 ** (measures[:, 0] / 20), measures[:, 1]
        per_second = grid.rate / grid.hop
        silence = energy.topk(max(1, min(round(0.1 * per_second), len(energy) // 10)), largest=False).indices
        top = float(energy.max())
        floor = max(float(energy[silence].mean()), top * 10 ** (-50 / 20))
        lower = min(0.03 * (top - floor) + floor, 4 * floor)
        upper = max(lower, min(5 * lower, 0.5 * top))
        limit = min(2500.0, float(crossings[silence].mean() + 2 * crossings[silence].std(correction=0)))
        keep = torch.zeros(len(energy), dtype=torch.bool)
        if measures[:, 0].max() > SILENCE_DB and (energy >= upper).any():
            marks = torch.stack([energy >= upper, energy < lower, crossings > limit])
            reach = round(0.25 * per_second)
            keep[_endpoint(*marks, reach=reach) : len(keep) - _endpoint(*marks.flip(1), reach=reach)] = True
        decibels = (20 * torch.tensor([lower, upper]).log10()).tolist()
        return Decision(keep, dict(zip(("ITL", "ITU"), decibels, strict=True)), {"IZCT": limit})


def _endpoint(loud: Tensor, quiet: Tensor, hissing: Tensor, *, reach: int) -> int:
    """Where the rise that reaches the upper threshold begins, moved back over a weak fricative."""
    before = quiet[: int(loud.nonzero()[0])].nonzero()
    start = int(before[-1]) + 1 if len(before) else 0
    earliest = max(0, start - reach)
    fricative = hissing[earliest:start].nonzero()
    return earliest + int(fricative[0]) if len(fricative) >= 3 else start
