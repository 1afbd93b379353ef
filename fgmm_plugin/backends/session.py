"""Inter-session variability modelling (Vogt and Sridharan, 2008): MAP models less what recordings change."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..errors import check_range
from ..mixture import GMM
from ..mixture.precision import full_precision
from ..mixture.product import product
from .contract import Backend
from .mixture import MixtureBackend, batches
from .subspace import BaumWelchStatistics, factor_posterior, gram_matrices, train_loadings, training_statistics
from .training_set import TrainingSet
from .ubm import UBM

PIECE_FRAMES = 400
ITERATIONS = 5
# The relevance factor of the speaker means that the training pieces are centred on.
CENTRING_RELEVANCE = 4.0
MIN_SCORE_VARIANCE = 1e-12


@dataclass(frozen=True)
class PreparedShifts:
    """Speakers' shifts of the UBM's means, in the three forms that scoring multiplies by."""

    supervectors: Tensor  # [C * D, M]
    squared_norms: Tensor  # [C, M]
    along_sessions: Tensor  # [C, R * M]: each component's shift, projected on its loadings


@dataclass(frozen=True)
class SessionCompensation:
    """Enrolment and scoring where a recording's means are UBM + speaker's shift + loadings @ session factors."""

    ubm: UBM
    loadings: Tensor  # [C, D, R]
    grams: Tensor  # [C, R, R]
    relevance: float

    @full_precision
    def enroll(self, speakers: Sequence[Tensor]) -> Tensor:
        """Each speaker's frames [T, D] -> MAP shifts [M, C, D], less the session's part."""
        statistics = BaumWelchStatistics.of(self.ubm.estimator, speakers)
        # With the speaker's shift integrated out, a component tells of the session as if it had fewer frames.
        discounts = self.relevance / (statistics.occupancies + self.relevance)
        factors, _ = factor_posterior(statistics.weighted(discounts), self.loadings, self.grams)
        return statistics.without_factors(factors, self.loadings).map_shifts(self.relevance)

    @full_precision
    def prepare(self, models: Tensor) -> PreparedShifts:
        shifts = models.to(self.loadings)
        return PreparedShifts(
            supervectors=shifts.flatten(1).T.contiguous(),
            squared_norms=shifts.square().sum(2).T,
            along_sessions=(self.loadings.mT @ shifts.permute(1, 2, 0)).flatten(1),
        )

    @full_precision
    def score_each(self, utterances: Sequence[Tensor], sets: Sequence[PreparedShifts]) -> list[Tensor]:
        """For each set of models, [U, M, 1].

        A score is the test's compensated statistics matched against the speaker's shift. It is in units of its
        standard deviation for an impostor, and divided by the root of the number of frames.
        """
        scores: list[list[Tensor]] = [[] for _ in sets]
        for batch in batches(utterances):
            statistics = BaumWelchStatistics.of(self.ubm.estimator, batch)
            factors, cholesky = factor_posterior(statistics, self.loadings, self.grams)
            compensated = statistics.without_factors(factors, self.loadings).first_order.flatten(1)
            n_frames = statistics.occupancies.sum(1, keepdim=True)
            for set_scores, shifts in zip(scores, sets, strict=True):
                matches = product(compensated, shifts.supervectors)
                variances = self._impostor_variances(statistics.occupancies, cholesky, shifts)
                set_scores.append(matches / (variances * n_frames).sqrt())
        return [torch.cat(set_scores)[..., None] for set_scores in scores]

    def _impostor_variances(self, occupancies: Tensor, cholesky: Tensor, shifts: PreparedShifts) -> Tensor:
        """The variance of each match, [U, M]: that of an uncompensated one, less what session factors explain."""
        rank = self.loadings.shape[-1]
        uncompensated = product(occupancies, shifts.squared_norms)
        overlaps = product(occupancies, shifts.along_sessions).view(len(occupancies), rank, -1)
        explained = torch.linalg.solve_triangular(cholesky, overlaps, upper=False).square().sum(1)
        return (uncompensated - explained).clamp_(min=MIN_SCORE_VARIANCE)


class SessionBackend(Backend):
    """Learns how recordings of one speaker differ, and then enrols and scores by `SessionCompensation`.

    It learns from the pieces of each background speaker's speech, their `augment` copies included. Without
    background speakers, or with a `rank` of 0, the `MixtureBackend` that holds its UBM does the work instead.

    rank: the number of session factors.
    options: those of `MixtureBackend`.
    """

    is_compensated: Tensor  # whether `fit` learnt the loadings
    loadings: Tensor
    grams: Tensor

    def __init__(self, estimator: GMM, rank: int = 30, relevance: float = 8.0, **options: Any) -> None:
        plain = MixtureBackend(estimator, relevance=relevance, **options)
        super().__init__(plain.frontend, plain.augment, plain.enrol_under, plain.share)
        check_range("the session rank", rank, 0, 1000, whole=True)
        self.plain = plain
        self.rank = rank
        self.register_buffer("is_compensated", torch.tensor(False))
        self.declare("loadings", "grams")

    @property
    def ubm(self) -> UBM:
        return self.plain.ubm

    @property
    def min_rows(self) -> int:  # type: ignore[override]
        return self.plain.min_rows

    @property
    def method(self) -> SessionCompensation | MixtureBackend:
        """What enrols and scores."""
        if not self.is_compensated:
            return self.plain
        # Each enrolment condition repeats the same frames, so the prior must count that many times too.
        relevance = self.plain.relevance * len(self.enrol_under)
        return SessionCompensation(self.ubm, self.loadings, self.grams, relevance)

    def fit(self, training: TrainingSet) -> None:
        self.plain.fit(training)
        self.is_compensated.fill_(training.is_background and self.rank > 0)
        if self.is_compensated:
            pieces, speakers = training_statistics(self.ubm.estimator, training, PIECE_FRAMES)
            speaker_shifts = pieces.summed_by(speakers).map_shifts(CENTRING_RELEVANCE)
            within_speaker = pieces.recentred(speaker_shifts[speakers])
            self.loadings = train_loadings(within_speaker, self.rank, ITERATIONS, self.ubm.seed)
            self.grams = gram_matrices(self.loadings)

    def enroll(self, speakers: Sequence[Tensor]) -> Tensor:
        return self.method.enroll(speakers)

    def prepare(self, models: Tensor) -> Any:
        return self.method.prepare(models)

    def score(self, utterances: Sequence[Tensor], models: Any) -> Tensor:
        (scores,) = self.score_each(utterances, [models])
        return scores

    def score_each(self, utterances: Sequence[Tensor], sets: Sequence[Any]) -> list[Tensor]:
        return self.method.score_each(utterances, sets)

    def summary(self) -> dict[str, Any]:
        return self.plain.summary()
