"""The fusion of release 0.3's ready models. A folder that was made from one keeps its scores."""

from torch import Tensor

from ..frontend.quality import Quality
from ..frontend.traits import NAMES, TOP_BANDS, Traits, ramp
from ..scoring.quality_fusion import SHARED_TRAITS, Comparisons, Fusion, Side

# The top of the band counts as missing once it varies this little, in dB.
NARROW_TOP_DEVIATION = (4.5, 2.0)
CHANNEL_WEIGHT = 1.25


class SteadinessFusion(Fusion):
    """Steadiness beyond the usual is taken to be a channel that both sides share, and its part is taken off."""

    n_totals = 1 + len(SHARED_TRAITS)

    def traits(self, quality: Quality, speech: Tensor) -> Traits:
        totals = Traits.of(quality, speech).totals[: self.n_totals]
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
