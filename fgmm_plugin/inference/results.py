"""What a recogniser answers. Each answer is false if it is a rejection, so `if recognizer.verify(...)` is safe."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Tensor

# A type-2 model's bounds on the mean log-likelihood a frame.
Interval = tuple[float, float] | None
# Under this much speech in all, a speaker's own attempts are rejected markedly more often.
ENOUGH_SECONDS = 15.0


@dataclass(frozen=True)
class EnrolledSpeech:
    """The seconds of speech in the recordings just given, and in all of the speaker's."""

    seconds: float
    total_seconds: float

    @property
    def is_enough(self) -> bool:
        return self.total_seconds >= ENOUGH_SECONDS


@dataclass(frozen=True)
class Turn:
    """A stretch of speech, in seconds from the start of the recording. `speaker` is None for an unknown voice."""

    start: float
    end: float
    speaker: str | None


@dataclass(frozen=True)
class Verification:
    """Unpacks as (score, accepted), and is true if accepted."""

    score: float
    accepted: bool
    threshold: float
    interval: Interval

    def __iter__(self) -> Iterator[Any]:
        return iter((self.score, self.accepted))

    def __bool__(self) -> bool:
        return self.accepted


@dataclass(frozen=True)
class Identification:
    """Unpacks as (speaker, score). For a stranger it is false and `speaker` is None; the rest is of the `nearest`."""

    speaker: str | None
    score: float
    nearest: str
    threshold: float
    interval: Interval

    def __iter__(self) -> Iterator[Any]:
        return iter((self.speaker, self.score))

    def __bool__(self) -> bool:
        return self.speaker is not None


class PairVerification(NamedTuple):
    """Tensors as SpeechBrain gives them: [1] for a pair, [batch, 1] for a batch. True if each pair is one speaker."""

    score: Tensor
    decision: Tensor

    def __bool__(self) -> bool:
        return bool(self.decision.all())


class Batch(list):
    """A list of answers, one for each recording. It is true only if all of them are."""

    def __bool__(self) -> bool:
        return len(self) > 0 and all(self)
