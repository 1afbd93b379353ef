"""Several views' scores into one, such that a threshold lets in the same share of strangers whatever the audio."""

from dataclasses import dataclass

import numpy as np
import scipy  # scipy.optimize is slow to import, and loads on first use
import torch
from torch import Tensor
from torch.nn.functional import softplus

from ..frontend.quality import Quality
from ..frontend.traits import N_TOTALS, Traits
from ..runtime.stateful import Stateful
from ..runtime.workers import one_thread
from .glm import GLM
from .novelty import ALL_BANDS, TELEPHONE_BANDS, Novelty

# An embedding holds half of what it ever can at about this many seconds of speech.
HALF_EVIDENCE_SECONDS = 3.0
# One short recording shows little of its steadiness, so the usual one is assumed for so many seconds more.
PRIOR_SECONDS = 1.0
# Strangers' scores are aligned at the point that this share of them exceeds.
ALIGNED_RATE = 0.01
SHRINK = 0.05
RIDGE = 1e-5
# Channels with one fault differ, and the fit is to the middling one. So a shared fault counts this many times.
FAULT_MARGIN = 1.25
SHARED_TRAITS = ("narrow", "noisy", "humming", "echoing", "clipped", "muffled", "thin")


@dataclass(frozen=True)
class Side:
    """The tests or the models of some trials. Their shape, [...], broadcasts against that of the other side."""

    traits: Traits  # [...]
    seconds: Tensor  # [..., V], as each view counts them
    steadiness: Tensor  # [..., V]: what a recording's windows share over what they don't, for each second of a window
    evidence: Tensor  # [..., V]: how many seconds show that; none if there is one window
    cohort_mean: Tensor  # [..., V], of the highest cosines with the cohort
    cohort_deviation: Tensor  # [..., V]

    @classmethod
    def of(cls, totals: Tensor, measures: list[Tensor]) -> "Side":
        """From `Traits.totals`, and each view's `Embedded.measures`."""
        return cls(Traits(totals), *torch.stack(measures, -1).unbind(-2))


@dataclass(frozen=True)
class Comparisons:
    """Trials [...], in V views."""

    cosines: Tensor  # [..., V]
    tests: Side
    models: Side
    usual_steadiness: Tensor  # [V]

    @property
    def narrowness(self) -> Tensor:
        """[...]: 1 if either side lacks the wide band."""
        return self.tests.traits["narrow"].maximum(self.models.traits["narrow"]).double()

    @property
    def steadiness(self) -> Tensor:
        """[..., V]: that of both sides together."""
        shown = self.tests.evidence * self.tests.steadiness + self.models.evidence * self.models.steadiness
        seconds = self.tests.evidence + self.models.evidence + PRIOR_SECONDS
        return (shown + PRIOR_SECONDS * self.usual_steadiness).clamp(min=0) / seconds

    @property
    def evidence(self) -> Tensor:
        """[...]: from 0 if either side has no speech, to 1 if both have hours of it."""
        tests, models = self.tests.traits.seconds, self.models.traits.seconds
        return (tests / (tests + HALF_EVIDENCE_SECONDS) * models / (models + HALF_EVIDENCE_SECONDS)).sqrt()

    def on_either_side(self, name: str) -> Tensor:
        """[...]: one of the traits' `NAMES`."""
        tests, models = self.tests.traits, self.models.traits
        return tests.beside(models, name).maximum(models.beside(tests, name))

    def on_both_sides(self, name: str) -> Tensor:
        """[...]: one of the traits' `NAMES`."""
        tests, models = self.tests.traits, self.models.traits
        shared = (tests.beside(models, name) * models.beside(tests, name)).sqrt()
        # A narrow band is all of these as well, and has its own term.
        return shared * (1 - self.narrowness) if name in ("muffled", "thin", "cut") else shared


class Fusion(Stateful):
    """A weighted sum of the views' scores, less how far the two sides' conditions raise a stranger's.

    is_wide: for each view, whether it needs the wide band. Such views count only if both sides have it.
    """

    n_totals = N_TOTALS
    term_weights: Tensor  # [terms]

    def __init__(self, is_wide: list[bool]) -> None:
        super().__init__()
        self.is_wide = is_wide
        self.glm = GLM()
        self.declare("term_weights")

    def forward(self, trials: Comparisons) -> Tensor:
        """[...]: 0 at the `ALIGNED_RATE`."""
        fused = self.glm(self.scores(trials) * self.usability(trials), trials.narrowness)
        return fused - self.terms(trials) @ self.term_weights.to(fused)

    def traits(self, quality: Quality, speech: Tensor) -> Traits:
        """What it needs to know of one recording, given its `speech` [samples] without pauses."""
        return Traits.of(quality, speech)

    def scores(self, trials: Comparisons) -> Tensor:
        """[..., V]."""
        raise NotImplementedError

    def conditions(self, trials: Comparisons) -> list[Tensor]:
        """Each [...]. The first four may move a stranger's score either way; the others can only raise it."""
        either = [trials.on_either_side(name) for name in ("noisy", "echoing")]
        both = [trials.on_both_sides(name) for name in SHARED_TRAITS]
        return [torch.ones_like(trials.narrowness), trials.narrowness, *either, *both]

    def terms(self, trials: Comparisons) -> Tensor:
        """[..., terms]: each condition as it is, and as it grows with the amount of speech."""
        conditions = torch.stack([condition.double() for condition in self.conditions(trials)], -1)
        return torch.stack([conditions, conditions * trials.evidence[..., None]], -1).flatten(-2)

    def usability(self, trials: Comparisons) -> Tensor:
        """[..., V]: wide views fade out as the trial's narrowness grows."""
        is_wide = torch.tensor(self.is_wide, device=trials.cosines.device)
        return 1 - trials.narrowness[..., None] * is_wide


