"""The mixture that training starts from, made from a sample of the frames."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from .memberships import Nearest, Posterior
from .moments import Basis
from .parameters import Mixture, density_distance, euclidean_distance
from .precision import full_precision
from .resizing import split
from .statistics import Statistics
from .summary import DataSummary
from .training import Rule, iterate
from .updates import RESOLUTION, Constraints, maximise, per_covariance

METHODS = ("stepwise", "kmeans", "k-means++", "random", "split")
# These also take a stack of training sets, and give a stack of mixtures.
STACKABLE_METHODS = ("stepwise", "kmeans", "k-means++")
KMEANS_ITERATIONS = 12
KMEANS_TOLERANCE = 1e-3
SPLIT_ITERATIONS = 5
# The sample, in frames a component. A stepwise start takes more, unless that would pass this many values in all.
SAMPLE_FRAMES = 128
STEPWISE_SAMPLE_FRAMES = 2048
STEPWISE_SAMPLE_VALUES = 1 << 25
MIN_SAMPLE_SIZE = 16384


def sample_size(method: str, n_components: int, n_features: int) -> int:
    """How many frames the initialisation of a mixture of this size should see."""
    size = kmeans_sample_size(n_components)
    if method != "stepwise":
        return size
    affordable = max(2 * size, STEPWISE_SAMPLE_VALUES // n_features)
    return max(size, min(STEPWISE_SAMPLE_FRAMES * n_components, affordable))


def kmeans_sample_size(n_components: int) -> int:
    return max(MIN_SAMPLE_SIZE, SAMPLE_FRAMES * n_components)


def initialise(
    method: str, n_components: int, data: DataSummary, constraints: Constraints, random: np.random.Generator
) -> Mixture:
    """A first mixture, by one of `METHODS`. For "stepwise" it is the rough one that stepwise.py goes on from."""
    if method == "stepwise":
        return _seeds_alike(n_components, data, constraints, random)
    if method == "random":
        return _random_memberships(n_components, data, constraints)
    if method == "split":
        return _binary_split(n_components, data, constraints, random)
    iterations = KMEANS_ITERATIONS if method == "kmeans" else 0
    return _kmeans(n_components, data, constraints, random, iterations)


def add_outlier_component(mixture: Mixture, data: DataSummary) -> Mixture:
    """The mixture with one more component, which covers the data's outliers so that they drag no other away."""
    outliers = data.outliers
    assert outliers is not None
    variances = outliers.variance + data.variance + RESOLUTION * (outliers.mean - data.mean) ** 2
    covariance = variances.diag_embed() if mixture.full else variances
    weight = mixture.weights.new_tensor([outliers.fraction])
    inliers = replace(mixture, weights=(1 - weight) * mixture.weights)
    return Mixture.join(inliers, Mixture(weight, outliers.mean[None], covariance[None]))


def _centred_on(means: Tensor, data: DataSummary, full: bool) -> Mixture:
    """Equal weights, and the data's own variance around each of the means [..., C, D]."""
    weights = means.new_full(means.shape[:-1], 1 / means.shape[-2])
    variances = data.variance.expand_as(means)
    return Mixture(weights, means, variances.diag_embed() if full else variances)


def _random_memberships(n_components: int, data: DataSummary, constraints: Constraints) -> Mixture:
    """Step 1 of the paper's algorithms. Crisp memberships leave the symmetric saddle sooner than soft ones."""
    basis = Basis.about(data.mean, constraints.full)
    frames_per_component = max(64, 4 * basis.n_features)
    # The sample is in random order, so consecutive frames are a random group.
    groups = data.sample[: n_components * frames_per_component].tensor_split(n_components)
    sums = torch.stack([basis.expand(group, torch.float64).sum(1) for group in groups])
    statistics = Statistics(sums, sums.new_zeros(()), basis)
    fallback = _centred_on(data.mean.expand(n_components, -1), data, constraints.full)
    return maximise(statistics, fallback, constraints)


def _seeds_alike(
    n_components: int, data: DataSummary, constraints: Constraints, random: np.random.Generator
) -> Mixture:
    """k-means++ clusters with one weight and one covariance, since each has too few frames to judge its own by."""
    clusters = _kmeans(n_components, data.first(_count_candidates(n_components)), constraints, random, iterations=0)
    weighted = per_covariance(clusters.weights, clusters.full) * clusters.covariances
    pooled = weighted.sum(clusters.weights.ndim - 1, keepdim=True)
    weights = torch.full_like(clusters.weights, 1 / n_components)
    return Mixture(weights, clusters.means, pooled.expand_as(clusters.covariances))


