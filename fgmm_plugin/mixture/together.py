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
from torch.nn.utils.rnn import pad_sequence

from .frames import Frames, working_dtype
from .initialisation import MIN_SAMPLE_SIZE
from .moments import Basis, chunk_cells
from .parameters import Mixture
from .statistics import Accumulator, Statistics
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


class Stack:
    """M started jobs as one, whose samples are padded to one length with frames of no weight."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        states = [job.model.state_ for job in jobs]
        self.mixtures = Mixture.stack([job.model.mixture_ for job in jobs])
        # With an axis for the components, each job's floor and constants broadcast over its own mixture.
        constants = states[0].keys() - vars(self.mixtures).keys() - {"objective"}
        stacked = {name: torch.stack([state[name][None] for state in states]) for name in constants}
        estimator = jobs[0].model._with_state(stacked)
        self.rule = estimator.training_rule()
        self.constraints = estimator.constraints_
        self.basis = Basis.about(torch.stack([job.data.mean[None] for job in jobs]), self.constraints.full)

        samples = [job.data.sample for job in jobs]
        self.weights = pad_sequence([torch.ones_like(sample[:, 0]) for sample in samples], batch_first=True)
        self.frames = self.basis.origin.to(samples[0]).repeat(1, self.weights.shape[1], 1)
        for padded, sample in zip(self.frames, samples, strict=True):
            padded[: len(sample)] = sample

    def statistics(self, mixtures: Mixture) -> Statistics:
        """Each sample's statistics under its own one of the stacked mixtures."""
        accumulator = Accumulator(self.rule.distance(mixtures), self.rule.membership, self.basis, self.frames.dtype)
        return accumulator.of_chunk(self.frames, self.weights)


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
        _start(stackable)
        _iterate(stackable)


def _start(jobs: list[Job]) -> None:
    for job in jobs:
        job.model._start_roughly(job.data, np.random.default_rng(job.seed))
    if jobs[0].model._start_method() == "stepwise":
        stack = Stack(jobs)
        mixtures = with_momentum(stack.mixtures, stack.statistics, stack.constraints)
        for index, job in enumerate(jobs):
            job.model._start_from(mixtures[index], job.data)


def _iterate(jobs: list[Job]) -> None:
    """Each job leaves the stack when it has converged."""
    while jobs := [job for job in jobs if not job.model._is_finished()]:
        for job in jobs:
            job.model._check_step(job.data.sample)
        stack = Stack(jobs)
        statistics = stack.statistics(stack.mixtures)
        mixtures = maximise(statistics, stack.mixtures, stack.constraints)
        for index, (job, cost) in enumerate(zip(jobs, statistics.cost.tolist(), strict=True)):
            job.model._record_step(mixtures[index], cost / job.frames.shape[0])
