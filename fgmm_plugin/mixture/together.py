"""Training many mixtures: a thread takes whole mixtures, and small ones go through each step as one stack.

A step on a few thousand frames is mostly the cost of its hundred calls into torch, which a stack pays once. This is
the other half of `GMM.fit_each`, and follows `GMM._initialise` and `GMM._train_once` step for step.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np
import torch

from .frames import Frames, working_dtype
from .initialisation import MIN_SAMPLE_SIZE, STACKABLE_METHODS, initialise
from .moments import Basis, chunk_cells
from .parameters import Mixture
from .stepwise import with_momentum
from .summary import DataSummary
from .threads import map_in_threads, own_threads
from .updates import maximise

if TYPE_CHECKING:
    from .estimators import GMM

Model = TypeVar("Model", bound="GMM")
# A stack may be this many chunks large. Fewer calls make up for the worse use of the cache.
STACK_CHUNKS = 2


@dataclass
class Job(Generic[Model]):
    """An estimator, and what it is to be trained from."""

    model: Model
    frames: Frames
    seed: int

    @cached_property
    def data(self) -> DataSummary:
        return self.model._summarise(self.frames, self.seed)

    def train_alone(self) -> None:
        self.model._train(self.frames, self.seed)


def train_all(jobs: Sequence[Job], device: torch.device) -> None:
    """The jobs' estimators differ in no setting."""
    with own_threads(device):
        list(map_in_threads(_train_group, _groups(jobs, device)))


def _groups(jobs: Sequence[Job], device: torch.device) -> Iterator[list[Job]]:
    """Jobs with frames of one kind and much the same length, as many at a time as fit a stack."""
    by_kind = defaultdict(list)
    for job in sorted(jobs, key=lambda job: job.frames.shape[0], reverse=True):
        by_kind[job.frames.shape[1], working_dtype(job.frames), job.model._device_for(job.frames)].append(job)
    for longest_first in by_kind.values():
        while longest_first:
            size = _stack_size(longest_first[0], device)
            yield longest_first[:size]
            del longest_first[:size]


def _stack_size(longest: Job, device: torch.device) -> int:
    n_frames, n_features = longest.frames.shape
    model = longest.model
    # A stack trains on the samples, so they must hold every frame.
    if n_frames > MIN_SAMPLE_SIZE or model.n_init > 1:
        return 1
    n_moments = Basis(torch.empty(n_features), full=model.covariance_type in ("full", "tied")).size
    return max(1, STACK_CHUNKS * chunk_cells(device) // (n_frames * max(model.n_components, n_moments)))


def _train_group(jobs: list[Job]) -> None:
    stackable = []
    for job in jobs:
        if len(jobs) == 1 or job.data.outliers:
            job.train_alone()
        else:
            stackable.append(job)
    if stackable:
        data = DataSummary.stack([job.data for job in stackable])
        _start(stackable, data)
        _iterate(stackable, data)


def _start(jobs: list[Job], data: DataSummary) -> None:
    first = jobs[0].model
    method = first._start_method()
    if method not in STACKABLE_METHODS or first._has_given_start:
        for job in jobs:
            job.model._initialise(job.data, job.seed)
        return

    def start_from(mixtures: Mixture) -> None:
        for index, job in enumerate(jobs):
            job.model._start_from(mixtures[index], job.data)

    for job in jobs:
        job.model._forget_training(job.data)
    # The jobs' seeds differ only if the estimator has none, and then their samples' orders do too.
    random = np.random.default_rng(jobs[0].seed)
    mixtures = initialise(method, first.n_components, data, _as_one(jobs).constraints_, random)
    start_from(mixtures)
    if method == "stepwise":
        stack = _as_one(jobs)
        start_from(with_momentum(mixtures, data, stack.training_rule(), stack.constraints_))


def _iterate(jobs: list[Job], data: DataSummary) -> None:
    """Each job leaves the stack when it has converged."""
    while unfinished := [index for index, job in enumerate(jobs) if not job.model._is_finished()]:
        jobs = [jobs[index] for index in unfinished]
        data = data[unfinished]
        _iterate_until_one_finishes(jobs, data)


def _iterate_until_one_finishes(jobs: list[Job], data: DataSummary) -> None:
    stack = _as_one(jobs)
    rule = stack.training_rule()
    constraints = stack.constraints_
    mixtures = Mixture.stack([job.model.mixture_ for job in jobs])
    while not any(job.model._is_finished() for job in jobs):
        for job in jobs:
            job.model._check_step(job.data.sample)
        statistics = data.statistics(mixtures, rule, constraints.full)
        mixtures = maximise(statistics, mixtures, constraints)
        for index, (job, cost) in enumerate(zip(jobs, statistics.cost.tolist(), strict=True)):
            job.model._record_step(mixtures[index], cost / job.frames.shape[0])


def _as_one(jobs: Sequence[Job]) -> "GMM":
    """An estimator with all the jobs' floors and constants, each of which broadcasts over its own mixture."""
    states = [job.model.state_ for job in jobs]
    constants = states[0].keys() - {"weights", "means", "covariances", "objective"}
    return jobs[0].model._with_state({name: torch.stack([state[name][None] for state in states]) for name in constants})
