"""Frames as columns [1, x, x x']: every distance, and every statistic, is then one matrix product."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .parameters import Distance
from .product import ONEDNN_ALIGNMENT

# Terms of the expanded square that reach this size cost a float32 distance about 1e-3.
FLOAT32_MAX_TERM = 1e4
# How many values to work on at once: what fits a CPU's cache, or keeps a GPU busy.
CHUNK_CELLS = {"cpu": 1 << 19, "cuda": 1 << 26}
MIN_VALUES_PER_FRAME = 128
MIN_CHUNK_LENGTH = 512


def chunk_cells(device: torch.device) -> int:
    return CHUNK_CELLS.get(device.type, CHUNK_CELLS["cuda"])


def chunk_length(values_per_frame: int, device: torch.device) -> int:
    """How many frames to take at once, so that what is computed from them stays in the cache."""
    length = chunk_cells(device) // max(values_per_frame, MIN_VALUES_PER_FRAME)
    return max(MIN_CHUNK_LENGTH, length - length % ONEDNN_ALIGNMENT)


@dataclass(frozen=True)
class Basis:
    """The moments of a frame about `origin`. Centring keeps the expanded square from cancelling in float32."""

    origin: Tensor  # float64 values that float32 holds exactly: [D], or [M, 1, D] for a stack of training sets
    full: bool  # whether the second moments are all of x x', or only its diagonal

    @classmethod
    def about(cls, centre: Tensor, full: bool) -> "Basis":
        return cls(centre.float().double(), full)

    @property
    def n_features(self) -> int:
        return self.origin.shape[-1]

    @property
    def size(self) -> int:
        """The number of moments. Of the symmetric x x', only the upper triangle is kept."""
        n_features = self.n_features
        n_second = n_features * (n_features + 1) // 2 if self.full else n_features
        return 1 + n_features + n_second

    def expand(self, frames: Tensor, dtype: torch.dtype) -> Tensor:
        """Frames [..., T, D] -> their moments [..., size, T]."""
        *stack, n_frames, n_features = frames.shape
        moments = frames.new_empty((*stack, self.size, n_frames), dtype=dtype)
        zeroth, first, second = moments.tensor_split([1, 1 + n_features], -2)
        zeroth.fill_(1)
        first.copy_(frames.mT).sub_(self.origin.to(dtype).view(*stack, n_features, 1))
        if self.full:
            triangle_rows = second.split(list(range(n_features, 0, -1)), -2)
            for feature, row in enumerate(triangle_rows):
                torch.mul(first[..., feature, None, :], first[..., feature:, :], out=row)
        else:
            torch.mul(first, first, out=second)
        return moments

    def coefficients(self, distance: Distance) -> Tensor:
        """[..., C, size], such that `coefficients @ expand(frames)` is the distance.

        offset + (x - mean)' A (x - mean) = (offset + mean' A mean) - 2 (A mean)' x + x' A x
        """
        means = distance.means - self.origin
        if distance.full:
            scaled_means = (distance.metrics @ means[..., None])[..., 0]
            rows, columns = self._upper_triangle()
            occurrences = torch.where(rows == columns, 1, 2)
            quadratic = distance.metrics[..., rows, columns] * occurrences
        else:
            scaled_means = distance.metrics * means
            quadratic = distance.metrics
        constant = distance.offsets + (scaled_means * means).sum(-1)
        return torch.cat([constant[..., None], -2 * scaled_means, quadratic], -1)

    def cancels(self, distance: Distance) -> Tensor:
        """Which components are too narrow for float32, so far from the origin. [..., C]."""
        means = (distance.means - self.origin).abs()
        if distance.full:
            terms = means * (distance.metrics.abs() @ means[..., None])[..., 0]
        else:
            terms = means * means * distance.metrics
        return terms.sum(-1) > FLOAT32_MAX_TERM

    def precision_for(self, distance: Distance, dtype: torch.dtype) -> torch.dtype:
        """`dtype`, unless any component would cancel in it."""
        return torch.float64 if self.cancels(distance).any() else dtype

    def split(self, sums: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Summed moments [..., size] -> the sums of 1 [...], of x [..., D], and of x^2 [..., D] or x x' [..., D, D]."""
        n_features = self.n_features
        zeroth = sums[..., 0]
        first = sums[..., 1 : 1 + n_features]
        second = sums[..., 1 + n_features :]
        if not self.full:
            return zeroth, first, second
        rows, columns = self._upper_triangle()
        matrices = sums.new_empty((*sums.shape[:-1], n_features, n_features))
        matrices[..., rows, columns] = second
        matrices[..., columns, rows] = second
        return zeroth, first, matrices

    def _upper_triangle(self) -> Tensor:
        return torch.triu_indices(self.n_features, self.n_features, device=self.origin.device)
