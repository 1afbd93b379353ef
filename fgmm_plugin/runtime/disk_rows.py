"""A table too large for memory, kept in a temporary file."""

import weakref
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import torch
from torch import Tensor


class DiskRows:
    """Stands for a tensor [N, ...] that grows at its end and is indexed along its first axis.

    The file has no name, so not even a kill leaves it behind. It is read rather than mapped, since mapped pages would
    count as this process's memory.
    """

    def __init__(self, folder: Path) -> None:
        self._file = TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._no_rows = torch.empty(0)  # has the rows' shape and type
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def append(self, rows: Tensor) -> None:
        """Add rows [n, ...], of the same shape and type as those before."""
        self._file.seek(self._length * rows[0].nbytes)
        self._file.write(_bytes_of(rows.contiguous()))
        self._no_rows = rows.new_empty(0, *rows.shape[1:])
        self._length += len(rows)

    def __getitem__(self, index: slice | Tensor) -> Tensor:
        """The rows in a slice, or those with these numbers, [n]."""
        numbers: Any = range(self._length)[index] if isinstance(index, slice) else index.tolist()
        rows = self._no_rows.new_empty(len(numbers), *self._no_rows.shape[1:])
        for number, row in zip(numbers, rows, strict=True):
            self._file.seek(number * row.nbytes)
            if self._file.readinto(_bytes_of(row)) != row.nbytes:
                raise IndexError(f"there is no row {number} among {self._length}")
        return rows


def _bytes_of(tensor: Tensor) -> memoryview:
    """A view of a contiguous tensor's memory."""
    return tensor.view(-1).view(torch.uint8).numpy().data
