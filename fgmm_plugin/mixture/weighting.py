"""Frames with weights. A frame of weight w counts as w copies of it, from the first sample to the last update."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from ..errors import InputError
from .frames import Frames, as_tensor, chunks
from .processes import ONE_PROCESS, Processes

# Weights that add up to more are scaled down, so that positions among the copies stay exact.
MAX_COPIES = 1 << 36


class WeightedFrames:
    """`Frames` without those of weight 0, so that these can hold anything.

    n_copies: how many frames there would be if each were repeated. The weights are scaled to add up to it, which
        leaves whole numbers as they are.
    """

    def __init__(self, frames: Frames, sample_weight: Any) -> None:
        weights = _checked_weights(sample_weight, frames.shape[0])
        self._frames = frames
        self._rows = weights.nonzero()[:, 0].numpy()
        self.shape = (len(self._rows), frames.shape[1])
        total = float(weights.sum())
        self.n_copies = min(max(round(total), len(self._rows)), MAX_COPIES)
        self.weights = weights[self._rows] / (total / self.n_copies)

    def __getitem__(self, span: slice) -> Any:
        rows = self._rows[span]
        stretch = self._frames[rows[0] : rows[-1] + 1]
        return stretch if len(stretch) == len(rows) else stretch[rows - rows[0]]

    def frames_at(self, positions: Tensor) -> Tensor:
        """Positions among the copies, [N] -> the frame that each is a copy of, [N]."""
        return torch.searchsorted(self.weights.cumsum(0), positions.double() + 0.5)


def with_weights(frames: Frames, sample_weight: Any) -> Frames:
    """`sample_weight` is [T], or None for frames that all count once."""
    return frames if sample_weight is None else WeightedFrames(frames, sample_weight)


def count_frames(frames: Frames) -> int:
    """Each by its weight."""
    return frames.n_copies if isinstance(frames, WeightedFrames) else frames.shape[0]


def weighted_chunks(
    frames: Frames, length: int, device: torch.device, processes: Processes = ONE_PROCESS
) -> Iterator[tuple[Tensor, Tensor | None]]:
    """`chunks`, each with its frames' float64 weights, or None if they have none."""
    if not isinstance(frames, WeightedFrames):
        return ((chunk, None) for chunk in chunks(frames, length, device, processes))
    weights = chunks(frames.weights, length, device, processes)
    return zip(chunks(frames, length, device, processes), weights, strict=True)


def weigh(values: Tensor, weights: Tensor | None) -> Tensor:
    """Values [..., T], each times its frame's weight."""
    return values if weights is None else values * weights.to(values.dtype)


def _checked_weights(sample_weight: Any, n_frames: int) -> Tensor:
    weights = as_tensor(sample_weight).to("cpu", torch.float64)
    if weights.shape != (n_frames,):
        raise InputError(f"sample_weight must have one value for each frame, ({n_frames},); got {tuple(weights.shape)}")
    if not weights.sum().isfinite() or weights.min() < 0:
        raise InputError("sample_weight must be finite and not negative")
    if not weights.any():
        raise InputError("sample_weight is zero for every frame")
    return weights
