"""Each contestant runs in a new process, so that thread pools don't meet and peak memory is its own."""

import multiprocessing
import resource
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np

MIN_SECONDS = 2.0
MAX_REPEATS = 30


@dataclass(frozen=True)
class Result:
    seconds: float
    answer: object
    megabytes: float


def fastest(work, at_least=1):
    """The least time over repeats, and the last answer."""
    times = []
    while len(times) < at_least or (sum(times) < MIN_SECONDS and len(times) < MAX_REPEATS):
        started = time.perf_counter()
        answer = work()
        times.append(time.perf_counter() - started)
    return min(times), answer


def isolated(contestant, *arguments):
    """`contestant` returns its seconds and its answer."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measured, contestant, *arguments).result()


def _measured(contestant, *arguments):
    warnings.simplefilter("ignore")
    seconds, answer = contestant(*arguments)
    own, children = (resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return Result(seconds, answer, max(own, children) / (1 << (20 if sys.platform == "darwin" else 10)))


def line(work, who, result, against=None, note=""):
    ratio = f"{result.seconds / against.seconds:.1f}" if against else ""
    print(f"| {work} | {who} | {result.seconds:.3g} | {ratio} | {result.megabytes:.0f} | {note} |", flush=True)


def race(work, contestants, arguments, judge):
    """The first contestant is ours. `judge(ours, theirs)` describes their answer, and raises if it shows a fault."""
    ours = None
    for who, contestant in contestants.items():
        result = isolated(contestant, *arguments)
        ours = ours or result
        line(work if result is ours else "", who, result, ours, judge(ours.answer, result.answer))
    return ours


def same(tolerance):
    def judge(ours, theirs):
        gap = float(np.abs(np.asarray(ours) - np.asarray(theirs)).max())
        assert gap <= tolerance, f"the answers differ by {gap}"
        return f"differs by {gap:.0e}" if ours is not theirs else ""

    return judge
