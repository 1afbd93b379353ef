"""The default start: most of the way to a trained mixture, for the price of a few passes.

An update from a few frames a component moves a poor mixture about as far as one from all of them. So the mixture is
updated after every batch of a shuffled sample, and the batches grow as it settles. A sample that is too small to
divide is passed over whole, with momentum.

Each update is MAP adaptation with the last mixture as its prior, which keeps components from starving. These steps
can raise the objective; the full passes after them cannot.
"""

import math
from dataclasses import replace

import numpy as np
import torch

from .initialisation import kmeans_sample_size
from .moments import Basis
from .parameters import Mixture
from .resizing import merge_down_to, split
from .summary import DataSummary
from .training import Rule
from .updates import Constraints, adapt, square

N_PASSES = 8
# The first passes have this fraction of spare components, so that the least useful ones can be merged away.
N_PASSES_WITH_SPARES = 5
SPARE_FRACTION = 0.1
MIN_SPARES = 8
# For each component: the frames in a first batch, and how many frames the last mixture counts as.
BATCH_FRAMES = 16
BATCH_RELEVANCE = 8.0
# Smaller batches would take less time than the update after them.
MIN_BATCH_LENGTH = 2048
LAST_PASS_BATCHES = 2

N_MOMENTUM_PASSES = 14
MOMENTUM = 0.85
MOMENTUM_RELEVANCE = 1.0


def refine(
    mixture: Mixture, data: DataSummary, rule: Rule, constraints: Constraints, random: np.random.Generator
) -> Mixture:
    """A rough mixture, trained on the data's sample under the rule that the full passes will use."""
    n_components = len(mixture.weights)
    if len(data.sample) <= kmeans_sample_size(n_components):
        return with_momentum(mixture, data, rule, constraints)

    # A full covariance takes more frames to estimate.
    demand = Basis(data.mean, full=constraints.covariance_type == "full").size / Basis(data.mean, full=False).size
    first_length = max(MIN_BATCH_LENGTH, demand * BATCH_FRAMES * n_components)
    for number, n_batches in enumerate(_batch_counts(len(data.sample), first_length)):
        if number < N_PASSES_WITH_SPARES:
            mixture = _with_spares(mixture, random)
        for batch in data.sample.tensor_split(n_batches):
            statistics = replace(data, sample=batch).statistics(mixture, rule, constraints.full)
            mixture = adapt(statistics, mixture, constraints, demand * BATCH_RELEVANCE, "mwv")
        mixture = merge_down_to(n_components, mixture, data.sample[: kmeans_sample_size(n_components)])
    return mixture


def with_momentum(mixture: Mixture, data: DataSummary, rule: Rule, constraints: Constraints) -> Mixture:
    """Each step starts ahead of the last one's result, since EM's steps keep their direction. Takes stacks too."""

    def step(start: Mixture) -> Mixture:
        return adapt(data.statistics(start, rule, constraints.full), start, constraints, MOMENTUM_RELEVANCE, "mwv")

    previous = step(mixture)
    current = step(previous)
    for _ in range(N_MOMENTUM_PASSES - 2):
        previous, current = current, step(_ahead(previous, current, constraints))
    return current


def _ahead(previous: Mixture, current: Mixture, constraints: Constraints) -> Mixture:
    """`current`, moved on by `MOMENTUM` times its last step. Weights and spreads move by ratio, to stay positive."""
    weights = current.weights * (current.weights / previous.weights) ** MOMENTUM
    means = current.means + MOMENTUM * (current.means - previous.means)
    stretches = (current.variances / previous.variances) ** (MOMENTUM / 2)
    covariances = current.covariances * square(stretches, current.full)
    return Mixture(constraints.weights(weights), means, constraints.covariances(covariances, weights))


def _with_spares(mixture: Mixture, random: np.random.Generator) -> Mixture:
    """Splits components that are drawn by weight. Always taking the heaviest would try the same ones each time."""
    weights = mixture.weights.cpu().numpy()
    n_spares = min(len(weights), max(MIN_SPARES, math.ceil(SPARE_FRACTION * len(weights))))
    parents = random.choice(len(weights), n_spares, replace=False, p=weights)
    return split(mixture, torch.from_numpy(parents).to(mixture.weights.device), random)


def _batch_counts(n_frames: int, first_length: float) -> list[int]:
    """Into how many batches each pass divides the sample."""
    first_count = max(n_frames / first_length, LAST_PASS_BATCHES)
    return np.geomspace(first_count, LAST_PASS_BATCHES, N_PASSES).round().astype(int).tolist()
