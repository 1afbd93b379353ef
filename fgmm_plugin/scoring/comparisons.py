"""What a ready model knows of some trials: each view's cosine, and what both sides' recordings are like."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..frontend.traits import N_RIPPLE_BINS, Traits

# An embedding holds half of what it ever can at about this many seconds of speech.
HALF_EVIDENCE_SECONDS = 3.0
# One short recording shows little of its steadiness, so the usual one is assumed for so many seconds more.
PRIOR_SECONDS = 1.0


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
    sessions: Tensor  # [..., V]: the products of both sides' `Embedded.sessions`
    marks: Tensor  # [..., V]: the products of their `Embedded.marks`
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

    @property
    def shared_ripple(self) -> Tensor:
        """[...], in squared dB."""
        return torch.einsum("...b,...b->...", self.tests.traits.ripple, self.models.traits.ripple) / N_RIPPLE_BINS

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
