"""Audio on its way to features: a recipe's segments through the cache, or waveforms in memory."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Protocol, Self

import numpy as np
import torch
from torch import Tensor

from ..data.audio import resample
from ..data.segments import Condition, Recording, Segment
from ..runtime.cache import Cache
from ..runtime.files import digest
from ..runtime.fingerprint import fingerprint
from ..runtime.parallel import SINGLE_PROCESS, ProcessGroup
from ..runtime.progress import progress
from ..runtime.workers import map_in_workers
from .store import Shard, Utterances

# A waveform [samples] and its rate -> frames [T, D]. No frames means no speech.
Extractor = Callable[[Tensor, int], Tensor]
# Each utterance's frames [T, D] -> each one's embeddings [R, W].
Encoder = Callable[[Sequence[Tensor]], list[Tensor]]
# The audio behind one cache entry. It is the most work that a kill can lose, and what ranks share out.
SHARD_SECONDS = 900
# With less audio than this to process, starting worker processes costs more than it saves.
WORKERS_FROM_SECONDS = 300
ENCODED_AT_ONCE = 64


class Speech(Protocol):
    """Some utterances, as a system sees them in training and in inference alike."""

    @property
    def processes(self) -> ProcessGroup: ...

    def under(self, condition: Condition | None) -> Self:
        """The same audio after a further condition."""

    def extract(self, *extractors: Extractor) -> Sequence[Sequence[Tensor]]:
        """For each extractor, each utterance's frames [T, D]."""

    def encode(self, extractor: Extractor, encoder: Encoder) -> Sequence[Tensor]:
        """Each utterance's embeddings [R, W]; none for one with no frames."""


@dataclass(frozen=True)
class Waveforms:
    """`Speech` in memory, each waveform [samples] at `rate`. Each extractor and encoder runs on it once."""

    waveforms: Sequence[np.ndarray]
    rate: int
    processes: ProcessGroup = SINGLE_PROCESS
    # By the extractor's ID. The extractor is kept too, so that no other object can take that ID.
    _extracted: dict[int, tuple[Extractor, list[Tensor]]] = field(default_factory=dict, init=False)
    _encoded: dict[Encoder, list[Tensor]] = field(default_factory=dict, init=False)

    def at_rate(self, rate: int) -> Self:
        if rate == self.rate:
            return self
        return replace(self, waveforms=[resample(waveform, self.rate, rate) for waveform in self.waveforms], rate=rate)

    def under(self, condition: Condition | None) -> Self:
        if condition is None:
            return self
        return replace(self, waveforms=[condition(waveform, self.rate) for waveform in self.waveforms])

    def extract(self, *extractors: Extractor) -> list[list[Tensor]]:
        return [self._frames(extractor) for extractor in extractors]

    def encode(self, extractor: Extractor, encoder: Encoder) -> list[Tensor]:
        if encoder not in self._encoded:
            self._encoded[encoder] = _encode_each(self._frames(extractor), encoder)
        return self._encoded[encoder]

    def _frames(self, extractor: Extractor) -> list[Tensor]:
        if id(extractor) not in self._extracted:
            utterances = [extractor(torch.from_numpy(waveform), self.rate) for waveform in self.waveforms]
            self._extracted[id(extractor)] = (extractor, utterances)
        _, utterances = self._extracted[id(extractor)]
        return utterances


@dataclass(frozen=True)
class StoredSpeech:
    """`Speech` from files, heard at `rate`, whose features are kept in the cache.

    They are keyed on the audio's content, the condition, the extractor, and the code of all three.
    """

    segments: Sequence[Segment]
    rate: int
    cache: Cache
    processes: ProcessGroup = SINGLE_PROCESS

    def of(self, segments: Sequence[Segment]) -> Self:
        """Other segments, with the same rate and cache."""
        return replace(self, segments=segments)

    def under(self, condition: Condition | None) -> Self:
        if condition is None:
            return self
        return self.of([replace(segment, condition=condition) for segment in self.segments])

    def extract(self, *extractors: Extractor) -> list[Utterances]:
        started = time.perf_counter()
        groups = _split_by_duration(self.segments, SHARD_SECONDS)
        audio_keys = self._audio_keys(groups)
        shards = []  # for each extractor, for each group
        for extractor in extractors:
            extractor_key = self._key(StoredSpeech, extractor)
            shards.append([Shard(self.cache, digest(extractor_key, audio_key)) for audio_key in audio_keys])

        tasks = []
        for index in self.processes.share(range(len(groups))):
            # By key, so that equal extractors run once.
            wanted = {
                row[index].key: (row[index], extractor) for row, extractor in zip(shards, extractors, strict=True)
            }
            missing = {shard: extractor for shard, extractor in wanted.values() if not shard.entry.is_intact()}
            if missing:
                tasks.append(_Task(groups[index], missing))
        _run_tasks(tasks, self.rate)
        self.processes.wait()

        self.cache.shared_work.feature_seconds += time.perf_counter() - started
        return [Utterances(row) for row in shards]

    def encode(self, extractor: Extractor, encoder: Encoder) -> Utterances:
        [utterances] = self.extract(extractor)
        encoder_key = self._key(encoder)
        shards = [Shard(self.cache, digest(encoder_key, source.key)) for source in utterances.shards]
        for index in progress("Embeddings", self.processes.share(range(len(shards)))):
            if not shards[index].entry.is_intact():
                source = Utterances([utterances.shards[index]])
                shards[index].write(_encode_each(source, encoder))
        self.processes.wait()
        return Utterances(shards)

    def _key(self, *objects: object) -> str:
        """Ranks read each other's shards, so they need one key even for an object that has no stable one."""
        return self.processes.from_main(fingerprint(*objects))

    def _audio_keys(self, groups: list[list[Segment]]) -> list[str]:
        """For each group, a digest of the samples that an extractor would be given."""
        conditions = {id(segment.condition): segment.condition for segment in self.segments}
        condition_keys = {identity: self._key(condition) for identity, condition in conditions.items()}

        def describe(segment: Segment) -> tuple[str, int, int, str]:
            return segment.recording.digest, segment.start, segment.stop, condition_keys[id(segment.condition)]

        return [digest(self.rate, [describe(segment) for segment in group]) for group in groups]


