"""Dividing work among `torchrun` ranks and among cores."""

import multiprocessing
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor
from torch.utils.data import DataLoader

from ..errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")
WORKER_BATCH = 32


@dataclass(frozen=True)
class ProcessGroup:
    """The processes that do one job together. The default is this process alone."""

    rank: int = 0
    size: int = 1

    @classmethod
    def current(cls) -> "ProcessGroup":
        return cls(dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else cls()

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def share(self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.rank :: self.size] if self.size > 1 else items

    def sum(self, tensor: Tensor) -> Tensor:
        if self.size == 1:
            return tensor
        total = tensor.to("cuda" if dist.get_backend() == "nccl" else "cpu", copy=True)
        dist.all_reduce(total)
        return total.to(tensor.device)

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Each rank computes its share, and all get every result, in order."""
        mine = [function(item) for item in self.share(items)]
        if self.size == 1:
            return mine
        shares: list[list[Result]] = [[] for _ in range(self.size)]
        dist.all_gather_object(shares, mine)
        return [shares[i % self.size][i // self.size] for i in range(len(items))]

    def wait(self) -> None:
        if self.size > 1:
            dist.barrier()


SINGLE_PROCESS = ProcessGroup()


@contextmanager
def one_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def map_in_workers(
    function: Callable[[Item], Result], items: Sequence[Item], worth_it: bool = True
) -> Iterator[Result]:
    """In order, with a forked process a core. Threads would queue for the interpreter between small operations.

    Where there is no safe fork, a worker would spend longer importing torch than it saves.
    """
    workers = min(torch.get_num_threads(), len(items))
    if not worth_it or workers < 2 or sys.platform != "linux" or multiprocessing.current_process().daemon:
        yield from map(function, items)
        return

    def run(batch: list[Item]) -> bytes:
        # Pickled here, or torch would pass each tensor by shared memory and wrap errors in their tracebacks.
        try:
            return pickle.dumps(list(map(function, batch)))
        except InputError as error:
            return pickle.dumps(error)

    size = max(1, min(WORKER_BATCH, len(items) // (8 * workers)))
    source: Any = items
    loader = DataLoader(
        source, size, collate_fn=run, num_workers=workers, multiprocessing_context="fork", generator=torch.Generator()
    )
    for results in map(pickle.loads, loader):
        if isinstance(results, InputError):
            raise results
        yield from results
