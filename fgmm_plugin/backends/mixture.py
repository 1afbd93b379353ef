"""A mixture or a codebook for each speaker, scored against a background model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..errors import InputError, check_choice, check_range
from ..mixture import GMM, Mixture
from ..mixture.estimators import check_adaptation
from ..mixture.precision import full_precision
from ..mixture.scoring import Bank, mean_scores
from ..mixture.statistics import Accumulator
from ..mixture.updates import adapt
from .contract import Backend, TrainingSet
from .ubm import UBM

MIN_ADAPTATION_FRAMES = 20
BATCH = 64
# With n frames a component, a speaker's own variances are floored at (FLOOR_FRAMES / n)^2.
FLOOR_FRAMES, MAX_FLOOR = 8.0, 0.35


@dataclass(frozen=True)
class Prepared:
    bank: Bank  # the UBM first, then the speakers
    guide: Bank | None = None


class MixtureBackend(Backend):
    """Scores are mean log-likelihood ratios a frame, speaker over UBM; for codebooks, differences in distortion.

    adapt: what MAP adapts from the UBM: "m" (means), "mw", "mv" or "mwv"; "none" trains each speaker afresh.
        "auto" is "m" with background speakers. Without, the UBM's components each belong to one speaker already,
        so speakers are trained afresh, with a variance floor that suits the amount of their speech.
    scoring: "exact"; "top", over the UBM's `top` best components for each frame; or "linear", which keeps
        the UBM's posteriors and so costs one dot product a trial.
    frames_per_component: see `UBM`.
    """

    own_floor: Tensor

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
        check_adaptation(relevance, "m")
        check_choice("scoring", scoring, ("exact", "top", "linear"))
        check_range("top", top, 1, whole=True)
        if adapt == "none" and scoring != "exact":
            raise InputError(f"scoring={scoring!r} needs models that are adapted from the UBM, but adapt is 'none'")
        self.ubm = UBM(estimator, frames_per_component)
        self.adapt, self.relevance, self.scoring = adapt, relevance, scoring
        self.top = top
        self.declare("own_floor")

    @property
    def parts(self) -> str:
        """`adapt`, with "auto" settled by what `fit` saw."""
        if self.adapt != "auto":
            return self.adapt
        return "m" if not self.own_floor.numel() else "none" if self.scoring == "exact" else "mw"

    @property
    def own(self) -> list[str]:
        """A model holds only the parameters in which speakers differ."""
        letters = {"weights": "w", "means": "m", "covariances": "v"}
        return [name for name, letter in letters.items() if self.parts == "none" or letter in self.parts]

    @property
    def min_rows(self) -> int:  # type: ignore[override]
        return max(MIN_ADAPTATION_FRAMES, self.ubm.n_components if self.parts == "none" else 0)

    def fit(self, training: TrainingSet) -> None:
        self.ubm.fit(training)
        self.own_floor = self.own_floor.new_empty(0)
        if self.adapt == "auto" and not training.is_background:
            estimator = self.ubm.estimator
            per_component = training.frames.shape[0] / len(set(training.speakers)) / estimator.n_components
            floor = max(min((FLOOR_FRAMES / per_component) ** 2, MAX_FLOOR), estimator.variance_floor or 0)
            self.own_floor = self.own_floor.new_tensor([floor])

    def enroll(self, speakers: Sequence[Tensor]) -> Tensor:
        ubm, models = self.ubm.estimator, []
        for first in range(0, len(speakers), BATCH):
            batch = speakers[first : first + BATCH]
            if self.parts == "none":
                fresh = self.ubm.untrained()
                fresh.variance_floor = float(self.own_floor) if self.own_floor.numel() else fresh.variance_floor
                mixtures = Mixture.stack([fresh.fit(frames, warn_at_max_iter=False).mixture_ for frames in batch])
            else:
                mixtures = adapt(ubm.statistics(batch), ubm.mixture_, ubm.constraints_, self.relevance, self.parts)
            models.append(torch.cat([getattr(mixtures, name).flatten(1) for name in self.own], 1))
        return torch.cat(models)

    def mixtures(self, models: Tensor) -> Mixture:
        """The UBM, then each model, stacked."""
        ubm = vars(self.ubm.estimator.mixture_)
        stacked = {name: tensor.expand(1 + len(models), *tensor.shape) for name, tensor in ubm.items()}
        parts = models.to(self.ubm.device).split([ubm[name].numel() for name in self.own], 1)
        for name, part in zip(self.own, parts, strict=True):
            stacked[name] = torch.cat([ubm[name][None], part.view(-1, *ubm[name].shape)])
        return Mixture(**stacked)

    def prepare(self, models: Tensor) -> Prepared:
        ubm = self.ubm.estimator
        return Prepared(self.bank(models), ubm.bank(ubm.mixture_[None]) if self.scoring == "top" else None)

    def score(self, utterances: Sequence[Tensor], models: Prepared) -> Tensor:
        if self.scoring == "linear":
            return self._linear_scores(utterances, models.bank)
        scores = mean_scores(
            models.bank, utterances, models.guide, min(self.top, self.ubm.n_components) if models.guide else 0
        )
        return scores[:, 1:] - scores[:, :1]

    def summary(self) -> dict[str, Any]:
        return self.ubm.summary()

    def bank(self, models: Tensor) -> Bank:
        return self.ubm.estimator.bank(self.mixtures(models))

    @full_precision
    def _linear_scores(self, utterances: Sequence[Tensor], bank: Bank) -> Tensor:
        """With the posteriors fixed, the log-likelihood ratio is linear in the utterance's statistics."""
        ubm = self.ubm.estimator
        rule = ubm.scoring_rule()
        accumulate = Accumulator(rule.distance(ubm.mixture_), rule.membership, bank.basis, bank.dtype)
        gains = (bank.table[0] - bank.table[1:]).flatten(1) / rule.membership.scale
        batches = (utterances[first : first + BATCH] for first in range(0, len(utterances), BATCH))
        means = (
            torch.stack([accumulate(frames).sums.flatten() / len(frames) for frames in batch]) for batch in batches
        )
        return torch.cat([batch.to(gains) @ gains.T for batch in means]).double()[..., None]
