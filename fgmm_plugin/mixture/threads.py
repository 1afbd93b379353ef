"""Gives each core whole chunks of its own.

Left to itself, torch splits every small operation among all cores, which then mostly wait for each other. Here a chunk
is computed on one thread, and results come back in order, so the number of threads changes no bit of a model.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain, islice
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")
# How many items may be waiting or unfinished for each thread. It bounds the memory in use.
ITEMS_PER_THREAD = 2


def _set_up_thread() -> None:
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)


class _Pool(ThreadPoolExecutor):
    def __init__(self, n_threads: int) -> None:
        super().__init__(n_threads, initializer=_set_up_thread)
        self.capacity = ITEMS_PER_THREAD * n_threads


# The pool's own threads see none, so work within an item stays on its thread.
_pool: ContextVar[_Pool | None] = ContextVar("pool", default=None)


@contextmanager
def own_threads(device: torch.device) -> Iterator[None]:
    """Within the block, as many threads as torch had serve `map_in_threads`, and each operation runs on one."""
    n_threads = torch.get_num_threads()
    if n_threads == 1 or device.type != "cpu":
        yield
        return
    pool = _Pool(n_threads)
    token = _pool.set(pool)
    torch.set_num_threads(1)
    try:
        yield
    finally:
        _pool.reset(token)
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(n_threads)


def map_in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map`, shared among the threads of an enclosing `own_threads`. Only the caller's thread reads the items."""
    pool = _pool.get()
    rest = iter(items)
    first_two = list(islice(rest, 2))
    if pool is None or len(first_two) < 2:
        yield from map(function, chain(first_two, rest))
        return
    pending: deque[Future[Result]] = deque()
    for item in chain(first_two, rest):
        pending.append(pool.submit(function, item))
        if len(pending) > pool.capacity:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
