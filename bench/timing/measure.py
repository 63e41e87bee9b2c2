"""Times and checks one contender on one row. This runs in a worker process."""

import math
import statistics
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import nearjoin as nj
from bench.checking import cache, oracle
from bench.checking.answers import Answer, Call
from bench.peers.cpu import Search
from bench.peers.libraries import PEERS, Peer
from bench.timing import calls, clock, memory
from bench.timing.workers import TaskFailed
from bench.workloads import arrays
from bench.workloads.rows import Digest, Row

_VALUES_IN_A_BLOCK = 1 << 20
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
class Pace:
    """How often a call is made.

    Attributes:
        runs: The most timed calls.
        patience: There is no further timed call once all calls so far have taken so many seconds, leaving
            out the start of a card and the compiling of its kernels.
        warm_up: Whether an untimed call comes first.
        long: If that call takes more seconds than this, and next to none of them are such start-up, it stands
            as a timed one.
    """

    runs: int
    patience: float = math.inf
    warm_up: bool = True
    long: float = math.inf

    def repeat(
        self, measurement: Measurement, call: Callable[[], tuple[float, dict[str, Any] | None]]
    ) -> None:
        """Fills in the times and the report. `call` returns its seconds and nearjoin's report."""
        timed, spent = [], 0.0
        if self.warm_up:
            spent, stats = call()
            start_up = clock.start_up(stats["stages"]) if stats else 0
            if spent > self.long and start_up < 0.05 * spent:
                timed.append((spent, stats))
            else:
                measurement.first_seconds, measurement.peak_bytes = spent, None
            spent -= start_up
        while not timed or (len(timed) < self.runs and spent < self.patience):
            timed.append(call())
            spent += timed[-1][0]
        measurement.runs = [seconds for seconds, _ in timed]
        measurement.seconds = statistics.median(measurement.runs)
        measurement.stats = dict(timed)[statistics.median_low(measurement.runs)]


BRISK = Pace(7, patience=0.25, long=0.25)
"""For the many rows that share a process."""


@dataclass(frozen=True)
class _Subject:
    points: arrays.Points
    truth: oracle.Truth
    resident_at_start: int | None


def measure_nearjoin(
    row: Row, label: str, options: nj.Options, pace: Pace, folder: Path | None = None
) -> Measurement:
    """`folder` is that of `cache`."""
    subject = _subject(row, folder)
    return _measure(Measurement(label), calls.call(subject.points, row, options), row, subject, pace)


def measure_peer(row: Row, name: str, pace: Pace, share: float, folder: Path | None = None) -> Measurement:
    peer, points, measurement = PEERS[name], _points(row.workload, folder), Measurement(name)
    floats = _as_floats(points)
    share = min(share, peer.share) if row.apart and points.shape[1] >= peer.sampled_from else 1
    search = peer.search_for(row)
    if search is None or not (row.k or share < 1):
        _measure(measurement, peer.call(floats, row), row, _subject(row, folder), pace)
        if peer.card:
            peer.card.release()
        return measurement

    lists = _time_share(measurement, peer, search(floats, row), len(points), pace, share)
    if peer.card:
        peer.card.release()
    try:
        (_compare_nearest if row.k else _compare_ranges)(measurement, lists, points, row)
    except (MemoryError, RuntimeError) as error:
        measurement.fault = f"unchecked, since nearjoin failed: {error}"
    if measurement.wrong:
        measurement.fault = f"{measurement.wrong:,} of {measurement.compared:,} lists differ from nearjoin's"
    return measurement


def attempt(label: str, measure: Callable[[], Measurement]) -> Measurement:
    """A failure becomes the measurement's fault."""
    try:
        return measure()
    except (TaskFailed, MemoryError, RuntimeError) as failure:
        return Measurement(label, fault=str(failure))


def start_peer(name: str, rows: list[Row]) -> None:
    """Imports a peer, and has it load its kernels for these rows."""
    for row in rows:
        if search := PEERS[name].search_for(row):
            small = "unif3d2k" if row.apart else row.workload
            search(_as_floats(arrays.generate(small)[:2000]), row)


