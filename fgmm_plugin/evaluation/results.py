"""What testing a system gives: its scores, with what is known of the data and of its training."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.corpus import SYNTHETIC, Corpus
from ..metrics import P_TARGET
from .measurement import Measurement, measure
from .scores import Scores

if TYPE_CHECKING:  # the system needs torch, and evaluation does not
    from ..system import TrainingSummary


@dataclass(frozen=True)
class DataSummary:
    """What a reader must know of the data to judge the figures.

    n_same_recording_tests: tests that are cut from a file that their own speaker's model was enrolled on.
    held_out: the tests were split off the speakers' own folders, which say nothing of sittings.
    same: only those trials count whose two sides agree in these columns.
    """

    description: str = ""
    n_same_recording_tests: int = 0
    held_out: bool = False
    same: tuple[str, ...] = ()

    @classmethod
    def of(cls, corpus: Corpus, same: Sequence[str] = ()) -> "DataSummary":
        enrolled_files = [{part.recording.file_digest for part in parts} for parts in corpus.models.values()]
        trials = corpus.trials
        target_pairs = zip(trials.models[trials.is_target], trials.tests[trials.is_target], strict=True)
        same_recording = {
            test for model, test in target_pairs if corpus.test[test].recording.file_digest in enrolled_files[model]
        }
        return cls(corpus.description, len(same_recording), corpus.held_out, tuple(same))

    @property
    def is_synthetic(self) -> bool:
        return self.description == SYNTHETIC

    def heading(self, condition: str = "") -> str:
        """Such as "AN4, same sex, clean"."""
        matching = f"same {' and '.join(self.same)}" if self.same else ""
        return ", ".join(filter(None, [self.description, matching, condition]))

    @property
    def same_recording_note(self) -> str:
        """One line if the tests may be from the enrolment's own sitting; otherwise empty."""
        if self.n_same_recording_tests:
            cause = f"{self.n_same_recording_tests:,} of the tests are cut from the same recordings as the enrolment"
        elif self.held_out:
            cause = "the tests are held out from the enrolment's folders, and may be from the same recording session"
        else:
            return ""
        return f"Same-recording figures: {cause}, so expect more errors on another day or microphone."


@dataclass(frozen=True)
class Training:
    """How a system's training went. `seconds` leaves out feature extraction."""

    summary: "TrainingSummary"
    seconds: float
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class OpenSet:
    """How `identify` would fare where some tests are of strangers."""

    n_stranger_tests: int
    false_alarm_rate: float  # of strangers' tests, those that get a name
    miss_rate: float  # of the other tests, those that do not get their own

    @staticmethod
    def applies_to(scores: Scores) -> bool:
        """Whether some tests are of strangers, and every test meets every model."""
        trials = scores.trials
        _, best_target = scores.best.T
        return bool(np.isinf(best_target).any()) and len(trials) == len(trials.model_names) * len(trials.test_names)

    @classmethod
    def of(cls, scores: Scores, is_accepted: np.ndarray) -> "OpenSet":
        """`is_accepted` [N] tells which trials reach the threshold for naming a speaker."""
        tests = scores.trials.tests
        best_nontarget, best_target = scores.best.T
        is_stranger = np.isinf(best_target)
        is_top = scores.values == scores.best.max(axis=1)[tests]
        is_named = np.zeros(len(is_stranger), bool)
        is_named[tests[is_top & is_accepted]] = True
        is_missed = ~is_named | (best_target <= best_nontarget)
        return cls(int(is_stranger.sum()), float(is_named[is_stranger].mean()), float(is_missed[~is_stranger].mean()))


@dataclass(frozen=True, eq=False)
class Result:
    """One system's scores under one condition. A score file has only the scores.

    n_no_speech: tests that were rejected unscored, since they hold no speech.
    p_target: the prior in the detection cost.
    groups: by such names as "sex=f", the result on some of the trials.
    """

    scores: Scores
    condition: str = "clean"
    training: Training | None = None
    n_no_speech: int = 0
    scoring_seconds: float | None = None
    open_set: OpenSet | None = None
    p_target: float = P_TARGET
    groups: dict[str, "Result"] = field(default_factory=dict)

    @cached_property
    def measurement(self) -> Measurement:
        return measure([self.scores], self.p_target)

    def as_json(self, backend: str, data: DataSummary) -> dict[str, Any]:
        """As results.json has it."""
        entries = {"backend": backend, **self.measurement.results()}
        entries["data"] = data.description
        entries["same_recording_note"] = data.same_recording_note
        entries["n_same_recording_tests"] = data.n_same_recording_tests
        if self.training:
            summary = asdict(self.training.summary)
            entries |= {key: value for key, value in summary.items() if value is not None}
            entries["training_seconds"] = self.training.seconds
            entries["warnings"] = self.training.warnings
        entries["condition"] = self.condition
        entries["n_no_speech"] = self.n_no_speech
        entries["scoring_seconds"] = self.scoring_seconds
        entries["p_target"] = self.p_target
        if data.same:
            entries["same"] = list(data.same)
        if self.groups:
            entries["groups"] = {name: result.measurement.results() for name, result in self.groups.items()}
        if self.open_set:
            entries["open_set"] = asdict(self.open_set)
        return entries
