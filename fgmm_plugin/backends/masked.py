"""The type-2 back-end whose uncertainty follows the evidence: each log-mel cell has an interval of its own."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torchaudio.functional import create_dct

from ..errors import InputError, check_range
from ..frontend.intervals import IntervalBands
from ..mixture import T2FGMM
from ..mixture.intervals import Cells, IntervalMixture
from ..mixture.precision import full_precision
from ..mixture.product import product
from ..mixture.threads import map_in_threads, own_threads
from .contract import Backend
from .mixture import MIN_ADAPTATION_FRAMES, batches
from .training_set import TrainingSet
from .ubm import UBM

UPPER = 1  # the index of that bound
# Neighbouring frames say much the same, so the UBM is trained on a spread of no more than this many a component.
MAX_FRAMES_PER_COMPONENT = 400
CORRELATION_FRAMES = 20_000
# Added to the diagonal of the bands' correlations before they are inverted.
CORRELATION_RIDGE = 2.0
# A channel is a gain and this many cosines over the bands, less one.
CHANNEL_TERMS = 12
NEPERS_PER_DB = math.log(10) / 10
# A test's cells of one component and band come from few sounds, so past this count more of them add little.
SATURATION_COUNT = 1.0
MIN_SCORE_VARIANCE = 1e-12


@dataclass(frozen=True)
class PreparedShifts:
    """Speakers' shifts of the UBM's means, and their squares, each [M, C * D]."""

    shifts: Tensor
    squares: Tensor


class MaskedBackend(Backend):
    """Enrols and scores on what a recording's noise and band leave known. docs/masked.md has the method.

    A model is the MAP shift of the UBM's means, [C, D], in standard deviations. A score is the slope of the test's
    lower or upper log-likelihood along that shift, normalised over the cells that the test and the model both have.

    estimator: a diagonal mixture with uncertain means. Its k widens every cell's interval.
    relevance: how many frames a component the UBM counts as in MAP adaptation.
    top: among how many components a frame is shared.
    temperature: divides log memberships before that. Neighbouring bands are far from independent, so it is above 1.
    channel_db: the prior spread of a recording's gain and tilt, which are estimated and removed; 0 leaves them in.
    frames_per_component: see `UBM`.
    """

    min_rows = MIN_ADAPTATION_FRAMES
    correlations: Tensor  # [D, D]: of the bands, within a component

    def __init__(
        self,
        estimator: T2FGMM,
        relevance: float = 16.0,
        top: int = 8,
        temperature: float = 4.0,
        channel_db: float = 0.3,
        frames_per_component: int = 100,
        **common: Any,
    ) -> None:
        super().__init__(**common)
        if not isinstance(self.frontend, IntervalBands):
            raise InputError("MaskedBackend needs cells with intervals: its frontend must be an IntervalBands")
        if not isinstance(estimator, T2FGMM) or estimator.uncertainty != "mean":
            raise InputError("MaskedBackend needs a T2FGMM with uncertain means as its estimator")
        check_range("relevance", relevance, 1e-6)
        check_range("top", top, 1, whole=True)
        check_range("temperature", temperature, 1e-3)
        check_range("channel_db", channel_db, 0, 100)
        self.allows_missing_bands = self.frontend.intervals
        self.ubm = UBM(estimator, frames_per_component)
        self.relevance = relevance
        self.top = top
        self.temperature = temperature
        self.channel_db = channel_db
        self.declare("correlations")

    def fit(self, training: TrainingSet) -> None:
        """The UBM is trained on the cells' estimates, as points."""
        step = math.ceil(training.frames.shape[0] / (MAX_FRAMES_PER_COMPONENT * self.ubm.template.n_components))
        estimates = [
            Cells.of(frames).estimates[::step].clone() if len(frames) else frames for frames in training.utterances
        ]
        points = replace(training, utterances=estimates)
        self.ubm.fit(points)
        self.correlations = self._band_correlations(points.frames[:: 1 + points.frames.shape[0] // CORRELATION_FRAMES])

    @full_precision
    def enroll(self, speakers: Sequence[Tensor]) -> Tensor:
        ubm = self._interval_ubm()
        with own_threads(self.ubm.device):
            return torch.stack(list(map_in_threads(partial(self._shifts, ubm), speakers)))

    def prepare(self, models: Tensor) -> PreparedShifts:
        shifts = models.to(self.correlations).flatten(1)
        return PreparedShifts(shifts, shifts.square())

    def score(self, utterances: Sequence[Tensor], models: PreparedShifts) -> Tensor:
        (scores,) = self.score_each(utterances, [models])
        return scores

    @full_precision
    def score_each(self, utterances: Sequence[Tensor], sets: Sequence[PreparedShifts]) -> list[Tensor]:
        ubm = self._interval_ubm()
        scores: list[list[Tensor]] = [[] for _ in sets]
        for batch in batches(utterances):
            with own_threads(self.ubm.device):
                evidence = list(map_in_threads(partial(self._evidence, ubm), batch))
            slopes = torch.cat([slopes for slopes, _ in evidence])
            weights = torch.cat([weights for _, weights in evidence])
            for set_scores, models in zip(scores, sets, strict=True):
                variances = product(weights, models.squares.T).clamp_(min=MIN_SCORE_VARIANCE)
                set_scores.append(product(slopes, models.shifts.T) / variances.sqrt())
        return [torch.cat(set_scores).unflatten(0, (-1, 2)).mT.double() for set_scores in scores]

    def interval(self, utterance: Tensor, model: Tensor) -> tuple[float, float]:
        """The mean log-likelihood of any speech within the cells' intervals lies between these."""
        ubm = self.ubm.estimator.mixture_
        speaker = replace(ubm, means=ubm.means + model.to(ubm.means) * ubm.variances.sqrt())
        lower, upper = IntervalMixture(speaker, self.ubm.estimator.k).mean_bounds(utterance).tolist()
        return lower, upper

    def as_cepstra(self, frames: Tensor) -> Tensor:
        estimates = Cells.of(frames).estimates
        n_bands = estimates.shape[1]
        return estimates @ create_dct(n_bands, n_bands, "ortho")[:, 1:]

    def summary(self) -> dict[str, Any]:
        return self.ubm.summary()

    def _interval_ubm(self) -> IntervalMixture:
        estimator = self.ubm.estimator
        return IntervalMixture(estimator.mixture_, estimator.k)

    @full_precision
    def _band_correlations(self, frames: Tensor) -> Tensor:
        """[D, D], of the frames' [T, D] offsets from their nearest means."""
        ubm = self._interval_ubm()
        frames = frames.to(ubm.means)
        nearest = self.ubm.estimator.predict(frames)
        offsets = (frames - ubm.means[nearest]) / ubm.deviations[nearest]
        unit_columns = torch.nn.functional.normalize(offsets, dim=0)
        return unit_columns.T @ unit_columns

    def _channel(self, ubm: IntervalMixture, counts: Tensor, residuals: Tensor) -> Tensor:
        """The smooth frequency response that best explains the residuals [..., C, D], as a shift of the means."""
        n_bands = counts.shape[-1]
        orders = torch.arange(CHANNEL_TERMS).to(counts)[:, None]
        positions = (torch.arange(n_bands).to(counts) + 0.5) / n_bands
        curves = self.channel_db * NEPERS_PER_DB * torch.cos(math.pi * orders * positions) / orders.clamp(min=1)

        band_precisions = (counts / ubm.deviations.square()).sum(-2, keepdim=True)
        band_residuals = (residuals / ubm.deviations).sum(-2, keepdim=True)
        precision = torch.eye(CHANNEL_TERMS).to(counts) + (curves * band_precisions) @ curves.T
        factors = torch.linalg.solve(precision, curves @ band_residuals.mT)
        return factors.mT @ curves / ubm.deviations

    def _shifts(self, ubm: IntervalMixture, frames: Tensor) -> Tensor:
        """A speaker's model, [C, D]."""
        statistics = ubm.statistics(frames, self.top, self.temperature)
        counts = statistics.counts[UPPER]
        residuals = statistics.residuals[UPPER]
        # With the speaker's shift integrated out, a cell tells of the channel as if it had fewer frames.
        discounts = self.relevance / (counts + self.relevance)
        channel = self._channel(ubm, discounts * counts, discounts * residuals)
        return (residuals - counts * channel) / (counts + self.relevance)

    def _evidence(self, ubm: IntervalMixture, frames: Tensor) -> tuple[Tensor, Tensor]:
        """For each bound, a test's slopes and how far each of them counts, from 0 to 1. Both are [2, C * D]."""
        statistics = ubm.statistics(frames, self.top, self.temperature)
        counts = statistics.counts
        residuals = statistics.residuals - counts * self._channel(ubm, counts, statistics.residuals)

        # What neighbouring bands have in common must not count once for each. Only the bands that were heard take part.
        is_heard = counts.sum((0, 1)) > 0
        correlations = self.correlations * is_heard.outer(is_heard)
        ridge = CORRELATION_RIDGE * torch.eye(len(is_heard)).to(counts)
        decorrelated = residuals @ torch.linalg.inv(correlations + ridge)

        slopes = (decorrelated / (counts + SATURATION_COUNT).sqrt()).flatten(1)
        weights = (counts / (counts + SATURATION_COUNT)).flatten(1)
        spreads = (slopes.square().sum(1, keepdim=True) / weights.sum(1, keepdim=True).clamp(min=1)).sqrt()
        return slopes / spreads.clamp(min=MIN_SCORE_VARIANCE), weights
