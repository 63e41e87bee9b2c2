"""Times and checks one contender on one row. This runs in a worker process."""

import math
import statistics
import time
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import nearjoin as nj
from bench import cache, jobs, memory, oracle, workloads
from bench.jobs import Call
from bench.peers import PEERS, Peer
from bench.rows import Digest, Row
from bench.searches import Search

_MOST_COMPARED = 1 << 24
"""The most neighbours in a peer's kNN lists that are compared with nearjoin's."""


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
        build_seconds: The part of a peer's time that went on its index, which is not scaled.
        compared: How many of a peer's lists were compared with nearjoin's, if not just the sampled rows.
        wrong: How many of those hold other rows.
        link_rate: The host link's bytes a second, as measured in the same process.
        link_share: The rate of an equi-join's left keys over the whole call, as a share of that.
    """

    contender: str
    seconds: float | None = None
    first_seconds: float | None = None
    runs: list[float] = field(default_factory=list)
    pairs: int | None = None
    selectivity: float | None = None
    mean_distance: float | None = None
    fault: str | None = None
    peak_bytes: int | None = None
    limit_bytes: int | None = None
    stats: dict[str, Any] | None = None
    share: float = 1
    build_seconds: float | None = None
    compared: int | None = None
    wrong: int | None = None
    link_rate: float | None = None
    link_share: float | None = None


@dataclass(frozen=True)
class _Subject:
    points: workloads.Points
    truth: oracle.Truth
    resident_at_start: int | None


def measure_nearjoin(
    row: Row, label: str, options: nj.Options, runs: int, folder: Path | None = None
) -> Measurement:
    """`folder` is that of `cache`."""
    subject = _subject(row, folder)
    return _measure(
        Measurement(label), jobs.call(subject.points, row, options), row, subject, runs, warm_up=True
    )


def measure_peer(row: Row, name: str, runs: int, share: float, folder: Path | None = None) -> Measurement:
    peer, points, measurement = PEERS[name], _points(row.workload, folder), Measurement(name)
    share = min(share, peer.share) if points.shape[1] >= peer.sampled_from else 1
    search = peer.search_for(row)
    if search is None or not (row.k or share < 1):
        call = peer.call(points, row)
        return _measure(measurement, call, row, _subject(row, folder), runs, warm_up=runs > 1)

    lists = _time_share(measurement, peer, search(points, row), len(points), runs, share)
    if peer.card:
        peer.card.release()
    try:
        (_compare_nearest if row.k else _compare_ranges)(measurement, lists, points, row)
    except (MemoryError, RuntimeError) as error:
        measurement.fault = f"unchecked, since nearjoin failed: {error}"
    if measurement.wrong:
        measurement.fault = f"{measurement.wrong:,} of {measurement.compared:,} lists differ from nearjoin's"
    return measurement


def start_peer(name: str, rows: list[Row]) -> None:
    """Imports a peer, and has it load its kernels for these rows."""
    for row in rows:
        if search := PEERS[name].search_for(row):
            search(workloads.generate("unif3d2k"), row)


def _time_share(
    measurement: Measurement, peer: Peer, search: Search, rows: int, runs: int, share: float
) -> Any:
    """Times the first rows as queries, and returns their lists.

    Their time is scaled up, and that of the index is not. Nor is what only a first query pays, such as
    loading kernels and growing a pool of memory: one block of queries runs beforehand, untimed.
    """
    count = min(rows, search.block * math.ceil(share * rows / search.block))
    measurement.share = count / rows
    builds = []
    for _ in range(runs):
        index = result = None
        start = time.perf_counter()
        index = search.build()
        if peer.card:
            peer.card.wait()
        builds.append(time.perf_counter() - start)
        search.query(index, slice(search.block))
        start = time.perf_counter()
        result = search.query(index, slice(count))
        measurement.runs.append(builds[-1] + (time.perf_counter() - start) / measurement.share)
    measurement.seconds, measurement.build_seconds = map(statistics.median, (measurement.runs, builds))
    return search.lists(result)


def _compare_ranges(
    measurement: Measurement, lists: list[NDArray[Any]], points: workloads.Points, row: Row
) -> None:
    """A sample would miss a peer's few wrong pairs, so all its lists are compared with nearjoin's.

    The row's own measurement holds those to brute force.
    """
    count = len(lists)
    measurement.selectivity = sum(map(len, lists)) / count - 1
    graph = nj.range_graph(
        points[:count], points, eps=row.eps, distances=False, metric=row.metric, device=row.device
    )
    measurement.compared = count
    measurement.wrong = sum(
        len(theirs) != len(ours) or not (np.sort(theirs) == ours).all()
        for theirs, ours in zip(lists, np.split(graph.indices, graph.offsets[1:-1]), strict=True)
    )


def _compare_nearest(
    measurement: Measurement, lists: NDArray[Any], points: workloads.Points, row: Row
) -> None:
    """As for ranges. The order within a list does not count."""
    count = min(len(lists), _MOST_COMPARED // row.k)
    ours = nj.knn_join(points[:count], points, k=row.k + 1, metric=row.metric, device=row.device).indices
    suspect = np.flatnonzero((lists[:count] != ours).any(axis=1))
    measurement.compared = count
    measurement.wrong = int((np.sort(lists[suspect]) != np.sort(ours[suspect])).any(axis=1).sum())


_points = lru_cache(maxsize=1)(cache.points)


@lru_cache(maxsize=1)
def _subject(row: Row, folder: Path | None) -> _Subject:
    points = _points(row.workload, folder)
    return _Subject(points, cache.truth(row, points, folder), memory.resident())


def _measure(
    measurement: Measurement, call: Call, row: Row, subject: _Subject, runs: int, *, warm_up: bool
) -> Measurement:
    if warm_up:
        measurement.first_seconds = _timed(call)[0]

    start_bytes = subject.resident_at_start if memory.reset_peak() else None
    digests: set[Digest] = set()
    reports: dict[float, dict[str, Any] | None] = {}
    for _ in range(runs):
        # Two results may not fit at once, and freeing one is not part of the next call.
        result = answer = None
        seconds, result = _timed(call)
        peak_bytes = memory.peak()
        answer = call.read(result)
        measurement.runs.append(seconds)
        reports[seconds] = answer.stats
        digests.add(answer.digest)
    assert answer is not None

    measurement.seconds = statistics.median(measurement.runs)
    measurement.stats = reports[statistics.median_low(measurement.runs)]
    measurement.pairs, measurement.mean_distance = answer.digest.pairs, answer.digest.mean_distance
    measurement.selectivity = None if row.k else 2 * answer.digest.pairs / len(subject.points)
    if start_bytes is not None and peak_bytes is not None:
        measurement.peak_bytes = subject.points.nbytes + max(0, peak_bytes - start_bytes)
    if answer.stats is not None:
        measurement.limit_bytes = memory.limit(subject.points.nbytes, len(subject.points), answer.nbytes)

    if len(digests) > 1:
        measurement.fault = f"the answer changed between runs: {'; '.join(sorted(map(str, digests)))}"
    elif row.expected and not row.expected.accepts(answer.digest, len(subject.points)):
        measurement.fault = f"expected {row.expected}"
    elif not answer.agrees(subject.truth):
        measurement.fault = "sampled rows differ from brute force"
    return measurement


def _timed(call: Call) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call.run()
    return time.perf_counter() - start, result
