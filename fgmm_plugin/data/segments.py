"""Stretches of recordings, each with its speaker."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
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
        """Raises if the file is unreadable or truncated, or lacks that channel."""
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
    """The samples from `start` up to `stop` of a recording, spoken by one speaker."""

    id: str
    speaker: str
    recording: Recording
    start: int  # in the recording's own samples
    stop: int
    origin: str = ""  # the list and line that named it
    condition: Condition | None = None
    columns: Mapping[str, str] = field(default_factory=dict, compare=False)  # its manifest's cells, by title

    @classmethod
    def whole(cls, id: str, speaker: str, path: Path, **columns: str) -> "Segment":
        """All of a file, with its channels mixed."""
        recording = Recording.open(path)
        return cls(id, speaker, recording, 0, recording.length, columns=columns)

    @property
    def seconds(self) -> float:
        return (self.stop - self.start) / self.recording.rate

    @property
    def place(self) -> str:
        """How messages name it."""
        return f"{self.id!r} ({self.origin or self.recording.path})"

    def read(self, rate: int) -> np.ndarray:
        """The waveform before any condition, as float32 [samples] at `rate`."""
        [waveform] = self.recording.read([(self.start, self.stop)], rate)
        return waveform

    def cut(self, start: float, seconds: float) -> "Segment":
        """At most `seconds` of it, from `start` seconds in."""
        first = self.start + round(start * self.recording.rate)
        stop = min(self.stop, first + round(seconds * self.recording.rate))
        return replace(self, start=first, stop=stop)

    def middle(self, seconds: float) -> "Segment":
        """At most `seconds` of it, around its centre."""
        spare_samples = max(0, self.stop - self.start - round(seconds * self.recording.rate))
        return self.cut(spare_samples // 2 / self.recording.rate, seconds)

    def overlaps(self, other: "Segment") -> bool:
        """Do they have samples in common?"""
        return self.recording.shares_audio(other.recording) and self.start < other.stop and other.start < self.stop


class Coverage:
    """Finds which of many segments shares audio with another, also in a renamed copy of the file."""

    def __init__(self, segments: Iterable[Segment]) -> None:
        self._by_file: dict[str, list[Segment]] = defaultdict(list)
        for segment in segments:
            self._by_file[segment.recording.file_digest].append(segment)
        # As arrays [2, segments], since one long recording can have thousands of segments.
        self._spans = {}
        for file, in_file in self._by_file.items():
            self._spans[file] = np.array([(segment.start, segment.stop) for segment in in_file]).T

    def sharing(self, segment: Segment) -> list[Segment]:
        """Those that have samples in common with `segment`."""
        file = segment.recording.file_digest
        if file not in self._spans:
            return []
        starts, stops = self._spans[file]
        at_same_time = np.flatnonzero((starts < segment.stop) & (segment.start < stops))
        candidates = [self._by_file[file][index] for index in at_same_time]
        return [other for other in candidates if other.overlaps(segment)]


def by_speaker(segments: Iterable[Segment]) -> dict[str, list[Segment]]:
    """Speakers and their segments, both in the order in which they come."""
    groups: dict[str, list[Segment]] = {}
    for segment in segments:
        groups.setdefault(segment.speaker, []).append(segment)
    return groups


def hold_out(segments: Sequence[Segment], every: int) -> tuple[list[Segment], list[Segment]]:
    """One speaker's audio, as a part to keep and about 1 / `every` of it: whole files if there are several."""
    if len(segments) >= 3:
        kept, held_out = _hold_out_files(segments, min(every, len(segments)))
        # Unless one of those files happens to be most of the audio.
        if total_seconds(held_out) <= total_seconds(kept):
            return kept, held_out
    return _hold_out_ends(segments, every)


def _hold_out_files(segments: Sequence[Segment], every: int) -> tuple[list[Segment], list[Segment]]:
    kept = []
    held_out = []
    for number, segment in enumerate(segments, start=1):
        if number % every == 0:
            held_out.append(segment)
        else:
            kept.append(segment)
    return kept, held_out


def _hold_out_ends(segments: Sequence[Segment], every: int) -> tuple[list[Segment], list[Segment]]:
    kept = []
    held_out = []
    for segment in segments:
        boundary = segment.stop - (segment.stop - segment.start) // every
        kept.append(replace(segment, id=f"{segment.id}-head", stop=boundary))
        held_out.append(replace(segment, id=f"{segment.id}-tail", start=boundary))
    return kept, held_out


def total_seconds(segments: Iterable[Segment]) -> float:
    return sum(segment.seconds for segment in segments)
