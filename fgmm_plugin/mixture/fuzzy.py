"""The fuzzy estimators: each gives the Gaussian mixture's loop another distance or membership rule."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..errors import InputError, check_choice, check_range
from .estimators import GMM
from .fitted import State
from .memberships import Fuzzy, Nearest, Posterior, check_distances_are_positive
from .parameters import (
    Distance,
    Mixture,
    density_distance,
    euclidean_distance,
    gustafson_kessel_distance,
    unit_free_shift,
)
from .scoring import Bank
from .training import Rule
from .type2 import BANKS, check_uncertainty

# The fuzziness m and the noise cluster's distance are chosen on this many frames.
PROBE_FRAMES = 4096
MIN_M = 1.0001


def fuzziness(median_distance: float, tau: float) -> float:
    """m = 1 + tau / (the median distance to the nearest component), kept above 1 and at most 2."""
    return max(MIN_M, 1 + tau / max(median_distance, tau))


@dataclass(eq=False)
class FGMM(GMM):
    """The fuzzy Gaussian mixture of Tran, Le and Wagner (algorithm 3). It scores as a plain mixture.

    m: the degree of fuzziness; by default 1 + tau / (median distance to the nearest component) at the start.
    distance: "unit_free", or "paper" for (4.1) to the letter, which depends on the features' unit.
    membership: "fuzzy" for (3.4); "noise" adds a cluster that absorbs outliers, as far away as the
        `noise_quantile` of nearest distances at the start; "entropy" is a softmax at `temperature`.
    """

    m: float | None = None
    tau: float = 0.5
    distance: str = "unit_free"
    membership: str = "fuzzy"
    noise_quantile: float = 0.99
    temperature: float = 1.2

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("distance", self.distance, ("unit_free", "paper"))
        check_choice("membership", self.membership, ("fuzzy", "noise", "entropy"))
        check_range("tau", self.tau, 1e-3)
        check_range("noise_quantile", self.noise_quantile, 0.5, 1)
        check_range("temperature", self.temperature, 1e-3)
        if self.m is not None:
            check_range("m", self.m, MIN_M)

    @property
    def m_(self) -> float:
        """The degree of fuzziness that training used."""
        return float(self.state_["m"])

    def _default_variance_floor(self) -> float:
        return 0.01 if self.distance == "unit_free" else super()._default_variance_floor()

    def _distance(self) -> Callable[[Mixture], Distance]:
        shift = unit_free_shift(self.state_["variance_floor"]) if self.distance == "unit_free" else 0.0
        return partial(density_distance, shift=shift)

    def _nearest_distances(self, sample: Tensor) -> Tensor:
        bank = Bank(self._distance()(self.mixture_[None]), Nearest(), self.centre_, sample.dtype)
        return -bank.frame_scores(sample[:PROBE_FRAMES]).flatten().double()

    def _choose_constants(self, sample: Tensor) -> State:
        self._check_step(sample)
        nearest = self._nearest_distances(sample)
        m = self.m or fuzziness(float(nearest.median()), self.tau)
        return {"m": nearest.new_tensor(m), "noise": nearest.quantile(self.noise_quantile)}

    def _check_step(self, sample: Tensor) -> None:
        if self.distance == "paper" and self.membership != "entropy":
            check_distances_are_positive(self._nearest_distances(sample))

    def _collapse_cause(self) -> str | None:
        if self.membership == "entropy":
            return f"temperature={self.temperature:g} shares each frame too widely; lower it towards 1"
        return f"m={self.m_:.3g} shares each frame too widely; use a smaller m, or leave it unset"

    def training_rule(self) -> Rule:
        if self.membership == "entropy":
            return Rule(self._distance(), Posterior(self.temperature))
        noise = self.state_["noise"] if self.membership == "noise" else None
        return Rule(self._distance(), Fuzzy(self.state_["m"], noise))


@dataclass(eq=False)
class T2FGMM(FGMM):
    """A type-2 fuzzy mixture: a GMM (an FGMM if `fuzzy`) whose means or variances are intervals.

    uncertainty: "mean" for mean +- k sigma, k in [0, 3]; "variance" for k sigma to sigma / k, k in [0.3, 1].
    """

    uncertainty: str = "mean"
    k: float = 0.5
    fuzzy: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_uncertainty(self.uncertainty, self.k, self.covariance_type)
        plain = {field.name for field in fields(GMM)}
        fuzzy_settings = [field for field in fields(FGMM) if field.name not in plain]
        changed = [field.name for field in fuzzy_settings if getattr(self, field.name) != field.default]
        if changed and not self.fuzzy:
            raise InputError(f"the settings of an FGMM ({', '.join(changed)}) apply only with fuzzy=True")

    @property
    def m_(self) -> float:
        if not self.fuzzy:
            raise AttributeError("this T2FGMM is trained as a plain GMM, which has no m_; pass fuzzy=True")
        return super().m_

    def trainer(self) -> GMM:
        """The type-1 estimator that the intervals are put around: a plain GMM unless `fuzzy`."""
        kind = FGMM if self.fuzzy else GMM
        settings = {field.name: getattr(self, field.name) for field in fields(kind)}
        trainer = kind(**settings)
        trainer.state_ = getattr(self, "state_", {})
        return trainer

    def fit(self, frames: Any, y: Any = None, sample_weight: Any = None, **options: Any) -> "T2FGMM":
        """As `GMM.fit`. The uncertainty plays no part in training."""
        self.__post_init__()
        self.state_ = self.trainer().fit(frames, y, sample_weight, **options).state_
        return self

    def fit_each(self, sets: Iterable[Any], **options: Any) -> list["T2FGMM"]:
        """As `GMM.fit_each`."""
        self.__post_init__()
        return [self._with_state(trained.state_) for trained in self.trainer().fit_each(sets, **options)]

    def training_rule(self) -> Rule:
        return self.trainer().training_rule()

    def interval_bank(
        self, mixtures: Mixture, dtype: torch.dtype = torch.float32, k_scales: Tensor | None = None
    ) -> Bank:
        """Stacked mixtures like this one, ready to give both bounds.

        k_scales: for uncertain means, the fraction of k that each model's components have, [M, C].
        """
        check_uncertainty(self.uncertainty, self.k, self.covariance_type)
        k = self.k if k_scales is None else self.k * k_scales
        return BANKS[self.uncertainty](density_distance(mixtures), k, self.centre_, dtype)

    def score_bounds(self, frames: Any) -> Any:
        """Each frame's lower and upper log-likelihood, [T, 2]."""
        return self._score_frames(self.interval_bank, frames)

    def interval_length(self, frames: Any) -> Any:
        """Gayathri's (14): upper - lower, [T]. The longer, the less sure the model is of the frame."""
        bounds = self.score_bounds(frames)
        return bounds[:, 1] - bounds[:, 0]


