"""First mixtures, made from a sample of the frames."""

import math
from functools import partial
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from .memberships import Nearest, Posterior
from .moments import Basis
from .parameters import Mixture, density_distance, euclidean_distance
from .precision import full_precision
from .product import product
from .statistics import Statistics, Survey
from .training import Rule, iterate
from .updates import RESOLUTION, Constraints, maximise

STARTS = ("kmeans", "k-means++", "random", "split")
KMEANS_ITERATIONS = 12
KMEANS_TOLERANCE = 1e-3
SPLIT_ITERATIONS = 5
SPLIT_OFFSET = 0.3


def sample_size(n_components: int) -> int:
    return max(16384, 128 * n_components)


def start(method: str, n_components: int, survey: Survey, constraints: Constraints, seed: int) -> Mixture:
    random = np.random.default_rng(seed)
    if method == "random":
        return _random_memberships(n_components, survey, constraints)
    if method == "split":
        return _binary_split(n_components, survey, constraints, random)
    return _kmeans(n_components, survey, constraints, random, KMEANS_ITERATIONS if method == "kmeans" else 0)


def with_outlier_component(mixture: Mixture, survey: Survey) -> Mixture:
    """One more component, which covers the outliers so that they drag no other away."""
    outliers = survey.outliers
    assert outliers
    variances = outliers.variance + survey.variance + RESOLUTION * (outliers.mean - survey.mean) ** 2
    covariance = variances.diag_embed() if mixture.full else variances
    weights = torch.cat([(1 - outliers.fraction) * mixture.weights, mixture.weights.new_tensor([outliers.fraction])])
    means = torch.cat([mixture.means, outliers.mean[None]])
    return Mixture(weights, means, torch.cat([mixture.covariances, covariance[None]]))


def centred_on(means: Tensor, survey: Survey, full: bool) -> Mixture:
    """Equal weights and the data's own variance around each mean."""
    variances = survey.variance.expand_as(means)
    weights = means.new_full((len(means),), 1 / len(means))
    return Mixture(weights, means, variances.diag_embed() if full else variances)


def _random_memberships(n_components: int, survey: Survey, constraints: Constraints) -> Mixture:
    """Step 1 of the paper's algorithms. Crisp memberships leave the symmetric saddle sooner than soft ones."""
    basis = Basis.about(survey.mean, constraints.full)
    sample = survey.sample[: n_components * max(64, 4 * len(survey.mean))]
    sums = torch.stack([basis.expand(part, torch.float64).sum(1) for part in sample.tensor_split(n_components)])
    everywhere = centred_on(survey.mean.expand(n_components, -1), survey, constraints.full)
    return maximise(Statistics(sums, sums.new_zeros(()), basis), everywhere, constraints)


def _kmeans(
    n_components: int, survey: Survey, constraints: Constraints, random: np.random.Generator, iterations: int
) -> Mixture:
    # Features count by their spread, so that the start does not depend on their units.
    rule = Rule(partial(euclidean_distance, scale=1 / survey.variance), Nearest())
    candidates = survey.sample[: max(2048, 24 * n_components)]
    seeds = _kmeans_plus_plus(((candidates - survey.mean) / survey.variance.sqrt()).float(), n_components, random)
    mixture = centred_on(candidates[seeds].double(), survey, False)
    diagonal = Constraints("diag", constraints.variance_floor, constraints.weight_floor)
    steps, previous = (iterate(survey.sample, mixture, rule, diagonal, Basis.about(survey.mean, False)), math.inf)
    for _ in range(iterations):
        mixture, distortion = next(steps)
        if previous - distortion < KMEANS_TOLERANCE * distortion:
            break
        previous = distortion
    mixture = centred_on(mixture.means, survey, constraints.full)
    return next(iterate(survey.sample, mixture, rule, constraints, Basis.about(survey.mean, constraints.full)))[0]


@full_precision
def _kmeans_plus_plus(points: Tensor, count: int, random: np.random.Generator) -> list[int]:
    """Greedy k-means++: of a few points drawn by squared distance, keep the one that helps most."""
    points = points.cpu()
    norms, ones = points.square().sum(1, keepdim=True), points.new_ones(len(points), 1)
    rows, columns = (torch.cat([-2 * points, norms, ones], 1), torch.cat([points, ones, norms], 1).T.contiguous())
    draws = torch.from_numpy(random.random((count, 2 + 2 * int(math.log(count))), dtype=np.float32))
    seeds = [0]
    nearest = product(rows[:1], columns)[0].clamp_(min=0)
    for draw in draws[1:]:
        cumulative = nearest.cumsum(0)
        tried = torch.searchsorted(cumulative[:-1], draw * cumulative[-1])
        outcomes = product(rows[tried], columns).clamp_(min=0).clamp_(max=nearest)
        best = int(outcomes.sum(1).argmin())
        nearest = outcomes[best]
        seeds.append(int(tried[best]))
    return seeds


def _binary_split(n_components: int, survey: Survey, constraints: Constraints, random: np.random.Generator) -> Mixture:
    """Grow from one Gaussian: split the heaviest components, then let EM settle them."""
    basis = Basis.about(survey.mean, constraints.full)
    mixture = centred_on(survey.mean[None], survey, constraints.full)
    while True:
        steps = iterate(survey.sample, mixture, Rule(density_distance, Posterior()), constraints, basis)
        mixture = next(islice(steps, SPLIT_ITERATIONS - 1, None))[0]
        size = len(mixture.weights)
        if size == n_components:
            return mixture
        parents = mixture.weights.argsort(descending=True, stable=True)[: n_components - size]
        signs = torch.from_numpy(random.choice([-1.0, 1.0], (len(parents), len(survey.mean)))).to(survey.mean)
        step = SPLIT_OFFSET * signs * mixture.variances[parents].sqrt()
        mixture = mixture[torch.cat([torch.arange(size, device=parents.device), parents])]
        for children, direction in ((parents, 1), (slice(size, None), -1)):
            mixture.weights[children] /= 2
            mixture.means[children] += direction * step
