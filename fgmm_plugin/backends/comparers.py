"""Ways to compare an enrolled embedding with a test embedding."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..errors import InputError, check_range
from ..mixture.precision import full_precision
from ..runtime.stateful import Stateful

MIN_PLDA_SPEAKERS = 10
MIN_VARIANCE = 1e-12


class Cosine(Stateful):
    """The cosine; with `centre`, after taking away the background's mean embedding."""

    mean: Tensor  # [E]

    def __init__(self, centre: bool = True) -> None:
        super().__init__()
        self.centre = centre
        self.declare("mean")

    @property
    def needs_fitting(self) -> bool:
        return self.centre

    def check(self, n_speakers: int) -> None:
        """Raise now if `fit` could not work on this many speakers, before an encoder is trained for nothing."""

    def fit(self, embeddings: Tensor, speakers: Tensor) -> None:
        """From background embeddings [N, E], and each one's speaker as a number, [N]."""
        self.mean = embeddings.mean(0).to(self.mean.device)

    def project(self, embeddings: Tensor) -> Tensor:
        """Embeddings [N, E] -> the space in which they are averaged and compared: here, centred and of length 1."""
        embeddings = embeddings.to(self.mean.device, torch.float64)
        if self.centre:
            embeddings = embeddings - self.mean
        return normalize(embeddings, dim=-1)

    def forward(self, tests: Tensor, models: Tensor) -> Tensor:
        """Averages of projected embeddings, [U, E] and [M, E] -> scores [U, M]."""
        return normalize(tests, dim=-1) @ normalize(models, dim=-1).T


class WhitenedCosine(Cosine):
    """The cosine after within-speaker whitening (WCCN), which plays down what varies in one speaker's speech.

    n_blocks: the embedding is this many equal parts, such as layers, and each is whitened by itself.
    between_weight: adds this much of the between-speaker covariance. Where speakers have one recording each,
        that is also where the differences between recordings show.
    prior_speakers: the covariance is drawn towards its diagonal, as if so many more speakers had shown that.
    """

    whitening: Tensor  # [blocks, E / blocks, E / blocks]

    def __init__(self, n_blocks: int = 1, between_weight: float = 0.4, prior_speakers: float = 60.0) -> None:
        super().__init__()
        check_range("between_weight", between_weight, 0, 1)
        check_range("prior_speakers", prior_speakers, 1, 1e9)
        self.n_blocks = n_blocks
        self.between_weight = between_weight
        self.prior_speakers = prior_speakers
        self.declare("whitening")

    def fit(self, embeddings: Tensor, speakers: Tensor) -> None:
        super().fit(embeddings, speakers)
        blocks = (embeddings - embeddings.mean(0)).tensor_split(self.n_blocks, dim=1)
        self.whitening = (
            torch.stack([self._whitening(block, speakers) for block in blocks]).float().to(self.mean.device)
        )

    @full_precision
    def project(self, embeddings: Tensor) -> Tensor:
        """[N, E] -> [N, E]: centred, whitened and of length 1."""
        centred = embeddings.to(self.mean) - self.mean
        blocks = centred.float().unflatten(1, (self.n_blocks, -1))
        whitened = torch.einsum("nbi,bji->nbj", blocks, self.whitening.float())
        return normalize(whitened.flatten(1).double(), dim=-1)

    def _whitening(self, centred: Tensor, speakers: Tensor) -> Tensor:
        """For one block [N, B], the matrix [B, B] that makes its shrunk covariance I."""
        counts = speakers.bincount()
        speaker_sums = centred.new_zeros(len(counts), centred.shape[1]).index_add_(0, speakers, centred)
        speaker_means = (speaker_sums / counts[:, None])[speakers]
        residuals = centred - speaker_means
        covariance = (residuals.T @ residuals + self.between_weight * speaker_means.T @ speaker_means) / len(centred)
        diagonal = covariance.diagonal().clamp(min=MIN_VARIANCE)
        shrunk = covariance + self.prior_speakers / len(counts) * diagonal.diag()
        return torch.linalg.cholesky(shrunk).inverse()


class PLDA(Cosine):
    """LDA, then two-covariance PLDA. One projection makes both covariances diagonal, so scoring is a product.

    lda_dim: the most dimensions to keep, L.
    shrinkage: draws both covariances towards a sphere, since few speakers estimate them badly.
    """

    offset: Tensor  # [E]: the mean of the speakers' means
    projection: Tensor  # [E, L]: after it, the within-speaker covariance is I
    between: Tensor  # [L]: and the between-speaker covariance has this diagonal

    def __init__(self, lda_dim: int = 150, shrinkage: float = 0.2) -> None:
        super().__init__()
        check_range("lda_dim", lda_dim, 1, whole=True)
        check_range("shrinkage", shrinkage, 1e-6, 1)
        self.lda_dim = lda_dim
        self.shrinkage = shrinkage
        self.declare("projection", "between", "offset")

    def check(self, n_speakers: int) -> None:
        if n_speakers < MIN_PLDA_SPEAKERS:
            raise InputError(
                f"PLDA needs at least {MIN_PLDA_SPEAKERS} background speakers and there are {n_speakers}; "
                "add background speech or use --comparer cosine"
            )

    def fit(self, embeddings: Tensor, speakers: Tensor) -> None:
        speakers = speakers.to(self.mean.device)
        counts = speakers.bincount()
        n_speakers = len(counts)
        self.check(n_speakers)
        if len(embeddings) < 2 * n_speakers:
            raise InputError("PLDA needs two or more pieces of speech for each background speaker")
        super().fit(embeddings, speakers)
        normalised = super().project(embeddings)

        speaker_sums = normalised.new_zeros(n_speakers, normalised.shape[1]).index_add_(0, speakers, normalised)
        speaker_means = speaker_sums / counts[:, None]
        residuals = normalised - speaker_means[speakers]
        within = self._shrink(residuals.T.cov(correction=n_speakers))
        between = self._shrink(speaker_means.T.cov())

        whiten = torch.linalg.cholesky(within).inverse()
        variances, directions = torch.linalg.eigh(whiten @ between @ whiten.T)  # in rising order
        self.offset = speaker_means.mean(0)
        self.projection = whiten.T @ directions[:, -self.lda_dim :]
        self.between = variances[-self.lda_dim :].clone()

    def project(self, embeddings: Tensor) -> Tensor:
        """[N, E] -> [N, L]."""
        return (super().project(embeddings) - self.offset) @ self.projection

    def forward(self, tests: Tensor, models: Tensor) -> Tensor:
        """log N([t, m]; same speaker) - log N(t) - log N(m), for [U, L] and [M, L] -> [U, M].

        In each dimension, t and m have the variance 1 + between, and for one speaker the covariance `between`.
        """
        variance = 1 + self.between
        determinant = 1 + 2 * self.between
        square_weights = 0.5 * (1 / variance - variance / determinant)
        cross_terms = (tests * self.between / determinant) @ models.T
        test_terms = tests**2 @ square_weights
        model_terms = models**2 @ square_weights
        constant = (variance.log() - 0.5 * determinant.log()).sum()
        return cross_terms + test_terms[:, None] + model_terms + constant

    def _shrink(self, covariance: Tensor) -> Tensor:
        mean_variance = covariance.diagonal().mean().clamp(min=MIN_VARIANCE)
        sphere = mean_variance.expand(len(covariance)).diag()
        return covariance.lerp(sphere, self.shrinkage)
