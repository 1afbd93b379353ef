"""The universal background model: a mixture estimator as a module that can be stored and resumed."""

import time
from dataclasses import replace
from typing import Any

import torch

from ..errors import InputError, check_range
from ..mixture import GMM
from ..mixture.estimators import State
from ..runtime.progress import progress
from ..runtime.stateful import Stateful
from .contract import TrainingSet

CHECKPOINT_SECONDS = 2.0
MIN_COMPONENTS, OWN_MODEL_SPEAKERS = 32, 8


class UBM(Stateful):
    """frames_per_component: with fewer training frames than this for each, the components are halved."""

    def __init__(self, estimator: GMM, frames_per_component: int = 0) -> None:
        super().__init__()
        check_range("frames_per_component", frames_per_component, 0, whole=True)
        self.template, self.frames_per_component = estimator, frames_per_component
        self.declare("weights", "means", "covariances", "variance", "variance_floor", "objective", "m", "noise")

    @property
    def device(self) -> torch.device:
        return self.get_buffer("means").device

    @property
    def estimator(self) -> Any:
        """The fitted estimator, as a view of this module's buffers."""
        if not self.get_buffer("means").numel():
            raise InputError("the back-end is not trained yet: call fit, or load a checkpoint")
        estimator = self.untrained()
        estimator.state_ = dict(self.named_buffers(remove_duplicate=False))
        return estimator

    def untrained(self) -> GMM:
        return replace(self.template, n_components=self.n_components, device=str(self.device))

    @property
    def n_components(self) -> int:
        return len(self.get_buffer("weights")) or self.template.n_components

    def fit(self, training: TrainingSet) -> None:
        """Systems with the same data and trainer find the same checkpoint, so they share one UBM."""
        size, frames = self.template.n_components, training.frames.shape[0]
        if not training.is_background:
            # Speakers' own models will be of this size too, so the number of speakers must not swell it.
            frames = OWN_MODEL_SPEAKERS * frames // len(set(training.speakers))
        while size > MIN_COMPONENTS and size * self.frames_per_component > frames:
            size //= 2
        trainer, processes = replace(self.untrained(), n_components=size).trainer(), training.processes
        entry = replace(training, copies=()).checkpoint("ubm", UBM, type(trainer), trainer.get_params())
        resume = entry.load() if entry else None
        processes.wait()
        reused = float(resume.pop("seconds")) if resume else 0.0
        if training.cache:
            training.cache.shared_work.reused_seconds += reused
        started = saved = time.monotonic()

        def save(state: State) -> None:
            nonlocal saved
            saved = time.monotonic()
            if entry and processes.is_main:
                entry.save(state | {"seconds": torch.tensor(reused + saved - started)})

        def checkpoint(state: State) -> None:
            bar.update()
            if time.monotonic() - saved > CHECKPOINT_SECONDS:
                save(state)

        with progress("Background model") as bar:
            trainer.fit(
                training.frames, processes=processes, resume=resume, on_iteration=checkpoint, warn_at_max_iter=False
            )
        save(trainer.state_)
        self.load_state_dict(trainer.state_, strict=False)

    def summary(self) -> dict[str, Any]:
        fuzziness = {"m": float(m)} if (m := self.get_buffer("m")).numel() else {}
        return {
            "n_components": self.n_components,
            "converged": self.estimator.converged_,
            "objective": self.get_buffer("objective").tolist(),
        } | fuzziness
