"""The type-2 back-end: an interval for each score."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..errors import InputError
from ..mixture import T2FGMM
from ..mixture.scoring import Bank, mean_scores
from ..mixture.type2 import check_uncertainty
from .mixture import MixtureBackend


class Type2Backend(MixtureBackend):
    """Scores are the lower and the upper bound, each speaker minus UBM, for the GLM to weigh.

    k_grid: values of k to try on development trials, unless `k` is given. With neither, k is the estimator's.
    k_from_counts: a mean's uncertainty shrinks with the n enrolment frames behind it, as its standard error does:
        to k sqrt(relevance / (n + relevance)). The UBM's means are then certain, and a model ends with that
        root for each component.
    """

    k: Tensor

    def __init__(
        self,
        estimator: T2FGMM,
        k: float | None = None,
        k_grid: Sequence[float] = (),
        k_from_counts: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(estimator, **options)
        if self.scoring == "linear":
            raise InputError("type-2 bounds have no linear scoring; use scoring 'exact' or 'top'")
        if k_from_counts and estimator.uncertainty != "mean":
            raise InputError("k_from_counts is for uncertain means")
        self.k_from_counts = k_from_counts
        if k is not None:
            self.k_grid = [k]
        elif len(k_grid) > 0:
            self.k_grid = list(k_grid)
        else:
            self.k_grid = [estimator.k]
        for value in self.k_grid:
            check_uncertainty(estimator.uncertainty, value, estimator.covariance_type)
        self.register_buffer("k", torch.tensor(self.k_grid[0], dtype=torch.float64))

    def enroll(self, speakers: Sequence[Tensor]) -> Tensor:
        models = super().enroll(speakers)
        if not self.k_from_counts:
            return models
        occupancies = self.ubm.estimator.statistics(speakers).occupancies
        k_scales = (self.relevance / (occupancies + self.relevance)).sqrt()
        return torch.cat([models, k_scales], 1)

    def tune(self, loss: Callable[[], float]) -> None:
        def loss_at(k: float) -> float:
            self.k.fill_(k)
            return loss()

        if len(self.k_grid) > 1:
            best_k = min(self.k_grid, key=loss_at)
            self.k.fill_(best_k)

    def interval(self, utterance: Tensor, model: Tensor) -> tuple[float, float]:
        _ubm_bounds, speaker_bounds = mean_scores(self.bank(model[None]), [utterance])[0]
        lower, upper = speaker_bounds.tolist()
        return lower, upper

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"k": float(self.k)}

    def bank(self, models: Tensor) -> Bank:
        estimator = self.ubm.estimator.set_params(k=float(self.k))
        if not self.k_from_counts:
            return estimator.interval_bank(self.mixtures(models))
        parameters, speaker_scales = models.to(self.ubm.device).tensor_split([-self.ubm.n_components], 1)
        ubm_scales = torch.zeros_like(speaker_scales[:1])
        return estimator.interval_bank(self.mixtures(parameters), k_scales=torch.cat([ubm_scales, speaker_scales]))
