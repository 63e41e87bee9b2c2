"""Times and checks one contender on one row of keys. This runs in a worker process."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from numpy.typing import NDArray

import nearjoin as nj
from bench.peers.libraries import PEERS
from bench.timing import link, memory
from bench.timing.measure import Measurement, Pace, time_call
from bench.workloads import key_arrays
from bench.workloads.key_rows import KeyRow

_Result = tuple[NDArray[Any], NDArray[Any], dict[str, Any] | None]


@dataclass(frozen=True)
class _Subject:
    keys: key_arrays.Workload
    link_rate: float | None
    resident_at_start: int | None


def measure_nearjoin(row: KeyRow, label: str, options: nj.EquiOptions, pace: Pace) -> Measurement:
    subject = _subject(row)
    left, right = subject.keys.left, subject.keys.right

    def join() -> _Result:
        pairs = nj.equi_join(left, right, **options)
        assert pairs.right is not None
        return pairs.left, pairs.right, pairs.stats

    run = _measure(label, join, row, subject, pace)
    result_bytes = 2 * left.itemsize * subject.keys.pairs()
    run.limit_bytes = memory.limit(left.nbytes + right.nbytes, len(left) + len(right), result_bytes)
    if subject.link_rate and run.seconds and run.stats and run.stats["device"] == "gpu":
        run.link_rate, run.link_share = subject.link_rate, left.nbytes / run.seconds / subject.link_rate
    return run


def measure_peer(row: KeyRow, name: str, pace: Pace) -> Measurement:
    """A peer on the GPU always warms up, since its first call also pays for its pool of memory."""
    peer, keys = PEERS[name], key_arrays.generate(row)
    assert peer.equi_join is not None
    join = peer.equi_join(keys.left, keys.right)
    subject = _Subject(keys, None, memory.resident())
    pace = replace(pace, warm_up=pace.warm_up or bool(peer.card))
    run = _measure(name, lambda: (*join(), None), row, subject, pace)
    if peer.card:
        peer.card.release()
    return run


@lru_cache(maxsize=1)
def _subject(row: KeyRow) -> _Subject:
    rate = link.rate() if row.link_share or row.page_locked else None
    keys = key_arrays.generate(row, link.page_locked) if row.page_locked else key_arrays.generate(row)
    return _Subject(keys, rate, memory.resident())


def _measure(
    label: str, join: Callable[[], _Result], row: KeyRow, subject: _Subject, pace: Pace
) -> Measurement:
    measurement, keys = Measurement(label), subject.keys
    input_bytes, start_bytes = (
        keys.left.nbytes + keys.right.nbytes,
        subject.resident_at_start if row.apart else None,
    )

    def timed() -> tuple[float, dict[str, Any] | None]:
        """Checks the result and lets it go, both outside the time."""
        seconds, (left, right, stats) = time_call(measurement, join, input_bytes, start_bytes)
        measurement.pairs = len(left)
        if not keys.is_answered_by(left, right):
            measurement.fault = f"the pairs differ from the {keys.pairs():,} true ones"
        elif row.pairs not in (None, len(left)):
            measurement.fault = f"expected {row.pairs:,} pairs"
        return seconds, stats

    pace.repeat(measurement, timed)
    return measurement
