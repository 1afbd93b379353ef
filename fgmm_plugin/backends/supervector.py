"""Supervectors: how a stretch of speech shifts each component of a UBM, less what the recording did."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..errors import InputError, check_range
from ..frontend.store import Lazy
from ..mixture import GMM
from ..mixture.precision import full_precision
from .embedding import EmbeddingBackend
from .encoders import Encoder
from .quantised import Quantised
from .subspace import MAX_VALUES, BaumWelchStatistics, factor_posterior, gram_matrices, train_loadings
from .training_set import TrainingSet
from .ubm import UBM

ITERATIONS = 4
# The relevance factor of the speaker means that the training pieces are centred on.
CENTRING_RELEVANCE = 8.0
# A component's shift is its statistics over (occupancy + RELEVANCE) ** EXPONENT. An exponent of 1 would give MAP
# means, and 0.5 would weigh each component by its evidence.
RELEVANCE = 1.0
EXPONENT = 0.6
# How much a change of variance counts beside a change of mean.
SPREAD_WEIGHT = 0.42
MAX_UBM_FRAMES = 600_000
# Less training speech gives a smaller UBM.
FRAMES_PER_COMPONENT = 300
MIN_VARIANCE_SHARE = 0.02
WINDOWS_AT_ONCE = 8
FRAMES_AT_ONCE = 4096


class Supervector(Encoder):
    """Frames [T, D] -> [C * (D + n_spreads)]: the shifts of each component's means, and of its first variances.

    The UBM sees only the coarsest features, which tell speech sounds apart better than voices. So a frame falls to
    the same component whoever speaks, and the fine features are compared sound by sound.

    n_blocks: the frames are this many equal parts, such as cepstra and their slopes.
    n_coarse: how many of each part's first features the UBM sees.
    n_spreads: how many of the first features have their variances described too.
    rank: the number of session factors, which are learnt from how one speaker's pieces differ.
    session_frames: the length of those pieces.
    limit: shifts level off at this many times their root mean square, so that no few of them decide a cosine.
    """

    means: Tensor  # [C, D]: of all features, in each component
    deviations: Tensor  # [C, D]

    def __init__(
        self,
        estimator: GMM,
        n_blocks: int = 2,
        n_coarse: int = 8,
        n_spreads: int = 0,
        rank: int = 60,
        session_frames: int = 300,
        limit: float | None = None,
    ) -> None:
        super().__init__()
        check_range("n_blocks", n_blocks, 1, whole=True)
        check_range("n_coarse", n_coarse, 1, whole=True)
        check_range("n_spreads", n_spreads, 0, whole=True)
        check_range("the session rank", rank, 1, 1000, whole=True)
        check_range("session_frames", session_frames, 10, 100_000, whole=True)
        if limit is not None:
            check_range("limit", limit, 0.1, 100)
        self.ubm = UBM(estimator, FRAMES_PER_COMPONENT)
        self.n_blocks = n_blocks
        self.n_coarse = n_coarse
        self.n_spreads = n_spreads
        self.rank = rank
        self.session_frames = session_frames
        self.limit = limit
        self.loadings = Quantised()  # [C, D + n_spreads, rank]
        self.declare("means", "deviations")
        self._grams: tuple[Tensor, Tensor] | None = None

    @full_precision
    def fit(self, training: TrainingSet) -> None:
        sample, _ = training.pieces(self.session_frames, MAX_UBM_FRAMES // self.session_frames)
        frames = torch.cat(list(sample))
        if frames.shape[1] % self.n_blocks:
            raise InputError(f"frames of {frames.shape[1]} features cannot be n_blocks={self.n_blocks} equal parts")
        self.ubm.fit(replace(training, utterances=Lazy(self._coarse, sample), copies=(), cache=None))
        self._fit_components(frames)

        size = self.ubm.n_components * self._count_shifts(frames.shape[1])
        pieces, speakers = training.pieces(self.session_frames, MAX_VALUES // size)
        statistics = self._statistics(pieces)
        speakers = speakers.to(self.ubm.device)
        speaker_shifts = statistics.summed_by(speakers).map_shifts(CENTRING_RELEVANCE)
        within_speaker = statistics.recentred(speaker_shifts[speakers])
        self.loadings.store(train_loadings(within_speaker, self.rank, ITERATIONS, self.ubm.seed))

    def forward(self, frames: Tensor) -> Tensor:
        return self.encode_each([frames])[0]

    def encode_each(self, windows: Sequence[Tensor]) -> Tensor:
        supervectors, _ = self.analyse(windows)
        return supervectors

    @full_precision
    def analyse(self, windows: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Each window's supervector, [N, E], and the session factors that were taken out of it, [N, rank]."""
        statistics = self._statistics(windows)
        loadings = self.loadings()
        # With the speaker's shift integrated out, a component tells of the session as if it had fewer frames.
        discounts = RELEVANCE / (statistics.occupancies + RELEVANCE)
        factors, _ = factor_posterior(statistics.weighted(discounts), loadings, self._gram_matrices())
        compensated = statistics.without_factors(factors, loadings)
        shifts = compensated.first_order / (compensated.occupancies[..., None] + RELEVANCE) ** EXPONENT
        directions = normalize(shifts.flatten(1))
        if self.limit is None:
            return directions, factors
        root_mean_square = directions.shape[1] ** -0.5
        return normalize((directions / (self.limit * root_mean_square)).tanh_()), factors

    def summary(self) -> dict[str, Any]:
        return self.ubm.summary()

    def cache_identity(self) -> object:
        settings = self.n_blocks, self.n_coarse, self.n_spreads, self.rank, self.session_frames, self.limit
        return settings, self.ubm.template, self.state_dict()

    def _count_shifts(self, n_features: int) -> int:
        """For each component."""
        return n_features + self.n_spreads

    def _coarse(self, frames: Tensor) -> Tensor:
        return frames.unflatten(1, (self.n_blocks, -1))[:, :, : self.n_coarse].flatten(1)

    def _fit_components(self, frames: Tensor) -> None:
        """Each component's mean and deviation in all features, also those that the UBM did not see."""
        frames = frames.to(self.ubm.device)
        by_chunk = [self._moments([chunk], frames.shape[1]) for chunk in frames.split(FRAMES_AT_ONCE)]
        occupancies, first, second = (torch.cat(sums).sum(0) for sums in zip(*by_chunk, strict=True))
        occupancies = occupancies.clamp(min=1e-3)
        self.means = first / occupancies
        variances = second / occupancies - self.means.square()
        self.deviations = variances.maximum(MIN_VARIANCE_SHARE * frames.var(0)).clamp(min=1e-12).sqrt()

    def _statistics(self, windows: Sequence[Tensor]) -> BaumWelchStatistics:
        """With z a frame's standardised distance from a component's mean: the sums of z, then those of z^2 - 1."""
        spread = slice(self.n_spreads)
        means = self.means[:, spread]
        variances = self.deviations[:, spread].square()
        parts = []
        for start in range(0, len(windows), WINDOWS_AT_ONCE):
            counts, first, second = self._moments(windows[start : start + WINDOWS_AT_ONCE], self.n_spreads)
            shifts = (first - counts * self.means) / self.deviations
            squares = (second - 2 * first[..., spread] * means + counts * means.square()) / variances
            spreads = SPREAD_WEIGHT * (squares - counts)
            parts.append(BaumWelchStatistics(counts[..., 0], torch.cat([shifts, spreads], 2)))
        return BaumWelchStatistics.concatenate(parts)

    def _moments(self, windows: Sequence[Tensor], n_squares: int) -> tuple[Tensor, ...]:
        """For N windows, each component's sums of 1 [N, C, 1], of the frames [N, C, D] and of their first squares."""
        frames = torch.cat(list(windows)).to(self.ubm.device, torch.float32)
        lengths = [len(window) for window in windows]
        responsibilities = self.ubm.responsibilities(self._coarse(frames)).split(lengths, 1)
        powers = torch.cat([frames.new_ones(len(frames), 1), frames, frames[:, :n_squares].square()], 1).split(lengths)
        sums = torch.stack([weights @ values for weights, values in zip(responsibilities, powers, strict=True)])
        return sums.tensor_split([1, 1 + frames.shape[1]], 2)

    def _gram_matrices(self) -> Tensor:
        loadings = self.loadings()
        if self._grams is None or self._grams[0] is not loadings:
            self._grams = (loadings, gram_matrices(loadings))
        return self._grams[1]


