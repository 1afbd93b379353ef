"""How a frame is divided among components, given its distances to them.

Each rule takes `scale` times the distances, [..., C, T], and overwrites them. The scale is folded into the
product before it, which saves a pass and lets the rules use exp2, three times as fast as exp in torch.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from ..errors import InputError

LOG2_E = math.log2(math.e)
# Smaller responsibilities would make denormal products, which some processors handle a hundred times slower.
MIN_EXPONENT = {torch.float32: -80.0, torch.float64: -900.0}
MIN_DISTANCE = 1e-30
MAX_NEGATIVE_FRACTION = 0.01


class Responsibilities(NamedTuple):
    """What each frame weighs in each component's update: `unnormalised * normalisers`.

    The two stay apart because it is cheaper to multiply a frame's few moments than its many components.
    """

    unnormalised: Tensor  # [..., C, T]
    normalisers: Tensor  # [..., T]
    costs: Tensor  # [..., T]: each frame's term of the objective


class Membership(Protocol):
    @property
    def scale(self) -> float:
        """What the distances must be multiplied by before they are passed in."""

    def cost(self, scaled: Tensor) -> Tensor:
        """Each frame's term of the objective, [..., T]."""

    def responsibilities(self, scaled: Tensor) -> Responsibilities: ...


@dataclass(frozen=True)
class Posterior:
    """The membership rule of a Gaussian mixture. Temperatures other than 1 give fuzzy entropy clustering."""

    temperature: float = 1.0

    @property
    def scale(self) -> float:
        return -LOG2_E / self.temperature

    def cost(self, scaled: Tensor) -> Tensor:
        return self.responsibilities(scaled).costs

    def responsibilities(self, scaled: Tensor) -> Responsibilities:
        """(2.5): p(i | x) = exp(-d2_i) / sum_k exp(-d2_k), with d2 from (4.1). The cost is -log p(x), of (2.1)."""
        peak = scaled.amax(-2)
        relative_densities = _exp2_in_place(scaled.sub_(peak.unsqueeze(-2)))
        total = relative_densities.sum(-2)
        costs = total.log2().add_(peak).div_(self.scale)
        return Responsibilities(relative_densities, total.reciprocal(), costs)


@dataclass(frozen=True)
class Fuzzy:
    """The membership rule of the fuzzy models. `noise` is the distance to an extra cluster of outliers.

    Each is one number, or one for each of M stacked mixtures, [M, 1].
    """

    m: Tensor | float
    noise: Tensor | None = None
    scale = 1.0

    def cost(self, scaled: Tensor) -> Tensor:
        return self.responsibilities(scaled).costs

    def responsibilities(self, scaled: Tensor) -> Responsibilities:
        """u^m, with (3.4): u_i = 1 / sum_k (d2_i / d2_k)^(1 / (m - 1)). The cost is (3.1): sum_i u_i^m d2_i."""
        m = torch.atleast_1d(torch.as_tensor(self.m, dtype=torch.float64, device=scaled.device))
        exponent = (1 / (m - 1)).to(scaled.dtype)
        # With d2 <= 0 raised to almost nothing, (3.4) gives such a component the whole frame: the d = 0 rule.
        distances = scaled.clamp_(min=MIN_DISTANCE)
        nearest = distances.amin(-2)
        if self.noise is not None:
            nearest.clamp_(max=self.noise.to(nearest))

        # u = powers / total. The ratios are at most 1, so their powers cannot overflow.
        ratios = torch.div(nearest.unsqueeze(-2), distances, out=distances)
        powers = _exp2_in_place(ratios.log().mul_(LOG2_E * exponent[..., None]))
        total = powers.sum(-2)
        if self.noise is not None:
            total += (nearest / self.noise.to(nearest)) ** exponent

        # powers^m = powers * ratios, which spares a second power and reduces (3.1) to nearest * total^(1 - m).
        normalisers = total ** -m.to(total)
        return Responsibilities(powers.mul_(ratios), normalisers, nearest * total * normalisers)


@dataclass(frozen=True)
class Nearest:
    """All of the frame goes to the nearest component, as in k-means. Components that tie divide it."""

    scale = 1.0

    def cost(self, scaled: Tensor) -> Tensor:
        return scaled.amin(-2)

    def responsibilities(self, scaled: Tensor) -> Responsibilities:
        nearest = self.cost(scaled)
        is_nearest = scaled.le_(nearest.unsqueeze(-2))
        return Responsibilities(is_nearest, is_nearest.sum(-2).reciprocal_(), nearest)


def check_distances_are_positive(nearest: Tensor) -> None:
    """(3.4) is undefined for negative distances. Raises if more than a rare one of `nearest` [T] is."""
    n_negative = int((nearest <= 0).sum())
    fraction = n_negative / len(nearest)
    if n_negative > 1 and fraction > MAX_NEGATIVE_FRACTION:
        raise InputError(
            f"distance='paper' is not positive for {fraction:.0%} of the frames: at this feature scale densities "
            "exceed 1. Scale the features up, raise variance_floor, or use distance='unit_free'"
        )


def _exp2_in_place(exponents: Tensor) -> Tensor:
    return exponents.clamp_(min=MIN_EXPONENT[exponents.dtype]).exp2_()
