"""How far a recording's channel lies from ordinary ones. Strangers on a far one score high against each other."""

import torch
from torch import Tensor

from ..frontend.traits import Traits
from ..runtime.stateful import Stateful

# Of `Quality.spectrum`: every band, and those within a telephone's.
ALL_BANDS = slice(None)
TELEPHONE_BANDS = slice(3, 14)
# Added to each variance, in squared dB, so that a change too slight to matter never counts for much.
VARIANCE_FLOOR = 1.0
# In this much speech, what is said moves the measures as far as ordinary channels do.
CHANCE_SECONDS = 2.0


class Novelty(Stateful):
    """The log of a squared Mahalanobis distance, over that of an ordinary recording of the same length.

    bands: those of the spectrum that it looks at.
    """

    mean: Tensor  # [P]
    whitening: Tensor  # [P, P]

    def __init__(self, bands: slice) -> None:
        super().__init__()
        self.bands = bands
        self.declare("mean", "whitening")

    def fit(self, ordinary: Traits) -> None:
        """On recordings [N] of many microphones and rooms."""
        profiles = ordinary.profile(self.bands).double()
        covariance = profiles.T.cov() + VARIANCE_FLOOR * torch.eye(profiles.shape[1])
        self.mean = profiles.mean(0)
        self.whitening = torch.linalg.cholesky(covariance).inverse()
        self.whitening /= self._distances(ordinary).mean().sqrt()

    def forward(self, traits: Traits) -> Tensor:
        """[...] -> [...]: about 0 for an ordinary channel."""
        return self._distances(traits).log()

    def _distances(self, traits: Traits) -> Tensor:
        whitened = (traits.profile(self.bands) - self.mean) @ self.whitening.T
        return whitened.square().sum(-1) / (1 + CHANCE_SECONDS / traits.seconds)

    def cache_identity(self) -> object:
        return str(self.bands), self.mean, self.whitening