@dataclass(frozen=True)
class _Task:
    """A group of segments, and the shards to be made of it, each by its extractor."""

    segments: Sequence[Segment]
    shards: dict[Shard, Extractor]


@dataclass(frozen=True)
class _Reading:
    """One decoding of a recording, for all of a task's segments in it."""

    task: _Task
    recording: Recording
    positions: list[int]  # among the task's segments, in order of start


def _run_tasks(tasks: list[_Task], rate: int) -> None:
    """Extract on all cores, and write each task's shards as soon as its recordings are done."""
    readings_by_task = [_plan_readings(task) for task in tasks]
    readings = [reading for task_readings in readings_by_task for reading in task_readings]
    seconds = sum(segment.seconds * len(task.shards) for task in tasks for segment in task.segments)

    def extract(index: int) -> list[list[np.ndarray]]:
        return _extract_reading(readings[index], rate)

    results = map_in_workers(extract, range(len(readings)), worth_it=seconds > WORKERS_FROM_SECONDS)
    with closing(results), progress("Features", total=len(readings)) as bar:
        for task, task_readings in zip(tasks, readings_by_task, strict=True):
            features: dict[int, list[np.ndarray]] = {}
            for reading in task_readings:
                features.update(zip(reading.positions, next(results), strict=True))
                bar.update()
            for column, shard in enumerate(task.shards):
                shard.write([torch.from_numpy(features[position][column]) for position in sorted(features)])


def _plan_readings(task: _Task) -> list[_Reading]:
    """Two channels of one file are two recordings."""
    by_start = sorted(range(len(task.segments)), key=lambda position: task.segments[position].start)
    positions: dict[Recording, list[int]] = defaultdict(list)
    for position in by_start:
        positions[task.segments[position].recording].append(position)
    return [_Reading(task, recording, positions[recording]) for recording in positions]


@torch.inference_mode()
def _extract_reading(reading: _Reading, rate: int) -> list[list[np.ndarray]]:
    """For each segment, each extractor's frames [T, D], as arrays that a worker process can send back."""
    segments = [reading.task.segments[position] for position in reading.positions]
    waveforms = reading.recording.read([(segment.start, segment.stop) for segment in segments], rate)
    features = []
    for segment, waveform in zip(segments, waveforms, strict=True):
        speech = Waveforms([waveform], rate).under(segment.condition)
        extracted = speech.extract(*reading.task.shards.values())
        features.append([frames.float().cpu().numpy() for [frames] in extracted])
    return features


def _split_by_duration(segments: Sequence[Segment], seconds: float) -> list[list[Segment]]:
    """Runs of consecutive segments, each but the last at least `seconds` long."""
    groups = []
    group: list[Segment] = []
    group_seconds = 0.0
    for segment in segments:
        group.append(segment)
        group_seconds += segment.seconds
        if group_seconds >= seconds:
            groups.append(group)
            group = []
            group_seconds = 0.0
    if group:
        groups.append(group)
    return groups


def _encode_each(utterances: Sequence[Tensor], encoder: Encoder) -> list[Tensor]:
    embeddings = []
    for first in range(0, len(utterances), ENCODED_AT_ONCE):
        batch = list(utterances[first : first + ENCODED_AT_ONCE])
        encoded = iter(encoder([frames for frames in batch if len(frames)]))
        embeddings += [next(encoded) if len(frames) else frames for frames in batch]
    return embeddings
