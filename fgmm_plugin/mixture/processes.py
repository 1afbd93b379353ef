"""All that training needs to know about running in several processes."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from torch import Tensor

Item = TypeVar("Item")


class Processes(Protocol):
    """A group of processes that hold the same frames and divide the work on them."""

    def share(self, items: Sequence[Item]) -> Sequence[Item]:
        """The items that fall to this process."""

    def sum(self, tensor: Tensor) -> Tensor:
        """The sum of every process's tensor."""


class OneProcess:
    """This process does all the work."""

    def share(self, items: Sequence[Item]) -> Sequence[Item]:
        return items

    def sum(self, tensor: Tensor) -> Tensor:
        return tensor


ONE_PROCESS = OneProcess()
