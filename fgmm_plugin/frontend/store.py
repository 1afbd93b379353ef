"""Features in the cache, and sequences of utterances that read them on demand."""

import bisect
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..runtime.cache import Cache
from ..runtime.files import digest

# Utterances that fit in this many bytes are read once; larger sets stream from disk.
RESIDENT_BYTES = 256 << 20
INDEX_TYPE = np.dtype("<i8")
FRAME_TYPE = np.dtype("<f4")


class Shard:
    """The frames of some utterances, as one cache entry.

    It holds the number of utterances U and of features D, then the U lengths, then all frames end to end.
    """

    def __init__(self, cache: Cache, key: str) -> None:
        self.key = key
        self.entry = cache.entry("features", key)

    def write(self, utterances: Sequence[Tensor]) -> None:
        """Store utterances, each [T, D]. One with no speech has no frames."""
        arrays = [
            np.ascontiguousarray(frames.detach().float().cpu().numpy(), FRAME_TYPE)
            for frames in utterances
            if len(frames)
        ]
        n_features = arrays[0].shape[1] if arrays else 0
        index = np.array([len(utterances), n_features, *map(len, utterances)], INDEX_TYPE)
        self.entry.write(index.data, *(array.data for array in arrays))

    @cached_property
    def _index(self) -> np.ndarray:
        n_utterances = int(np.fromfile(self.entry.path, INDEX_TYPE, count=1)[0])
        return np.fromfile(self.entry.path, INDEX_TYPE, count=2 + n_utterances)

    @property
    def n_features(self) -> int:
        return int(self._index[1])

    @property
    def lengths(self) -> np.ndarray:
        """Each utterance's number of frames, [U]."""
        return self._index[2:]

    def read_into(self, frames: np.ndarray, first: int) -> None:
        """Fill `frames` [T, D] from frame number `first` on."""
        # Read rather than mapped: mapped pages would count as this process's memory.
        with self.entry.path.open("rb") as file:
            file.seek(self._index.nbytes + first * self.n_features * FRAME_TYPE.itemsize)
            if file.readinto(frames.data) != frames.nbytes:
                raise OSError(f"{self.entry.path}: was cut short while in use; run again")


class StoredFrames:
    """All frames of some shards as one [T, D] table, read by slices."""

    def __init__(self, shards: Sequence[Shard]) -> None:
        self.shards = [shard for shard in shards if shard.lengths.any()]
        self.starts = [0, *accumulate(int(shard.lengths.sum()) for shard in self.shards)]
        n_features = self.shards[0].n_features if self.shards else 0
        self.shape = (self.starts[-1], n_features)

    @property
    def nbytes(self) -> int:
        return self.shape[0] * self.shape[1] * FRAME_TYPE.itemsize

    def __getitem__(self, span: slice) -> Tensor:
        start, stop, _ = span.indices(self.shape[0])
        frames = np.empty((stop - start, self.shape[1]), FRAME_TYPE)
        position = start
        while position < stop:
            index = bisect.bisect_right(self.starts, position) - 1
            end = min(stop, self.starts[index + 1])
            self.shards[index].read_into(frames[position - start : end - start], position - self.starts[index])
            position = end
        return torch.from_numpy(frames)


class Utterances(Sequence[Tensor]):
    """A stored list of [T, D] tensors. `lengths` [U] gives each one's T without reading it."""

    def __init__(self, shards: Sequence[Shard]) -> None:
        self.shards = list(shards)
        self.lengths = np.concatenate([np.empty(0, INDEX_TYPE), *(shard.lengths for shard in shards)])
        self.starts = [0, *accumulate(self.lengths.tolist())]

    @cached_property
    def frames(self) -> StoredFrames | Tensor:
        """All frames end to end, [T, D]: in memory if they are few, else on disk."""
        frames = StoredFrames(self.shards)
        return frames[:] if frames.nbytes <= RESIDENT_BYTES else frames

    @property
    def key(self) -> str:
        """Stands for the frames in the keys of what is computed from them."""
        return digest([shard.key for shard in self.shards])

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: Any) -> Any:
        # Indexing a range resolves negative indices and checks the bounds.
        positions = range(len(self))
        if isinstance(index, slice):
            return [self[position] for position in positions[index]]
        position = positions[index]
        return self.frames[self.starts[position] : self.starts[position + 1]]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[index] for index in range(len(self)))


class Lazy(Sequence[Tensor]):
    """`function` of each item, computed when it is read, so that large sets need not be in memory."""

    def __init__(self, function: Callable[[Any], Tensor], items: Sequence[Any]) -> None:
        self.function = function
        self.items = items

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Lazy(self.function, self.items[index])
        return self.function(self.items[index])
