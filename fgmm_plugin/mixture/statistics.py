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
from .product import product, weighted_sums
from .threads import map_in_threads
from .weighting import weigh, weighted_chunks

# If more than this fraction of the components need float64, all are computed in it.
MAX_NARROW_FRACTION = 0.25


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
    """Frames [T, D] -> `Statistics`, for one mixture. Memory does not grow with the number of frames.

    The few components that would cancel in float32, such as one on digital silence, are computed again in float64.
    """

    def __init__(self, distance: Distance, membership: Membership, basis: Basis, dtype: torch.dtype) -> None:
        self.membership = membership
        self.basis = basis
        # The distance can be diagonal while the statistics are full, as in k-means for full covariances.
        self.distance_basis = Basis(basis.origin, distance.full)
        coefficients = self.distance_basis.coefficients(distance) * membership.scale
        is_narrow = torch.atleast_2d(basis.cancels(distance)).any(0)
        self.narrow = is_narrow.nonzero()[:, 0]
        self.dtype = torch.float64 if len(self.narrow) > MAX_NARROW_FRACTION * len(is_narrow) else dtype
        self.has_narrow = self.dtype != torch.float64 and len(self.narrow) > 0
        self.coefficients = coefficients.to(self.dtype)
        self.narrow_coefficients = coefficients[..., self.narrow, :]

    @full_precision
    def __call__(self, frames: Frames, processes: Processes = ONE_PROCESS) -> Statistics:
        basis = self.basis
        device = basis.origin.device
        n_components = len(self.coefficients)
        length = chunk_length(max(n_components, basis.size), device)
        sums = basis.origin.new_zeros(n_components, basis.size)
        cost = basis.origin.new_zeros(())
        chunks = weighted_chunks(frames, length, device, processes)
        for statistics in map_in_threads(lambda weighted: self.of_chunk(*weighted), chunks):
            sums += statistics.sums
            cost += statistics.cost
        return Statistics(processes.sum(sums), processes.sum(cost), basis)

    @torch.inference_mode()
    def of_chunk(self, chunk: Tensor, weights: Tensor | None) -> Statistics:
        """Frames [T, D] with weights [T]; or for stacked mixtures, [M, T, D] and [M, T]. Needs `full_precision`."""
        moments, distance_moments = self._expand(chunk, self.dtype)
        distances = product(self.coefficients, distance_moments)
        if self.has_narrow:
            exact_moments, distance_moments = self._expand(chunk, torch.float64)
            distances[..., self.narrow, :] = (self.narrow_coefficients @ distance_moments).float()

        unnormalised, normalisers, costs = self.membership.responsibilities(distances)
        normalisers = weigh(normalisers, weights).unsqueeze(-2)
        sums = weighted_sums(unnormalised, moments.mul_(normalisers)).double()
        if self.has_narrow:
            sums[..., self.narrow, :] = (unnormalised[..., self.narrow, :].double() * normalisers) @ exact_moments.mT
        return Statistics(sums, weigh(costs, weights).sum(-1, dtype=torch.float64), self.basis)

    def _expand(self, chunk: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """The moments to be summed, and those that distances are computed from."""
        moments = self.basis.expand(chunk, dtype)
        if self.distance_basis.full == self.basis.full:
            return moments, moments
        return moments, self.distance_basis.expand(chunk, dtype)
