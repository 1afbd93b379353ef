"""A mixture's parameters, and the quadratic distances that they define."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Mixture:
    """Float64 parameters of one mixture, or of several stacked along leading axes.

    Spherical covariances are held as diagonal ones, and a tied one as equal full ones.
    """

    weights: Tensor  # [..., C]
    means: Tensor  # [..., C, D]
    covariances: Tensor  # [..., C, D] or [..., C, D, D]

    @property
    def full(self) -> bool:
        return self.covariances.ndim > self.means.ndim

    @property
    def n_features(self) -> int:
        return self.means.shape[-1]

    @property
    def variances(self) -> Tensor:
        """[..., C, D]."""
        return self.covariances.diagonal(dim1=-2, dim2=-1) if self.full else self.covariances

    @property
    def mean(self) -> Tensor:
        """The mean of each mixture's frames, [..., D]."""
        return (self.weights[..., None] * self.means).sum(-2)

    def __getitem__(self, index: Tensor | slice | int | None) -> "Mixture":
        """Indexes the first axis. `mixture[None]` is a stack of one."""
        return Mixture(self.weights[index], self.means[index], self.covariances[index])

    def to(self, device: torch.device | str) -> "Mixture":
        return Mixture(self.weights.to(device), self.means.to(device), self.covariances.to(device))

    @staticmethod
    def stack(mixtures: Sequence["Mixture"]) -> "Mixture":
        return Mixture(
            weights=torch.stack([mixture.weights for mixture in mixtures]),
            means=torch.stack([mixture.means for mixture in mixtures]),
            covariances=torch.stack([mixture.covariances for mixture in mixtures]),
        )

    @staticmethod
    def join(first: "Mixture", second: "Mixture") -> "Mixture":
        """The components of both, with the weights that they have."""
        return Mixture(
            weights=torch.cat([first.weights, second.weights]),
            means=torch.cat([first.means, second.means]),
            covariances=torch.cat([first.covariances, second.covariances]),
        )

    def invert(self) -> tuple[Tensor, Tensor]:
        """The precisions, shaped as the covariances are, and the covariances' log-determinants [..., C]."""
        if not self.full:
            return 1 / self.covariances, self.covariances.log().sum(-1)
        cholesky = torch.linalg.cholesky(self.covariances)
        log_determinants = 2 * cholesky.diagonal(dim1=-2, dim2=-1).log().sum(-1)
        return torch.cholesky_inverse(cholesky), log_determinants


@dataclass(frozen=True)
class Distance:
    """d2(x) = offset + (x - mean)' metric (x - mean), for each component."""

    offsets: Tensor  # [..., C]
    means: Tensor  # [..., C, D]
    metrics: Tensor  # [..., C, D] or [..., C, D, D]

    @property
    def full(self) -> bool:
        return self.metrics.ndim > self.means.ndim


def density_distance(mixture: Mixture, shift: Tensor | float = 0.0) -> Distance:
    """(4.1), (4.2): d2 = -log(p N(x; mean, C)), to which `shift` is added.

    d2 = -log p + 1/2 log((2 pi)^D |C|) + 1/2 (x - mean)' C^-1 (x - mean)
    """
    precisions, log_determinants = mixture.invert()
    log_normalisers = 0.5 * (mixture.n_features * math.log(2 * math.pi) + log_determinants)
    return Distance(log_normalisers - mixture.weights.log() + shift, mixture.means, 0.5 * precisions)


def unit_free_shift(variance_floor: Tensor) -> Tensor:
    """-1/2 sum_d log(2 pi floor_d), for a floor [..., D].

    It measures density against the narrowest Gaussian allowed, so that (4.2) loses its unit and stays positive.
    """
    return -0.5 * (2 * math.pi * variance_floor).log().sum(-1)


def euclidean_distance(mixture: Mixture, scale: Tensor | float = 1.0) -> Distance:
    """(3.3): d2 = (x - mean)' A (x - mean), with A = diag(scale)."""
    return Distance(torch.zeros_like(mixture.weights), mixture.means, torch.ones_like(mixture.means) * scale)


def gustafson_kessel_distance(mixture: Mixture) -> Distance:
    """(3.6), (3.8): d2 = (x - mean)' M (x - mean), with M = |C|^(1/D) C^-1.

    So |M| = 1: each cluster has its own shape, and all have one volume.
    """
    precisions, log_determinants = mixture.invert()
    scales = (log_determinants / mixture.n_features).exp()
    scales = scales[..., None, None] if mixture.full else scales[..., None]
    return Distance(torch.zeros_like(mixture.weights), mixture.means, precisions * scales)
