"""Factor analysis of a UBM's mean supervector: means = UBM + loadings @ factors, with factors ~ N(0, I)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..errors import InputError
from ..mixture import GMM
from ..mixture.precision import full_precision
from ..mixture.product import product
from .contract import TrainingSet

BATCH = 256
# The statistics of the training pieces are held in memory; this many values are 1 GiB.
MAX_VALUES = 1 << 28


@dataclass(frozen=True)
class Offsets:
    """Baum-Welch statistics, about the UBM's means and in its standard deviations."""

    counts: Tensor  # [N, C]
    sums: Tensor  # [N, C, D]

    @classmethod
    def of(cls, ubm: GMM, utterances: Iterable[Tensor]) -> "Offsets":
        statistics, mixture = ubm.statistics(utterances), ubm.mixture_
        if mixture.full:
            raise InputError("a subspace of the means needs diagonal or spherical covariances")
        counts, first, _ = statistics.basis.split(statistics.sums)
        sums = (first - counts[..., None] * (mixture.means - statistics.basis.origin)) / mixture.variances.sqrt()
        return cls(counts.float(), sums.float())

    @classmethod
    def join(cls, parts: list["Offsets"]) -> "Offsets":
        return cls(torch.cat([part.counts for part in parts]), torch.cat([part.sums for part in parts]))

    def __getitem__(self, index: slice | Tensor) -> "Offsets":
        return Offsets(self.counts[index], self.sums[index])

    def to(self, device: torch.device | str) -> "Offsets":
        return Offsets(self.counts.to(device), self.sums.to(device))

    def summed_by(self, groups: Tensor) -> "Offsets":
        count = int(groups.max()) + 1
        return Offsets(*(x.new_zeros(count, *x.shape[1:]).index_add_(0, groups, x) for x in (self.counts, self.sums)))

    def less(self, shifts: Tensor) -> "Offsets":
        """The statistics about means that are moved by `shifts`, [N, C, D]."""
        return Offsets(self.counts, self.sums - self.counts[..., None] * shifts)


def training_offsets(ubm: GMM, training: TrainingSet, piece_frames: int) -> tuple[Offsets, Tensor]:
    pieces, speakers = training.pieces(piece_frames, MAX_VALUES // ubm.mixture_.means.numel())

    def accumulate(first: int) -> Offsets:
        return Offsets.of(ubm, pieces[first : first + BATCH]).to("cpu")

    starts: Sequence[int] = range(0, len(pieces), BATCH)
    return Offsets.join(training.processes.map(accumulate, starts)).to(ubm.mixture_.means.device), speakers


@full_precision
def gram(loadings: Tensor) -> Tensor:
    """Each component's loadings' loadings, [C, R, R]: what `posterior` needs of them beside themselves."""
    return loadings.mT @ loadings


@full_precision
def posterior(offsets: Offsets, loadings: Tensor, grams: Tensor) -> tuple[Tensor, Tensor]:
    """The factors' means [N, R], and the Cholesky factors of their precisions [N, R, R]."""
    rank = loadings.shape[-1]
    precisions = product(offsets.counts, grams.flatten(1)).view(-1, rank, rank)
    precisions.diagonal(dim1=1, dim2=2).add_(1)
    roots = torch.linalg.cholesky(precisions)
    return torch.cholesky_solve(product(offsets.sums.flatten(1), loadings.flatten(0, 1))[..., None], roots)[
        ..., 0
    ], roots


@full_precision
def train_loadings(offsets: Offsets, rank: int, iterations: int, seed: int) -> Tensor:
    """[C, D, R] by EM, with a minimum-divergence step that makes a few iterations enough."""
    count, n_components, n_features = offsets.sums.shape
    start = torch.randn(n_components, n_features, rank, generator=torch.Generator().manual_seed(seed))
    loadings = 0.1 / rank**0.5 * start.to(offsets.sums)
    for _ in range(iterations):
        grams, identity = gram(loadings), torch.eye(rank).to(loadings)
        weighted, cross, spread = (1e-3 * identity.repeat(n_components, 1, 1), torch.zeros_like(loadings), 0 * identity)
        for first in range(0, count, BATCH):
            batch = offsets[first : first + BATCH]
            factors, roots = posterior(batch, loadings, grams)
            inverse = torch.linalg.solve_triangular(roots, identity, upper=False)
            second = inverse.mT @ inverse + factors[:, :, None] * factors[:, None, :]
            weighted += product(batch.counts.T.contiguous(), second.flatten(1)).view_as(weighted)
            cross += product(batch.sums.flatten(1).T.contiguous(), factors).view_as(cross)
            spread += second.sum(0)
        loadings = torch.cholesky_solve(cross.mT, torch.linalg.cholesky(weighted)).mT @ torch.linalg.cholesky(
            spread / count
        )
    return loadings.contiguous()
