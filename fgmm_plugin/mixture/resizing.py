"""A mixture with more components, by splitting, or with fewer, by merging."""

import numpy as np
import torch
from torch import Tensor

from .memberships import Nearest, Posterior
from .parameters import Mixture, density_distance
from .scoring import Bank
from .threads import map_in_threads
from .updates import per_covariance, square

# How far the two halves of a split component move from its mean, in standard deviations.
SPLIT_OFFSET = 0.3
# A component can merge with those, this many, under which its mean is likeliest.
N_NEIGHBOURS = 3
# Densities are kept within this many bits of the largest, where float32 is quick.
MAX_BITS = 80


def split(mixture: Mixture, parents: Tensor, random: np.random.Generator) -> Mixture:
    """Splits these components in two. One half takes its parent's place, and the other goes at the end."""
    size = len(mixture.weights)
    signs = torch.from_numpy(random.choice([-1.0, 1.0], (len(parents), mixture.n_features))).to(mixture.means)
    offsets = SPLIT_OFFSET * signs * mixture.variances[parents].sqrt()

    grown = mixture[torch.cat([torch.arange(size, device=parents.device), parents])]
    grown.weights[parents] /= 2
    grown.weights[size:] /= 2
    grown.means[parents] += offsets
    grown.means[size:] -= offsets
    return grown


def merge_down_to(n_components: int, mixture: Mixture, frames: Tensor) -> Mixture:
    """Merges the pairs that the frames [T, D] miss least. Twins and starved components go; a rare, far one stays."""
    while len(mixture.weights) > n_components:
        pairs = _neighbours(mixture)
        merged = _merged(mixture[pairs[:, 0]], mixture[pairs[:, 1]])
        losses = _losses(mixture, pairs, merged, frames)
        chosen = _least_disjoint(pairs, losses, limit=len(mixture.weights) - n_components)
        is_left = torch.ones_like(mixture.weights, dtype=torch.bool)
        is_left[pairs[chosen].flatten()] = False
        mixture = Mixture.join(mixture[is_left], merged[chosen])
    return mixture


def _neighbours(mixture: Mixture) -> Tensor:
    """Pairs of different components, [P, 2]."""
    size = len(mixture.weights)
    bank = Bank(density_distance(mixture[None]), Nearest(), mixture.mean, torch.float64)
    nearest = bank.best_components(mixture.means, min(N_NEIGHBOURS, size))
    own = torch.arange(size, device=nearest.device).expand_as(nearest)
    return torch.stack([own, nearest], -1)[own != nearest].sort(1).values.unique(dim=0)


def _merged(first: Mixture, second: Mixture) -> Mixture:
    """For each pair, the Gaussian with the weight, mean and covariance that the two have together."""
    weights = first.weights + second.weights
    fractions = second.weights / weights
    means = first.means.lerp(second.means, fractions[:, None])
    fractions = per_covariance(fractions, first.full)
    within = first.covariances.lerp(second.covariances, fractions)
    between = fractions * (1 - fractions) * square(first.means - second.means, first.full)
    return Mixture(weights, means, within + between)


def _losses(mixture: Mixture, pairs: Tensor, merged: Mixture, frames: Tensor) -> Tensor:
    """How far the frames' log-likelihood would fall if one of the pairs alone were merged, [P]."""
    bank = Bank(density_distance(Mixture.join(mixture, merged)[None]), Posterior(), mixture.mean, frames.dtype)

    def of_chunk(chunk: Tensor) -> Tensor:
        (log2_densities,) = bank.distances(bank.table[0], bank.basis.expand(chunk, bank.dtype))
        present, proposed = log2_densities.tensor_split([len(mixture.weights)])
        peak = present.amax(0)
        log2_densities.sub_(peak).clamp_(-MAX_BITS, MAX_BITS).exp2_()
        total = present.sum(0)
        others = (total - present[pairs[:, 0]]).sub_(present[pairs[:, 1]]).clamp_(min=0)
        return -others.add_(proposed).div_(total).log_().sum(1)

    return torch.stack(list(map_in_threads(of_chunk, frames.split(bank.chunk_length)))).sum(0)


def _least_disjoint(pairs: Tensor, losses: Tensor, limit: int) -> Tensor:
    """The indices of up to `limit` pairs with the least losses, of which no two have a component in common."""
    order = losses.argsort(stable=True)
    chosen = []
    taken: set[int] = set()
    for index, pair in zip(order.tolist(), pairs[order].tolist(), strict=True):
        if taken.isdisjoint(pair):
            chosen.append(index)
            taken.update(pair)
    return order.new_tensor(chosen[:limit])
