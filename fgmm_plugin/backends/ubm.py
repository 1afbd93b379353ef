"""The universal background model: a mixture estimator as a module that can be stored and resumed."""

import time
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ..errors import InputError, check_range
from ..mixture import GMM
from ..mixture.fitted import State
from ..mixture.scoring import Bank
from ..runtime.progress import progress
from ..runtime.stateful import Stateful
from .training_set import TrainingSet

CHECKPOINT_SECONDS = 2.0
# Scarce training speech never halves a UBM of this size or less.
MIN_COMPONENTS = 32
# Without background speech, the UBM is sized for this many speakers' frames, however many there are.
SIZED_FOR_SPEAKERS = 8


class UBM(Stateful):
    """Its buffers are the estimator's `state_`.

    estimator: the settings to train with. It is never fitted itself.
    frames_per_component: with fewer training frames than this for each, the components are halved.
    """

    weights: Tensor
    objective: Tensor
    m: Tensor  # empty unless the estimator chooses one

    def __init__(self, estimator: GMM, frames_per_component: int = 0) -> None:
        super().__init__()
        check_range("frames_per_component", frames_per_component, 0, whole=True)
        self.template = estimator
        self.frames_per_component = frames_per_component
        self.declare("weights", "means", "covariances", "variance", "variance_floor", "objective", "m", "noise")
        self._bank: tuple[Tensor, Bank] | None = None

    @property
    def device(self) -> torch.device:
        return self.weights.device

    @property
    def is_trained(self) -> bool:
        return len(self.weights) > 0

    @property
    def n_components(self) -> int:
        return len(self.weights) if self.is_trained else self.template.n_components

    @property
    def seed(self) -> int:
        """For whatever is trained on top of this UBM."""
        return self.template.random_state or 0

    @property
    def estimator(self) -> Any:
        """The fitted estimator, as a view of this module's buffers."""
        if not self.is_trained:
            raise InputError("the back-end is not trained yet: call fit, or load a checkpoint")
        estimator = self.untrained()
        estimator.state_ = dict(self.named_buffers(remove_duplicate=False))
        return estimator

    def responsibilities(self, frames: Tensor) -> Tensor:
        """[T, D] -> [C, T], in float32. The bank is kept until loading or a move to a device replaces the weights."""
        if self._bank is None or self._bank[0] is not self.weights:
            self._bank = (self.weights, self.estimator.training_bank())
        return self._bank[1].responsibilities(frames).float()

    def untrained(self) -> GMM:
        """A new estimator of this UBM's kind and size, on its device."""
        estimator = replace(self.template, n_components=self.n_components, device=str(self.device))
        # K-means tells speakers apart at least as well as the faster start, and stored models enrol with it.
        return replace(estimator, init_params="kmeans") if estimator.init_params == "auto" else estimator

    def fit(self, training: TrainingSet) -> None:
        """Systems with the same data and trainer find the same checkpoint, so they share one UBM."""
        trainer = replace(self.untrained(), n_components=self._size_for(training)).trainer()
        checkpoint = _Checkpoint(training, trainer)
        with progress("Background model") as bar:

            def on_iteration(state: State) -> None:
                bar.update()
                checkpoint.save_if_due(state)

            # Recipes stop early on purpose. `summary` says whether training converged.
            trainer.fit(
                training.frames,
                processes=training.processes,
                resume=checkpoint.restored,
                on_iteration=on_iteration,
                warn_at_max_iter=False,
            )
        checkpoint.save(trainer.state_)
        self.load_state_dict(trainer.state_, strict=False)

    def summary(self) -> dict[str, Any]:
        summary = {
            "n_components": self.n_components,
            "converged": self.estimator.converged_,
            "objective": self.objective.tolist(),
        }
        if self.m.numel() > 0:
            summary["m"] = float(self.m)
        return summary

    def _size_for(self, training: TrainingSet) -> int:
        n_frames = training.frames.shape[0]
        if not training.is_background:
            # Each speaker's model will be of this size too, so the number of speakers must not swell it.
            n_frames = SIZED_FOR_SPEAKERS * n_frames // training.n_speakers
        size = self.template.n_components
        while size > MIN_COMPONENTS and size * self.frames_per_component > n_frames:
            size //= 2
        return size


class _Checkpoint:
    """A UBM's training state in the cache, with the seconds that it took, which count for each system that uses it."""

    def __init__(self, training: TrainingSet, trainer: GMM) -> None:
        without_copies = replace(training, copies=())  # a UBM never sees them
        self.entry = without_copies.checkpoint("ubm", UBM, type(trainer), trainer.get_params())
        self.is_writer = training.processes.is_main
        self.restored = self.entry.load() if self.entry else None
        # No process may write before all have read, or they would resume from different iterations.
        training.processes.wait()
        self.restored_seconds = float(self.restored.pop("seconds")) if self.restored else 0.0
        if training.cache:
            training.cache.shared_work.reused_seconds += self.restored_seconds
        self.started_at = time.monotonic()
        self.saved_at = self.started_at

    def save_if_due(self, state: State) -> None:
        if time.monotonic() - self.saved_at > CHECKPOINT_SECONDS:
            self.save(state)

    def save(self, state: State) -> None:
        self.saved_at = time.monotonic()
        if self.entry and self.is_writer:
            seconds = self.restored_seconds + self.saved_at - self.started_at
            self.entry.save(state | {"seconds": torch.tensor(seconds)})
