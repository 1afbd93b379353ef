"""Several views' scores into one, such that a threshold keeps strangers out whatever the audio."""

import torch
from torch import Tensor

from ..frontend.quality import Quality
from ..frontend.traits import N_TOTALS, Traits, ramp
from ..runtime.stateful import Stateful
from .comparisons import Comparisons, Side
from .novelty import ALL_BANDS, TELEPHONE_BANDS, Novelty

SHARED_TRAITS = ("narrow", "noisy", "humming", "echoing", "clipped", "muffled", "thin")
# Two of one person's ordinary sessions have about this product.
USUAL_SESSION_PRODUCT = 0.3
# A shared fault's part in a stranger's score levels off at about this product of marks.
PLAIN_MARKS = 0.012
# Two recordings from one ordinary room share up to the first, and two through a comb filter more than the second.
SHARED_RIPPLE = (2.0, 10.0)


class Fusion(Stateful):
    """The views' scores as one, less how far the two sides' conditions raise a stranger's.

    is_wide: for each view, whether it needs the wide band. Such views count only if both sides have it.
    """

    n_totals = N_TOTALS
    N_FREE_CONDITIONS = 4
    term_weights: Tensor  # [terms]

    def __init__(self, is_wide: list[bool]) -> None:
        super().__init__()
        self.is_wide = is_wide
        self.declare("term_weights")

    def forward(self, trials: Comparisons) -> Tensor:
        """[...]."""
        fused = self.fuse(self.scores(trials), trials.narrowness)
        return fused - self.terms(trials) @ self.term_weights.to(fused)

    def traits(self, quality: Quality, speech: Tensor) -> Traits:
        """What it needs to know of one recording, given its `speech` [samples] without pauses."""
        return Traits(Traits.of(quality, speech).totals[: self.n_totals])

    def scores(self, trials: Comparisons) -> Tensor:
        """[..., V]: adaptive S-norm without its scaling, which would inflate the scores of unusual voices."""
        return trials.cosines - (trials.tests.cohort_mean + trials.models.cohort_mean) / 2

    def fuse(self, scores: Tensor, narrowness: Tensor) -> Tensor:
        """[..., V] and [...] -> [...]."""
        raise NotImplementedError

    def conditions(self, trials: Comparisons) -> list[Tensor]:
        """Each [...]. The `N_FREE_CONDITIONS` may move a stranger's score either way; the others can only raise it."""
        either = [trials.on_either_side(name) for name in ("noisy", "echoing")]
        both = [trials.on_both_sides(name) for name in SHARED_TRAITS]
        return [torch.ones_like(trials.narrowness), trials.narrowness, *either, *both]

    def terms(self, trials: Comparisons) -> Tensor:
        """[..., terms]: each condition as it is, and as it grows with the amount of speech."""
        conditions = torch.stack([condition.double() for condition in self.conditions(trials)], -1)
        return torch.stack([conditions, conditions * trials.evidence[..., None]], -1).flatten(-2)

    def usability(self, narrowness: Tensor) -> Tensor:
        """[...] -> [..., V]: wide views fade out as the trial's narrowness grows."""
        return 1 - narrowness[..., None] * torch.tensor(self.is_wide, device=narrowness.device)


class NoveltyFusion(Fusion):
    """Beside the traits, it heeds two signs of a channel that no trait describes: its novelty, and steadiness.

    A channel that training lacked makes a recording's windows more alike than one voice does, and strangers on it too.
    """

    sign_views = slice(None)

    def __init__(self, is_wide: list[bool]) -> None:
        super().__init__(is_wide)
        self.wide_novelty = Novelty(ALL_BANDS)
        self.narrow_novelty = Novelty(TELEPHONE_BANDS)

    def conditions(self, trials: Comparisons) -> list[Tensor]:
        novelty = self._novelty(trials.tests, trials).minimum(self._novelty(trials.models, trials))
        lacks_top = trials.on_both_sides("cut").maximum(trials.on_both_sides("muffled"))
        return [*super().conditions(trials), lacks_top, novelty.relu(), novelty, self._steadiness(trials)]

    def _steadiness(self, trials: Comparisons) -> Tensor:
        """[...]: over the usual."""
        return self._mean_of_views(trials.steadiness / trials.usual_steadiness, trials)

    def _mean_of_views(self, values: Tensor, trials: Comparisons) -> Tensor:
        """[..., V] -> [...]."""
        usability = self.usability(trials.narrowness)[..., self.sign_views]
        return (usability * values[..., self.sign_views]).sum(-1) / usability.sum(-1).clamp(min=1)

    def _novelty(self, side: Side, trials: Comparisons) -> Tensor:
        """[...], in the band that the trial is decided on."""
        wide = self.wide_novelty(side.traits)
        return wide + trials.narrowness * (self.narrow_novelty(side.traits) - wide)


class QualityFusion(NoveltyFusion):
    """It also heeds a session, a fault's mark or a ripple that both sides share, and views that disagree.

    One voice raises all views alike, and a strange channel raises some far more than the first. So a wide view counts
    only up to a certain lead over the first. `recipes/ready/fusion.py` finds the parameters.

    n_sign_views: how many of the first views show the signs of a channel; None for all.
    """

    view_weights: Tensor  # [2, V]: for wide trials and for narrow ones
    leads: Tensor  # [V]

    def __init__(self, is_wide: list[bool], n_sign_views: int | None = None) -> None:
        super().__init__(is_wide)
        self.sign_views = slice(n_sign_views)
        self.declare("view_weights", "leads")

    def fuse(self, scores: Tensor, narrowness: Tensor) -> Tensor:
        is_wide = torch.tensor(self.is_wide, device=scores.device)
        capped = torch.where(is_wide, scores.minimum(scores[..., :1] + self.leads), scores)
        wide, narrow = self.view_weights
        weights = (wide + narrowness[..., None] * (narrow - wide)) * self.usability(narrowness)
        return (weights * capped).sum(-1) / weights.sum(-1)

    def conditions(self, trials: Comparisons) -> list[Tensor]:
        shared_session = self._mean_of_views((trials.sessions - USUAL_SESSION_PRODUCT).relu(), trials)
        too_steady = (self._steadiness(trials) - 1).relu() * (1 - trials.narrowness)
        shared_fault = (self._mean_of_views(trials.marks, trials) / PLAIN_MARKS).tanh()
        shared_ripple = ramp(trials.shared_ripple, *SHARED_RIPPLE)
        return [*super().conditions(trials), too_steady, shared_session, shared_fault, shared_ripple]
