"""Tasks on a cluster, and the threads, memory and GPU that each of them may use on its worker."""

import functools
import hashlib
import itertools
import os
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import distributed
import locket
import pyarrow as pa
from distributed.system import MEMORY_LIMIT

from nearjoin._machine import visible_cards
from nearjoin._options import LEAST_MEMORY, MOST_THREADS, Settings

_Found = TypeVar("_Found")
# About what a worker takes for Python, Dask, pandas and pyarrow.
_AT_REST = 250_000_000


@dataclass
class _Seat:
    """What a worker keeps between tasks. `kept` has the right side of at most one call."""

    turn: threading.Lock = field(default_factory=threading.Lock)
    kept: dict[str, Any] = field(default_factory=dict)
    place: tuple[int, Any] | None = None


_seats: WeakKeyDictionary[Any, _Seat] = WeakKeyDictionary()


@dataclass(frozen=True)
class Share:
    """What a task may use. Half of `memory` is the engine's, and is what `settings` allows.

    Attributes:
        warnings: The task adds the engine's, which then reach `Cluster.warnings`.
    """

    memory: int
    settings: Settings
    _call: str
    _kept: dict[str, Any]
    warnings: set[str] = field(default_factory=set)

    def once(self, load: Callable[[], Any]) -> Any:
        """What `load` gave the first task of this call on this worker."""
        if self._call not in self._kept:
            self._kept[self._call] = load()
        return self._kept[self._call]

    def in_slices(self, rows: range, most: int, join: Callable[[range], pa.Table]) -> Iterator[pa.Table]:
        """Joins runs of up to `most` left rows in order, and halves a run whose result does not fit."""
        step = most = max(1, most)
        while run := rows[:step]:
            try:
                found = join(run)
            except MemoryError:
                if len(run) == 1:
                    raise MemoryError(
                        f"the result of one left row does not fit in the {self.memory:,} bytes that a worker "
                        "may use; allow more memory, or ask for fewer pairs"
                    ) from None
                step = len(run) // 2
                continue
            yield found
            rows = rows[len(run) :]
            if found.nbytes < self.memory // 32:
                step = min(2 * step, most)
            del found


@dataclass(frozen=True)
class Cluster:
    """A client, for the length of one call."""

    client: Any
    settings: Settings
    call: str
    warnings: set[str] = field(default_factory=set)

    def map(self, task: Callable[..., _Found], items: Iterable[Any], *shared: Any) -> list[_Found]:
        """Runs ``task(*shared, item, share)`` for each item, and gives up at the first error."""
        name = f"nearjoin-{task.__name__.strip('_')}-{uuid.uuid4().hex}"
        # Dask would search bare arguments for keys and collections.
        steps = [functools.partial(task, *shared, item) for item in items]
        run = functools.partial(_in_turn, self.call, self.settings)
        found = self.gather(self.client.map(run, steps, key=[(name, at) for at in range(len(steps))]))
        self.warnings.update(*(warnings for _, warnings in found))
        return [own for own, _ in found]

    def gather(self, futures: list[Any]) -> list[Any]:
        try:
            return list(self.client.gather(futures))
        finally:
            # A traceback would keep them alive, and the cluster busy.
            for future in futures:
                future.release()


@contextmanager
def cluster_of(client: Any, settings: Settings) -> Iterator[Cluster]:
    if settings.explain:
        raise TypeError("on a cluster each block has its own plan; use explain on a sample, without Dask")
    if settings.progress:
        raise TypeError("the workers have no terminal to show progress in; use Dask's dashboard")
    if client is None:
        try:
            client = distributed.get_client()
        except ValueError:
            raise ValueError("there is no Dask client; start a distributed.Client, or pass client") from None
    if not isinstance(client, distributed.Client) or client.asynchronous:
        raise TypeError(f"client must be a distributed.Client that is not asynchronous, not {client!r}")
    cluster = Cluster(client, settings._replace(unordered=False), uuid.uuid4().hex)
    try:
        yield cluster
    finally:
        if client.status == "running":
            with suppress(OSError):
                client.run(_forget, cluster.call, on_error="ignore")


def _forget(call: str, dask_worker: Any) -> None:
    _seats.get(dask_worker, _Seat()).kept.pop(call, None)


def _in_turn(call: str, settings: Settings, step: Callable[[Share], _Found]) -> tuple[_Found, set[str]]:
    """A worker's tasks take turns, so that each has all its threads and memory, and the card to itself."""
    worker = distributed.get_worker()
    seat = _seats.setdefault(worker, _Seat())
    with seat.turn:
        if call not in seat.kept:
            seat.kept.clear()
        threads = worker.state.nthreads
        limit = worker.memory_manager.memory_limit or MEMORY_LIMIT * min(1, threads / (os.cpu_count() or 1))
        # Dask cannot spill our memory. It spills its own from 60% of the limit on, and pauses at 80%.
        memory = settings.memory or max(int(limit - _AT_REST) // 2, int(limit) // 8, LEAST_MEMORY)
        settings = settings._replace(
            threads=settings.threads or min(threads, MOST_THREADS),
            memory=max(memory // 2, LEAST_MEMORY),
            gpus=None if settings.device == "cpu" else _own_card(seat, settings.gpus),
        )
        share = Share(memory, settings, call, seat.kept)
        try:
            return step(share), share.warnings
        except BaseException as error:
            # PyO3's exception for a panic is no Exception, and Dask would never report the task's end.
            if type(error).__name__ == "PanicException":
                raise RuntimeError(f"internal error in nearjoin: {error}") from None
            raise


def _own_card(seat: _Seat, allowed: list[int] | None) -> list[int] | None:
    cards = list(range(len(visible_cards()))) if allowed is None else allowed
    if len(cards) < 2:
        return allowed
    if seat.place is None:
        seat.place = _take_place()
    return [cards[seat.place[0] % len(cards)]]


def _take_place() -> tuple[int, Any]:
    """The first free number among this host's workers that see the same cards, and the lock that holds it.

    The lock goes with its process, so a worker that replaces a dead one gets that one's card.
    """
    peers = os.path.expanduser("~"), os.environ.get("CUDA_VISIBLE_DEVICES")
    group = hashlib.sha256(repr(peers).encode()).hexdigest()[:16]
    places = itertools.count()
    while True:
        place = next(places)
        lock = locket.lock_file(
            os.path.join(tempfile.gettempdir(), f"nearjoin-gpu-{group}-{place}"), timeout=0
        )
        with suppress(locket.LockError):
            lock.acquire()
            return place, lock
