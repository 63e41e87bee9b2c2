"""Times and checks one contender on one row of keys. This runs in a worker process."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from numpy.typing import NDArray

import nearjoin as nj
from bench import memory
from bench.equi import link, workloads
from bench.equi.rows import KeyRow
from bench.measure import Measurement
from bench.peers import PEERS

_Result = tuple[NDArray[Any], NDArray[Any], dict[str, Any] | None]


@dataclass(frozen=True)
class _Subject:
    keys: workloads.Workload
    link_rate: float | None
    resident_at_start: int | None


def measure_nearjoin(row: KeyRow, label: str, options: nj.EquiOptions, runs: int) -> Measurement:
    subject = _subject(row)
    left, right = subject.keys.left, subject.keys.right

    def join() -> _Result:
        pairs = nj.equi_join(left, right, **options)
        assert pairs.right is not None
        return pairs.left, pairs.right, pairs.stats

    run = _measure(label, join, row, subject, runs, warm_up=True)
    result_bytes = 2 * left.itemsize * subject.keys.pairs()
    run.limit_bytes = memory.limit(left.nbytes + right.nbytes, len(left) + len(right), result_bytes)
    if subject.link_rate and run.seconds and run.stats and run.stats["device"] == "gpu":
        run.link_rate, run.link_share = subject.link_rate, left.nbytes / run.seconds / subject.link_rate
    return run


def measure_peer(row: KeyRow, name: str, runs: int) -> Measurement:
    """A peer on the GPU always warms up, since its first call also pays for its pool of memory."""
    peer, keys = PEERS[name], workloads.generate(row)
    assert peer.equi_join is not None
    join = peer.equi_join(keys.left, keys.right)
    subject = _Subject(keys, None, memory.resident())
    run = _measure(name, lambda: (*join(), None), row, subject, runs, warm_up=runs > 1 or bool(peer.card))
    if peer.card:
        peer.card.release()
    return run


@lru_cache(maxsize=1)
def _subject(row: KeyRow) -> _Subject:
    rate = link.rate() if row.link_share or row.page_locked else None
    keys = workloads.generate(row, link.page_locked) if row.page_locked else workloads.generate(row)
    return _Subject(keys, rate, memory.resident())


def _measure(
    label: str, join: Callable[[], _Result], row: KeyRow, subject: _Subject, runs: int, *, warm_up: bool
) -> Measurement:
    measurement, keys = Measurement(label), subject.keys
    reports: dict[float, dict[str, Any] | None] = {}

    def timed() -> float:
        """Checks the result and lets it go, both outside the time."""
        start_bytes = subject.resident_at_start if memory.reset_peak() else None
        start = time.perf_counter()
        left, right, stats = join()
        seconds = time.perf_counter() - start
        if start_bytes is not None and (peak := memory.peak()) is not None:
            used = keys.left.nbytes + keys.right.nbytes + max(0, peak - start_bytes)
            measurement.peak_bytes = max(used, measurement.peak_bytes or 0)
        reports[seconds], measurement.pairs = stats, len(left)
        if not keys.is_answered_by(left, right):
            measurement.fault = f"the pairs differ from the {keys.pairs():,} true ones"
        elif row.pairs not in (None, len(left)):
            measurement.fault = f"expected {row.pairs:,} pairs"
        return seconds

    if warm_up:
        measurement.first_seconds = timed()
        measurement.peak_bytes = None
    measurement.runs = [timed() for _ in range(runs)]
    measurement.seconds = statistics.median(measurement.runs)
    measurement.stats = reports[statistics.median_low(measurement.runs)]
    return measurement
