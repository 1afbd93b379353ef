"""Features on disk, keyed on the audio's content and on everything that made them."""

import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..runtime.files import digest, replacing

# Utterances that fit in this many bytes are read once; larger sets stream from disk.
RESIDENT_BYTES = 256 << 20


@dataclass(frozen=True)
class Part:
    """Some utterances' rows in one .npy file. A second file, written last, gives their lengths."""

    folder: Path
    key: str

    @property
    def rows_file(self) -> Path:
        return self.folder / f"{self.key}.npy"

    @property
    def lengths_file(self) -> Path:
        return self.folder / f"{self.key}.lengths.npy"

    def is_complete(self) -> bool:
        try:
            return len(np.load(self.rows_file, mmap_mode="r")) == np.load(self.lengths_file).sum()
        except (OSError, ValueError, EOFError):
            return False

    def write(self, utterances: Sequence[Tensor]) -> None:
        heard, lengths = [rows for rows in utterances if len(rows)], list(map(len, utterances))
        header = {"descr": "<f4", "fortran_order": False, "shape": (sum(lengths), heard[0].shape[1] if heard else 0)}
        with replacing(self.rows_file) as scratch, scratch.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            file.writelines(rows.float().cpu().contiguous().numpy().data for rows in heard)
        with replacing(self.lengths_file) as scratch, scratch.open("wb") as file:
            np.save(file, lengths)


class StoredFrames:
    """All rows of some parts as one [T, D] table, read by slices."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.files: list[tuple[Path, int]] = []
        sizes, width = [], 0
        for part in parts:
            mapped = np.load(part.rows_file, mmap_mode="r")
            if len(mapped):
                self.files.append((part.rows_file, mapped.offset))
                sizes.append(len(mapped))
                width = mapped.shape[1]
        self.starts = [0, *accumulate(sizes)]
        self.shape = (self.starts[-1], width)

    def __getitem__(self, rows: slice) -> Tensor:
        start, stop, _ = rows.indices(self.shape[0])
        out = np.empty((stop - start, self.shape[1]), np.float32)
        position = start
        while position < stop:
            index = bisect.bisect_right(self.starts, position) - 1
            (path, offset), end = self.files[index], min(stop, self.starts[index + 1])
            # Read rather than mapped: mapped pages would count as this process's memory.
            with path.open("rb") as file:
                file.seek(offset + (position - self.starts[index]) * out.strides[0])
                file.readinto(out[position - start : end - start].data)
            position = end
        return torch.from_numpy(out)


class Utterances(Sequence[Tensor]):
    """A stored list of [T, D] tensors."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = list(parts)
        self.lengths = np.concatenate([np.load(part.lengths_file) for part in parts] or [np.empty(0, int)])
        self.starts = [0, *accumulate(self.lengths.tolist())]

    @cached_property
    def frames(self) -> StoredFrames | Tensor:
        frames = StoredFrames(self.parts)
        return frames[:] if 4 * frames.shape[0] * frames.shape[1] <= RESIDENT_BYTES else frames

    @property
    def key(self) -> str:
        return digest([part.key for part in self.parts])

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        index = range(len(self))[index]
        return self.frames[self.starts[index] : self.starts[index + 1]]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[index] for index in range(len(self)))


class Lazy(Sequence[Tensor]):
    """`function` of each item, computed when it is read, so that large sets need not be in memory."""

    def __init__(self, function: Callable[[Any], Tensor], items: Sequence[Any]) -> None:
        self.function, self.items = function, items

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: Any) -> Any:
        return Lazy(self.function, self.items[index]) if isinstance(index, slice) else self.function(self.items[index])
