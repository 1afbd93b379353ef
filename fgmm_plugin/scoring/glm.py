"""The generalised linear model that weighs type-2 bounds, fuses systems and calibrates scores."""

import math

import numpy as np
import scipy  # scipy.optimize is slow to import, and loads on first use
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad, softplus

from ..errors import InputError
from ..runtime.stateful import Stateful
from ..runtime.workers import one_thread

# How firmly the two sets of weights are tied together, in units of the loss.
TIE = 0.002
# The least that the weights of standardised features add up to.
MIN_WEIGHT = 1e-3


class GLM(Stateful):
    """Logistic regression with weights that cannot be negative, so that a higher input never lowers the output.

    It has two sets of weights, and each trial's `position` from 0 to 1, such as its length, blends them.
    """

    weights: Tensor  # [2, F]
    bias: Tensor  # [2]

    def __init__(self) -> None:
        super().__init__()
        self.declare("weights", "bias")

    def forward(self, features: Tensor, position: Tensor | float = 0.0) -> Tensor:
        """[..., F] -> log-likelihood ratios [...]. Before `fit`, the features' mean."""
        if not self.weights.numel():
            return features.mean(-1)
        both = features.double() @ self.weights.T.to(features.device) + self.bias.to(features.device)
        at_0, at_1 = both.unbind(-1)
        return at_0 + position * (at_1 - at_0)

    def fit(
        self,
        features: Tensor,
        is_target: Tensor,
        position: Tensor | float = 0.0,
        prior: Tensor | None = None,
        shrink: float = 0.0,
    ) -> float:
        """Minimise Cllr over trials [N, F] and return it. `shrink` draws the weights' ratios to `prior`, [2, F]."""
        features = features.double().cpu()
        is_target = is_target.cpu()
        if is_target.all() or not is_target.any() or not features.isfinite().all():
            raise InputError("the GLM needs finite scores of both target and non-target trials")
        mean = features.mean(0)
        deviation = features.std(0).clamp(min=1e-12)
        inputs = _design_matrix((features - mean) / deviation, position)
        prior_directions = normalize(deviation.expand(2, -1) * (1 if prior is None else prior))

        parameters, cllr = _minimise(inputs, is_target, prior_directions, shrink)

        weights = parameters[:, :-1] / deviation
        self.bias = (parameters[:, -1] - weights @ mean).to(self.bias.device)
        self.weights = weights.to(self.weights.device)
        return cllr


def _design_matrix(features: Tensor, position: Tensor | float) -> Tensor:
    """[N, F] -> [2 (F + 1), N]: the features and a constant, once for each set of weights."""
    with_constant = pad(features, (0, 1), value=1.0)
    blend = torch.as_tensor(position).double().expand(len(features))[:, None]
    return torch.cat([with_constant * (1 - blend), with_constant * blend], 1).T.contiguous()


def _soft_labels(is_target: Tensor) -> tuple[Tensor, Tensor]:
    """Platt's labels [N], which keep the slope finite where the classes separate, and weights [N] that balance them."""
    n_targets = int(is_target.sum())
    n_nontargets = len(is_target) - n_targets
    smoothing = 1 / (n_targets + 2)
    labels = torch.where(is_target, 1 - smoothing, smoothing * n_targets / max(n_targets, n_nontargets))
    trial_weights = torch.where(is_target, 0.5 / n_targets, 0.5 / n_nontargets)
    return labels.double(), trial_weights.double()


def _penalty_matrix(prior_directions: Tensor, shrink: float) -> Tensor:
    """P, such that w' P w grows as the two sets of weights part, and as each turns from its direction [2, F]."""
    n_features = prior_directions.shape[1]
    difference = torch.tensor([[1.0, -1.0], [-1.0, 1.0]]).double()
    tie = difference.kron(torch.eye(n_features + 1).double())
    off_direction = [torch.eye(n_features) - direction.outer(direction) for direction in prior_directions]
    with_free_bias = [pad(matrix, (0, 1, 0, 1)) for matrix in off_direction]
    return TIE * tie + shrink * torch.block_diag(*with_free_bias)


def _minimise(inputs: Tensor, is_target: Tensor, prior_directions: Tensor, shrink: float) -> tuple[Tensor, float]:
    """Both sets of weights with their bias last, [2, F + 1], and the Cllr that they reach."""
    labels, trial_weights = _soft_labels(is_target)
    penalty = _penalty_matrix(prior_directions, shrink)

    def cross_entropy(log_odds: Tensor) -> Tensor:
        return trial_weights @ (softplus(log_odds) - labels * log_odds)

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        parameters = torch.from_numpy(values)
        log_odds = parameters @ inputs
        pull = penalty @ parameters
        gradient = inputs @ (trial_weights * (log_odds.sigmoid() - labels)) + 2 * pull
        return float(cross_entropy(log_odds) + parameters @ pull), gradient.numpy()

    n_features = prior_directions.shape[1]
    weight_bounds = [(MIN_WEIGHT / n_features, None) for _ in range(n_features)]
    bias_bound = (None, None)
    bounds = [*weight_bounds, bias_bound, *weight_bounds, bias_bound]
    start = pad(prior_directions, (0, 1)).flatten().numpy()
    # Torch's threads and those of SciPy's BLAS would wait on each other at every step.
    with one_thread():
        result = scipy.optimize.minimize(
            loss_and_gradient, start, jac=True, bounds=bounds, options={"ftol": 1e-13, "gtol": 1e-8}
        )
    parameters = torch.from_numpy(result.x)
    return parameters.view(2, -1), float(cross_entropy(parameters @ inputs)) / math.log(2)
