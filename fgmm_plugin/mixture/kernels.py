"""The compiled loop for uncertain means, whose distances are not a matrix product."""

import numba
import numpy as np
import torch
from torch import Tensor

from .type2 import uncertain_mean

_uncertain_mean = numba.njit(uncertain_mean, inline="always")


@numba.njit(parallel=True, fastmath=True, cache=True)
def _fill(table: np.ndarray, frames: np.ndarray, k: float, scale: float, out: np.ndarray) -> None:
    n_features, n_frames = frames.shape
    for row in numba.prange(len(table)):
        lower, upper = out[0, row], out[1, row]
        lower[:] = 0
        upper[:] = 0
        for d in range(n_features):
            slope, intercept, feature = table[row, d], table[row, n_features + d], frames[d]
            for t in range(n_frames):
                far, near = _uncertain_mean(abs(slope * feature[t] - intercept), k)
                lower[t] += far
                upper[t] += near
        constant = table[row, -1]
        for t in range(n_frames):
            lower[t] = lower[t] * scale + constant
            upper[t] = upper[t] * scale + constant


def uncertain_mean_distances(table: Tensor, frames: Tensor, k: float, scale: float) -> Tensor:
    out = table.new_empty(2, len(table), frames.shape[1])
    number = out.numpy().dtype.type
    numba.set_num_threads(min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    _fill(table.contiguous().numpy(), frames.contiguous().numpy(), number(k), number(scale), out.numpy())
    return out
