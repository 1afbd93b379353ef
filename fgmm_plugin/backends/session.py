"""Inter-session variability modelling (Vogt and Sridharan, 2008): MAP models less what recordings change."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..errors import check_range
from ..mixture import GMM
from ..mixture.precision import full_precision
from ..mixture.product import product
from .contract import TrainingSet
from .mixture import BATCH, MixtureBackend
from .subspace import Offsets, gram, posterior, train_loadings, training_offsets

PIECE_FRAMES = 400
ITERATIONS = 5
# The relevance factor of the speaker means that the training pieces are centred on.
CENTRING_RELEVANCE = 4.0


@dataclass(frozen=True)
class Shifts:
    """Models' shifts of the UBM's means, in the three forms that scoring multiplies by."""

    flat: Tensor  # [C * D, M]
    squares: Tensor  # [C, M]
    along_sessions: Tensor  # [C, R * M]


class SessionBackend(MixtureBackend):
    """A recording's means are UBM + speaker's shift + loadings @ session factors.

    The loadings are learnt from how one background speaker's pieces differ, their `augment` copies included.
    A score is the test's statistics matched against the speaker's shift, in units of its spread for an
    impostor, with the session factors integrated out.

    Without background speakers there is nothing to learn them from, and this is a plain `MixtureBackend`.
    """

    loadings: Tensor
    grams: Tensor

    def __init__(self, estimator: GMM, rank: int = 30, relevance: float = 8.0, **options: Any) -> None:
        super().__init__(estimator, relevance=relevance, **options)
        check_range("the session rank", rank, 0, 1000, whole=True)
        self.rank = rank
        self.declare("loadings", "grams")

    @full_precision
    def fit(self, training: TrainingSet) -> None:
        super().fit(training)
        self.loadings = self.loadings.new_empty(0)
        if training.is_background and self.rank:
            offsets, speakers = training_offsets(self.ubm.estimator, training, PIECE_FRAMES)
            speakers = speakers.to(offsets.counts.device)
            within = offsets.less(_map_shifts(offsets.summed_by(speakers), CENTRING_RELEVANCE)[speakers])
            self.loadings = train_loadings(within, self.rank, ITERATIONS, self.ubm.template.random_state or 0)
            self.grams = gram(self.loadings)

    @full_precision
    def enroll(self, speakers: Sequence[Tensor]) -> Tensor:
        if not self.loadings.numel():
            return super().enroll(speakers)
        offsets, relevance = Offsets.of(self.ubm.estimator, speakers), self.relevance * len(self.enrol_under)
        # With the speaker's shift integrated out, a component tells of the session as if it had fewer frames.
        shares = relevance / (offsets.counts + relevance)
        factors, _ = posterior(
            Offsets(offsets.counts * shares, offsets.sums * shares[..., None]), self.loadings, self.grams
        )
        return _map_shifts(self._compensated(offsets, factors), relevance)

    @full_precision
    def prepare(self, models: Tensor) -> Any:
        if not self.loadings.numel():
            return super().prepare(models)
        models = models.to(self.loadings)
        along = (self.loadings.mT @ models.permute(1, 2, 0)).flatten(1)
        return Shifts(models.flatten(1).T.contiguous(), models.square().sum(2).T, along)

    def score(self, utterances: Sequence[Tensor], models: Any) -> Tensor:
        return self.score_each(utterances, [models])[0]

    @full_precision
    def score_each(self, utterances: Sequence[Tensor], sets: Sequence[Any]) -> list[Tensor]:
        if not self.loadings.numel():
            return [MixtureBackend.score(self, utterances, models) for models in sets]
        batches = (utterances[first : first + BATCH] for first in range(0, len(utterances), BATCH))
        scores = (list(self._match(Offsets.of(self.ubm.estimator, batch), sets)) for batch in batches)
        return [torch.cat(parts)[..., None] for parts in zip(*scores, strict=True)]

    def _match(self, offsets: Offsets, sets: Sequence[Shifts]) -> Iterator[Tensor]:
        factors, roots = posterior(offsets, self.loadings, self.grams)
        sums, lengths = self._compensated(offsets, factors).sums.flatten(1), offsets.counts.sum(1, keepdim=True)
        for shifts in sets:
            overlaps = product(offsets.counts, shifts.along_sessions).view(len(roots), self.rank, -1)
            explained = torch.linalg.solve_triangular(roots, overlaps, upper=False).square().sum(1)
            variances = (product(offsets.counts, shifts.squares) - explained).clamp_(min=1e-12)
            yield product(sums, shifts.flat) / (variances * lengths).sqrt()

    def _compensated(self, offsets: Offsets, factors: Tensor) -> Offsets:
        return offsets.less(product(factors, self.loadings.flatten(0, 1).T).view_as(offsets.sums))


def _map_shifts(offsets: Offsets, relevance: float) -> Tensor:
    return offsets.sums / (offsets.counts + relevance)[..., None]