class SupervectorBackend(EmbeddingBackend):
    """A `Supervector` for each window of speech, compared by the cosine.

    window_frames: the most frames in a window.
    The other arguments are `Supervector`'s.
    """

    cohort_norm = "as"
    # They give only the mean that the cosine is centred on.
    max_training_pieces = 2000

    def __init__(
        self,
        estimator: GMM,
        n_blocks: int = 2,
        n_coarse: int = 8,
        n_spreads: int = 0,
        rank: int = 60,
        window_frames: int = 150,
        session_frames: int = 300,
        limit: float | None = None,
        **common: Any,
    ) -> None:
        check_range("window_frames", window_frames, 10, whole=True)
        encoder = Supervector(estimator, n_blocks, n_coarse, n_spreads, rank, session_frames, limit)
        super().__init__(encoder, piece_frames=window_frames, window_pieces=1, **common)

    @torch.no_grad()
    def encode_all(self, utterances: Sequence[Tensor]) -> list[Tensor]:
        """A short utterance alone would spend most of its time reading the loadings."""
        if not utterances:
            return []
        by_utterance = [self.windows(frames) for frames in utterances]
        embeddings = self.encoder.encode_each([window for windows in by_utterance for window in windows])
        return list(embeddings.float().cpu().split([len(windows) for windows in by_utterance]))
