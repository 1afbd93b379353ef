"""Stretches of recordings, each with its speaker."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..runtime.files import file_digest
from . import audio

# Changes a waveform, given its rate: noise, a channel, a cut.
Condition = Callable[[np.ndarray, int], np.ndarray]


@dataclass(frozen=True, slots=True)
class Recording:
    """An audio file, heard as one of its channels or as their mix."""

    path: Path
    rate: int
    length: int  # in samples
    file_digest: str  # the same for every channel, and for a renamed copy
    channels: int = 1
    channel: int | None = None  # counted from 0; None is the mix

    @classmethod
    def open(cls, path: Path, channel: int | None = None) -> "Recording":
        header = audio.probe(path)
        recording = cls(path.absolute(), header.rate, header.length, file_digest(path), header.channels)
        return recording.with_channel(channel)

    def with_channel(self, channel: int | None) -> "Recording":
        """Another channel of the same file, which is not opened again."""
        if channel is not None and not 0 <= channel < self.channels:
            raise InputError(f"{self.path}: has no channel {channel}, counting from 0; it has {self.channels}")
        # The only channel of a file is also its mix.
        return replace(self, channel=channel if self.channels > 1 else None)

    @property
    def digest(self) -> str:
        """Names the samples: the file's content and the channel."""
        return self.file_digest if self.channel is None else f"{self.file_digest}-{self.channel}"

    def shares_audio(self, other: "Recording") -> bool:
        """A mix holds every channel of its file, but two channels have nothing in common."""
        if self.file_digest != other.file_digest:
            return False
        return self.channel is None or other.channel is None or self.channel == other.channel

    def read(self, spans: Sequence[tuple[int, int]], rate: int) -> Iterator[np.ndarray]:
        """Each (start, stop), in the file's own samples and in order of start, as float32 [samples] at `rate`."""
        return audio.read_spans(self.path, spans, rate, self.channel)


@dataclass(frozen=True, slots=True)
class Segment:
    id: str
    speaker: str
    recording: Recording
    start: int  # in the recording's own samples
    stop: int
    origin: str = ""  # the list and line that named it
    condition: Condition | None = None

    @classmethod
    def whole(cls, id: str, speaker: str, path: Path) -> "Segment":
        recording = Recording.open(path)
        return cls(id, speaker, recording, 0, recording.length)

    @property
    def seconds(self) -> float:
        return (self.stop - self.start) / self.recording.rate

    @property
    def place(self) -> str:
        return f"{self.id!r} ({self.origin or self.recording.path})"

    def read(self, rate: int) -> np.ndarray:
        """The waveform before any condition, as float32 [samples] at `rate`."""
        [waveform] = self.recording.read([(self.start, self.stop)], rate)
        return waveform

    def cut(self, start: float, seconds: float) -> "Segment":
        first = self.start + round(start * self.recording.rate)
        return replace(self, start=first, stop=min(self.stop, first + round(seconds * self.recording.rate)))

    def middle(self, seconds: float) -> "Segment":
        spare = max(0, self.stop - self.start - round(seconds * self.recording.rate))
        return self.cut(spare // 2 / self.recording.rate, seconds)

    def overlaps(self, other: "Segment") -> bool:
        return self.recording.shares_audio(other.recording) and self.start < other.stop and other.start < self.stop


class Coverage:
    """Finds which of many segments shares audio with another, also in a renamed copy of the file."""

    def __init__(self, segments: Iterable[Segment]) -> None:
        self.by_content: dict[str, list[Segment]] = defaultdict(list)
        for segment in segments:
            self.by_content[segment.recording.file_digest].append(segment)
        self.spans = {key: np.array([(s.start, s.stop) for s in found]).T for key, found in self.by_content.items()}

    def sharing(self, segment: Segment) -> list[Segment]:
        if (spans := self.spans.get(segment.recording.file_digest)) is None:
            return []
        hits = np.flatnonzero((spans[0] < segment.stop) & (segment.start < spans[1]))
        candidates = [self.by_content[segment.recording.file_digest][i] for i in hits]
        return [other for other in candidates if other.recording.shares_audio(segment.recording)]


def by_speaker(segments: Iterable[Segment]) -> dict[str, list[Segment]]:
    groups: dict[str, list[Segment]] = {}
    for segment in segments:
        groups.setdefault(segment.speaker, []).append(segment)
    return groups


def hold_out(segments: Sequence[Segment], every: int) -> tuple[list[Segment], list[Segment]]:
    """One speaker's audio, as a part to keep and about 1 / `every` of it: whole files if there are several."""
    if len(segments) >= 3:
        step = min(every, len(segments))
        kept = [segment for i, segment in enumerate(segments, 1) if i % step]
        held = list(segments[step - 1 :: step])
        if sum(s.seconds for s in held) <= sum(s.seconds for s in kept):
            return kept, held
    kept, held = [], []
    for segment in segments:
        edge = segment.stop - (segment.stop - segment.start) // every
        kept.append(replace(segment, id=f"{segment.id}-head", stop=edge))
        held.append(replace(segment, id=f"{segment.id}-tail", start=edge))
    return kept, held
