"""From statistics to parameters: maximum likelihood, MAP adaptation, and the floors on both.

Below, w is a frame's responsibility: the posterior for a GMM, and u^m for the fuzzy models.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..errors import check_choice, check_range
from .parameters import Mixture
from .statistics import Statistics

FLOOR_FRAMES = 8.0
MAX_FLOOR = 0.35
COVARIANCE_TYPES = ("diag", "full", "tied", "spherical")
# A component with less than this many frames keeps its mean and covariance.
MIN_OCCUPANCY = 1e-10
# A variance under this fraction of the mean square that it is computed from is mostly rounding error.
RESOLUTION = 1e-12


def estimate_weights(occupancies: Tensor) -> Tensor:
    """(2.6), (4.6): p_i = sum_t w_it / sum_i sum_t w_it. [..., C]."""
    return occupancies / occupancies.sum(-1, keepdim=True)


def estimate_means(occupancies: Tensor, first_order: Tensor) -> Tensor:
    """(2.7), (3.5), (4.10): mean_i = sum_t w_it x_t / sum_t w_it. [..., C, D]."""
    return first_order / occupancies[..., None]


def estimate_covariances(occupancies: Tensor, second_order: Tensor, means: Tensor) -> Tensor:
    """(2.8), (3.7), (4.11): C_i = sum_t w_it x_t x_t' / sum_t w_it - mean_i mean_i'. [..., C, D] or [..., C, D, D]."""
    full = second_order.ndim > means.ndim
    return second_order / per_covariance(occupancies, full) - square(means, full)


@dataclass(frozen=True)
class Constraints:
    """What an update must respect. Each method gives the best value within them, so no update raises the objective."""

    covariance_type: str
    variance_floor: Tensor  # [D], or [M, 1, D] for a stack of training sets
    weight_floor: float
    has_outliers: bool = False

    @property
    def full(self) -> bool:
        return self.covariance_type in ("full", "tied")

    def weights(self, weights: Tensor) -> Tensor:
        floored = weights.clamp(min=self.weight_floor)
        return floored / floored.sum(-1, keepdim=True)

    def covariances(self, covariances: Tensor, occupancies: Tensor) -> Tensor:
        if self.covariance_type == "diag":
            return covariances.clamp(min=self.variance_floor)
        if self.covariance_type == "spherical":
            variances = covariances.mean(-1, keepdim=True)
            return variances.clamp(min=self.variance_floor.mean(-1, keepdim=True)).expand_as(covariances)
        if self.covariance_type == "tied":
            weights = estimate_weights(occupancies)[..., None, None]
            pooled = (weights * covariances).sum(-3, keepdim=True)
            return self._floor_eigenvalues(pooled).expand_as(covariances)
        return self._floor_eigenvalues(covariances)

    def _floor_eigenvalues(self, matrices: Tensor) -> Tensor:
        """Raises to 1 every eigenvalue of the matrices [..., D, D], measured in units of the floor."""
        # Cholesky finds the few that need the far slower eigendecomposition.
        is_low = torch.linalg.cholesky_ex(matrices - self.variance_floor.diag_embed()).info > 0
        if not is_low.any():
            return matrices
        units = square(self.variance_floor.sqrt(), full=True).expand_as(matrices)[is_low]
        values, vectors = torch.linalg.eigh(matrices[is_low] / units)
        floored = matrices.clone()
        floored[is_low] = (vectors * values.clamp(min=1)[..., None, :]) @ vectors.mT * units
        return floored


def maximise(statistics: Statistics, previous: Mixture, constraints: Constraints) -> Mixture:
    """The M step of every model here."""
    shortfall = (MIN_OCCUPANCY - statistics.occupancies).clamp_(min=0)
    occupancies, first_order, second_order = _with_prior(statistics, previous, shortfall)

    weights = estimate_weights(statistics.occupancies)
    means = estimate_means(occupancies, first_order)
    covariances = estimate_covariances(occupancies, second_order, means)

    if constraints.has_outliers and constraints.covariance_type != "tied":
        _widen_unresolved(covariances, means, constraints)
    covariances = constraints.covariances(covariances, statistics.occupancies)
    return Mixture(constraints.weights(weights), means + statistics.basis.origin, covariances)


def adapt(
    statistics: Statistics, prior: Mixture, constraints: Constraints, relevance: float, parts: str = "m"
) -> Mixture:
    """MAP adaptation: the M step, with the prior counted as `relevance` frames a component.

    mean = alpha E[x] + (1 - alpha) prior mean, where alpha = occupancy / (occupancy + relevance)

    Means always adapt; `parts` adds weights ("w") and variances ("v"). Stacked statistics give stacked mixtures.
    """
    observed = statistics.occupancies
    occupancies, first_order, second_order = _with_prior(statistics, prior, torch.full_like(observed, relevance))
    means = estimate_means(occupancies, first_order)

    weights = prior.weights.expand_as(observed)
    if "w" in parts:
        alpha = observed / occupancies
        mixed = weights.lerp(estimate_weights(observed), alpha)
        weights = constraints.weights(mixed / mixed.sum(-1, keepdim=True))

    covariances = prior.covariances.expand_as(second_order)
    if "v" in parts:
        covariances = constraints.covariances(estimate_covariances(occupancies, second_order, means), occupancies)
    return Mixture(weights, means + statistics.basis.origin, covariances)


def floor_for_scarce_frames(frames_per_component: float) -> float:
    """A variance floor, as a fraction, for a mixture that is trained afresh on so few frames a component."""
    return min((FLOOR_FRAMES / frames_per_component) ** 2, MAX_FLOOR)


def check_adaptation(relevance: float, parts: str = "m") -> None:
    check_range("relevance", relevance, 1e-6)
    check_choice("the parts to adapt", parts, ("m", "mw", "mv", "mwv"))


def _with_prior(statistics: Statistics, prior: Mixture, prior_frames: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The zeroth-, first- and second-order sums, with `prior_frames` [..., C] frames like the prior's added."""
    basis = statistics.basis
    occupancies, first_order, second_order = basis.split(statistics.sums)
    prior_means = prior.means - basis.origin
    prior_mean_squares = prior.covariances + square(prior_means, basis.full)
    return (
        occupancies + prior_frames,
        first_order + prior_frames[..., None] * prior_means,
        second_order + per_covariance(prior_frames, basis.full) * prior_mean_squares,
    )


def _widen_unresolved(covariances: Tensor, means: Tensor, constraints: Constraints) -> None:
    """In place. A component on an outlier is so far out that rounding error in its variance can exceed the floor."""
    variances = covariances.diagonal(dim1=-2, dim2=-1) if constraints.full else covariances
    least_resolved = RESOLUTION * (variances + means**2)
    variances += (least_resolved - constraints.variance_floor).clamp(min=0)


def square(vectors: Tensor, full: bool) -> Tensor:
    """x x', or only its diagonal."""
    return vectors[..., :, None] * vectors[..., None, :] if full else vectors * vectors


def per_covariance(values: Tensor, full: bool) -> Tensor:
    """Values [..., C], shaped to broadcast against the covariances."""
    return values[..., None, None] if full else values[..., None]
