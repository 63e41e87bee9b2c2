"""The time of a call, alone and repeated."""

import statistics
import time
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")


class Repeated(NamedTuple, Generic[T]):
    first: float
    median: float
    """Of the calls after the first."""
    result: T


def timed(call: Callable[[], T], clock: Callable[[], float] | None = None) -> tuple[float, T]:
    """The seconds and the result."""
    clock = clock or time.perf_counter
    start = clock()
    result = call()
    return clock() - start, result


def repeated(call: Callable[[], T], runs: int, clock: Callable[[], float] | None = None) -> Repeated[T]:
    """A warm-up and `runs` calls. Only the last result is kept, since two may not fit at once."""
    seconds = [timed(call, clock)[0] for _ in range(runs)]
    last, result = timed(call, clock)
    return Repeated(seconds[0], statistics.median([*seconds[1:], last]), result)


def start_up(stages: dict[str, float]) -> float:
    """The seconds of a call that went on starting a card and compiling its kernels."""
    return stages.get("start", 0) + stages.get("compile", 0)
