"""Type-2 fuzzy mixtures: bounds on the log-likelihood when means or variances are uncertain.

Equation numbers here are Gayathri's (2017). The normalising constant stays that of the plain Gaussian,
so lower <= log-likelihood <= upper.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from ..errors import InputError, check_choice, check_range
from .memberships import Posterior
from .parameters import Distance
from .product import product
from .scoring import Bank

K_RANGES = {"mean": (0.0, 3.0), "variance": (0.3, 1.0)}


def uncertain_mean(z: Any, k: Any) -> tuple[Any, Any]:
    """(8)-(11): the squared distance to the far and to the near end of mean +- k sigma, given z >= 0.

    Plain arithmetic, so that tensors and the compiled kernel both use it.
    """
    far, near = z + k, (z - k) * (z > k)
    return far * far, near * near


def uncertain_variance(k: float) -> tuple[float, float]:
    """(12), (13): what z^2 is multiplied by when sigma shrinks to k sigma, and grows to sigma / k."""
    return 1 / k**2, k**2


def check_uncertainty(uncertainty: str, k: float, covariance_type: str) -> None:
    check_choice("uncertainty", uncertainty, K_RANGES)
    check_range(f"k for an uncertain {uncertainty}", k, *K_RANGES[uncertainty])
    if uncertainty == "mean" and covariance_type in ("full", "tied"):
        raise InputError(f"an uncertain mean is defined per feature, not for {covariance_type} covariances")


class IntervalBank(Bank):
    """Gives lower and upper log-likelihoods. The table's last column is each component's constant."""

    width = 2

    def __init__(self, distance: Distance, k: Any, centre: Tensor, dtype: torch.dtype) -> None:
        self.k = k
        super().__init__(distance, Posterior(), centre, dtype)


class UncertainVarianceBank(IntervalBank):
    def tabulate(self, distance: Distance) -> Tensor:
        squares = super().tabulate(Distance(torch.zeros_like(distance.offsets), distance.means, distance.metrics))
        return torch.cat([squares, self.membership.scale * distance.offsets[..., None]], -1)

    def distances(self, table: Tensor, moments: Tensor) -> Iterable[Tensor]:
        squares, constants = product(table[:, :-1].contiguous(), moments), table[:, -1:]
        lower, upper = uncertain_variance(self.k)
        yield torch.add(constants, squares, alpha=lower)
        yield torch.add(constants, squares, alpha=upper, out=squares)


class UncertainMeanBank(IntervalBank):
    """k is one number, or one for each model and component."""

    def tabulate(self, distance: Distance) -> Tensor:
        # z and k are in this unit, so that their squares come out as the rule's scaled distances, negated.
        unit = (-0.5 * self.membership.scale) ** 0.5
        slopes = unit * (2 * distance.metrics).sqrt()
        ends = [unit * self.k + torch.zeros_like(distance.offsets), self.membership.scale * distance.offsets]
        return torch.cat([slopes, slopes * (distance.means - self.basis.origin), torch.stack(ends, -1)], -1)

    def distances(self, table: Tensor, moments: Tensor) -> Iterable[Tensor]:
        frames = moments[1 : 1 + len(self.basis.origin)]
        if table.device.type != "cpu":
            return self.tensor_distances(table, frames)
        from .kernels import uncertain_mean_distances  # Numba is slow to import

        return uncertain_mean_distances(table, frames)

    def tensor_distances(self, table: Tensor, frames: Tensor) -> Tensor:
        sums = table[:, -1:].repeat(2, 1, frames.shape[1])
        for d, feature in enumerate(frames):
            z = (table[:, d, None] * feature - table[:, len(frames) + d, None]).abs_()
            for total, square in zip(sums, uncertain_mean(z, table[:, -2, None]), strict=True):
                total -= square
        return sums


BANKS = {"mean": UncertainMeanBank, "variance": UncertainVarianceBank}
