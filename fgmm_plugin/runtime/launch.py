"""Joining the other ranks that `torchrun` started."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch.distributed as dist
from speechbrain.utils.distributed import ddp_init_group

from ..errors import check_choice
from .devices import find_device
from .parallel import ProcessGroup


@contextmanager
def joined(device: str, backend: str) -> Iterator[ProcessGroup]:
    """The processes that torchrun started, or this process alone.

    backend: how ranks communicate. If empty, gloo on the CPU and nccl on GPUs.
    """
    if not backend:
        backend = "gloo" if find_device(device).type == "cpu" else "nccl"
    check_choice("distributed_backend", backend, ("gloo", "nccl", "mpi"))
    if dist.is_initialized():  # by the caller, who will also end it
        yield ProcessGroup.current()
        return
    ddp_init_group({"distributed_backend": backend})
    yield ProcessGroup.current()
    # Not reached after an error, when the other ranks may never come to the barrier.
    if dist.is_initialized():
        dist.barrier()
        dist.destroy_process_group()
