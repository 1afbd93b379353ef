"""The device that a process computes on."""

import os

import torch

from ..errors import InputError


def find_device(name: str) -> torch.device:
    """`name` is cpu, cuda:N, or cuda, which under torchrun is this rank's own GPU."""
    if name == "cpu":
        return torch.device(name)
    if name == "cuda":
        name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    kind, _, number = name.partition(":")
    if kind != "cuda" or not number.isdecimal():
        raise InputError(f"device must be cpu, cuda or cuda:N; got {name!r}")
    if int(number) >= torch.cuda.device_count():
        raise InputError(f"device {name}: torch finds {torch.cuda.device_count()} GPUs")
    return torch.device(name)
