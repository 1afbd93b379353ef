"""The CPU's compiled loops for uncertain means, whose distances are not a matrix product."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable
from torch import Tensor

from .type2 import interval_ends, uncertain_mean

register_jitable(inline="always")(interval_ends)
_uncertain_mean = numba.njit(uncertain_mean, inline="always")


@numba.njit(fastmath=True)
def _cell_k(k: float, slope: float, half_widths: np.ndarray | None, feature: np.uintp, frame: int) -> float:
    """Numba compiles each case apart, so points pay nothing. An unsigned index needs no check for wrapping."""
    if half_widths is None:
        return k
    return k + slope * half_widths[feature, frame]


@numba.njit(inline="always")
def _subtract_squares(
    row: np.ndarray,
    features: np.ndarray,
    half_widths: np.ndarray | None,
    first: int,
    count: int,
    lower: np.ndarray,
    upper: np.ndarray,
) -> None:
    """Takes the terms of `count` features, from `first` on, off one component's bounds [T]."""
    slopes = row[first:]
    intercepts = row[len(features) + first :]
    k = row[-2]
    values = features[first:]
    for t in range(features.shape[1]):
        lower_sum = lower[t]
        upper_sum = upper[t]
        for d in range(count):
            z = abs(slopes[d] * values[d, t] - intercepts[d])
            far, near = _uncertain_mean(z, _cell_k(k, slopes[d], half_widths, np.uintp(first + d), t))
            lower_sum -= far
            upper_sum -= near
        lower[t] = lower_sum
        upper[t] = upper_sum


def _compile(function: Callable[..., None], **options: Any) -> Callable[..., None]:
    """Without the interpreter's lock, so that each thread can run the loop on a chunk of its own."""
    try:
        return numba.njit(function, fastmath=True, nogil=True, cache=True, **options)
    except RuntimeError:  # no folder can be written to, so each process compiles afresh
        return numba.njit(function, fastmath=True, nogil=True, **options)


@_compile
def _fill_bounds(table: np.ndarray, features: np.ndarray, half_widths: np.ndarray | None, bounds: np.ndarray) -> None:
    n_features, n_frames = features.shape
    for component in range(len(table)):
        row = table[component]
        constant = row[-1]
        lower = bounds[0, component]
        upper = bounds[1, component]
        for t in range(n_frames):
            lower[t] = constant
            upper[t] = constant
        # Four features a pass: the sums are then loaded and stored a quarter as often.
        for first in range(0, n_features - 3, 4):
            _subtract_squares(row, features, half_widths, first, 4, lower, upper)
        for first in range(n_features - n_features % 4, n_features):
            _subtract_squares(row, features, half_widths, first, 1, lower, upper)


def uncertain_mean_distances(table: Tensor, features: Tensor, half_widths: Tensor | None = None) -> Tensor:
    """`UncertainMeanBank.bounds` for the CPU: [N, columns] and [D, T] -> [2, N, T]."""
    bounds = table.new_empty(2, len(table), features.shape[1])
    widths = None if half_widths is None else half_widths.contiguous().numpy()
    _fill_bounds(table.contiguous().numpy(), features.contiguous().numpy(), widths, bounds.numpy())
    return bounds


@partial(_compile, error_model="numpy")  # a check for division by zero would stop the loop from vectorising
def add_cell_statistics(
    cells: tuple[np.ndarray, np.ndarray, np.ndarray],
    components: np.ndarray,
    shares: np.ndarray,
    gaussians: tuple[np.ndarray, np.ndarray],
    k: np.float32,
    max_residual: np.float32,
    sums: np.ndarray,
) -> None:
    """`IntervalMixture.tensor_sums` for the CPU, added to `sums` [C, 4, D].

    cells: centres, half widths and `heard`, each [T, D]. gaussians: means and standard deviations, each [C, D].
    """
    centres, half_widths, heard = cells
    means, deviations = gaussians
    n_frames, n_features = centres.shape
    terms = np.empty((4, n_features), np.float32)
    for t in range(n_frames):
        for rank in range(components.shape[1]):
            component = components[t, rank]
            share = shares[t, rank]
            for d in range(n_features):
                offset = (centres[t, d] - means[component, d]) / deviations[component, d]
                far, near = interval_ends(abs(offset), k + half_widths[t, d] / deviations[component, d])
                weight = share * heard[t, d]
                signed_weight = np.copysign(weight, offset)
                terms[0, d] = weight * (far > 0)
                terms[1, d] = weight * (near > 0)
                terms[2, d] = signed_weight * min(far, max_residual)
                terms[3, d] = signed_weight * min(near, max_residual)
            for row in range(4):
                for d in range(n_features):
                    sums[component, row, d] += terms[row, d]
