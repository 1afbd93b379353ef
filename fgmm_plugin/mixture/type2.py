"""Type-2 fuzzy mixtures: bounds on the log-likelihood when means or variances are uncertain.

Equation numbers here are Gayathri's (2017), and z = |x - mean| / sigma in each feature. The normalising constant
stays that of the plain Gaussian, so lower <= log-likelihood <= upper.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from typing import Any

import torch
from torch import Tensor

from ..errors import InputError, check_choice, check_range
from .memberships import Posterior
from .parameters import Distance
from .product import product
from .scoring import Bank

K_RANGES = {"mean": (0.0, 3.0), "variance": (0.3, 1.0)}
# Cells are components x features x frames. Fewer than this do not earn back the seconds that compiling takes.
COMPILE_FROM_CELLS = 1 << 20
# At most this many go to one call, which holds them all if torch is told not to compile.
MAX_CELLS = 1 << 28


def interval_ends(z: Any, k: Any) -> tuple[Any, Any]:
    """How far a value is from the far and the near end of mean +- k sigma. Within it, the latter is 0."""
    return z + k, (z - k) * (z > k)


def uncertain_mean(z: Any, k: Any) -> tuple[Any, Any]:
    """What takes the place of z^2 when the mean is anywhere in mean +- k sigma.

    (11), the lower membership:      (z + k)^2
    (8)-(10), the upper membership:  max(z - k, 0)^2

    Plain arithmetic, so that tensors and the compiled kernel both use it.
    """
    to_far_end, to_near_end = interval_ends(z, k)
    return to_far_end * to_far_end, to_near_end * to_near_end


def uncertain_variance(k: float) -> tuple[float, float]:
    """What z^2 is multiplied by when sigma is anywhere from k sigma to sigma / k.

    (13), the lower membership:  z^2 / k^2
    (12), the upper membership:  z^2 k^2
    """
    return 1 / k**2, k**2


def check_uncertainty(uncertainty: str, k: float, covariance_type: str) -> None:
    check_choice("uncertainty", uncertainty, K_RANGES)
    check_range(f"k for an uncertain {uncertainty}", k, *K_RANGES[uncertainty])
    if uncertainty == "mean" and covariance_type in ("full", "tied"):
        raise InputError(f"an uncertain mean is defined per feature, not for {covariance_type} covariances")


class IntervalBank(Bank):
    """Gives each frame's lower and upper log-likelihood."""

    n_bounds = 2

    def __init__(self, distance: Distance, k: Any, centre: Tensor, dtype: torch.dtype) -> None:
        self.k = k
        super().__init__(distance, Posterior(), centre, dtype)


class UncertainVarianceBank(IntervalBank):
    """Both bounds come from one product. A row of the table is the coefficients of sum z^2, then the constant."""

    def tabulate(self, distance: Distance) -> Tensor:
        coefficients = super().tabulate(replace(distance, offsets=torch.zeros_like(distance.offsets)))
        constants = self.membership.scale * distance.offsets
        return torch.cat([coefficients, constants[..., None]], -1)

    def distances(self, table: Tensor, moments: Tensor) -> Iterable[Tensor]:
        squares = product(table[:, :-1].contiguous(), moments)
        constants = table[:, -1:]
        lower_factor, upper_factor = uncertain_variance(self.k)
        yield torch.add(constants, squares, alpha=lower_factor)
        yield torch.add(constants, squares, alpha=upper_factor, out=squares)


class UncertainMeanBank(IntervalBank):
    """k is one number, or one for each model and component, [M, C].

    A row of the table is D slopes, D intercepts, k and the constant, where z = |slope x - intercept|.
    """

    def tabulate(self, distance: Distance) -> Tensor:
        # z and k are in this unit, so that their squares come out as the rule's scaled distances, negated.
        unit = (-0.5 * self.membership.scale) ** 0.5
        slopes = unit * (2 * distance.metrics).sqrt()
        intercepts = slopes * (distance.means - self.basis.origin)
        k = unit * self.k + torch.zeros_like(distance.offsets)
        constants = self.membership.scale * distance.offsets
        return torch.cat([slopes, intercepts, k[..., None], constants[..., None]], -1)

    def distances(self, table: Tensor, moments: Tensor) -> Iterable[Tensor]:
        return self.bounds(table, moments[1 : 1 + self.basis.n_features])

    def bounds(self, table: Tensor, features: Tensor, half_widths: Tensor | None = None) -> Tensor:
        """Rows of the table [N, columns] and centred features [D, T] -> both bounds [2, N, T].

        half_widths: how far each feature may itself be out, [D, T]. In standard deviations, that adds to k.
        """
        if not table.is_cpu:
            return self.tensor_distances(table, features, half_widths)
        from .kernels import uncertain_mean_distances  # Numba is slow to import

        return uncertain_mean_distances(table, features, half_widths)

    def tensor_distances(self, table: Tensor, features: Tensor, half_widths: Tensor | None = None) -> Tensor:
        """`bounds`, on any device. Compiled, the formula is one kernel that stores no cell."""
        is_large = len(table) * features.numel() >= COMPILE_FROM_CELLS
        formula = _compiled_mean_bounds() if is_large else _mean_bounds
        features = features.contiguous()
        half_widths = None if half_widths is None else half_widths.contiguous()
        blocks = table.contiguous().split(max(1, MAX_CELLS // features.numel()))
        return torch.cat([formula(rows, features, half_widths) for rows in blocks], 1)


def _mean_bounds(table: Tensor, features: Tensor, half_widths: Tensor | None) -> Tensor:
    """`UncertainMeanBank.bounds`, by broadcasting over [N, D, T]."""
    n_features = len(features)
    slopes, intercepts, k, constants = table[..., None].split([n_features, n_features, 1, 1], 1)
    z = (slopes * features - intercepts).abs()
    far, near = uncertain_mean(z, k if half_widths is None else k + slopes * half_widths)
    return torch.stack([far.sum(1), near.sum(1)]).neg() + constants[:, 0]


@cache
def _compiled_mean_bounds() -> Callable[..., Tensor]:
    """Made on first use, since torch's compiler is slow to import."""
    return torch.compile(_mean_bounds, dynamic=True)


BANKS = {"mean": UncertainMeanBank, "variance": UncertainVarianceBank}
