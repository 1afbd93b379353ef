"""Audio on its way to rows of features: a recipe's segments through the store, or waveforms in memory."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol, Self

import numpy as np
import torch
from torch import Tensor

from ..data import audio
from ..data.segments import Condition, Segment
from ..runtime.cache import Cache
from ..runtime.files import digest
from ..runtime.fingerprint import fingerprint
from ..runtime.parallel import SINGLE_PROCESS, ProcessGroup, map_in_workers
from ..runtime.progress import progress
from .store import Shard, Utterances

# A waveform [samples] and its rate -> [T, D]; no rows means no speech.
Extractor = Callable[[Tensor, int], Tensor]
Encoder = Callable[[Tensor], Tensor]
PART_SECONDS = 900
WORKERS_FROM_SECONDS = 300


class Speech(Protocol):
    @property
    def processes(self) -> ProcessGroup: ...

    def under(self, condition: Condition | None) -> Self:
        """The same audio after a further condition."""

    def extract(self, *extractors: Extractor) -> Sequence[Sequence[Tensor]]:
        """For each extractor, each utterance's frames."""

    def encode(self, extractor: Extractor, encoder: Encoder) -> Sequence[Tensor]: ...


@dataclass(frozen=True)
class Waveforms:
    waveforms: Sequence[np.ndarray]
    rate: int
    processes: ProcessGroup = SINGLE_PROCESS
    _extracted: dict[int, tuple[Extractor, list[Tensor]]] = field(default_factory=dict, init=False)

    def under(self, condition: Condition | None) -> Self:
        return replace(self, waveforms=[condition(w, self.rate) for w in self.waveforms]) if condition else self

    def extract(self, *extractors: Extractor) -> list[list[Tensor]]:
        for extract in extractors:
            if id(extract) not in self._extracted:
                self._extracted[id(extract)] = (
                    extract,
                    [extract(torch.from_numpy(w), self.rate) for w in self.waveforms],
                )
        return [self._extracted[id(extract)][1] for extract in extractors]

    def encode(self, extractor: Extractor, encoder: Encoder) -> list[Tensor]:
        return [encoder(frames) if len(frames) else frames for frames in self.extract(extractor)[0]]


@dataclass(frozen=True)
class StoredSpeech:
    """Segments whose features are kept in `folder`, in parts that ranks share out and that survive a kill."""

    segments: Sequence[Segment]
    rate: int
    cache: Cache
    processes: ProcessGroup = SINGLE_PROCESS
    # Seconds of work that systems share, so that each one's own time can be told.
    clock: dict[str, float] = field(default_factory=lambda: defaultdict(float))

    def __post_init__(self) -> None:
        if isinstance(self.cache, Path):
            object.__setattr__(self, "cache", Cache(self.cache))

    @property
    def folder(self) -> Path:
        return self.cache.folder

    def of(self, segments: Sequence[Segment]) -> Self:
        return replace(self, segments=segments)

    def under(self, condition: Condition | None) -> Self:
        return self.of([replace(segment, condition=condition) for segment in self.segments]) if condition else self

    def extract(self, *extractors: Extractor) -> list[Utterances]:
        started, groups = time.perf_counter(), list(self._groups())
        conditions = {id(s.condition): s.condition for s in self.segments}
        keys = {identity: fingerprint(condition) for identity, condition in conditions.items()}
        contents = [
            digest(self.rate, [(s.recording.digest, s.start, s.stop, keys[id(s.condition)]) for s in group])
            for group in groups
        ]
        parts = [
            [Shard(self.cache, digest(key, content)) for content in contents]
            for key in (fingerprint(StoredSpeech, extractor) for extractor in extractors)
        ]
        mine = self.processes.share(range(len(groups)))
        missing = {
            i: {row[i]: e for row, e in zip(parts, extractors, strict=True) if not row[i].entry.is_intact()}
            for i in mine
        }
        self._fill([(groups[i], wanted) for i, wanted in missing.items() if wanted])
        self.processes.wait()
        self.clock["features"] += time.perf_counter() - started
        self.cache.shared_work.feature_seconds += time.perf_counter() - started
        return [Utterances(row) for row in parts]

    def encode(self, extractor: Extractor, encoder: Encoder) -> Utterances:
        sources, key = self.extract(extractor)[0].shards, fingerprint(encoder)
        parts = [Shard(self.cache, digest(key, source.key)) for source in sources]
        for source, part in progress("Embeddings", self.processes.share(list(zip(sources, parts, strict=True)))):
            if not part.entry.is_intact():
                part.write([encoder(frames) if len(frames) else frames for frames in Utterances([source])])
        self.processes.wait()
        return Utterances(parts)

    def _groups(self) -> Iterator[Sequence[Segment]]:
        start, seconds = 0, 0.0
        for stop, segment in enumerate(self.segments, 1):
            seconds += segment.seconds
            if seconds >= PART_SECONDS or stop == len(self.segments):
                yield self.segments[start:stop]
                start, seconds = stop, 0.0

    def _fill(self, tasks: list[tuple[Sequence[Segment], dict[Shard, Extractor]]]) -> None:
        """Write each group's parts. A file is decoded once for all its segments in the group."""
        files = [_by_file(group) for group, _ in tasks]
        jobs = [(task, indices) for task, own in enumerate(files) for indices in own]

        @torch.inference_mode()
        def process(job: tuple[int, list[int]]) -> list[list[np.ndarray]]:
            group, wanted = tasks[job[0]]
            segments = [group[index] for index in job[1]]
            waveforms = audio.read_spans(segments[0].recording.path, [(s.start, s.stop) for s in segments], self.rate)
            heard = (Waveforms([w], self.rate).under(s.condition) for s, w in zip(segments, waveforms, strict=True))
            return [[rows.float().cpu().numpy() for (rows,) in one.extract(*wanted.values())] for one in heard]

        work = sum(segment.seconds * len(wanted) for group, wanted in tasks for segment in group)
        results = iter(progress("Features", map_in_workers(process, jobs, work > WORKERS_FROM_SECONDS), len(jobs)))
        for (group, wanted), own in zip(tasks, files, strict=True):
            rows = {i: one for indices in own for i, one in zip(indices, next(results), strict=True)}
            for column, part in enumerate(wanted):
                part.write([torch.from_numpy(rows[index][column]) for index in range(len(group))])
        next(results, None)  # lets the workers and the bar finish


def _by_file(segments: Sequence[Segment]) -> list[list[int]]:
    """For each file, the indices of its segments in order of start."""
    indices: dict[Path, list[int]] = {}
    for index in sorted(range(len(segments)), key=lambda i: segments[i].start):
        indices.setdefault(segments[index].recording.path, []).append(index)
    return list(indices.values())
