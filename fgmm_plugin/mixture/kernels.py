"""The compiled loop for uncertain means, whose distances are not a matrix product."""

import threading
from collections.abc import Callable

import numba
import numpy as np
import torch
from torch import Tensor

from .type2 import uncertain_mean

_uncertain_mean = numba.njit(uncertain_mean, inline="always")
# Numba's `workqueue` threading layer aborts the process if two threads enter a parallel loop at once.
_ONE_CALLER = threading.Lock()


@numba.njit(inline="always")
def _add(row: np.ndarray, frames: np.ndarray, first: int, count: int, lower: np.ndarray, upper: np.ndarray) -> None:
    slopes, intercepts, k, features = row[first:], row[len(frames) + first :], row[-2], frames[first:]
    for t in range(frames.shape[1]):
        far_sum, near_sum = lower[t], upper[t]
        for d in range(count):
            far, near = _uncertain_mean(abs(slopes[d] * features[d, t] - intercepts[d]), k)
            far_sum -= far
            near_sum -= near
        lower[t], upper[t] = far_sum, near_sum


def _compile_parallel(function: Callable[..., None]) -> Callable[..., None]:
    try:
        return numba.njit(function, parallel=True, fastmath=True, cache=True)
    except RuntimeError:  # no folder can be written to, so each process compiles afresh
        return numba.njit(function, parallel=True, fastmath=True)


@_compile_parallel
def _fill(table: np.ndarray, frames: np.ndarray, out: np.ndarray) -> None:
    n_features, n_frames = frames.shape
    for index in numba.prange(len(table)):
        row, lower, upper = table[index], out[0, index], out[1, index]
        constant = row[-1]
        for t in range(n_frames):
            lower[t] = upper[t] = constant
        # Four features a pass: the sums are then loaded and stored a quarter as often.
        for first in range(0, n_features - 3, 4):
            _add(row, frames, first, 4, lower, upper)
        for first in range(n_features - n_features % 4, n_features):
            _add(row, frames, first, 1, lower, upper)


def uncertain_mean_distances(table: Tensor, frames: Tensor) -> Tensor:
    out = table.new_empty(2, len(table), frames.shape[1])
    with _ONE_CALLER:
        numba.set_num_threads(min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
        _fill(table.contiguous().numpy(), frames.contiguous().numpy(), out.numpy())
    return out
