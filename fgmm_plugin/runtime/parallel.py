"""Dividing work among the ranks that `torchrun` starts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch.distributed as dist
from torch import Tensor

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class ProcessGroup:
    """The processes that do one job together. The default is this process alone.

    `sum`, `map`, `from_main` and `wait` return only once every rank has called them.
    """

    rank: int = 0
    size: int = 1

    @classmethod
    def current(cls) -> "ProcessGroup":
        if not dist.is_initialized():
            return cls()
        return cls(dist.get_rank(), dist.get_world_size())

    @property
    def is_main(self) -> bool:
        """Whether this is the rank that writes what all have computed."""
        return self.rank == 0

    def share(self, items: Sequence[Item]) -> Sequence[Item]:
        """This rank's items, dealt in turn."""
        if self.size == 1:
            return items
        return items[self.rank :: self.size]

    def sum(self, tensor: Tensor) -> Tensor:
        """The sum of every rank's tensor, with this one's shape and device."""
        if self.size == 1:
            return tensor
        transport_device = "cuda" if dist.get_backend() == "nccl" else "cpu"
        total = tensor.to(transport_device, copy=True)
        dist.all_reduce(total)
        return total.to(tensor.device)

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Each rank computes its share, and all get every result, in order. Tensors in them should be on the CPU."""
        local_results = [function(item) for item in self.share(items)]
        if self.size == 1:
            return local_results
        results_by_rank: list[list[Result]] = [[] for _ in range(self.size)]
        dist.all_gather_object(results_by_rank, local_results)
        results = []
        for index in range(len(items)):
            turn, rank = divmod(index, self.size)
            results.append(results_by_rank[rank][turn])
        return results

    def from_main(self, value: Item) -> Item:
        """The main process's value, on every rank."""
        # The first item is the main process's share.
        [main_value] = self.map(lambda _: value, [0])
        return main_value

    def wait(self) -> None:
        if self.size > 1:
            dist.barrier()


SINGLE_PROCESS = ProcessGroup()
