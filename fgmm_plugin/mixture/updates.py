"""From statistics to parameters: maximum likelihood, MAP adaptation, and the floors on both."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .parameters import Mixture
from .statistics import Statistics

COVARIANCE_TYPES = ("diag", "full", "tied", "spherical")
# A component with less than this many frames keeps its mean and covariance.
MIN_OCCUPANCY = 1e-10
# A variance under this fraction of the mean square that it is computed from is mostly rounding error.
RESOLUTION = 1e-12


@dataclass(frozen=True)
class Constraints:
    covariance_type: str
    variance_floor: Tensor  # [D]
    weight_floor: float

    @property
    def full(self) -> bool:
        return self.covariance_type in ("full", "tied")

    def weights(self, counts: Tensor) -> Tensor:
        weights = (counts / counts.sum(-1, keepdim=True)).clamp_(min=self.weight_floor)
        return weights / weights.sum(-1, keepdim=True)

    def covariances(self, scatter: Tensor, counts: Tensor) -> Tensor:
        """The likeliest covariances of this type above the floor, so that no update raises the objective."""
        if self.covariance_type == "diag":
            return scatter.clamp(min=self.variance_floor)
        if self.covariance_type == "spherical":
            return scatter.mean(-1, keepdim=True).clamp(min=self.variance_floor.mean()).expand_as(scatter)
        if self.covariance_type == "tied":
            shares = (counts / counts.sum(-1, keepdim=True))[..., None, None]
            return self._floor_eigenvalues((shares * scatter).sum(-3, keepdim=True)).expand_as(scatter)
        return self._floor_eigenvalues(scatter)

    def _floor_eigenvalues(self, matrices: Tensor) -> Tensor:
        units = self.variance_floor.outer(self.variance_floor).sqrt()
        # Cholesky finds the few that need the far slower eigendecomposition.
        low = torch.linalg.cholesky_ex(matrices - self.variance_floor.diag()).info > 0
        if low.any():
            values, vectors = torch.linalg.eigh(matrices[low] / units)
            matrices = matrices.clone()
            matrices[low] = (vectors * values.clamp(min=1)[..., None, :]) @ vectors.mT * units
        return matrices


def maximise(statistics: Statistics, previous: Mixture, constraints: Constraints) -> Mixture:
    """(2.6)-(2.8) on posteriors; (4.6), (4.10) and (4.11), which include (3.5) and (3.7), on u^m."""
    counts = statistics.sums[..., 0]
    means, scatter = _with_prior(statistics, previous, (MIN_OCCUPANCY - counts).clamp_(min=0))
    if constraints.covariance_type != "tied":
        variances = scatter.diagonal(dim1=-2, dim2=-1) if constraints.full else scatter
        resolvable = RESOLUTION * (variances + (means - statistics.basis.origin) ** 2)
        variances += (resolvable - constraints.variance_floor).clamp(min=0)
    return Mixture(constraints.weights(counts), means, constraints.covariances(scatter, counts))


def adapt(
    statistics: Statistics, prior: Mixture, constraints: Constraints, relevance: float, parts: str = "m"
) -> Mixture:
    """MAP adaptation: the prior counts as `relevance` frames a component.

    Means always adapt; `parts` adds weights ("w") and variances ("v"). Statistics may be stacked.
    """
    counts = statistics.sums[..., 0]
    means, scatter = _with_prior(statistics, prior, torch.full_like(counts, relevance))
    weights, covariances = prior.weights.expand_as(counts), prior.covariances.expand_as(scatter)
    if "w" in parts:
        observed = counts / counts.sum(-1, keepdim=True)
        weights = constraints.weights(weights.lerp(observed, counts / (counts + relevance)))
    if "v" in parts:
        covariances = constraints.covariances(scatter, counts + relevance)
    return Mixture(weights, means, covariances)


def _with_prior(statistics: Statistics, prior: Mixture, extra: Tensor) -> tuple[Tensor, Tensor]:
    """Mean and covariance of each component's frames together with `extra` frames like the prior's."""
    basis = statistics.basis
    counts, first, second = basis.split(statistics.sums)

    def square(x: Tensor) -> Tensor:
        return x[..., :, None] * x[..., None, :] if basis.full else x * x

    total, extra = (counts + extra)[..., None], extra[..., None]
    prior_means = prior.means - basis.origin
    means = (first + extra * prior_means) / total
    if basis.full:
        total, extra = total[..., None], extra[..., None]
    scatter = (second + extra * (prior.covariances + square(prior_means))) / total - square(means)
    return means + basis.origin, scatter
