"""The range join, batch by batch."""

import weakref
from typing import Any, NoReturn, Self, Unpack, final

import numpy as np

from nearjoin import _native
from nearjoin._columns import Values
from nearjoin._conditions import Conditions, Eps, Within
from nearjoin._frames import Input
from nearjoin._options import Options
from nearjoin._previews import counted
from nearjoin._progress import Bar
from nearjoin._range import begin
from nearjoin._request import How, Request, Shard, as_request
from nearjoin._results import Pairs
from nearjoin._sides import Choice, Names


@final
class Batches:
    """An iterator over the consecutive `Pairs` of a running range join. No batch is empty.

    The join stops at `close`, at the end of a ``with`` block, after an exception from `next`, and when the
    iterator is collected.

    Attributes:
        stats: Empty until the last batch has been passed, and then what the join did. Each batch has the same
            dict.

    >>> batches = range_batches([0, 1, 9], eps=1)
    >>> batches
    Batches(3 x 3, running, 0 pairs so far)
    >>> list(batches), batches
    ([Pairs(1 pair, left=[0], right=[1], distance=[1.])], Batches(3 x 3, finished, 1 pair))
    """

    stats: dict[str, Any]

    def __init__(self, request: Request, eps: float, *, distances: bool) -> None:
        self.stats = {}
        self._request: Request | None = request
        self._ahead: Pairs | None = None
        self._shape, self._given, self._has_distances = request.shape, 0, distances
        self._bar = Bar() if request.settings.progress else None
        self._join = _native.Batches(request, eps, distances)
        # This also runs at exit, before the GPU's driver is unloaded.
        self._stop = weakref.finalize(self, _stop, self._join, self._bar)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Pairs:
        request, ahead, self._ahead = self._request, self._ahead, None
        if ahead:
            return ahead
        try:
            found = self._join.next(self._bar)
        except BaseException:
            self.close()
            raise
        if request and isinstance(found, tuple):
            self._given += len(found[0])
            return request.pairs(*found, self.stats)
        self._end(found if isinstance(found, dict) else None)
        raise StopIteration

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        """Lets DuckDB, Polars and others read the batches that are still to come, as they are found."""
        # The next batch shows the types. It is kept, since DuckDB takes a stream for those alone.
        if self._ahead is None:
            if (request := self._request) is None:
                raise ValueError("these batches have ended; call range_batches again")
            rows, distances = np.empty(0, np.int32), np.empty(0) if self._has_distances else None
            self._ahead = next(self, None) or request.pairs(rows, rows, distances, self.stats)
        return self._ahead._as_table()._stream(pairs._as_table() for pairs in self)

    def close(self) -> None:
        """Stops the join, and lets go of its inputs."""
        self._stop()
        self._request = self._ahead = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        given = counted(self._given, "pair")
        ended = "finished" if self.stats else "closed"
        state = f"running, {given} so far" if self._request else f"{ended}, {given}"
        return f"Batches({self._shape[0]:,} x {self._shape[1]:,}, {state})"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a running join cannot be pickled or copied; its batches can")

    def _end(self, stats: dict[str, Any] | None) -> None:
        request = self._request
        if self._bar:
            self._bar.close(finished=stats is not None)
        self.close()
        if stats and request:
            self.stats.update(stats)
            request.warn_about(stats)


def _stop(join: _native.Batches, bar: Bar | None) -> None:
    join.close()
    if bar:
        bar.close(finished=False)


def range_batches(
    left: Input,
    right: Input | None = None,
    *,
    eps: Eps | None = None,
    right_eps: Eps | None = None,
    distances: bool = True,
    how: How = "inner",
    by: Names | Values | None = None,
    right_by: Names | Values | None = None,
    not_by: Names | Values | None = None,
    right_not_by: Names | Values | None = None,
    within: Within | None = None,
    right_within: Names | None = None,
    columns: Names | None = None,
    right_columns: Names | None = None,
    select: Names | None = None,
    shard: Shard | None = None,
    **options: Unpack[Options],
) -> Batches:
    """Gives the pairs of `range_join` in the same order, in memory that does not grow with their number.

    The arguments are those of `range_join`. The join starts at once, and waits whenever it is ahead of the
    caller. Do not write to an input until it has ended. A bad argument or coordinate raises here or at the
    first `next`.

    >>> with range_batches([0, 1, 2, 9], eps=1) as batches:
    ...     sum(len(pairs) for pairs in batches)
    2
    >>> batches.stats["pairs"]
    2
    """
    choice = Choice(columns, right_columns, select, by, right_by, form=how, distances=bool(distances))
    conditions = Conditions(not_by, right_not_by, within, right_within, eps, right_eps)
    request = as_request(left, right, options, choice, conditions, shard=shard, in_place=True)
    return start_batches(request, eps, distances=distances)


def start_batches(request: Request, eps: Any, *, distances: bool) -> Batches:
    return Batches(*begin(request, eps, distances=distances), distances=bool(distances))
