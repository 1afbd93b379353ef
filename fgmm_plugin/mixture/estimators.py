"""The Gaussian mixture estimator, with scikit-learn's names. The fuzzy ones change its hooks."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError, check_choice, check_range
from ..runtime.parallel import SINGLE_PROCESS, ProcessGroup
from . import starts
from .memberships import Posterior
from .moments import Basis, Frames, as_tensor, chunks
from .parameters import Mixture, density_distance
from .scoring import Bank
from .statistics import Accumulator, Statistics, Survey, survey
from .training import Rule, count_distinct, iterate
from .updates import COVARIANCE_TYPES, Constraints, adapt

State = dict[str, Tensor]
COLLAPSED_BELOW = 0.75
# In standard deviations. Only outliers draw the mean this far from the heaviest component.
MAX_CENTRE_DISTANCE = 1000


class CollapseWarning(UserWarning):
    """Training ended with many components on top of each other."""


class ConvergenceWarning(UserWarning):
    """Training stopped at `max_iter` while the objective was still falling by `tol` or more."""


@dataclass(eq=False)
class GMM:
    """A Gaussian mixture trained by EM (algorithm 1).

    Frames are [T, D] arrays or tensors, or anything with a `shape` that can be sliced. Float64 frames are
    computed in float64 and others in float32; statistics are always summed in float64.

    init_params: "kmeans" (k-means++ seeds, refined), "k-means++", "random" (memberships) or "split".
    variance_floor: the least variance, as a fraction of each feature's variance in the training frames.
    device: where to compute; by default where the frames are.
    """

    n_components: int = 1
    covariance_type: str = "diag"
    max_iter: int = 100
    tol: float = 1e-3
    random_state: int | None = 0
    init_params: str = "kmeans"
    weights_init: Any = None
    means_init: Any = None
    precisions_init: Any = None
    variance_floor: float | None = None
    weight_floor: float = 1e-8
    device: str | None = None

    def __post_init__(self) -> None:
        check_range("n_components", self.n_components, 1, 65536, whole=True)
        check_range("max_iter", self.max_iter, 0, whole=True)
        check_range("tol", self.tol, 0)
        check_range("weight_floor", self.weight_floor, 1e-300, 1 / self.n_components)
        check_choice("covariance_type", self.covariance_type, COVARIANCE_TYPES)
        check_choice("init_params", self.init_params, starts.STARTS)
        if self.variance_floor is not None:
            check_range("variance_floor", self.variance_floor, 1e-300, 1)
        if self.random_state is not None:
            check_range("random_state", self.random_state, 0, 2**63 - 1, whole=True)

    # Hooks

    def _default_variance_floor(self) -> float:
        return 1e-6

    def _choose_constants(self, sample: Tensor) -> State:
        """Values that the rule needs, fixed once from the first mixture."""
        return {}

    def _check_step(self, sample: Tensor) -> None:
        """Raise if the current mixture makes the rule meaningless."""

    def _tolerance(self) -> float:
        return self.tol

    def _collapse_cause(self) -> str | None:
        slow = "random memberships start all components alike; raise max_iter or use init_params='kmeans'"
        return slow if self.init_params == "random" else None

    def training_rule(self) -> Rule:
        return Rule(density_distance, Posterior())

    def scoring_rule(self) -> Rule:
        return Rule(density_distance, Posterior())

    def trainer(self) -> "GMM":
        """The simplest estimator that trains the same mixture."""
        return self

    # Training

    def fit(
        self,
        frames: Any,
        y: None = None,
        *,
        processes: ProcessGroup = SINGLE_PROCESS,
        resume: State | None = None,
        on_iteration: Callable[[State], None] | None = None,
        warn_at_max_iter: bool = True,
    ) -> Self:
        """Train. `on_iteration` receives each `state_`, and any of them can be given back as `resume`."""
        self.__post_init__()
        frames = _checked(frames)
        if frames.shape[0] < self.n_components:
            raise InputError(f"{frames.shape[0]} frames are too few for n_components={self.n_components}")
        device = torch.device(self.device) if self.device else as_tensor(frames[:1]).device
        seed = self.random_state if self.random_state is not None else np.random.default_rng().integers(1 << 62)
        data = survey(frames, starts.sample_size(self.n_components), int(seed), device, processes)
        if resume:
            self.state_ = {name: tensor.to(device) for name, tensor in resume.items()}
        else:
            self._start(data, int(seed))
        basis = Basis.about(data.mean, self.constraints_.full)
        dtype = torch.float64 if data.outliers else None
        steps = iterate(frames, self.mixture_, self.training_rule(), self.constraints_, basis, processes, dtype)
        while self.n_iter_ < self.max_iter and not self.converged_:
            self._check_step(data.sample)
            mixture, objective = next(steps)
            self._set_mixture(mixture)
            self.state_["objective"] = torch.cat([self.state_["objective"], data.mean.new_tensor([objective])])
            if on_iteration:
                on_iteration(self.state_)
        if (cause := self._collapse_cause()) and self._collapsed():
            distinct = self._count_distinct()
            message = f"the {self.n_components} components collapsed onto {distinct}: {cause}"
            warnings.warn(message, CollapseWarning, stacklevel=2)
        if warn_at_max_iter and self.max_iter > 0 and not self.converged_:
            message = f"training stopped at max_iter={self.max_iter} before it converged; raise max_iter or tol"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def _start(self, data: Survey, seed: int) -> None:
        floor = (self.variance_floor or self._default_variance_floor()) * data.variance
        self.state_ = {"variance": data.variance, "variance_floor": floor, "objective": floor.new_empty(0)}
        given = self._given_start(data.mean)
        if len(given) == 3:
            mixture = Mixture(**given)
        elif data.outliers and self.n_components > 1 and not given:
            mixture = starts.start(self.init_params, self.n_components - 1, data, self.constraints_, seed)
            mixture = starts.with_outlier_component(mixture, data)
        else:
            mixture = starts.start(self.init_params, self.n_components, data, self.constraints_, seed)
        self._set_mixture(replace(mixture, **given))
        self.state_ |= self._choose_constants(data.sample)

    def _given_start(self, like: Tensor) -> State:
        c, d = self.n_components, len(like)
        layouts = {"diag": (c, d), "full": (c, d, d), "tied": (d, d), "spherical": (c,)}
        given = {}
        for name, shape in {"weights": (c,), "means": (c, d), "precisions": layouts[self.covariance_type]}.items():
            if (values := getattr(self, f"{name}_init")) is not None:
                given[name] = as_tensor(values).to(like, copy=True)
                if given[name].shape != shape or not given[name].isfinite().all():
                    raise InputError(f"{name}_init must be finite, of shape {shape}; got {tuple(given[name].shape)}")
        if "weights" in given and (given["weights"].min() < 0 or abs(given["weights"].sum() - 1) > 1e-4):
            raise InputError("weights_init must be non-negative and sum to 1")
        if "weights" in given:
            given["weights"].clamp_(min=self.weight_floor)
        if (precisions := given.pop("precisions", None)) is not None:
            full = self.constraints_.full
            if (torch.linalg.eigvalsh(precisions) if full else precisions).min() <= 0:
                raise InputError("precisions_init must be positive definite")
            inverse = precisions.inverse().expand(c, d, d) if full else 1 / precisions.view(c, -1).expand(c, d)
            given["covariances"] = inverse
        return given

    def _set_mixture(self, mixture: Mixture) -> None:
        self.state_ = self.state_ | {name: tensor.contiguous() for name, tensor in vars(mixture).items()}

    def _collapsed(self) -> bool:
        return self._count_distinct() < COLLAPSED_BELOW * self.n_components

    def _count_distinct(self) -> int:
        return count_distinct(self.mixture_, self.centre_, self.state_["variance"])

    # Adaptation

    def statistics(self, groups: Iterable[Frames]) -> Statistics:
        """Statistics [G, C, size] of each group of frames, under the memberships that training used."""
        rule, basis = self.training_rule(), Basis.about(self.centre_, self.mixture_.full)
        accumulators: dict[torch.dtype, Accumulator] = {}
        each = []
        for frames in groups:
            dtype = as_tensor(frames[:1]).dtype
            if dtype not in accumulators:
                accumulators[dtype] = Accumulator(rule.distance(self.mixture_), rule.membership, basis, dtype)
            each.append(accumulators[dtype](frames))
        return Statistics(torch.stack([s.sums for s in each]), torch.stack([s.cost for s in each]), basis)

    def adapt(self, frames: Any, relevance: float = 16.0, parts: str = "m") -> Self:
        """A copy, MAP-adapted to `frames`. `parts` is "m" (means), "mw", "mv" or "mwv" (weights, variances)."""
        check_adaptation(relevance, parts)
        statistics = self.statistics([self._checked_for_use(frames)])
        _check_finite(statistics.sums)
        adapted = replace(self)
        adapted.state_ = self.state_
        adapted._set_mixture(adapt(statistics, self.mixture_, self.constraints_, relevance, parts)[0])
        return adapted

    # Scoring

    def bank(self, mixtures: Mixture, dtype: torch.dtype = torch.float32) -> Bank:
        """Stacked mixtures like this one, ready to be scored together."""
        rule = self.scoring_rule()
        return Bank(rule.distance(mixtures), rule.membership, self.centre_, dtype)

    def score_samples(self, frames: Any) -> Any:
        """Each frame's log-likelihood (2.1), [T]: a tensor for a tensor, otherwise an array."""
        return self._score_frames(self.bank, frames)[:, 0]

    def score(self, frames: Any, y: None = None) -> float:
        return float(as_tensor(self.score_samples(frames)).double().mean())

    def predict_proba(self, frames: Any) -> Any:
        """Each frame's share of the training weight on each component, [T, C]."""
        checked = self._checked_for_use(frames)
        result = self.mixture_.weights.new_empty(checked.shape[0], len(self.mixture_.weights))
        for span, shares in self._shares(checked):
            result[span] = shares
        return _like(frames, result)

    def predict(self, frames: Any) -> Any:
        checked = self._checked_for_use(frames)
        labels = self.mixture_.weights.new_empty(checked.shape[0], dtype=torch.int64)
        for span, shares in self._shares(checked):
            labels[span] = shares.argmax(1)
        return _like(frames, labels)

    def _shares(self, frames: Frames) -> Iterator[tuple[slice, Tensor]]:
        rule = self.training_rule()
        bank = Bank(rule.distance(self.mixture_[None]), rule.membership, self.centre_, torch.float64)
        start = 0
        for chunk in chunks(frames, bank.chunk_length, bank.table.device):
            shares = rule.membership.weigh(bank.table[0] @ bank.basis.expand(chunk, bank.dtype))[0].T
            totals = shares.sum(1, keepdim=True)
            _check_finite(totals)
            yield slice(start, start + len(chunk)), shares / totals
            start += len(chunk)

    def _score_frames(self, make_bank: Callable[[Mixture, torch.dtype], Bank], frames: Any) -> Any:
        checked = self._checked_for_use(frames)
        dtype = as_tensor(checked[:1]).dtype
        scores = make_bank(self.mixture_[None], dtype).frame_scores(checked)[:, 0].T.to(dtype)
        _check_finite(scores)
        return _like(frames, scores)

    def _checked_for_use(self, frames: Any) -> Frames:
        checked, expected = _checked(frames), self.mixture_.means.shape[1]
        if checked.shape[1] != expected:
            raise InputError(f"the frames have {checked.shape[1]} features and the model has {expected}")
        return checked

    # What training found

    @property
    def mixture_(self) -> Mixture:
        if not hasattr(self, "state_"):
            raise AttributeError(f"this {type(self).__name__} is not fitted yet: call fit first")
        return Mixture(self.state_["weights"], self.state_["means"], self.state_["covariances"])

    @property
    def centre_(self) -> Tensor:
        """A point amid the frames, [D], about which distances are computed: their mean, unless outliers move it."""
        mixture = self.mixture_
        mean = mixture.centre
        heaviest = mixture.means[mixture.weights.argmax()]
        is_near = (mean - heaviest).square() < MAX_CENTRE_DISTANCE**2 * self.state_["variance"]
        return mean.where(is_near, heaviest)

    @property
    def constraints_(self) -> Constraints:
        return Constraints(self.covariance_type, self.state_["variance_floor"], self.weight_floor)

    @property
    def weights_(self) -> np.ndarray:
        return self.mixture_.weights.cpu().numpy()

    @property
    def means_(self) -> np.ndarray:
        return self.mixture_.means.cpu().numpy()

    @property
    def covariances_(self) -> np.ndarray:
        covariances = self.mixture_.covariances.cpu().numpy()
        return {"tied": covariances[0], "spherical": covariances[:, 0]}.get(self.covariance_type, covariances)

    @property
    def objective_history_(self) -> np.ndarray:
        """Per frame, before each update: minus the log-likelihood, or J_m. It never rises."""
        return self.state_["objective"].cpu().numpy()

    @property
    def n_iter_(self) -> int:
        return len(self.state_["objective"])

    @property
    def converged_(self) -> bool:
        gains = -np.diff(self.objective_history_)
        if not len(gains) or abs(gains[-1]) >= self._tolerance():
            return False
        # A random start sits near a saddle, where gains are small too, but growing.
        return self.init_params != "random" or (len(gains) > 1 and gains[-1] <= gains[-2] and not self._collapsed())

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **params: Any) -> Self:
        vars(self).update(replace(self, **params).get_params())
        return self


def check_adaptation(relevance: float, parts: str) -> None:
    check_range("relevance", relevance, 1e-6)
    check_choice("the parts to adapt", parts, ("m", "mw", "mv", "mwv"))


def _checked(frames: Any) -> Frames:
    if not hasattr(frames, "shape") or hasattr(frames, "columns"):
        try:
            frames = np.asarray(frames)
        except ValueError:
            raise InputError("frames must be a [frames, features] table; got frames of unequal lengths") from None
    if len(frames.shape) != 2 or 0 in frames.shape:
        raise InputError(f"frames must be a non-empty [frames, features] table; got shape {tuple(frames.shape)}")
    return frames


def _check_finite(values: Tensor) -> None:
    if not values.isfinite().all():
        raise InputError("the frames hold NaN or infinite values")


def _like(frames: Any, values: Tensor) -> Any:
    return values.to(frames.device) if isinstance(frames, Tensor) else values.cpu().numpy()
