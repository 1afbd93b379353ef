"""Training the fusion: a search for the parameters whose errors cost least."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.optimize
import torch
from torch import Tensor
from torch.nn.functional import pad

from fgmm_plugin.scoring.comparisons import Comparisons
from fgmm_plugin.scoring.quality_fusion import QualityFusion

from .costs import FalseAccepts, FalseRejects, Misrankings
from .trials import Labels

# The parameters are sought in this unit of cosines, about the spread of a stranger's score.
UNIT = 0.03
# Narrow sigmoids count errors more truly, but have many local minima. So they are narrowed step by step.
WIDTHS = (1.0, 0.5, 0.25)
# `Comparisons.evidence` parts short, middling and long trials here.
LENGTH_BOUNDS = (0.45, 0.65)
# How firmly the parameters are held to those that the search starts from.
RIDGE = 3e-4
VIEW_RIDGE = 3e-3
# A further view meets too few channels to show how far it can be trusted. So it has this weight beside all others'
# together, and this lead, and only the first terms, of length and band, are fitted again.
FURTHER_WEIGHT = 0.3
FURTHER_LEAD = 2.0
N_BASIC_TERMS = 4

Bounds = list[tuple[float | None, float | None]]


@dataclass(frozen=True)
class Parameters:
    """`QualityFusion`'s, as the search sees them: log weights, and the others in `UNIT`s."""

    view_weights: Tensor  # [2, V]
    leads: Tensor  # [V]
    term_weights: Tensor  # [terms]

    @classmethod
    def neutral(cls, n_views: int, n_terms: int) -> "Parameters":
        return cls(torch.zeros(2, n_views), torch.ones(n_views), torch.zeros(n_terms))

    def with_views(self, n_views: int) -> "Parameters":
        """For a model that has further views."""
        n_added = n_views - len(self.leads)
        weights = pad(self.view_weights.log_softmax(1), (0, n_added), value=math.log(FURTHER_WEIGHT))
        return Parameters(weights, pad(self.leads, (0, n_added), value=FURTHER_LEAD), self.term_weights)

    def flat(self) -> Tensor:
        return torch.cat([self.view_weights.flatten(), self.leads, self.term_weights]).double()

    def like(self, flat: Tensor) -> "Parameters":
        weights, leads, terms = flat.split([self.view_weights.numel(), len(self.leads), len(self.term_weights)])
        return Parameters(weights.view(2, -1), leads, terms)

    def give_to(self, fusion: QualityFusion) -> None:
        fusion.view_weights = self.view_weights.softmax(1)
        fusion.leads = UNIT * self.leads
        fusion.term_weights = UNIT * self.term_weights


def train_fusion(
    fusion: QualityFusion, trials: Comparisons, labels: Labels, start: Parameters | None = None
) -> Parameters:
    """Set the fusion's parameters, and return them.

    start: those of a model with fewer views, which met more channels.
    """
    scores = fusion.scores(trials)
    narrowness = trials.narrowness
    terms = fusion.terms(trials)
    lengths = torch.bucketize(trials.evidence, torch.tensor(LENGTH_BOUNDS))
    costs: list[Callable[[Tensor, float], Tensor]] = [
        FalseRejects(labels),
        FalseAccepts(labels, labels.shared),
        FalseAccepts(labels, lengths),
        Misrankings(labels),
    ]
    n_views = scores.shape[1]
    prior = start.with_views(n_views) if start else Parameters.neutral(n_views, terms.shape[1])

    @torch.enable_grad()
    def loss_and_gradient(values: np.ndarray, width: float) -> tuple[float, np.ndarray]:
        flat = torch.tensor(values, requires_grad=True)
        prior.like(flat).give_to(fusion)
        fused = fusion.fuse(scores, narrowness) - terms @ fusion.term_weights
        moves = prior.like(flat - prior.flat())
        ridge = VIEW_RIDGE * moves.view_weights.square().sum() + RIDGE * moves.flat().square().sum()
        loss = sum((cost(fused / UNIT, width) for cost in costs), ridge)
        [gradient] = torch.autograd.grad(loss, flat)
        return float(loss.detach()), gradient.numpy()

    values = prior.flat().numpy()
    bounds = _basic_terms_only(prior) if start else _signs_only_lower(prior)
    for width in WIDTHS:
        values = scipy.optimize.minimize(loss_and_gradient, values, args=(width,), jac=True, bounds=bounds).x
    found = prior.like(torch.from_numpy(values))
    found.give_to(fusion)
    return found


def _signs_only_lower(prior: Parameters) -> Bounds:
    n_signs = len(prior.term_weights) - 2 * QualityFusion.N_FREE_CONDITIONS
    return [(None, None)] * (len(prior.flat()) - n_signs) + [(0, None)] * n_signs


def _basic_terms_only(prior: Parameters) -> Bounds:
    bounds: Bounds = [(value, value) for value in prior.flat().tolist()]
    first_term = len(bounds) - len(prior.term_weights)
    bounds[first_term : first_term + N_BASIC_TERMS] = [(None, None)] * N_BASIC_TERMS
    return bounds
