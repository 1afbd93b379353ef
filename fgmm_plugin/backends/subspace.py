"""Factor analysis of a UBM's mean supervector: means = UBM + loadings @ factors, with factors ~ N(0, I).

I-vectors and session compensation are both built on it. Means are measured in the UBM's standard deviations.
Shapes are written with N utterances, C components, D features and rank R.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..errors import InputError
from ..mixture import GMM
from ..mixture.precision import full_precision
from ..mixture.product import product
from .training_set import TrainingSet

BATCH_SIZE = 256
# The statistics of the training pieces are held in memory; this many values are 1 GiB.
MAX_VALUES = 1 << 28
# The size of the first, random loadings: they move a mean by about this many standard deviations.
INITIAL_SCALE = 0.1
# Keeps the M step defined for a component that no training piece uses.
RIDGE = 1e-3


@dataclass(frozen=True)
class BaumWelchStatistics:
    """Zeroth- and first-order statistics, centred on the UBM's means and whitened by its standard deviations."""

    occupancies: Tensor  # [N, C]
    first_order: Tensor  # [N, C, D]

    @classmethod
    def of(cls, ubm: GMM, utterances: Iterable[Tensor]) -> "BaumWelchStatistics":
        """From each utterance's frames [T, D]."""
        mixture = ubm.mixture_
        if mixture.full:
            raise InputError("a subspace of the means needs diagonal or spherical covariances")
        statistics = ubm.statistics(utterances)
        occupancies, first_order, _ = statistics.basis.split(statistics.sums)
        centred = first_order - occupancies[..., None] * (mixture.means - statistics.basis.origin)
        whitened = centred / mixture.variances.sqrt()
        return cls(occupancies.float(), whitened.float())

    @classmethod
    def concatenate(cls, parts: Sequence["BaumWelchStatistics"]) -> "BaumWelchStatistics":
        return cls(torch.cat([part.occupancies for part in parts]), torch.cat([part.first_order for part in parts]))

    def __len__(self) -> int:
        return len(self.occupancies)

    def __getitem__(self, index: slice | Tensor) -> "BaumWelchStatistics":
        return BaumWelchStatistics(self.occupancies[index], self.first_order[index])

    def to(self, device: torch.device | str) -> "BaumWelchStatistics":
        return BaumWelchStatistics(self.occupancies.to(device), self.first_order.to(device))

    def summed_by(self, groups: Tensor) -> "BaumWelchStatistics":
        """Pooled for each group, given each utterance's group as a number, [N]."""
        n_groups = int(groups.max()) + 1

        def pool(values: Tensor) -> Tensor:
            return values.new_zeros(n_groups, *values.shape[1:]).index_add_(0, groups, values)

        return BaumWelchStatistics(pool(self.occupancies), pool(self.first_order))

    def weighted(self, weights: Tensor) -> "BaumWelchStatistics":
        """As if each component had only `weights` [N, C] of its frames."""
        return BaumWelchStatistics(self.occupancies * weights, self.first_order * weights[..., None])

    def recentred(self, shifts: Tensor) -> "BaumWelchStatistics":
        """About means that are moved by `shifts` [N, C, D]: F - N shift."""
        return BaumWelchStatistics(self.occupancies, self.first_order - self.occupancies[..., None] * shifts)

    def without_factors(self, factors: Tensor, loadings: Tensor) -> "BaumWelchStatistics":
        """About means that are moved by loadings [C, D, R] @ factors [N, R]."""
        shifts = product(factors, loadings.flatten(0, 1).T)
        return self.recentred(shifts.view_as(self.first_order))

    def map_shifts(self, relevance: float) -> Tensor:
        """How far MAP adaptation moves the means, [N, C, D]: F / (N + relevance)."""
        return self.first_order / (self.occupancies + relevance)[..., None]


def training_statistics(ubm: GMM, training: TrainingSet, piece_frames: int) -> tuple[BaumWelchStatistics, Tensor]:
    """The statistics of the training speech's pieces, and each piece's speaker as a number, on the UBM's device."""
    means = ubm.mixture_.means
    pieces, speakers = training.pieces(piece_frames, MAX_VALUES // means.numel())

    def accumulate(first: int) -> BaumWelchStatistics:
        # A GPU tensor would reach the other processes still on this one's GPU.
        return BaumWelchStatistics.of(ubm, pieces[first : first + BATCH_SIZE]).to("cpu")

    batches = training.processes.map(accumulate, range(0, len(pieces), BATCH_SIZE))
    return BaumWelchStatistics.concatenate(batches).to(means.device), speakers.to(means.device)


@full_precision
def gram_matrices(loadings: Tensor) -> Tensor:
    """T_c' T_c for each component's loadings T_c: [C, D, R] -> [C, R, R]."""
    return loadings.mT @ loadings


@full_precision
def factor_posterior(statistics: BaumWelchStatistics, loadings: Tensor, grams: Tensor) -> tuple[Tensor, Tensor]:
    """The factors' posterior means [N, R], and the Cholesky factors of their precisions [N, R, R].

    precision = I + sum_c N_c T_c' T_c
    mean = precision^-1 sum_c T_c' F_c
    """
    rank = loadings.shape[-1]
    precisions = product(statistics.occupancies, grams.flatten(1)).view(-1, rank, rank)
    precisions.diagonal(dim1=1, dim2=2).add_(1)
    cholesky = torch.linalg.cholesky(precisions)
    projections = product(statistics.first_order.flatten(1), loadings.flatten(0, 1))
    means = torch.cholesky_solve(projections[..., None], cholesky)[..., 0]
    return means, cholesky


@full_precision
def train_loadings(statistics: BaumWelchStatistics, rank: int, iterations: int, seed: int) -> Tensor:
    """Loadings [C, D, R], by EM from a random start."""
    _, n_components, n_features = statistics.first_order.shape
    noise = torch.randn(n_components, n_features, rank, generator=torch.Generator().manual_seed(seed))
    loadings = INITIAL_SCALE / rank**0.5 * noise.to(statistics.first_order)
    for _ in range(iterations):
        loadings = _update_loadings(statistics, loadings)
    return loadings.contiguous()


def _update_loadings(statistics: BaumWelchStatistics, loadings: Tensor) -> Tensor:
    """One EM iteration, with w the factors: T_c = (sum_n F_nc E[w_n]') (sum_n N_nc E[w_n w_n'])^-1."""
    n_components, _, rank = loadings.shape
    grams = gram_matrices(loadings)
    identity = torch.eye(rank).to(loadings)
    numerators = torch.zeros_like(loadings)
    denominators = RIDGE * identity.repeat(n_components, 1, 1)
    total_second_moment = torch.zeros_like(identity)
    for first in range(0, len(statistics), BATCH_SIZE):
        batch = statistics[first : first + BATCH_SIZE]
        factors, cholesky = factor_posterior(batch, loadings, grams)
        inverse_cholesky = torch.linalg.solve_triangular(cholesky, identity, upper=False)
        second_moments = inverse_cholesky.mT @ inverse_cholesky + factors[:, :, None] * factors[:, None, :]
        numerators += product(batch.first_order.flatten(1).T.contiguous(), factors).view_as(numerators)
        denominators += product(batch.occupancies.T.contiguous(), second_moments.flatten(1)).view_as(denominators)
        total_second_moment += second_moments.sum(0)

    updated = torch.cholesky_solve(numerators.mT, torch.linalg.cholesky(denominators)).mT
    # The minimum-divergence step rescales the factors to their N(0, I) prior, which makes a few iterations enough.
    return updated @ torch.linalg.cholesky(total_second_moment / len(statistics))
