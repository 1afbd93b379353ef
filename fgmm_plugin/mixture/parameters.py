"""A mixture's parameters, and the quadratic distances that they define.

Equation numbers in this package are those of Tran, Le and Wagner (1998) unless marked otherwise.
"""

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
    def variances(self) -> Tensor:
        return self.covariances.diagonal(dim1=-2, dim2=-1) if self.full else self.covariances

    @property
    def centre(self) -> Tensor:
        return (self.weights[..., None] * self.means).sum(-2).reshape(-1, self.means.shape[-1]).mean(0)

    def tensors(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.weights, self.means, self.covariances

    def __getitem__(self, index: Tensor | slice | int | None) -> "Mixture":
        return Mixture(*(tensor[index] for tensor in self.tensors()))

    def to(self, device: torch.device | str) -> "Mixture":
        return Mixture(*(tensor.to(device) for tensor in self.tensors()))

    @staticmethod
    def stack(mixtures: Sequence["Mixture"]) -> "Mixture":
        return Mixture(*map(torch.stack, zip(*(mixture.tensors() for mixture in mixtures), strict=True)))

    def invert(self) -> tuple[Tensor, Tensor]:
        """The precisions, and the covariances' log-determinants."""
        if not self.full:
            return 1 / self.covariances, self.covariances.log().sum(-1)
        factor = torch.linalg.cholesky(self.covariances)
        return torch.cholesky_inverse(factor), 2 * factor.diagonal(dim1=-2, dim2=-1).log().sum(-1)


@dataclass(frozen=True)
class Distance:
    """d2(x) = offset + (x - mean)' metric (x - mean), for each component."""

    offsets: Tensor  # [..., C]
    means: Tensor  # [..., C, D]
    metrics: Tensor  # [..., C, D] or [..., C, D, D]

    @property
    def full(self) -> bool:
        return self.metrics.ndim > self.means.ndim


def density_distance(mixture: Mixture, shift: float = 0.0) -> Distance:
    """(4.2): -log(p N(x; mean, C)), plus a constant."""
    precisions, log_determinants = mixture.invert()
    log_volumes = 0.5 * (mixture.means.shape[-1] * math.log(2 * math.pi) + log_determinants)
    return Distance(log_volumes - mixture.weights.log() + shift, mixture.means, 0.5 * precisions)


def unit_free_shift(variance_floor: Tensor) -> float:
    """Measures density against the narrowest Gaussian allowed: (4.2) loses its unit and stays positive."""
    return -0.5 * float((2 * math.pi * variance_floor).log().sum())


def euclidean_distance(mixture: Mixture, scale: Tensor | float = 1.0) -> Distance:
    """(3.3) with A = diag(scale)."""
    return Distance(torch.zeros_like(mixture.weights), mixture.means, torch.ones_like(mixture.means) * scale)


def gustafson_kessel_distance(mixture: Mixture) -> Distance:
    """(3.6) and (3.8) with |M| = 1: each cluster has its own shape and all have one volume."""
    precisions, log_determinants = mixture.invert()
    size = (log_determinants / mixture.means.shape[-1]).exp()[..., None]
    metrics = precisions * (size[..., None] if mixture.full else size)
    return Distance(torch.zeros_like(mixture.weights), mixture.means, metrics)
