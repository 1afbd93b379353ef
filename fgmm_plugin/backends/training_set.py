"""The speech that a back-end is trained on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from ..frontend.store import Lazy, Utterances
from ..mixture.frames import Frames
from ..runtime.cache import Cache, Entry
from ..runtime.fingerprint import fingerprint
from ..runtime.parallel import SINGLE_PROCESS, ProcessGroup


class _Cut(NamedTuple):
    """Where a piece's frames are, so that they need not be read until they are wanted."""

    version: Sequence[Tensor]  # the utterances, or one of their copies
    utterance: int
    span: slice

    def read(self) -> Tensor:
        return self.version[self.utterance][self.span]


@dataclass(frozen=True)
class TrainingSet:
    """Speech to train on: the background speakers or, where there are none, the enrolled ones."""

    utterances: Sequence[Tensor]  # each [T, D]; one with no speech has no frames
    speakers: Sequence[str]  # of each utterance
    copies: Sequence[Sequence[Tensor]] = ()  # the utterances again, under each of the back-end's `augment`
    is_background: bool = True
    cache: Cache | None = None  # for checkpoints
    processes: ProcessGroup = SINGLE_PROCESS

    @cached_property
    def frames(self) -> Frames:
        """All frames of the utterances, [T, D]. A large set stays on disk, and is read by slices."""
        if isinstance(self.utterances, Utterances):
            return self.utterances.frames
        return torch.cat([torch.as_tensor(frames) for frames in self.utterances if len(frames)])

    @property
    def n_speakers(self) -> int:
        return len(set(self.speakers))

    @property
    def n_background_speakers(self) -> int:
        return self.n_speakers if self.is_background else 0

    def checkpoint(self, kind: str, *settings: object) -> Entry | None:
        """Where to keep what is learnt from this speech with these settings; None if there is no cache.

        Include the class that does the learning among the settings, so that a change to its code counts too.
        """
        if self.cache is None:
            return None
        contents = [version.key if isinstance(version, Utterances) else list(version) for version in self._versions]
        return self.cache.entry(kind, fingerprint(contents, list(self.speakers), *settings))

    def pieces(self, length: int, limit: int | None = None) -> tuple[Sequence[Tensor], Tensor]:
        """The utterances and their copies cut to about `length` frames, and each piece's speaker as a number, [N].

        limit: of more pieces than this, an evenly spread selection is kept.
        """
        cuts = list(self._cuts(length))
        if limit and len(cuts) > limit:
            cuts = [cuts[index * len(cuts) // limit] for index in range(limit)]
        speakers = [self.speakers[cut.utterance] for cut in cuts]
        numbers = {speaker: number for number, speaker in enumerate(dict.fromkeys(speakers))}
        return Lazy(_Cut.read, cuts), torch.tensor([numbers[speaker] for speaker in speakers])

    @property
    def _versions(self) -> list[Sequence[Tensor]]:
        return [self.utterances, *self.copies]

    def _cuts(self, length: int) -> Iterator[_Cut]:
        for utterance in range(len(self.utterances)):
            for version in self._versions:
                for span in _equal_spans(_count_frames(version, utterance), length):
                    yield _Cut(version, utterance, span)


def _count_frames(utterances: Sequence[Tensor], index: int) -> int:
    if isinstance(utterances, Utterances):
        return int(utterances.lengths[index])  # without reading them from disk
    return len(utterances[index])


def _equal_spans(n_frames: int, length: int) -> list[slice]:
    """Divides the frames into spans that are as near to `length` as equal ones can be."""
    if n_frames == 0:
        return []
    count = max(1, round(n_frames / length))
    return [slice(n_frames * index // count, n_frames * (index + 1) // count) for index in range(count)]
