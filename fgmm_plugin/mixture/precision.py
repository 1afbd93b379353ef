"""Keeps float32 arithmetic at its full precision, whatever the rest of the program has asked of torch.

Importing SpeechBrain switches TF32 on for the whole process. Its 10-bit mantissa ruins an expanded square, and
moves a score by about 0.01. A caller's autocast, or `set_float32_matmul_precision("medium")`, rounds still more, and on
a CPU too. Use `full_precision` around any float32 product, as a decorator or in a `with` block, and
`full_precision_layers` as well around a convolution or a network.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ContextDecorator, ExitStack, contextmanager, suppress
from operator import attrgetter
from typing import Any

import torch

AUTOCAST_DEVICES = ("cpu", "cuda")


class SharedContext(ContextDecorator):
    """Entered by the first user and left by the last. Torch's settings are global, and threads overlap."""

    def __init__(self, make_context: Callable[[], AbstractContextManager[None]]) -> None:
        self._make_context = make_context
        self._lock = threading.Lock()
        self._users = 0
        self._stack = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._stack.enter_context(self._make_context())
            self._users += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._stack.close()


class FullPrecision(SharedContext):
    """Also suspends autocast, which is each thread's own setting."""

    def __init__(self) -> None:
        super().__init__(_exact_products)
        self._thread = _Suspended()

    def __enter__(self) -> None:
        super().__enter__()
        devices = [device for device in AUTOCAST_DEVICES if torch.is_autocast_enabled(device)]
        self._thread.devices_by_block.append(devices)
        for device in devices:
            torch.set_autocast_enabled(device, False)

    def __exit__(self, *exception: object) -> None:
        for device in self._thread.devices_by_block.pop():
            torch.set_autocast_enabled(device, True)
        super().__exit__(*exception)


class _Suspended(threading.local):
    """For each block that this thread is within, the devices whose autocast it switched off."""

    def __init__(self) -> None:
        self.devices_by_block: list[list[str]] = []


# Torch has an older, overall setting for each kind of operation, and since 2.9 an `fp32_precision` for each
# operation. Reading the older raises while the newer contradicts it, so both are set wherever both can be restored.


@contextmanager
def _exact_products() -> Iterator[None]:
    with ExitStack() as undo:
        operations = _remember_precisions(undo, "cuda.matmul", "mkldnn.matmul")
        with suppress(RuntimeError):
            undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("highest")
        for operation in operations:
            operation.fp32_precision = "ieee"
        yield


@contextmanager
def _exact_layers() -> Iterator[None]:
    cudnn = torch.backends.cudnn
    with ExitStack() as undo:
        operations = _remember_precisions(undo, "cudnn.conv", "cudnn.rnn", "mkldnn.conv", "mkldnn.rnn")
        with suppress(RuntimeError):
            undo.callback(setattr, cudnn, "allow_tf32", cudnn.allow_tf32)
            cudnn.allow_tf32 = False
        for operation in operations:
            operation.fp32_precision = "ieee"
        yield


def _remember_precisions(undo: ExitStack, *names: str) -> list[Any]:
    """These members of `torch.backends`, whose `fp32_precision` `undo` will restore. Empty before torch 2.9."""
    if not hasattr(torch.backends, "fp32_precision"):
        return []
    operations = [attrgetter(name)(torch.backends) for name in names]
    for operation in operations:
        undo.callback(_restore_precision, operation, operation.fp32_precision)
    return operations


def _restore_precision(operation: Any, precision: str) -> None:
    # "none" inherits from the parent setting. A value that was inherited must go on following its parent.
    operation.fp32_precision = "none"
    if operation.fp32_precision != precision:
        operation.fp32_precision = precision


full_precision = FullPrecision()
full_precision_layers = SharedContext(_exact_layers)
