"""The fusions of earlier releases' ready models. A folder that was made from one keeps its scores."""

from collections.abc import Container

from torch import Tensor

from ..frontend.quality import Quality
from ..frontend.traits import NAMES, PROFILE, TOP_BANDS, Traits, ramp
from ..scoring import GLM
from ..scoring.comparisons import Comparisons, Side
from ..scoring.quality_fusion import SHARED_TRAITS, Fusion, NoveltyFusion

# The top of the band counts as missing once it varies this little, in dB.
NARROW_TOP_DEVIATION = (4.5, 2.0)
CHANNEL_WEIGHT = 1.25


def earlier_fusion(keys: Container[str], prefix: str) -> type[Fusion] | None:
    """The kind whose state has these keys; None for today's."""
    if f"{prefix}glm.weights" not in keys:
        return None
    return LinearNoveltyFusion if f"{prefix}wide_novelty.mean" in keys else SteadinessFusion


class LinearFusion(Fusion):
    """A weighted sum of the views' scores."""

    def __init__(self, is_wide: list[bool]) -> None:
        super().__init__(is_wide)
        self.glm = GLM()

    def fuse(self, scores: Tensor, narrowness: Tensor) -> Tensor:
        return self.glm(scores * self.usability(narrowness), narrowness)


class LinearNoveltyFusion(LinearFusion, NoveltyFusion):
    """Release 0.4's."""

    n_totals = PROFILE.stop


class SteadinessFusion(LinearFusion):
    """Release 0.3's. Steadiness beyond the usual is taken to be a channel that both sides share, and is taken off."""

    n_totals = 1 + len(SHARED_TRAITS)

    def traits(self, quality: Quality, speech: Tensor) -> Traits:
        totals = super().traits(quality, speech).totals
        is_steady = ramp(quality.deviations[0, TOP_BANDS].mean(), *NARROW_TOP_DEVIATION)
        totals[1 + NAMES.index("narrow")].clamp_(min=is_steady * totals[0])
        return Traits(totals)

    def scores(self, trials: Comparisons) -> Tensor:
        """The cosines, less the channel's part, with adaptive S-norm."""
        steadiness = trials.steadiness
        excess = (steadiness - trials.usual_steadiness).clamp(min=0)

        def channel_share(side: Side) -> Tensor:
            """Of the squared length of its embedding."""
            return excess * side.seconds / (1 + steadiness * side.seconds)

        cosines = trials.cosines - CHANNEL_WEIGHT * (channel_share(trials.tests) * channel_share(trials.models)).sqrt()
        by_test, by_model = (
            (cosines - side.cohort_mean) / side.cohort_deviation for side in (trials.tests, trials.models)
        )
        return (by_test + by_model) / 2
