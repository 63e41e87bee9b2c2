"""Times and checks one contender on one row. This runs in a worker process that serves only that row."""

import math
import statistics
import time
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

import nearjoin as nj
from bench import jobs, memory, oracle, workloads
from bench.jobs import Call
from bench.peers import PEERS
from bench.rows import Row
from bench.searches import Search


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
        share: The share of the queries that was timed. The times are scaled up to all of them.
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
    share: float = 1


@dataclass(frozen=True)
class _Subject:
    points: workloads.Points
    truth: oracle.Truth
    resident_at_start: int | None


def measure_nearjoin(row: Row, label: str, options: nj.Options, runs: int) -> Measurement:
    call = jobs.call(_subject(row).points, row, options)
    return _measure(Measurement(label), call, row, runs, warm_up=True)


def measure_peer(row: Row, name: str, runs: int, share: float) -> Measurement:
    peer, points = PEERS[name], _points(row)
    share = min(share, peer.share)
    if peer.search is not None and share < 1 and points.shape[1] >= peer.brute_force_from:
        return _measure_share(Measurement(name), peer.search(points, row), row, runs, share)
    return _measure(Measurement(name), peer.call(points, row), row, runs, warm_up=runs > 1)


def _measure_share(
    measurement: Measurement, search: Search, row: Row, runs: int, share: float
) -> Measurement:
    """Times the first rows as queries, and scales up their time but not that of building the index.

    A sample would miss the few pairs that a peer gets wrong, so all these queries are compared with
    nearjoin's answer, which the row's own measurement holds to brute force.
    """
    points = _points(row)
    count = math.ceil(share * len(points))
    measurement.share = count / len(points)
    for _ in range(runs):
        index = result = None
        start = time.perf_counter()
        index = search.build()
        built = time.perf_counter()
        result = search.query(index, slice(count))
        measurement.runs.append(built - start + (time.perf_counter() - built) / measurement.share)
    measurement.seconds = statistics.median(measurement.runs)

    graph = nj.range_graph(
        points[:count], points, eps=row.eps, distances=False, metric=row.metric, device=row.device
    )
    found, exact = search.lists(result), np.split(graph.indices, graph.offsets[1:-1])
    measurement.selectivity = sum(map(len, found)) / count - 1
    wrong = sum(
        len(theirs) != len(ours) or not (np.sort(theirs) == ours).all()
        for theirs, ours in zip(found, exact, strict=True)
    )
    if wrong:
        measurement.fault = f"{wrong:,} of {count:,} queries differ from nearjoin's"
    return measurement


@cache
def _points(row: Row) -> workloads.Points:
    return workloads.generate(row.workload)


@cache
def _subject(row: Row) -> _Subject:
    points = _points(row)
    return _Subject(points, oracle.sampled_neighbours(points, row.eps, row.metric), memory.resident())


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
    elif row.expected and not row.expected.accepts(answer.pairs, len(subject.points)):
        measurement.fault = f"expected {row.expected}"
    elif not answer.agrees(subject.truth):
        measurement.fault = "sampled rows differ from brute force"
    return measurement


def _timed(call: Call) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call.run()
    return time.perf_counter() - start, result
