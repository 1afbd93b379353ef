"""Frames as columns [1, x, x x']: every distance, and every statistic, is then one matrix product."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from ..runtime.parallel import SINGLE_PROCESS, ProcessGroup
from .parameters import Distance
from .product import ONEDNN_ALIGNMENT

# Terms of the expanded square that reach this size cost a float32 distance about 1e-3.
FLOAT32_MAX_TERM = 1e4
CHUNK_CELLS = {"cpu": 1 << 20, "cuda": 1 << 26}


class Frames(Protocol):
    """[T, D] values that can be read in slices: an array, a tensor, a memory map, a feature store."""

    @property
    def shape(self) -> Any: ...

    def __getitem__(self, rows: slice, /) -> Any: ...


def as_tensor(values: Any) -> Tensor:
    """Any array or tensor of real numbers, as float64 if it is that wide and otherwise as float32."""
    if not isinstance(values, Tensor):
        values = torch.from_numpy(_native_floats(values))
    if values.is_complex():
        raise InputError(f"expected real numbers; got {values.dtype}")
    values = values.detach()
    return values if values.dtype == torch.float64 else values.float()


def _native_floats(values: Any) -> np.ndarray:
    array = np.asarray(values)
    if array.dtype.kind not in "biufO":
        raise InputError(f"expected real numbers; got {array.dtype}")
    is_wide = array.dtype.kind == "f" and array.dtype.itemsize >= 8
    try:
        # Torch takes no other byte order, and no read-only or unaligned memory.
        array = np.require(array, np.float64 if is_wide else np.float32, ["C", "W", "A"])
    except (TypeError, ValueError) as error:
        raise InputError(f"expected real numbers: {error}") from None
    # NumPy calls an array contiguous whatever the stride of an axis of length 1, such as a reversed one.
    has_odd_stride = any(stride < 0 or stride % array.itemsize for stride in array.strides)
    return array.copy() if has_odd_stride else array


def chunk_length(rows: int, device: torch.device) -> int:
    """How many frames to take at once, so that `rows` values a frame stay in the cache."""
    cells = CHUNK_CELLS.get(device.type, CHUNK_CELLS["cuda"])
    return max(8, min(cells // rows, cells // 128) // ONEDNN_ALIGNMENT) * ONEDNN_ALIGNMENT


def chunks(
    frames: Frames, length: int, device: torch.device, processes: ProcessGroup = SINGLE_PROCESS
) -> Iterator[Tensor]:
    for start in processes.share(range(0, frames.shape[0], length)):
        yield as_tensor(frames[start : start + length]).to(device)


@dataclass(frozen=True)
class Basis:
    """Moments about `origin`. Centring keeps the expanded square from cancelling in float32."""

    origin: Tensor  # [D], float64 values that float32 holds exactly
    full: bool

    @classmethod
    def about(cls, centre: Tensor, full: bool) -> "Basis":
        return cls(centre.float().double(), full)

    @property
    def size(self) -> int:
        d = len(self.origin)
        return 1 + d + (d * (d + 1) // 2 if self.full else d)

    def expand(self, frames: Tensor, dtype: torch.dtype) -> Tensor:
        """[T, D] -> [size, T]."""
        d = len(self.origin)
        moments = frames.new_empty((self.size, len(frames)), dtype=dtype)
        moments[0] = 1
        x = moments[1 : 1 + d].copy_(frames.T).sub_(self.origin.to(dtype)[:, None])
        if not self.full:
            torch.mul(x, x, out=moments[1 + d :])
            return moments
        for i, rows in enumerate(moments[1 + d :].split(list(range(d, 0, -1)))):
            torch.mul(x[i], x[i:], out=rows)
        return moments

    def coefficients(self, distance: Distance) -> Tensor:
        """[..., C, size], such that `coefficients @ expand(frames)` is the distance."""
        means, metrics = distance.means - self.origin, distance.metrics
        if distance.full:
            pull = (metrics @ means[..., None])[..., 0]
            i, j = self._pairs()
            quadratic = metrics[..., i, j] * (1 + (i != j))
        else:
            pull = metrics * means
            quadratic = metrics
        constant = distance.offsets + (pull * means).sum(-1)
        return torch.cat([constant[..., None], -2 * pull, quadratic], -1)

    def precision_for(self, distance: Distance, dtype: torch.dtype) -> torch.dtype:
        """`dtype`, unless narrow components far from the origin would cancel in it."""
        means = (distance.means - self.origin).abs()
        if distance.full:
            terms = means * (distance.metrics.abs() @ means[..., None])[..., 0]
        else:
            terms = means * means * distance.metrics
        return torch.float64 if terms.sum(-1).max() > FLOAT32_MAX_TERM else dtype

    def split(self, sums: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Summed moments [..., size] -> the sums of 1, of x, and of x^2 or x x'."""
        d = len(self.origin)
        second = sums[..., 1 + d :]
        if self.full:
            i, j = self._pairs()
            packed, second = second, sums.new_empty((*sums.shape[:-1], d, d))
            second[..., i, j] = second[..., j, i] = packed
        return sums[..., 0], sums[..., 1 : 1 + d], second

    def _pairs(self) -> Tensor:
        return torch.triu_indices(len(self.origin), len(self.origin), device=self.origin.device)
