"""Dividing work among `torchrun` ranks and among threads."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Team:
    """The processes that do one job together. The default is this process alone."""

    rank: int = 0
    size: int = 1

    @classmethod
    def current(cls) -> "Team":
        return cls(dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else cls()

    @property
    def leads(self) -> bool:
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


ALONE = Team()


def map_in_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """One item a core. For small tensors this beats torch's own threads, which split each operation."""
    threads = torch.get_num_threads()
    if threads == 1 or len(items) == 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
    try:
        yield from pool.map(function, items)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)
