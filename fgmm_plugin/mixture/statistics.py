"""The E step. Statistics add, so chunks, utterances and processes all go through one accumulator."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .frames import Frames
from .memberships import Membership
from .moments import Basis, chunk_length
from .parameters import Distance
from .precision import full_precision
from .processes import ONE_PROCESS, Processes
from .product import product
from .weighting import weigh, weighted_chunks


@dataclass(frozen=True)
class Statistics:
    """Sufficient statistics: for each component, the frames' moments weighted by its responsibilities."""

    sums: Tensor  # [..., C, basis.size], float64
    cost: Tensor  # [...]: the objective, summed over frames
    basis: Basis

    @property
    def occupancies(self) -> Tensor:
        """How many frames each component accounts for, [..., C]."""
        return self.sums[..., 0]

    @staticmethod
    def stack(parts: list["Statistics"]) -> "Statistics":
        """Statistics in one basis, along a new first axis."""
        sums = torch.stack([part.sums for part in parts])
        costs = torch.stack([part.cost for part in parts])
        return Statistics(sums, costs, parts[0].basis)


class Accumulator:
    """Frames [T, D] -> `Statistics`, for one mixture. Memory does not grow with the number of frames."""

    def __init__(self, distance: Distance, membership: Membership, basis: Basis, dtype: torch.dtype) -> None:
        self.membership = membership
        self.basis = basis
        self.dtype = basis.precision_for(distance, dtype)
        # The distance can be diagonal while the statistics are full, as in k-means for full covariances.
        self.distance_basis = Basis(basis.origin, distance.full)
        coefficients = self.distance_basis.coefficients(distance) * membership.scale
        self.coefficients = coefficients.to(self.dtype)

    @full_precision
    @torch.inference_mode()
    def __call__(self, frames: Frames, processes: Processes = ONE_PROCESS) -> Statistics:
        basis = self.basis
        device = basis.origin.device
        n_components = len(self.coefficients)
        length = chunk_length(max(n_components, basis.size), device)
        sums = basis.origin.new_zeros(n_components, basis.size)
        cost = basis.origin.new_zeros(())
        for chunk, weights in weighted_chunks(frames, length, device, processes):
            moments = self.distance_basis.expand(chunk, self.dtype)
            responsibilities = self.membership.responsibilities(product(self.coefficients, moments))
            if basis.full != self.distance_basis.full:
                moments = basis.expand(chunk, self.dtype)
            moments *= weigh(responsibilities.normalisers, weights)
            sums += product(responsibilities.unnormalised, moments.T)
            cost += weigh(responsibilities.costs, weights).sum(dtype=torch.float64)
        return Statistics(processes.sum(sums), processes.sum(cost), basis)
