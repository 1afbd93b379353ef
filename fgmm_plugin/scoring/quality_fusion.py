"""Several views' scores into one, such that a threshold lets in the same share of strangers whatever the audio."""

import numpy as np
import scipy  # scipy.optimize is slow to import, and loads on first use
import torch
from torch import Tensor
from torch.nn.functional import softplus

from ..frontend.traits import NAMES, Traits
from ..runtime.stateful import Stateful
from ..runtime.workers import one_thread
from .glm import GLM

# An embedding holds half of what it ever can at about this many seconds of speech.
HALF_EVIDENCE_SECONDS = 3.0
# Strangers' scores are aligned at the point that this share of them exceeds.
ALIGNED_RATE = 0.01
SHRINK = 0.02
RIDGE = 1e-5
# The first terms may weigh either way. The others are of what both sides share, which cannot help to tell them apart.
N_FREE_TERMS = 8
# Those of a shared narrow band come next, and then those of shared faults.
FIRST_FAULT_TERM = N_FREE_TERMS + 2
# Channels with one fault differ, and the fit is to the middling one. So a shared fault counts this many times.
FAULT_MARGIN = 1.5


class QualityFusion(Stateful):
    """A weighted sum of the views' scores, less how far the two sides' traits raise a stranger's.

    is_wide: for each view, whether it needs the wide band. Such views count only if both sides have it.
    """

    term_weights: Tensor  # [terms]

    def __init__(self, is_wide: list[bool]) -> None:
        super().__init__()
        self.is_wide = is_wide
        self.glm = GLM()
        self.declare("term_weights")

    def forward(self, scores: Tensor, tests: Traits, models: Traits) -> Tensor:
        """The views' scores [..., V], and traits that broadcast against them -> [...], 0 at the `ALIGNED_RATE`."""
        fused = self.glm(*self._usable(scores, tests, models))
        return fused - _terms(tests, models) @ self.term_weights.to(fused)

    def fit(self, scores: Tensor, tests: Traits, models: Traits, is_target: Tensor) -> None:
        """On trials [N]. Their non-targets should be the hardest strangers that the threshold is to keep out."""
        usable, narrowness = self._usable(scores, tests, models)
        terms = _terms(tests, models)
        # What the terms explain must not decide the views' weights.
        shifts = terms @ torch.linalg.lstsq(terms[~is_target], usable[~is_target], driver="gelsd").solution
        self.glm.fit(usable - shifts, is_target, narrowness, shrink=SHRINK)
        fused = self.glm(usable, narrowness)
        self.term_weights = _regress_quantile(terms[~is_target], fused[~is_target], 1 - ALIGNED_RATE)

    def add_margin(self) -> None:
        """Call it once the threshold is set, or that would fall by as much."""
        self.term_weights[FIRST_FAULT_TERM:] *= FAULT_MARGIN

    def _usable(self, scores: Tensor, tests: Traits, models: Traits) -> tuple[Tensor, Tensor]:
        """The scores, with those of wide views faded out as the trial's narrowness grows; and that narrowness."""
        narrowness = tests["narrow"].maximum(models["narrow"]).double()
        is_wide = torch.tensor(self.is_wide, device=scores.device)
        return scores * (1 - narrowness[..., None] * is_wide), narrowness


def _terms(tests: Traits, models: Traits) -> Tensor:
    """[..., terms]. What both sides share makes strangers alike, and the more so the more speech there is."""
    evidence = (_evidence(tests) * _evidence(models)).sqrt()
    narrowness = tests["narrow"].maximum(models["narrow"])
    either = [torch.ones_like(evidence), narrowness]
    either += [tests.beside(models, name).maximum(models.beside(tests, name)) for name in ("noisy", "echoing")]
    both = []
    for name in NAMES:
        shared = (tests.beside(models, name) * models.beside(tests, name)).sqrt()
        # A narrow band is muffled and thin as well, and has its own term.
        both.append(shared * (1 - narrowness) if name in ("muffled", "thin") else shared)
    terms = [term for trait in [*either, *both] for term in (trait, evidence * trait)]
    return torch.stack(terms, -1).double()


def _evidence(traits: Traits) -> Tensor:
    """From 0 for no speech to 1 for hours of it."""
    return traits.seconds / (traits.seconds + HALF_EVIDENCE_SECONDS)


def _regress_quantile(terms: Tensor, values: Tensor, quantile: float) -> Tensor:
    """Weights [terms] such that this share of the values [N] lies under terms [N, terms] @ weights."""
    smoothing = 0.02 * float(values.std())

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weights = torch.from_numpy(parameters)
        excess = values - terms @ weights
        pinball = softplus(excess, beta=1 / smoothing) - (1 - quantile) * excess
        slopes = (1 - quantile) - (excess / smoothing).sigmoid()
        loss = pinball.mean() + RIDGE * weights @ weights
        return float(loss), (terms.T @ slopes / len(values) + 2 * RIDGE * weights).numpy()

    bounds = [(None, None) if index < N_FREE_TERMS else (0, None) for index in range(terms.shape[1])]
    start = np.zeros(len(bounds))
    with one_thread():
        result = scipy.optimize.minimize(
            loss_and_gradient, start, jac=True, bounds=bounds, options={"ftol": 1e-13, "gtol": 1e-9}
        )
    return torch.from_numpy(result.x)