def compile_kernels(row: Row, points: arrays.Points) -> None:
    """Fills the disk's cache with the GPU kernels of a smaller join, which are mostly those of the row."""
    # The row's own measurement will report a failure.
    with suppress(MemoryError, RuntimeError):
        calls.call(points[: max(len(points) // 10, 250_000)], row, {"device": "gpu"}).run()


def _as_floats(points: arrays.Points) -> arrays.Points:
    """Peers are spared the widening of bytes and 16-bit floats."""
    return points.astype(np.promote_types(points.dtype, np.float32), copy=False)


def _time_share(
    measurement: Measurement, peer: Peer, search: Search, rows: int, pace: Pace, share: float
) -> Any:
    """Times the first rows as queries, and returns their lists.

    Their time is scaled up, and that of the index is not. Nor is what only a first query pays, such as
    loading kernels and growing a pool of memory: without a warm-up, one block of queries runs first, untimed.
    """
    count = min(rows, search.block * math.ceil(share * rows / search.block))
    measurement.share = count / rows
    builds: list[float] = []
    result = None

    def call() -> tuple[float, None]:
        nonlocal result
        result = None
        start = time.perf_counter()
        index = search.build()
        if peer.card:
            peer.card.wait()
        builds.append(time.perf_counter() - start)
        if not pace.warm_up:
            search.query(index, slice(search.block))
        start = time.perf_counter()
        result = search.query(index, slice(count))
        return builds[-1] + (time.perf_counter() - start) / measurement.share, None

    pace.repeat(measurement, call)
    measurement.build_seconds = statistics.median(builds[-len(measurement.runs) :])
    return search.lists(result)


def _compare_ranges(
    measurement: Measurement, lists: list[NDArray[Any]], points: arrays.Points, row: Row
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


def _compare_nearest(measurement: Measurement, lists: NDArray[Any], points: arrays.Points, row: Row) -> None:
    """As for ranges. Neither the order within a list counts, nor the choice among rows that tie."""
    count = min(len(lists), _MOST_COMPARED // row.k)
    ours = nj.knn_join(points[:count], points, k=row.k + 1, metric=row.metric, device=row.device).indices
    suspect = np.flatnonzero((lists[:count] != ours).any(axis=1))
    suspect = suspect[(np.sort(lists[suspect]) != np.sort(ours[suspect])).any(axis=1)]
    measurement.compared, measurement.wrong = count, 0
    for rows in np.array_split(suspect, 1 + len(suspect) * row.k * points.shape[1] // _VALUES_IN_A_BLOCK):
        theirs = np.sort(lists[rows])
        malformed = (theirs[:, 0] < 0) | (theirs[:, -1] >= len(points)) | (np.diff(theirs) == 0).any(axis=1)
        found, true = (
            np.sort(oracle.distances(points[rows, np.newaxis], points[near % len(points)], row.metric))
            for near in (theirs, ours[rows])
        )
        measurement.wrong += int((malformed | (found != true).any(axis=1)).sum())


_points = lru_cache(maxsize=1)(cache.points)


@lru_cache(maxsize=1)
def _subject(row: Row, folder: Path | None) -> _Subject:
    points = _points(row.workload, folder)
    return _Subject(points, cache.truth(row, points, folder), memory.resident())


def _measure(measurement: Measurement, call: Call, row: Row, subject: _Subject, pace: Pace) -> Measurement:
    digests: set[Digest] = set()
    answer: Answer | None = None
    # A peer's result may own the memory that its answer reads.
    result: Any = None

    def timed() -> tuple[float, dict[str, Any] | None]:
        nonlocal answer, result
        # Two results may not fit at once, and freeing one is not part of the next call.
        answer = result = None
        start_bytes = subject.resident_at_start if row.apart else None
        seconds, result = time_call(measurement, call.run, subject.points.nbytes, start_bytes)
        answer = call.read(result)
        digests.add(answer.digest)
        return seconds, answer.stats

    pace.repeat(measurement, timed)
    assert answer is not None

    measurement.pairs, measurement.mean_distance = answer.digest.pairs, answer.digest.mean_distance
    # Two sets have half the rows on the left, and a self-join counts each pair for two rows.
    measurement.selectivity = None if row.k else 2 * answer.digest.pairs / len(subject.points)
    if answer.stats is not None:
        measurement.limit_bytes = memory.limit(subject.points.nbytes, len(subject.points), answer.nbytes)

    if len(digests) > 1:
        measurement.fault = f"the answer changed between runs: {'; '.join(sorted(map(str, digests)))}"
    elif row.expected and not row.expected.accepts(answer.digest, len(subject.points)):
        measurement.fault = f"expected {row.expected}"
    elif not answer.agrees(subject.truth):
        measurement.fault = "sampled rows differ from brute force"
    return measurement


def time_call(
    measurement: Measurement, run: Callable[[], Any], input_bytes: int, start_bytes: int | None
) -> tuple[float, Any]:
    """The seconds and the result. Given what was resident at the start, it also raises `peak_bytes`."""
    watched = start_bytes is not None and memory.reset_peak()
    seconds, result = clock.timed(run)
    if watched and start_bytes is not None and (peak := memory.peak()) is not None:
        measurement.peak_bytes = max(input_bytes + max(0, peak - start_bytes), measurement.peak_bytes or 0)
    return seconds, result
