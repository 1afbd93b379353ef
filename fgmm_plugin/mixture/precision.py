"""Keeps float32 arithmetic at its full precision, whatever the rest of the program has asked of torch.

Importing SpeechBrain switches TF32 on for the whole process. Its 10-bit mantissa ruins an expanded square, and
moves a score by about 0.01. Use `full_precision` around any float32 product, as a decorator or in a `with` block,
and `full_precision_layers` as well around a network.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ContextDecorator, ExitStack, contextmanager
from operator import attrgetter
from typing import Any

import torch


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


@contextmanager
def _exact_products() -> Iterator[None]:
    overall = _read_overall(torch.get_float32_matmul_precision)
    with _ieee_operations("cuda.matmul", "mkldnn.matmul"):
        if overall in (None, "highest"):
            yield
            return
        torch.set_float32_matmul_precision("highest")
        try:
            yield
        finally:
            torch.set_float32_matmul_precision(overall)


@contextmanager
def _exact_layers() -> Iterator[None]:
    cudnn = torch.backends.cudnn
    allows_tf32 = _read_overall(lambda: cudnn.allow_tf32)
    with _ieee_operations("cudnn.conv", "cudnn.rnn", "mkldnn.conv", "mkldnn.rnn") as enforce:
        if not allows_tf32:
            yield
            return
        cudnn.allow_tf32 = False
        enforce()  # the line above hands both cuDNN settings back to their parent, which may say TF32
        try:
            yield
        finally:
            cudnn.allow_tf32 = True


def _read_overall(read: Callable[[], Any]) -> Any:
    """One of torch's older, overall settings; None if `fp32_precision` contradicts it, since reading then raises."""
    try:
        return read()
    except RuntimeError:
        return None


@contextmanager
def _ieee_operations(*names: str) -> Iterator[Callable[[], None]]:
    """Sets `fp32_precision` for these members of `torch.backends`. Before torch 2.9 there is no such setting."""
    operations = []
    if hasattr(torch.backends, "fp32_precision"):
        operations = [attrgetter(name)(torch.backends) for name in names]
    originals = [operation.fp32_precision for operation in operations]

    def enforce() -> None:
        for operation in operations:
            operation.fp32_precision = "ieee"

    enforce()
    try:
        yield enforce
    finally:
        for operation, original in zip(operations, originals, strict=True):
            # "none" inherits from the parent setting. An inherited value must go on following its parent.
            operation.fp32_precision = "none"
            if operation.fp32_precision != original:
                operation.fp32_precision = original


full_precision = SharedContext(_exact_products)
full_precision_layers = SharedContext(_exact_layers)
