"""The parts of a first mixture that a caller gives, in scikit-learn's shapes, as the fields of a `Mixture`.

Each takes the type and device of `like`, a mean [D].
"""

from typing import Any

import torch
from torch import Tensor

from ..errors import InputError
from .frames import as_tensor
from .updates import Constraints


def given_weights(values: Any, n_components: int, constraints: Constraints, like: Tensor) -> Tensor:
    weights = _checked("weights_init", values, (n_components,), like)
    if weights.min() < 0 or abs(weights.sum() - 1) > 1e-4:
        raise InputError("weights_init must be non-negative and sum to 1")
    return weights.clamp(min=constraints.weight_floor)


def given_means(values: Any, n_components: int, like: Tensor) -> Tensor:
    return _checked("means_init", values, (n_components, len(like)), like)


def given_covariances(values: Any, n_components: int, constraints: Constraints, like: Tensor) -> Tensor:
    """`values` are precisions."""
    diagonals = (n_components, len(like))
    matrices = (*diagonals, len(like))
    shapes = {"diag": diagonals, "spherical": diagonals[:1], "full": matrices, "tied": matrices[1:]}
    precisions = _checked("precisions_init", values, shapes[constraints.covariance_type], like)
    eigenvalues = torch.linalg.eigvalsh(precisions) if constraints.full else precisions
    if eigenvalues.min() <= 0:
        raise InputError("precisions_init must be positive definite")
    if constraints.full:
        return precisions.inverse().expand(matrices)
    return 1 / precisions.view(n_components, -1).expand(diagonals)


def _checked(name: str, values: Any, shape: tuple[int, ...], like: Tensor) -> Tensor:
    tensor = as_tensor(values).to(like, copy=True)
    if tensor.shape != shape or not tensor.isfinite().all():
        raise InputError(f"{name} must be finite, of shape {shape}; got {tuple(tensor.shape)}")
    return tensor
