"""A mixture or a codebook for each speaker, scored against a background model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..errors import InputError, check_choice, check_range
from ..mixture import GMM, Mixture
from ..mixture.precision import full_precision
from ..mixture.scoring import Bank, mean_scores
from ..mixture.statistics import Accumulator
from ..mixture.updates import adapt, check_adaptation, floor_for_scarce_frames
from .contract import Backend
from .training_set import TrainingSet
from .ubm import UBM

MIN_ADAPTATION_FRAMES = 20
# How many speakers' or utterances' statistics are held at once.
BATCH_SIZE = 64
PARAMETER_LETTERS = {"weights": "w", "means": "m", "covariances": "v"}


@dataclass(frozen=True)
class PreparedMixtures:
    bank: Bank  # the UBM first, then the speakers
    ubm: Bank | None = None  # the UBM alone, if it is to choose each frame's components


class MixtureBackend(Backend):
    """Scores are mean log-likelihood ratios a frame, speaker over UBM; for codebooks, differences in distortion.

    A model is a vector: those of the mixture's weights, means and covariances in which speakers differ, flattened.

    adapt: what MAP adapts from the UBM: "m" (means), "mw", "mv" or "mwv"; "none" trains each speaker afresh.
        "auto" is "m" with background speakers. Without, the UBM's components each belong to one speaker already,
        so speakers are trained afresh, with a variance floor that suits the amount of their speech; or, since fast
        scoring needs the UBM's components, with "mw".
    relevance: how many frames a component the UBM counts as in MAP adaptation.
    scoring: "exact"; "top", over the UBM's `top` best components for each frame; or "linear", which keeps
        the UBM's posteriors and so costs one dot product a trial.
    frames_per_component: see `UBM`.
    """

    has_background: Tensor  # whether the UBM was trained on other speakers than the enrolled ones
    speaker_variance_floor: Tensor  # [1]: what "auto" chose, if there was no background

    def __init__(
        self,
        estimator: GMM,
        adapt: str = "auto",
        relevance: float = 16.0,
        scoring: str = "exact",
        top: int = 5,
        frames_per_component: int = 0,
        **common: Any,
    ) -> None:
        super().__init__(**common)
        check_choice("adapt", adapt, ("auto", "m", "mw", "mv", "mwv", "none"))
        check_adaptation(relevance)
        check_choice("scoring", scoring, ("exact", "top", "linear"))
        check_range("top", top, 1, whole=True)
        if adapt == "none" and scoring != "exact":
            raise InputError(f"scoring={scoring!r} needs models that are adapted from the UBM, but adapt is 'none'")
        self.ubm = UBM(estimator, frames_per_component)
        self.adapt = adapt
        self.relevance = relevance
        self.scoring = scoring
        self.top = top
        self.register_buffer("has_background", torch.tensor(True))
        self.declare("speaker_variance_floor")

    @property
    def adaptation(self) -> str:
        """`adapt`, with "auto" settled by what `fit` saw."""
        if self.adapt != "auto":
            return self.adapt
        if self.has_background:
            return "m"
        if self.scoring == "exact":
            return "none"
        return "mw"  # fast scoring needs the speakers' components to be the UBM's

    @property
    def speaker_parameters(self) -> list[str]:
        """The fields of a `Mixture` that a model holds."""
        adaptation = self.adaptation
        if adaptation == "none":
            return list(PARAMETER_LETTERS)
        return [name for name, letter in PARAMETER_LETTERS.items() if letter in adaptation]

    @property
    def min_rows(self) -> int:  # type: ignore[override]
        if self.adaptation == "none":
            return max(MIN_ADAPTATION_FRAMES, self.ubm.n_components)
        return MIN_ADAPTATION_FRAMES

    def fit(self, training: TrainingSet) -> None:
        self.ubm.fit(training)
        self.has_background.fill_(training.is_background)
        if self.adapt == "auto" and not training.is_background:
            self.speaker_variance_floor = self.speaker_variance_floor.new_tensor([self._suitable_floor(training)])

    def enroll(self, speakers: Sequence[Tensor]) -> Tensor:
        make_mixtures = self._train_afresh if self.adaptation == "none" else self._adapt_ubm
        models = []
        for batch in batches(speakers):
            mixtures = make_mixtures(batch)
            parameters = [getattr(mixtures, name).flatten(1) for name in self.speaker_parameters]
            models.append(torch.cat(parameters, 1))
        return torch.cat(models)

    def prepare(self, models: Tensor) -> PreparedMixtures:
        if self.scoring != "top":
            return PreparedMixtures(self.bank(models))
        ubm = self.ubm.estimator
        return PreparedMixtures(self.bank(models), ubm.bank(ubm.mixture_[None]))

    def score(self, utterances: Sequence[Tensor], models: PreparedMixtures) -> Tensor:
        if self.scoring == "linear":
            return self._linear_scores(utterances, models.bank)
        scores = mean_scores(models.bank, utterances, models.ubm, min(self.top, self.ubm.n_components))
        ubm_scores = scores[:, :1]
        speaker_scores = scores[:, 1:]
        return speaker_scores - ubm_scores

    def summary(self) -> dict[str, Any]:
        return self.ubm.summary()

    def bank(self, models: Tensor) -> Bank:
        """The UBM, then each of the models [M, size], ready to score."""
        return self.ubm.estimator.bank(self.mixtures(models))

    def mixtures(self, models: Tensor) -> Mixture:
        """The UBM, then each of the models [M, size], stacked."""
        ubm = vars(self.ubm.estimator.mixture_)
        stacked = {name: parameter.expand(1 + len(models), *parameter.shape) for name, parameter in ubm.items()}
        names = self.speaker_parameters
        flattened = models.to(self.ubm.device).split([ubm[name].numel() for name in names], 1)
        for name, values in zip(names, flattened, strict=True):
            stacked[name] = torch.cat([ubm[name][None], values.view(-1, *ubm[name].shape)])
        return Mixture(**stacked)

    def _suitable_floor(self, training: TrainingSet) -> float:
        frames_per_component = training.frames.shape[0] / training.n_speakers / self.ubm.n_components
        floor = floor_for_scarce_frames(frames_per_component)
        return max(floor, self.ubm.template.variance_floor or 0)

    def _train_afresh(self, speakers: Sequence[Tensor]) -> Mixture:
        estimator = self.ubm.untrained()
        if self.adapt == "auto":
            estimator.variance_floor = float(self.speaker_variance_floor)
        return Mixture.stack([model.mixture_ for model in estimator.fit_each(speakers, warn_at_max_iter=False)])

    def _adapt_ubm(self, speakers: Sequence[Tensor]) -> Mixture:
        ubm = self.ubm.estimator
        return adapt(ubm.statistics(speakers), ubm.mixture_, ubm.constraints_, self.relevance, self.adaptation)

    @full_precision
    def _linear_scores(self, utterances: Sequence[Tensor], bank: Bank) -> Tensor:
        """With the UBM's posteriors fixed, the log-likelihood ratio is linear in the utterance's statistics."""
        ubm = self.ubm.estimator
        rule = ubm.scoring_rule()
        accumulate = Accumulator(rule.distance(ubm.mixture_), rule.membership, bank.basis, bank.dtype)
        # The UBM's distance less each speaker's, as coefficients of the moments.
        coefficients = (bank.table[0] - bank.table[1:]).flatten(1) / rule.membership.scale
        scores = []
        for batch in batches(utterances):
            mean_statistics = torch.stack([accumulate(frames).sums.flatten() / len(frames) for frames in batch])
            scores.append(mean_statistics.to(coefficients) @ coefficients.T)
        return torch.cat(scores).double()[..., None]


def batches(utterances: Sequence[Tensor]) -> Iterator[Sequence[Tensor]]:
    for first in range(0, len(utterances), BATCH_SIZE):
        yield utterances[first : first + BATCH_SIZE]
