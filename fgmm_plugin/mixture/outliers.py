"""Finds frames that lie so far out that they, and not the data, would decide its variance."""

from dataclasses import dataclass

from torch import Tensor

# The bulk of a feature is what remains without this fraction of the frames at either end.
TAIL = 0.025
# An outlier is this many widths of the bulk away from it: about 50 standard deviations of a Gaussian.
FENCE_WIDTHS = 12
# Outliers are ignored unless they multiply some feature's variance by this much.
HARMFUL_INFLATION = 2.0
MIN_FRAMES = 20
PROBE_FRAMES = 512


@dataclass(frozen=True)
class Outliers:
    """The outliers among some frames, taken together."""

    fraction: float  # of all frames
    mean: Tensor  # [D]
    variance: Tensor  # [D]


@dataclass(frozen=True)
class Fences:
    """The range of each feature, [D], beyond which a frame is an outlier."""

    low: Tensor
    high: Tensor

    @classmethod
    def around(cls, frames: Tensor) -> "Fences":
        """From frames [N, D], of which at most `TAIL` at either end may be outliers."""
        rank = 1 + max(1, int(TAIL * len(frames)))
        bottom = frames.topk(rank, dim=0, largest=False).values[-1]
        top = frames.topk(rank, dim=0).values[-1]
        # A feature that is nearly always one value has no scale to judge the other values by.
        margin = (FENCE_WIDTHS * (top - bottom)).where(top > bottom, float("inf"))
        return cls(bottom - margin, top + margin)

    def excludes(self, frames: Tensor) -> Tensor:
        """Whether each of the frames [T, D] is an outlier, [T]."""
        return ((frames < self.low) | (frames > self.high)).any(1)


def suspect_outliers(sample: Tensor, variance: Tensor) -> Fences | None:
    """Fences, if the `variance` [D] of all frames is far above what a random `sample` [N, D] of them suggests."""
    if len(sample) < MIN_FRAMES:
        return None
    probe = sample[:PROBE_FRAMES]
    fences = Fences.around(probe)
    inliers = probe[~fences.excludes(probe)]
    if len(inliers) <= len(probe) // 2:
        return None
    return fences if is_inflated(variance, inliers.double().var(0)) else None


def is_inflated(variance: Tensor, inlier_variance: Tensor) -> bool:
    """Whether outliers have done harm to the variance [D] of any feature."""
    is_larger = variance > HARMFUL_INFLATION * inlier_variance
    return bool((is_larger & (inlier_variance > 0)).any())