def _count_candidates(n_components: int) -> int:
    """Among how many frames k-means++ chooses its seeds."""
    return max(2048, 24 * n_components)


def _kmeans(
    n_components: int, data: DataSummary, constraints: Constraints, random: np.random.Generator, iterations: int
) -> Mixture:
    # Features count by their spread, so that the result does not depend on their units.
    rule = Rule(partial(euclidean_distance, scale=1 / data.variance), Nearest())
    means = _kmeans_plus_plus(data.first(_count_candidates(n_components)), n_components, random)

    diagonal = Constraints("diag", constraints.variance_floor, constraints.weight_floor)
    distortion = means.new_tensor(math.inf)
    is_moving = torch.tensor(True, device=means.device)  # for each set of a stack
    for _ in range(iterations):
        mixture = _centred_on(means, data, full=False)
        statistics = data.statistics(mixture, rule, full=False)
        means = maximise(statistics, mixture, diagonal).means.where(is_moving[..., None, None], means)
        is_moving = is_moving & (distortion - statistics.cost >= KMEANS_TOLERANCE * statistics.cost)
        distortion = statistics.cost
        if not is_moving.any():
            break

    # One last assignment gives each cluster its weight, and a covariance of the type that was asked for.
    mixture = _centred_on(means, data, constraints.full)
    return maximise(data.statistics(mixture, rule, constraints.full), mixture, constraints)


@full_precision
def _kmeans_plus_plus(data: DataSummary, count: int, random: np.random.Generator) -> Tensor:
    """Frames of the sample, [..., count, D]. Of a few drawn by squared distance, each is the one that helps most."""
    standardised = (data.sample - data.mean) / data.variance.sqrt()
    points = standardised.float().cpu().reshape(-1, *data.sample.shape[-2:])  # [M, N, D], for one set too
    # |a - b|^2 = [-2a, |a|^2, 1] . [b, 1, |b|^2], so that squared distances are one product.
    norms = points.square().sum(2, keepdim=True)
    ones = torch.ones_like(norms)
    left = torch.cat([-2 * points, norms, ones], 2)
    right = torch.cat([points, ones, norms], 2).mT.contiguous()

    n_tries = 2 + 2 * int(math.log(count))
    draws = torch.from_numpy(random.random((count, n_tries), dtype=np.float32))
    sets = torch.arange(len(points))
    seeds = [torch.zeros_like(sets)]  # the frames are in random order
    nearest = (left[:, :1] @ right)[:, 0].clamp_(min=0)
    if data.weights is not None:
        nearest *= data.weights.cpu()
    for draw in draws[1:]:
        cumulative = nearest.cumsum(1)
        tried = torch.searchsorted(cumulative, draw * cumulative[:, -1:])
        nearest_if_chosen = (left[sets[:, None], tried] @ right).clamp_(min=0).clamp_(max=nearest[:, None])
        best = nearest_if_chosen.sum(2).argmin(1)
        nearest = nearest_if_chosen[sets, best]
        seeds.append(tried[sets, best])
    rows = torch.stack(seeds, 1).view(*data.sample.shape[:-2], count, 1)
    return data.sample.take_along_dim(rows.to(data.sample.device), -2).double()


def _binary_split(
    n_components: int, data: DataSummary, constraints: Constraints, random: np.random.Generator
) -> Mixture:
    """Grow from one Gaussian: split the heaviest components, then let EM settle them."""
    rule = Rule(density_distance, Posterior())
    basis = Basis.about(data.mean, constraints.full)
    mixture = _centred_on(data.mean[None], data, constraints.full)
    while True:
        steps = iterate(data.sample, mixture, rule, constraints, basis)
        for _ in range(SPLIT_ITERATIONS):
            mixture, _objective = next(steps)
        n_missing = n_components - len(mixture.weights)
        if n_missing == 0:
            return mixture
        heaviest = mixture.weights.argsort(descending=True, stable=True)[:n_missing]
        mixture = split(mixture, heaviest, random)
