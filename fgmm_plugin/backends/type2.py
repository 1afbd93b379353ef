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
        to k sqrt(relevance / (n + relevance)). The UBM's means are then certain.
    """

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
        self.k_grid = [k] if k is not None else list(k_grid) or [estimator.k]
        for value in self.k_grid:
            check_uncertainty(estimator.uncertainty, value, estimator.covariance_type)
        self.k: Tensor
        self.register_buffer("k", torch.tensor(self.k_grid[0], dtype=torch.float64))

    def enroll(self, speakers: Sequence[Tensor]) -> Tensor:
        models = super().enroll(speakers)
        if not self.k_from_counts:
            return models
        counts = self.ubm.estimator.statistics(speakers).sums[..., 0]
        return torch.cat([models, (self.relevance / (counts + self.relevance)).sqrt()], 1)

    def tune(self, loss: Callable[[], float]) -> None:
        def loss_at(k: float) -> float:
            self.k.fill_(k)
            return loss()

        if len(self.k_grid) > 1:
            self.k.fill_(min(self.k_grid, key=loss_at))

    def interval(self, utterance: Tensor, model: Tensor) -> tuple[float, float]:
        lower, upper = mean_scores(self.bank(model[None]), [utterance])[0, 1].tolist()
        return lower, upper

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"k": float(self.k)}

    def bank(self, models: Tensor) -> Bank:
        doubt = None
        if self.k_from_counts:
            models, doubt = models.to(self.ubm.device).tensor_split([-self.ubm.n_components], 1)
            doubt = torch.cat([torch.zeros_like(doubt[:1]), doubt])
        return self.ubm.estimator.set_params(k=float(self.k)).interval_bank(self.mixtures(models), doubt=doubt)
