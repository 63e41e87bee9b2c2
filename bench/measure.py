"""Times and checks one contender on one row. This runs in a worker process that serves only that row."""

import statistics
import time
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import nearjoin as nj
from bench import memory, oracle, workloads
from bench.jobs import JOBS, Call
from bench.peers import PEERS
from bench.rows import Row


@dataclass
class Measurement:
    """What one contender did.

    Attributes:
        contender: A peer's name, or the options that nearjoin was given.
        seconds: The median of `runs`.
        first_seconds: The warm-up call, which pays for the GPU context and for compiling kernels.
        fault: How the answer was wrong, or why there was none; ``None`` if it passed every check.
        peak_bytes: The input plus the greatest growth of the process in the timed runs, counted from before
            the first call, so that the CUDA runtime and anything kept between calls are included.
        stats: nearjoin's report on the median run.
    """

    contender: str
    seconds: float | None = None
    first_seconds: float | None = None
    runs: list[float] = field(default_factory=list)
    pairs: int | None = None
    selectivity: float | None = None
    fault: str | None = None
    peak_bytes: int | None = None
    limit_bytes: int | None = None
    stats: dict[str, Any] | None = None


@dataclass(frozen=True)
class _Subject:
    points: workloads.Points
    truth: oracle.Truth
    resident_at_start: int | None


def measure_nearjoin(row: Row, label: str, options: nj.Options, runs: int) -> Measurement:
    call = JOBS[row.job](_subject(row).points, row, options)
    return _measure(Measurement(label), call, row, runs, warm_up=True)


def measure_peer(row: Row, name: str, runs: int) -> Measurement:
    call = PEERS[name].jobs[row.job](_subject(row).points, row)
    return _measure(Measurement(name), call, row, runs, warm_up=runs > 1)


@cache
def _subject(row: Row) -> _Subject:
    points = workloads.generate(row.workload)
    return _Subject(points, oracle.sampled_neighbours(points, row.eps), memory.resident())


def _measure(measurement: Measurement, call: Call, row: Row, runs: int, *, warm_up: bool) -> Measurement:
    subject = _subject(row)
    if warm_up:
        measurement.first_seconds = _timed(call)[0]

    start_bytes = subject.resident_at_start if memory.reset_peak() else None
    sizes: set[int] = set()
    reports: dict[float, dict[str, Any] | None] = {}
    for _ in range(runs):
        # Two results may not fit at once, and freeing one is not part of the next call.
        result = answer = None
        seconds, result = _timed(call)
        peak_bytes = memory.peak()
        answer = call.read(result)
        measurement.runs.append(seconds)
        reports[seconds] = answer.stats
        sizes.add(answer.pairs)
    assert answer is not None

    measurement.seconds = statistics.median(measurement.runs)
    measurement.stats = reports[statistics.median_low(measurement.runs)]
    measurement.pairs = answer.pairs
    measurement.selectivity = 2 * answer.pairs / len(subject.points)
    if start_bytes is not None and peak_bytes is not None:
        measurement.peak_bytes = subject.points.nbytes + max(0, peak_bytes - start_bytes)
    if answer.stats is not None:
        measurement.limit_bytes = memory.limit(subject.points, answer.nbytes)

    if len(sizes) > 1:
        measurement.fault = f"the size changed between runs: {sorted(sizes)}"
    elif not row.expected.accepts(answer.pairs, len(subject.points)):
        measurement.fault = f"expected {row.expected}"
    elif not answer.agrees(subject.truth):
        measurement.fault = "sampled rows differ from brute force"
    return measurement


def _timed(call: Call) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call.run()
    return time.perf_counter() - start, result
