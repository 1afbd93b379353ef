"""Trials: which model meets which test, and whether the two are of one speaker."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import InputError

MAX_TRIALS = 50_000_000


@dataclass(frozen=True, eq=False)
class Trials:
    """N trials between M models and U tests.

    Attributes
    ----------
    model_names : M names, each of a speaker or, as in VoxCeleb, of one enrolment utterance.
    test_names : U names of test utterances.
    models, tests : integers [N]. Each trial's index into `model_names` and into `test_names`.
    is_target : booleans [N]. Whether the test is of the model's speaker.
    speaker_names : everyone who speaks in a model or a test.
    model_speakers, test_speakers : integers [M] and [U]. Whose voice each is, as an index into `speaker_names`.
    path, lines : for trials that were read from a file, that file and each trial's line in it, [N].
    """

    model_names: list[str]
    test_names: list[str]
    models: np.ndarray
    tests: np.ndarray
    is_target: np.ndarray
    speaker_names: list[str]
    model_speakers: np.ndarray
    test_speakers: np.ndarray
    path: Path | None = None
    lines: np.ndarray | None = None

    @classmethod
    def all_pairs(
        cls, model_names: Sequence[str], test_names: Sequence[str], test_speakers: Sequence[str] | None = None
    ) -> "Trials":
        """Every test against every model, test by test, so that N scores reshape to [U, M].

        Each model is the speaker of its name. `test_speakers` names each test's speaker; without it, all tests
        are of one stranger, named "".
        """
        n_models = len(model_names)
        n_tests = len(test_names)
        if n_models * n_tests > MAX_TRIALS:
            raise InputError(
                f"{n_models:,} speakers x {n_tests:,} tests is over the limit of {MAX_TRIALS:,} trials; "
                "give a trial list"
            )
        if test_speakers is None:
            test_speakers = [""] * n_tests
        speaker_names, speakers = index_names([*model_names, *test_speakers])
        of_models, of_tests = np.split(speakers, [n_models])
        return cls(
            model_names=list(model_names),
            test_names=list(test_names),
            models=np.tile(np.arange(n_models, dtype=np.int32), n_tests),
            tests=np.repeat(np.arange(n_tests, dtype=np.int32), n_models),
            is_target=(of_tests[:, None] == of_models).ravel(),
            speaker_names=speaker_names,
            model_speakers=of_models,
            test_speakers=of_tests,
        )

    def __len__(self) -> int:
        return len(self.models)

    def names(self, trial: int) -> tuple[str, str]:
        """The names of one trial's model and test."""
        return self.model_names[self.models[trial]], self.test_names[self.tests[trial]]

    def place(self, trial: int) -> str:
        """Where a trial was listed, for messages."""
        if self.lines is None:
            return f"the trial {self.names(trial)}"
        return f"{self.path} line {self.lines[trial]}"


def index_names(names: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """The distinct names in order of first appearance, and each given name's index among them."""
    distinct = list(dict.fromkeys(names))
    index = {name: position for position, name in enumerate(distinct)}
    return distinct, np.array([index[name] for name in names], np.int32)


def with_side(name: str, channel: int) -> str:
    """The name of a test that is one channel of a recording: `call:A` for channel 0."""
    return f"{name}:{'AB'[channel] if channel < 2 else channel}"


def split_side(name: str) -> tuple[str, int | None]:
    """The recording and channel in a name that `with_side` made; for any other, the name and None."""
    recording, colon, side = name.rpartition(":")
    if colon and side in ("A", "B"):
        return recording, "AB".index(side)
    return name, None


def other_spellings(names: Sequence[str]) -> dict[str, list[str]]:
    """For each name with a side, what a list with no column for sides may call it.

    That is `call-A` and the like, or just `call` if `names` hold no other side of it.
    """
    sided = {name: name.rpartition(":") for name in names if split_side(name)[1] is not None}
    n_sides = Counter(recording for recording, _, _ in sided.values())
    spellings = {}
    for name, (recording, _, side) in sided.items():
        spellings[name] = [recording + mark + letter for mark in "-_" for letter in (side, side.lower())]
        if n_sides[recording] == 1:
            spellings[name].append(recording)
    return spellings
