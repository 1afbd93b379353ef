"""The Gaussian mixture estimator, with scikit-learn's names. The fuzzy ones change its hooks."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError, check_choice, check_range
from . import initialisation
from .frames import Frames, as_frames, as_tensor, check_finite, chunks, working_dtype
from .memberships import Posterior
from .moments import Basis
from .parameters import Mixture, density_distance
from .precision import full_precision
from .processes import ONE_PROCESS, Processes
from .scoring import Bank
from .statistics import Accumulator, Statistics
from .summary import DataSummary, summarise
from .training import Rule, count_distinct, iterate
from .updates import COVARIANCE_TYPES, Constraints, adapt, check_adaptation

# All that training has found so far: the mixture, the data's variance and its floor, the objective's history,
# and any constants of the membership rule.
State = dict[str, Tensor]
# A mixture has collapsed if less than this fraction of its components are distinct.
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

    tol: training stops when an iteration lowers the objective by less than this, per frame.
    init_params: "kmeans" (k-means++ seeds, refined), "k-means++", "random" (memberships) or "split".
    weights_init, means_init, precisions_init: take the place of what `init_params` finds, as in scikit-learn.
    variance_floor: the least variance, as a fraction of each feature's variance in the training frames.
        Gross outliers are left out of that variance, and start with a component of their own.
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
        check_choice("init_params", self.init_params, initialisation.METHODS)
        if self.variance_floor is not None:
            check_range("variance_floor", self.variance_floor, 1e-300, 1)
        if self.random_state is not None:
            check_range("random_state", self.random_state, 0, 2**63 - 1, whole=True)

    # Hooks for subclasses

    def training_rule(self) -> Rule:
        """The distance and the memberships that training and adaptation use."""
        return Rule(density_distance, Posterior())

    def scoring_rule(self) -> Rule:
        """The rule whose cost, negated, is a frame's score."""
        return Rule(density_distance, Posterior())

    def trainer(self) -> "GMM":
        """The simplest estimator that trains the same mixture."""
        return self

    def _default_variance_floor(self) -> float:
        return 1e-6

    def _choose_constants(self, sample: Tensor) -> State:
        """Values that the rule needs, fixed once from the first mixture and a sample of frames [N, D]."""
        return {}

    def _check_step(self, sample: Tensor) -> None:
        """Raise if the current mixture makes the rule meaningless."""

    def _tolerance(self) -> float:
        """`tol` in the objective's unit."""
        return self.tol

    def _collapse_cause(self) -> str | None:
        """What to blame if the components collapse; None if these settings give no reason to look."""
        if self.init_params == "random":
            return "random memberships start all components alike; raise max_iter or use init_params='kmeans'"
        return None

    # Training

    @full_precision
    def fit(
        self,
        frames: Any,
        y: None = None,
        *,
        processes: Processes = ONE_PROCESS,
        resume: State | None = None,
        on_iteration: Callable[[State], None] | None = None,
        warn_at_max_iter: bool = True,
    ) -> Self:
        """Train on frames [T, D].

        processes: a group that divides the work. Each of them must make this call, with the same frames.
        on_iteration: receives each iteration's `state_`. Any of them can be given back as `resume`.
        warn_at_max_iter: False if stopping before convergence is intended.
        """
        self.__post_init__()
        frames = as_frames(frames)
        if frames.shape[0] < self.n_components:
            raise InputError(f"{frames.shape[0]} frames are too few for n_components={self.n_components}")
        device = torch.device(self.device) if self.device else as_tensor(frames[:1]).device
        seed = self._seed()
        data = summarise(frames, initialisation.sample_size(self.n_components), seed, device, processes)
        if resume:
            self.state_ = {name: tensor.to(device) for name, tensor in resume.items()}
        else:
            self._initialise(data, seed)

        constraints = replace(self.constraints_, has_outliers=data.outliers is not None)
        basis = Basis.about(data.mean, constraints.full)
        # In float32, the square of an outlier can overflow, or outweigh the least responsibility.
        dtype = torch.float64 if data.outliers else working_dtype(frames)
        steps = iterate(frames, self.mixture_, self.training_rule(), constraints, basis, processes, dtype)
        while self.n_iter_ < self.max_iter and not self.converged_:
            self._check_step(data.sample)
            mixture, objective = next(steps)
            self._set_mixture(mixture)
            self._record_objective(objective)
            if on_iteration:
                on_iteration(self.state_)

        self._warn_of_collapse()
        if warn_at_max_iter and self.max_iter > 0 and not self.converged_:
            message = f"training stopped at max_iter={self.max_iter} before it converged; raise max_iter or tol"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return self

    def _seed(self) -> int:
        if self.random_state is None:
            return int(np.random.default_rng().integers(1 << 62))
        return int(self.random_state)

    def _initialise(self, data: DataSummary, seed: int) -> None:
        floor = (self.variance_floor or self._default_variance_floor()) * data.variance
        self.state_ = {"variance": data.variance, "variance_floor": floor, "objective": floor.new_empty(0)}
        self._set_mixture(self._first_mixture(data, seed))
        self.state_ |= self._choose_constants(data.sample)

    def _first_mixture(self, data: DataSummary, seed: int) -> Mixture:
        given = self._given_parameters(like=data.mean)
        if given.keys() == {"weights", "means", "covariances"}:
            return Mixture(**given)
        if data.outliers and self.n_components > 1 and not given:
            mixture = initialisation.initialise(self.init_params, self.n_components - 1, data, self.constraints_, seed)
            return initialisation.add_outlier_component(mixture, data)
        mixture = initialisation.initialise(self.init_params, self.n_components, data, self.constraints_, seed)
        return replace(mixture, **given)

    def _given_parameters(self, like: Tensor) -> State:
        """The `*_init` settings as fields of a `Mixture`, with the type and device of `like` [D]."""
        given = {}
        if self.weights_init is not None:
            weights = _initial_value("weights_init", self.weights_init, (self.n_components,), like)
            if weights.min() < 0 or abs(weights.sum() - 1) > 1e-4:
                raise InputError("weights_init must be non-negative and sum to 1")
            given["weights"] = weights.clamp(min=self.weight_floor)
        if self.means_init is not None:
            given["means"] = _initial_value("means_init", self.means_init, (self.n_components, len(like)), like)
        if self.precisions_init is not None:
            given["covariances"] = self._given_covariances(like)
        return given

    def _given_covariances(self, like: Tensor) -> Tensor:
        diagonals = (self.n_components, len(like))
        matrices = (*diagonals, len(like))
        shapes = {"diag": diagonals, "spherical": diagonals[:1], "full": matrices, "tied": matrices[1:]}
        precisions = _initial_value("precisions_init", self.precisions_init, shapes[self.covariance_type], like)
        eigenvalues = torch.linalg.eigvalsh(precisions) if self.constraints_.full else precisions
        if eigenvalues.min() <= 0:
            raise InputError("precisions_init must be positive definite")
        if self.constraints_.full:
            return precisions.inverse().expand(matrices)
        return 1 / precisions.view(self.n_components, -1).expand(diagonals)

    def _set_mixture(self, mixture: Mixture) -> None:
        # A new dict, since the old one may be a caller's checkpoint or another estimator's state.
        self.state_ = self.state_ | {name: tensor.contiguous() for name, tensor in vars(mixture).items()}

    def _record_objective(self, objective: float) -> None:
        history = self.state_["objective"]
        self.state_["objective"] = torch.cat([history, history.new_tensor([objective])])

    def _count_distinct(self) -> int:
        return count_distinct(self.mixture_, self.centre_, self.state_["variance"])

    def _has_collapsed(self) -> bool:
        return self._count_distinct() < COLLAPSED_BELOW * self.n_components

    def _warn_of_collapse(self) -> None:
        cause = self._collapse_cause()
        if cause and self._has_collapsed():
            message = f"the {self.n_components} components collapsed onto {self._count_distinct()}: {cause}"
            warnings.warn(message, CollapseWarning, stacklevel=4)

    # Adaptation

    @full_precision
    def statistics(self, utterances: Iterable[Frames]) -> Statistics:
        """Stacked statistics [U, C, size] of utterances [T, D], under the memberships that training used."""
        rule = self.training_rule()
        basis = Basis.about(self.centre_, self.mixture_.full)
        accumulators: dict[torch.dtype, Accumulator] = {}
        statistics = []
        for frames in utterances:
            dtype = working_dtype(frames)
            if dtype not in accumulators:
                accumulators[dtype] = Accumulator(rule.distance(self.mixture_), rule.membership, basis, dtype)
            statistics.append(accumulators[dtype](frames))
        return Statistics.stack(statistics)

    def adapt(self, frames: Any, relevance: float = 16.0, parts: str = "m") -> Self:
        """A copy, MAP-adapted to frames [T, D]. `parts` is "m" (means), "mw", "mv" or "mwv" (weights, variances)."""
        check_adaptation(relevance, parts)
        statistics = self.statistics([self._matching_frames(frames)])
        check_finite(statistics.sums)
        mixtures = adapt(statistics, self.mixture_, self.constraints_, relevance, parts)
        adapted = replace(self)
        adapted.state_ = self.state_
        adapted._set_mixture(mixtures[0])
        return adapted

    # Scoring. Frames are [T, D]; a tensor gives a tensor, and anything else an array.

    def bank(self, mixtures: Mixture, dtype: torch.dtype = torch.float32) -> Bank:
        """Stacked mixtures like this one, ready to be scored together."""
        rule = self.scoring_rule()
        return Bank(rule.distance(mixtures), rule.membership, self.centre_, dtype)

    def score_samples(self, frames: Any) -> Any:
        """(2.1): each frame's log-likelihood, log sum_i p_i N(x; mean_i, C_i). [T]."""
        return self._score_frames(self.bank, frames)[:, 0]

    def score(self, frames: Any, y: None = None) -> float:
        """The mean of `score_samples`."""
        return float(as_tensor(self.score_samples(frames)).double().mean())

    def predict_proba(self, frames: Any) -> Any:
        """Each frame's responsibilities, scaled to sum to 1, [T, C]."""
        checked = self._matching_frames(frames)
        weights = self.mixture_.weights
        result = weights.new_empty(checked.shape[0], len(weights))
        for span, responsibilities in self._responsibilities(checked):
            result[span] = responsibilities
        return _like(frames, result)

    def predict(self, frames: Any) -> Any:
        """The component most responsible for each frame, [T]."""
        checked = self._matching_frames(frames)
        labels = self.mixture_.weights.new_empty(checked.shape[0], dtype=torch.int64)
        for span, responsibilities in self._responsibilities(checked):
            labels[span] = responsibilities.argmax(1)
        return _like(frames, labels)

    def _responsibilities(self, frames: Frames) -> Iterator[tuple[slice, Tensor]]:
        """Each chunk's place among the frames, and its responsibilities [chunk, C]."""
        rule = self.training_rule()
        bank = Bank(rule.distance(self.mixture_[None]), rule.membership, self.centre_, torch.float64)
        start = 0
        for chunk in chunks(frames, bank.chunk_length, bank.device):
            (distances,) = bank.distances(bank.table[0], bank.basis.expand(chunk, bank.dtype))
            unnormalised = rule.membership.responsibilities(distances).unnormalised.T
            totals = unnormalised.sum(1, keepdim=True)
            check_finite(totals)
            yield slice(start, start + len(chunk)), unnormalised / totals
            start += len(chunk)

    def _score_frames(self, make_bank: Callable[[Mixture, torch.dtype], Bank], frames: Any) -> Any:
        """[T, B]: the score or the bounds that this mixture's bank gives each frame."""
        checked = self._matching_frames(frames)
        dtype = working_dtype(checked)
        bank = make_bank(self.mixture_[None], dtype)
        scores = bank.frame_scores(checked)[:, 0].T.to(dtype)
        check_finite(scores)
        return _like(frames, scores)

    def _matching_frames(self, frames: Any) -> Frames:
        checked = as_frames(frames)
        expected = self.mixture_.n_features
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
        mean = mixture.mean
        heaviest = mixture.means[mixture.weights.argmax()]
        is_near = (mean - heaviest).square() < MAX_CENTRE_DISTANCE**2 * self.state_["variance"]
        return mean.where(is_near, heaviest)

    @property
    def constraints_(self) -> Constraints:
        return Constraints(self.covariance_type, self.state_["variance_floor"], self.weight_floor)

    @property
    def weights_(self) -> np.ndarray:
        """[C]."""
        return self.mixture_.weights.cpu().numpy()

    @property
    def means_(self) -> np.ndarray:
        """[C, D]."""
        return self.mixture_.means.cpu().numpy()

    @property
    def covariances_(self) -> np.ndarray:
        """[C, D] if diagonal, [C, D, D] if full, [D, D] if tied and [C] if spherical."""
        covariances = self.mixture_.covariances.cpu().numpy()
        if self.covariance_type == "tied":
            return covariances[0]
        if self.covariance_type == "spherical":
            return covariances[:, 0]
        return covariances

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
        if len(gains) == 0 or abs(gains[-1]) >= self._tolerance():
            return False
        if self.init_params != "random":
            return True
        # Random memberships start near a saddle, where gains are small too, but growing.
        is_slowing = len(gains) > 1 and bool(gains[-1] <= gains[-2])
        return is_slowing and not self._has_collapsed()

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **params: Any) -> Self:
        checked = replace(self, **params)
        vars(self).update(checked.get_params())
        return self


def _initial_value(name: str, values: Any, shape: tuple[int, ...], like: Tensor) -> Tensor:
    tensor = as_tensor(values).to(like, copy=True)
    if tensor.shape != shape or not tensor.isfinite().all():
        raise InputError(f"{name} must be finite, of shape {shape}; got {tuple(tensor.shape)}")
    return tensor


def _like(frames: Any, values: Tensor) -> Any:
    return values.to(frames.device) if isinstance(frames, Tensor) else values.cpu().numpy()