@dataclass(eq=False)
class FCM(GMM):
    """Fuzzy c-means, or fuzzy VQ (algorithm 2). A frame's score is minus its term of J_m.

    The textbook m = 2 collapses the codebook in as many dimensions as cepstra have.

    norm: the matrix A of (3.3): "euclidean", or "diagonal", which divides by each feature's variance.
    """

    init_params: str = "kmeans"
    m: float = 1.1
    norm: str = "euclidean"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("m", self.m, MIN_M)
        check_choice("norm", self.norm, ("euclidean", "diagonal"))

    def _scale(self) -> Tensor | float:
        """The diagonal of A."""
        return 1 / self.state_["variance"] if self.norm == "diagonal" else 1.0

    def _tolerance(self) -> float:
        return self.tol * float((self.state_["variance"] * self._scale()).mean())

    def _collapse_cause(self) -> str | None:
        return f"m={self.m:g} shares each frame too widely; use a smaller m"

    def training_rule(self) -> Rule:
        return Rule(partial(euclidean_distance, scale=self._scale()), Fuzzy(self.m))

    def scoring_rule(self) -> Rule:
        return self.training_rule()


@dataclass(eq=False)
class GustafsonKessel(FCM):
    """Fuzzy c-means in which each cluster has the metric of its own fuzzy covariance, (3.6)-(3.8)."""

    covariance_type: str = "full"

    def _default_variance_floor(self) -> float:
        return 0.01

    def training_rule(self) -> Rule:
        return Rule(gustafson_kessel_distance, Fuzzy(self.m))