class QualityFusion(Fusion):
    """Beside the traits, it heeds two signs of a channel that no trait describes: its novelty, and steadiness.

    A channel that training lacked makes a recording's windows more alike than one voice does, and strangers on it too.
    """

    # Two terms for each condition. Those of a shared narrow band follow the free ones, and those of faults come next.
    N_BASIC_TERMS = 4
    N_FREE_TERMS = 8
    FAULT_TERMS = slice(N_FREE_TERMS + 2, -4)

    def __init__(self, is_wide: list[bool]) -> None:
        super().__init__(is_wide)
        self.wide_novelty = Novelty(ALL_BANDS)
        self.narrow_novelty = Novelty(TELEPHONE_BANDS)

    def scores(self, trials: Comparisons) -> Tensor:
        """Adaptive S-norm without its scaling, which would inflate the scores of voices unlike all the cohort's."""
        return trials.cosines - (trials.tests.cohort_mean + trials.models.cohort_mean) / 2

    def conditions(self, trials: Comparisons) -> list[Tensor]:
        usability = self.usability(trials)
        steadiness = (usability * trials.steadiness / trials.usual_steadiness).sum(-1) / usability.sum(-1).clamp(min=1)
        novelty = self._novelty(trials.tests, trials).minimum(self._novelty(trials.models, trials))
        lacks_top = trials.on_both_sides("cut").maximum(trials.on_both_sides("muffled"))
        return [*super().conditions(trials), lacks_top, novelty.relu(), novelty, steadiness]

    def fit(self, trials: Comparisons, is_target: Tensor, is_hard: Tensor, ordinary: Traits) -> None:
        """On trials [N].

        is_hard: the non-targets that the threshold is to keep out.
        ordinary: recordings that no simulated channel changed.
        """
        self.wide_novelty.fit(ordinary)
        self.narrow_novelty.fit(ordinary)
        scores = self.scores(trials) * self.usability(trials)
        terms = self.terms(trials)
        # What the terms explain must not decide the views' weights.
        shifts = terms @ torch.linalg.lstsq(terms[is_hard], scores[is_hard], driver="gelsd").solution
        self.glm.fit(scores - shifts, is_target, trials.narrowness, shrink=SHRINK)
        fused = self.glm(scores, trials.narrowness)
        self.term_weights = _regress_quantile(terms[is_hard], fused[is_hard], 1 - ALIGNED_RATE, self.N_FREE_TERMS)

    def borrow_terms(self, other: "QualityFusion", trials: Comparisons, is_hard: Tensor) -> None:
        """After `fit` on too few channels: take the weights of one that met more, and fit only length and band."""
        self.term_weights = other.term_weights.clone()
        terms = self.terms(trials)[is_hard, : self.N_BASIC_TERMS]
        shortfall = _regress_quantile(terms, self(trials)[is_hard], 1 - ALIGNED_RATE, self.N_BASIC_TERMS)
        self.term_weights[: self.N_BASIC_TERMS] += shortfall

    def add_margin(self) -> None:
        """Call it once the threshold is set, or that would fall by as much."""
        self.term_weights[self.FAULT_TERMS] *= FAULT_MARGIN

    def _novelty(self, side: Side, trials: Comparisons) -> Tensor:
        """[...], in the band that the trial is decided on."""
        wide = self.wide_novelty(side.traits)
        return wide + trials.narrowness * (self.narrow_novelty(side.traits) - wide)


def _regress_quantile(terms: Tensor, values: Tensor, quantile: float, n_free: int) -> Tensor:
    """Weights [terms] such that this share of the values [N] lies under terms [N, terms] @ weights.

    All but the first `n_free` are at least 0.
    """
    smoothing = 0.02 * float(values.std())

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weights = torch.from_numpy(parameters)
        excess = values - terms @ weights
        pinball = softplus(excess, beta=1 / smoothing) - (1 - quantile) * excess
        slopes = (1 - quantile) - (excess / smoothing).sigmoid()
        loss = pinball.mean() + RIDGE * weights @ weights
        return float(loss), (terms.T @ slopes / len(values) + 2 * RIDGE * weights).numpy()

    bounds = [(None, None) if index < n_free else (0, None) for index in range(terms.shape[1])]
    start = np.zeros(len(bounds))
    with one_thread():
        result = scipy.optimize.minimize(
            loss_and_gradient, start, jac=True, bounds=bounds, options={"ftol": 1e-13, "gtol": 1e-9}
        )
    return torch.from_numpy(result.x)
