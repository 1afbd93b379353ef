"""How a frame is divided among components, given its distances to them.

Each rule takes `scale` times the distances, [..., C, T], and overwrites them. The scale is folded into the
product before it, which saves a pass and lets the rules use exp2, three times as fast as exp in torch.
"""

import math
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from ..errors import InputError

LOG2_E = math.log2(math.e)
# Smaller shares would make denormal products, which some processors handle a hundred times slower.
MIN_EXPONENT = {torch.float32: -80.0, torch.float64: -900.0}
MAX_NEGATIVE_SHARE = 0.01


class Membership(Protocol):
    @property
    def scale(self) -> float: ...

    def cost(self, scaled: Tensor) -> Tensor:
        """Each frame's term of the objective, [..., T]."""

    def weigh(self, scaled: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Shares [C, T] and factors [T] whose product weighs the frames in an update, and the cost [T]."""


def _exp2(exponents: Tensor) -> Tensor:
    return exponents.clamp_(min=MIN_EXPONENT[exponents.dtype]).exp2_()


@dataclass(frozen=True)
class Posterior:
    """(2.5) at temperature 1, where the cost is -log p(x). Other temperatures give fuzzy entropy clustering."""

    temperature: float = 1.0

    @property
    def scale(self) -> float:
        return -LOG2_E / self.temperature

    def cost(self, scaled: Tensor) -> Tensor:
        return self.weigh(scaled)[2]

    def weigh(self, scaled: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        peak = scaled.amax(-2)
        shares = _exp2(scaled.sub_(peak.unsqueeze(-2)))
        total = shares.sum(-2)
        return shares, total.reciprocal(), total.log2().add_(peak).div_(self.scale)


@dataclass(frozen=True)
class Fuzzy:
    """u^m, with u from (3.4); the cost is J_m (3.1). `noise` is the distance to an extra cluster of outliers."""

    m: float
    noise: float | None = None
    scale = 1.0

    def cost(self, scaled: Tensor) -> Tensor:
        return self.weigh(scaled)[2]

    def weigh(self, scaled: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        # With d2 <= 0 raised to almost nothing, (3.4) gives such a component the whole frame: the d = 0 rule.
        distances = scaled.clamp_(min=1e-30)
        nearest = distances.amin(-2)
        if self.noise is not None:
            nearest.clamp_(max=self.noise)
        # Ratios are at most 1, so their power cannot overflow.
        ratios = torch.div(nearest.unsqueeze(-2), distances, out=distances)
        shares = _exp2(ratios.log().mul_(LOG2_E / (self.m - 1)))
        total = shares.sum(-2)
        if self.noise is not None:
            total += (nearest / self.noise) ** (1 / (self.m - 1))
        factors = total**-self.m
        # shares^m = shares * ratios, which spares a second power.
        return shares.mul_(ratios), factors, nearest * total * factors


@dataclass(frozen=True)
class Nearest:
    """All of the frame goes to the nearest component, as in k-means."""

    scale = 1.0

    def cost(self, scaled: Tensor) -> Tensor:
        return scaled.amin(-2)

    def weigh(self, scaled: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        nearest = self.cost(scaled)
        shares = scaled.le_(nearest.unsqueeze(-2))
        return shares, shares.sum(-2).reciprocal_(), nearest


def check_distances_are_positive(nearest: Tensor) -> None:
    share = float((nearest <= 0).double().mean())
    if share > MAX_NEGATIVE_SHARE and share * len(nearest) > 1.5:
        raise InputError(
            f"distance='paper' is not positive for {share:.0%} of the frames: at this feature scale densities "
            "exceed 1. Scale the features up, raise variance_floor, or use distance='unit_free'"
        )
