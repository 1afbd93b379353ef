"""Ways to compare an enrolled vector with a test vector."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..errors import InputError, check_range
from ..runtime.stateful import Stateful

MIN_PLDA_SPEAKERS = 10


class Cosine(Stateful):
    """The cosine; with `centre`, after taking away the background's mean vector."""

    mean: Tensor

    def __init__(self, centre: bool = True) -> None:
        super().__init__()
        self.learns = centre
        self.declare("mean")

    def check(self, n_speakers: int) -> None:
        """Raise now if `fit` could not work, before an encoder is trained for nothing."""

    def fit(self, vectors: Tensor, speakers: Tensor) -> None:
        self.mean = vectors.mean(0).to(self.mean.device)

    def project(self, vectors: Tensor) -> Tensor:
        vectors = vectors.to(self.mean.device, torch.float64)
        return normalize(vectors - self.mean if self.learns else vectors, dim=-1)

    def forward(self, tests: Tensor, models: Tensor) -> Tensor:
        """Averages of projected vectors, [U, E] and [M, E] -> [U, M]."""
        return normalize(tests, dim=-1) @ normalize(models, dim=-1).T


class PLDA(Cosine):
    """LDA, then two-covariance PLDA. One projection makes both covariances diagonal, so scoring is a product.

    shrinkage: draws both covariances towards a sphere, since few speakers estimate them badly.
    """

    projection: Tensor
    between: Tensor
    offset: Tensor

    def __init__(self, lda_dim: int = 150, shrinkage: float = 0.2) -> None:
        super().__init__()
        check_range("lda_dim", lda_dim, 1, whole=True)
        check_range("shrinkage", shrinkage, 1e-6, 1)
        self.lda_dim, self.shrinkage = lda_dim, shrinkage
        self.declare("projection", "between", "offset")

    def check(self, n_speakers: int) -> None:
        if n_speakers < MIN_PLDA_SPEAKERS:
            raise InputError(
                f"PLDA needs at least {MIN_PLDA_SPEAKERS} background speakers and there are {n_speakers}; "
                "add background speech or use --comparer cosine"
            )

    def fit(self, vectors: Tensor, speakers: Tensor) -> None:
        counts = speakers.bincount().to(self.mean.device)
        self.check(len(counts))
        if len(vectors) < 2 * len(counts):
            raise InputError("PLDA needs two or more pieces of speech for each background speaker")
        super().fit(vectors, speakers)
        vectors, speakers = super().project(vectors), speakers.to(counts.device)
        centres = vectors.new_zeros(len(counts), vectors.shape[1]).index_add_(0, speakers, vectors) / counts[:, None]
        within = self._shrunk((vectors - centres[speakers]).T.cov(correction=len(counts)))
        whiten = torch.linalg.cholesky(within).inverse()
        values, directions = torch.linalg.eigh(whiten @ self._shrunk(centres.T.cov()) @ whiten.T)
        self.between = values[-self.lda_dim :].clone()
        self.projection = whiten.T @ directions[:, -self.lda_dim :]
        self.offset = centres.mean(0)

    def project(self, vectors: Tensor) -> Tensor:
        return (super().project(vectors) - self.offset) @ self.projection

    def forward(self, tests: Tensor, models: Tensor) -> Tensor:
        """log N([t, m]; same speaker) - log N(t) - log N(m), where the within-speaker variance is 1."""
        total, joint = 1 + self.between, 1 + 2 * self.between
        square = 0.5 * (1 / total - total / joint)
        constant = (total.log() - 0.5 * joint.log()).sum()
        return (tests * self.between / joint) @ models.T + (tests**2 @ square)[:, None] + models**2 @ square + constant

    def _shrunk(self, covariance: Tensor) -> Tensor:
        sphere = covariance.diagonal().mean().clamp(min=1e-12).expand(len(covariance)).diag()
        return covariance.lerp(sphere, self.shrinkage)
