"""Dividing one process's work among the machine's cores."""

import multiprocessing
import pickle
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch.utils.data import DataLoader

from ..errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")
MAX_BATCH = 32
# Batches shrink until each worker has this many, so that all finish at about the same time.
MIN_BATCHES_PER_WORKER = 8


def map_in_workers(
    function: Callable[[Item], Result], items: Sequence[Item], worth_it: bool = True
) -> Generator[Result, None, None]:
    """`map`, with a forked process a core. Threads would queue for the interpreter between small operations.

    worth_it: False if there is too little work to pay for starting the processes.
    """
    n_workers = min(torch.get_num_threads(), len(items))
    if not worth_it or n_workers < 2 or not _can_fork():
        yield from map(function, items)
        return

    def run_batch(batch: list[Item]) -> bytes:
        # Pickled here, or torch would pass each tensor by shared memory and wrap errors in their tracebacks.
        try:
            return pickle.dumps([function(item) for item in batch])
        except InputError as error:
            return pickle.dumps(error)

    even_batch_size = len(items) // (MIN_BATCHES_PER_WORKER * n_workers)
    dataset: Any = items
    loader = DataLoader(
        dataset,
        batch_size=max(1, min(MAX_BATCH, even_batch_size)),
        collate_fn=run_batch,
        num_workers=n_workers,
        multiprocessing_context="fork",
        generator=torch.Generator(),  # or the loader would draw from the run's seeded generator
    )
    for pickled in loader:
        results = pickle.loads(pickled)
        if isinstance(results, InputError):
            raise results
        yield from results


@contextmanager
def one_thread() -> Iterator[None]:
    """Run torch on one core within the block."""
    n_threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(n_threads)


def _can_fork() -> bool:
    """Only Linux forks safely. A worker started any other way would spend longer importing torch than it saves."""
    return sys.platform == "linux" and not multiprocessing.current_process().daemon
