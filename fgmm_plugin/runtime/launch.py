"""Where a run computes: its device and, under torchrun, its fellow ranks."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.distributed as dist
from speechbrain.utils.distributed import ddp_init_group

from ..errors import InputError, check_choice
from .parallel import ProcessGroup


def find_device(name: str) -> torch.device:
    if name == "cuda":
        name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    kind, _, number = name.partition(":")
    if name != "cpu" and not (kind == "cuda" and number.isdigit()):
        raise InputError(f"device must be cpu, cuda or cuda:N; got {name!r}")
    if number and int(number) >= torch.cuda.device_count():
        raise InputError(f"device {name}: torch finds {torch.cuda.device_count()} GPUs")
    return torch.device(name)


@contextmanager
def joined(device: str, backend: str) -> Iterator[ProcessGroup]:
    """The processes that torchrun started, or this process alone."""
    backend = backend or ("gloo" if find_device(device).type == "cpu" else "nccl")
    check_choice("distributed_backend", backend, ("gloo", "nccl", "mpi"))
    starts = not dist.is_initialized()
    if starts:
        ddp_init_group({"distributed_backend": backend})
    yield ProcessGroup.current()
    if starts and dist.is_initialized():
        dist.barrier()
        dist.destroy_process_group()
