"""The generalised linear model that weighs type-2 bounds, fuses systems and calibrates scores."""

import math

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor
from torch.nn.functional import normalize, pad, softplus

from ..errors import InputError
from ..runtime.stateful import Stateful
from ..runtime.workers import one_thread

# How firmly the two ends are tied together, in units of the loss.
TIE = 0.002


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
        ends = features.double() @ self.weights.T.to(features.device) + self.bias.to(features.device)
        return ends[..., 0] + position * (ends[..., 1] - ends[..., 0])

    def fit(
        self,
        features: Tensor,
        is_target: Tensor,
        position: Tensor | float = 0.0,
        prior: Tensor | None = None,
        shrink: float = 0.0,
    ) -> float:
        """Minimise Cllr over trials [N, F] and return it. `shrink` draws the weights' ratios to `prior`, [2, F]."""
        features, is_target = features.double().cpu(), is_target.cpu()
        n_target, n_features = int(is_target.sum()), features.shape[1]
        if not 0 < n_target < len(features) or not features.isfinite().all():
            raise InputError("the GLM needs finite scores of both target and non-target trials")
        centre, spread = features.mean(0), features.std(0).clamp(min=1e-12)
        inputs = torch.cat([(features - centre) / spread, features.new_ones(len(features), 1)], 1)
        blend = torch.as_tensor(position).double().expand(len(features))[:, None]
        inputs = torch.cat([inputs * (1 - blend), inputs * blend], 1).T.contiguous()
        importance = torch.where(is_target, 0.5 / n_target, 0.5 / (len(features) - n_target)).double()
        # Platt's soft labels keep the slope finite where the classes separate.
        doubt = 1 / (n_target + 2)
        labels = torch.where(is_target, 1 - doubt, doubt * n_target / max(n_target, len(features) - n_target)).double()
        directions = normalize(spread.expand(2, -1) * (1 if prior is None else prior))
        sideways = [pad(torch.eye(n_features) - way.outer(way), (0, 1, 0, 1)) for way in directions]
        tie = torch.tensor([[1.0, -1.0], [-1.0, 1.0]]).double().kron(torch.eye(n_features + 1).double())
        penalty = TIE * tie + shrink * torch.block_diag(*sideways)

        def data_loss(odds: Tensor) -> Tensor:
            return importance @ (softplus(odds) - labels * odds)

        def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
            parameters = torch.from_numpy(values)
            odds, pull = parameters @ inputs, penalty @ parameters
            gradient = inputs @ (importance * (odds.sigmoid() - labels)) + 2 * pull
            return float(data_loss(odds) + parameters @ pull), gradient.numpy()

        bounds = ([(1e-3 / n_features, None)] * n_features + [(None, None)]) * 2
        options = {"ftol": 1e-13, "gtol": 1e-8}
        # Torch's threads and those of SciPy's BLAS would wait on each other at every step.
        with one_thread():
            start = pad(directions, (0, 1)).flatten().numpy()
            found = torch.from_numpy(minimize(loss, start, jac=True, bounds=bounds, options=options).x)
        ends = found.view(2, -1)
        weights = ends[:, :-1] / spread
        self.weights, self.bias = (
            weights.to(self.weights.device),
            (ends[:, -1] - weights @ centre).to(self.bias.device),
        )
        return float(data_loss(found @ inputs)) / math.log(2)
