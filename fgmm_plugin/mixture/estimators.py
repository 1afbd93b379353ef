"""The Gaussian mixture estimator, with scikit-learn's names. The fuzzy ones change its hooks."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError, check_choice, check_range
from . import initialisation, stepwise
from .fitted import RANDOM_SOURCES, FittedMixture, State
from .frames import Frames, as_frames, as_tensor, working_dtype
from .given_start import given_covariances, given_means, given_weights
from .moments import Basis
from .parameters import Mixture
from .precision import full_precision
from .processes import ONE_PROCESS, Processes
from .summary import DataSummary, summarise
from .threads import own_threads
from .together import Job, train_all
from .training import count_distinct, iterate
from .updates import COVARIANCE_TYPES
from .weighting import count_frames, with_weights

# A mixture has collapsed if less than this fraction of its components are distinct.
COLLAPSED_BELOW = 0.75


class CollapseWarning(UserWarning):
    """Training ended with many components on top of each other."""


class ConvergenceWarning(UserWarning):
    """Training stopped at `max_iter` while the objective was still falling by `tol` or more."""


@dataclass(eq=False)
class GMM(FittedMixture):
    """A Gaussian mixture trained by EM (algorithm 1).

    Frames are [T, D] arrays or tensors, or anything with a `shape` that can be sliced. Float64 frames are
    computed in float64 and others in float32; statistics are always summed in float64.

    tol: training stops when an iteration lowers the objective by less than this, per frame.
    random_state: a seed, a NumPy generator, or None for another model each time.
    init_params: "stepwise" (EM on growing batches of a sample), "kmeans" (k-means++ seeds, refined),
        "k-means++", "random" (memberships) or "split".
        "auto" is "stepwise", but a back-end makes it "kmeans".
    weights_init, means_init, precisions_init: take the place of what `init_params` finds, as in scikit-learn.
    variance_floor: the least variance, as a fraction of each feature's variance in the training frames.
        Gross outliers are left out of that variance, and start with a component of their own.
    device: where to compute; by default where the frames are.
    n_init: how many starts to train from. The one with the highest `score` on the training frames is kept.
    """

    n_components: int = 1
    covariance_type: str = "diag"
    max_iter: int = 100
    tol: float = 1e-3
    random_state: Any = 0
    init_params: str = "auto"
    weights_init: Any = None
    means_init: Any = None
    precisions_init: Any = None
    variance_floor: float | None = None
    weight_floor: float = 1e-8
    device: str | None = None
    n_init: int = field(default=1, kw_only=True)

    def __post_init__(self) -> None:
        check_range("n_components", self.n_components, 1, 65536, whole=True)
        check_range("max_iter", self.max_iter, 0, whole=True)
        check_range("n_init", self.n_init, 1, whole=True)
        check_range("tol", self.tol, 0)
        check_range("weight_floor", self.weight_floor, 1e-300, 1 / self.n_components)
        check_choice("covariance_type", self.covariance_type, COVARIANCE_TYPES)
        check_choice("init_params", self.init_params, ("auto", *initialisation.METHODS))
        if self.variance_floor is not None:
            check_range("variance_floor", self.variance_floor, 1e-300, 1)
        if self.random_state is not None and not isinstance(self.random_state, RANDOM_SOURCES):
            check_range("random_state", self.random_state, 0, 2**63 - 1, whole=True)

    # Hooks for subclasses, beside the two rules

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
        y: Any = None,
        sample_weight: Any = None,
        *,
        processes: Processes = ONE_PROCESS,
        resume: State | None = None,
        on_iteration: Callable[[State], None] | None = None,
        warn_at_max_iter: bool = True,
    ) -> Self:
        """Train on frames [T, D]. `y` is ignored.

        sample_weight: [T]. A whole number gives the model that repeating the frame so often would.
        processes: a group that divides the work. Each of them must make this call, with the same frames.
        on_iteration: receives each iteration's `state_` from the first start. Any can be given back as `resume`.
        warn_at_max_iter: False if stopping before convergence is intended.
        """
        self.__post_init__()
        frames = self._training_frames(frames, sample_weight)
        with own_threads(self._device_for(frames)):
            self._train(frames, self._seed(), processes, resume, on_iteration)
        self._warn(warn_at_max_iter)
        return self

    def fit_predict(self, frames: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """`fit`, then `predict` on the same frames."""
        return self.fit(frames, y, sample_weight).predict(frames)

    def _training_frames(self, frames: Any, sample_weight: Any = None) -> Frames:
        checked = with_weights(as_frames(frames), sample_weight)
        if count_frames(checked) < self.n_components:
            raise InputError(f"{count_frames(checked)} frames are too few for n_components={self.n_components}")
        return checked

    def _device_for(self, frames: Frames) -> torch.device:
        return torch.device(self.device) if self.device else as_tensor(frames[:1]).device

    def _train(
        self,
        frames: Frames,
        seed: int,
        processes: Processes = ONE_PROCESS,
        resume: State | None = None,
        on_iteration: Callable[[State], None] | None = None,
    ) -> None:
        self._train_once(frames, seed, processes, resume, on_iteration)
        if self.n_init > 1:
            self._try_other_starts(frames, seed, processes)

    def _train_once(
        self,
        frames: Frames,
        seed: int,
        processes: Processes,
        resume: State | None = None,
        on_iteration: Callable[[State], None] | None = None,
    ) -> None:
        data = self._summarise(frames, seed, processes)
        if resume:
            self.state_ = {name: tensor.to(data.mean.device) for name, tensor in resume.items()}
        else:
            self._initialise(data, seed)

        constraints = replace(self.constraints_, has_outliers=data.outliers is not None)
        basis = Basis.about(data.mean, constraints.full)
        # In float32, the square of an outlier can overflow, or outweigh the least responsibility.
        dtype = torch.float64 if data.outliers else working_dtype(frames)
        steps = iterate(frames, self.mixture_, self.training_rule(), constraints, basis, processes, dtype)
        while not self._is_finished():
            self._check_step(data.sample)
            self._record_step(*next(steps))
            if on_iteration:
                on_iteration(self.state_)

    def _try_other_starts(self, frames: Frames, first_seed: int, processes: Processes) -> None:
        """Keep the best state. The objective cannot judge that, since each fuzzy start may choose another m."""
        best_state = self.state_
        best_score = self._mean_score(frames)
        for seed in np.random.default_rng([first_seed, 1]).integers(1 << 62, size=self.n_init - 1).tolist():
            self._train_once(frames, seed, processes)
            score = self._mean_score(frames)
            if score > best_score:
                best_state = self.state_
                best_score = score
        self.state_ = best_state

    # Training many

    @full_precision
    def fit_each(self, sets: Iterable[Any], *, warn_at_max_iter: bool = True) -> list[Self]:
        """A fitted copy for each set of frames [T, D]: the one that `fit` gives, to rounding, and sooner."""
        self.__post_init__()
        jobs = [Job(self._with_state({}), self._training_frames(frames), self._seed()) for frames in sets]
        if jobs:
            train_all(jobs, self._device_for(jobs[0].frames))
        for job in jobs:
            job.model._warn(warn_at_max_iter)
        return [job.model for job in jobs]

    # The start

    def _summarise(self, frames: Frames, seed: int, processes: Processes = ONE_PROCESS) -> DataSummary:
        sample_size = initialisation.sample_size(self._named_start, self.n_components, frames.shape[1])
        return summarise(frames, sample_size, seed, self._device_for(frames), processes)

    def _initialise(self, data: DataSummary, seed: int) -> None:
        random = np.random.default_rng(seed)
        self._start_roughly(data, random)
        if self._start_method() == "stepwise":
            rule = self.training_rule()
            self._start_from(stepwise.refine(self.mixture_, data, rule, self.constraints_, random), data)
        if len(self.mixture_.weights) < self.n_components:
            self._start_from(initialisation.add_outlier_component(self.mixture_, data), data)

    def _start_method(self) -> str:
        """Stepwise EM would gain nothing for one component, and would move on from a start that is partly given."""
        if self._named_start == "stepwise" and (self._has_given_start or self.n_components == 1):
            return "kmeans"
        return self._named_start

    @property
    def _named_start(self) -> str:
        return "stepwise" if self.init_params == "auto" else self.init_params

    @property
    def _has_given_start(self) -> bool:
        return any(part is not None for part in (self.weights_init, self.means_init, self.precisions_init))

    def _forget_training(self, data: DataSummary) -> None:
        floor = (self.variance_floor or self._default_variance_floor()) * data.variance
        self.state_ = {"variance": data.variance, "variance_floor": floor, "objective": floor.new_empty(0)}

    def _start_roughly(self, data: DataSummary, random: np.random.Generator) -> None:
        """If there are outliers, this leaves room for their component."""
        self._forget_training(data)
        given = self._given_parameters(like=data.mean)
        if given.keys() == {"weights", "means", "covariances"}:
            self._start_from(Mixture(**given), data)
            return
        leaves_room = data.outliers is not None and self.n_components > 1 and not given
        size = self.n_components - 1 if leaves_room else self.n_components
        mixture = initialisation.initialise(self._start_method(), size, data, self.constraints_, random)
        self._start_from(replace(mixture, **given), data)

    def _start_from(self, mixture: Mixture, data: DataSummary) -> None:
        self._set_mixture(mixture)
        self.state_ |= self._choose_constants(data.sample)

    def _given_parameters(self, like: Tensor) -> State:
        """The `*_init` settings as fields of a `Mixture`, with the type and device of `like` [D]."""
        given = {}
        if self.weights_init is not None:
            given["weights"] = given_weights(self.weights_init, self.n_components, self.constraints_, like)
        if self.means_init is not None:
            given["means"] = given_means(self.means_init, self.n_components, like)
        if self.precisions_init is not None:
            given["covariances"] = given_covariances(self.precisions_init, self.n_components, self.constraints_, like)
        return given

    # How training went

    def _record_step(self, mixture: Mixture, objective: float) -> None:
        self._set_mixture(mixture)
        history = self.state_["objective"]
        self.state_["objective"] = torch.cat([history, history.new_tensor([objective])])

    def _is_finished(self) -> bool:
        return self.n_iter_ >= self.max_iter or self.converged_

    def _count_distinct(self) -> int:
        return count_distinct(self.mixture_, self.centre_, self.state_["variance"])

    def _has_collapsed(self) -> bool:
        return self._count_distinct() < COLLAPSED_BELOW * self.n_components

    def _warn(self, at_max_iter: bool) -> None:
        cause = self._collapse_cause()
        if cause and self._has_collapsed():
            message = f"the {self.n_components} components collapsed onto {self._count_distinct()}: {cause}"
            warnings.warn(message, CollapseWarning, stacklevel=4)
        if at_max_iter and self.max_iter > 0 and not self.converged_:
            message = f"training stopped at max_iter={self.max_iter} before it converged; raise max_iter or tol"
            warnings.warn(message, ConvergenceWarning, stacklevel=4)

    @property
    def objective_history_(self) -> np.ndarray:
        """Per frame, before each update: minus the log-likelihood, or J_m. It never rises."""
        self._check_is_fitted()
        return self.state_["objective"].cpu().numpy()

    @property
    def n_iter_(self) -> int:
        self._check_is_fitted()
        return len(self.state_["objective"])

    @property
    def converged_(self) -> bool:
        gains = [before - after for before, after in pairwise(self.objective_history_[-3:])]
        if len(gains) == 0 or abs(gains[-1]) >= self._tolerance():
            return False
        if self.init_params != "random":
            return True
        # Random memberships start near a saddle, where gains are small too, but growing.
        is_slowing = len(gains) > 1 and bool(gains[-1] <= gains[-2])
        return is_slowing and not self._has_collapsed()
