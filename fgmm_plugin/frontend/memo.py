"""Measuring a waveform once, though both a recogniser's checks and its back-end ask."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps

import xxhash
from torch import Tensor

Measure = Callable[[Tensor, int], Tensor]
_results: ContextVar[dict[object, Tensor]] = ContextVar("measured")


@contextmanager
def measuring_once() -> Iterator[None]:
    """Within this block, `memoised` functions keep their results. Nothing of a voice outlives it."""
    token = _results.set({})
    try:
        yield
    finally:
        _results.reset(token)


def memoised(measure: Measure) -> Measure:
    """For a function of a waveform on the CPU and its rate, whose result is small."""

    @wraps(measure)
    def recall(waveform: Tensor, rate: int) -> Tensor:
        results = _results.get(None)
        if results is None:
            return measure(waveform, rate)
        key = (measure, rate, xxhash.xxh3_128_digest(waveform.contiguous().numpy().data))
        if key not in results:
            results[key] = measure(waveform, rate)
        return results[key].clone()

    return recall
