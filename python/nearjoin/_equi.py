"""The equi-join: every pair of rows with equal keys."""

import dataclasses
import itertools
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, Unpack

import numpy as np
from numpy.typing import NDArray

from nearjoin import _arrow, _native
from nearjoin._columns import Column, Values
from nearjoin._frames import Input
from nearjoin._measures import (
    Aggregate,
    Term,
    as_aggregate,
    as_measure,
    as_term,
    column_names,
    for_engine,
    from_engine,
)
from nearjoin._options import EquiOptions, Settings, for_keys
from nearjoin._request import How, Shard, as_how, as_shard, print_plan
from nearjoin._results import Count, Groups, KeyPairs, Masked
from nearjoin._sides import Names, Read, read_keys

Side: TypeAlias = Literal["left", "right"]

_MOST_ROWS = 2**31 - 1


class KeyRequest(NamedTuple):
    """The keys and options of an equi-join, as the extension module reads them."""

    left: list[_native.Values]
    right: list[_native.Values]
    how: str
    nulls_equal: bool
    most_rows: int
    settings: Settings
    read: Read
    shard: Shard | None = None

    @property
    def rows(self) -> dict[str, int]:
        return {"left": len(self.left[0]), "right": len(self.right[0])}


def equi_join(
    left_keys: Input,
    right_keys: Input,
    *,
    on: Names | None = None,
    right_on: Names | None = None,
    how: How = "inner",
    nulls_equal: bool = False,
    select: Names | None = None,
    shard: Shard | None = None,
    **options: Unpack[EquiOptions],
) -> KeyPairs:
    """Finds every pair of rows whose keys are equal.

    Numbers compare by exact value whatever their types, and all NaNs are one value. Text compares by its
    UTF-8 bytes, and times by instant. ``None``, NaT, masked values and NaN in pandas are null.

    Args:
        left_keys: One column, as a 1-D array or a list; or several, as a table, a path, a tuple of
            columns, a 2-D array or a list of rows.
        right_keys: As many columns, of the same kinds.
        on: The columns of a table that are its keys. By default all are, and those of two tables pair up by
            name if the names are the same.
        right_on: Those of the right side; by default, the same.
        how: ``"inner"`` gives the matching pairs. ``"left"``, ``"right"`` and ``"full"`` add the rows of
            that side, or of both, that match nothing. ``"semi"`` gives the left rows that have a match, and
            ``"anti"`` those that have none.
        shard: ``(i, n)`` for one of ``n`` independent shares of the result: that of the keys that hash to it.
        select: ``"all"`` or names: the columns of the inputs that the result has as a table, in place of row
            numbers. A right column whose name is taken ends in ``_right``.
        nulls_equal: Let null match null. Otherwise a row with a null key matches nothing.
        **options: ``device``, ``memory``, ``progress`` and the other `EquiOptions`.

    Raises:
        TypeError: A column does not hold numbers, text or times, or the two sides hold different kinds.
        ValueError: An argument is invalid, or the columns differ in number or length.
        MemoryError: The result would not fit in memory.
        RuntimeError: The GPU was demanded and is not usable, or a device failed.

    >>> equi_join([30, 10, 20], [10, 30, 10], how="left")
    KeyPairs(4 pairs, left=[0 1 1 2], right=[1 0 2 3])
    """
    request = as_key_request(
        [left_keys, right_keys], [on, right_on], how, nulls_equal, for_keys(options), shard, select
    )
    _explain(request)
    rows = request.rows["left"], request.rows["right"]
    pairs = KeyPairs(*_native.equi_pairs(request), _shape=rows)
    _warn_about(request, pairs.stats, lambda: _has_match(pairs, how))
    if not request.read.is_selected:
        return pairs
    return dataclasses.replace(
        pairs, _selected=request.read.gather(pairs._columns(), pairs.left, pairs.right)
    )


def _has_match(pairs: KeyPairs, how: str) -> bool:
    left, right = pairs._shape
    if pairs.right is None or how == "inner":
        return len(pairs) != (left if how == "anti" else 0)
    return bool(((pairs.left != left) & (pairs.right != right)).any())


def equi_count(
    left_keys: Input,
    right_keys: Input,
    *,
    on: Names | None = None,
    right_on: Names | None = None,
    how: How = "inner",
    nulls_equal: bool = False,
    shard: Shard | None = None,
    **options: Unpack[EquiOptions],
) -> Count:
    """Counts the pairs that `equi_join` would return, without visiting them.

    >>> equi_count(["a", "b", None], ["b", "b", None])
    2
    """
    request = as_key_request(
        [left_keys, right_keys], [on, right_on], how, nulls_equal, for_keys(options), shard
    )
    _explain(request)
    total, stats = _native.equi_count(request)
    count = Count(total)
    count.stats = stats
    _warn_about(request, stats, lambda: _may_have_match(request, total))
    return count


def equi_aggregate(
    left_keys: Input,
    right_keys: Input,
    *,
    on: Names | None = None,
    right_on: Names | None = None,
    by: Sequence[tuple[Side, str | Values]] = (),
    measures: Sequence[tuple[Aggregate, Side, str | Values]] = (),
    how: How = "inner",
    nulls_equal: bool = False,
    **options: Unpack[EquiOptions],
) -> Groups:
    """Groups the pairs that `equi_join` would return and measures each group, without storing a pair.

    The other arguments are those of `equi_join`, without ``shard``. A semi or anti join takes only left
    columns.

    Args:
        by: The columns to group by, each as ``(side, column)``, where the column may be a name.
            Nulls form a group. Without any, all the pairs are one group.
        measures: Each is ``(aggregate, side, column)``. The aggregates are ``"count"``, ``"sum"``,
            ``"min"``, ``"max"`` and ``"mean"``, and all leave out nulls. A sum or mean is exact, and
            rounded once.

    Raises:
        OverflowError: The total of a sum does not fit its type.

    >>> tails, miles = ["N1", "N2", "N1", "N9"], [100, 250, 50, 70]
    >>> planes, makers = ["N1", "N2"], ["Boeing", "Airbus"]
    >>> groups = equi_aggregate(tails, planes, by=[("right", makers)], measures=[("sum", "left", miles)])
    >>> groups.by[0].tolist(), groups.counts.tolist(), groups.measures[0].tolist()
    (['Boeing', 'Airbus'], [2, 1], [150, 250])
    """
    named = [
        term[-1]
        for term in (*by, *measures)
        if isinstance(term, tuple | list) and term and isinstance(term[-1], str)
    ]
    request = as_key_request(
        [left_keys, right_keys], [on, right_on], how, nulls_equal, for_keys(options), also=named
    )
    grouped = [_as_term(term, f"by[{place}]", request) for place, term in enumerate(by)]
    measured = [_as_measure(term, f"measures[{place}]", request) for place, term in enumerate(measures)]
    terms: list[tuple[str | None, bool, _native.Values]]
    terms = [(None, term.side == "left", _arrow.from_column(term.column).values("by")) for term in grouped]
    for aggregate, term in measured:
        kind, values = for_engine(aggregate, term)
        terms.append((kind, term.side == "left", values))
    _explain(request)
    left, right, counts, results, stats = _native.equi_groups(request, terms)
    _warn_about(request, stats, lambda: _may_have_match(request, stats["pairs"]))
    names = column_names([term.label for term in grouped], [(kind, term.label) for kind, term in measured])
    are_zoned = [term.column.is_zoned for term in grouped]
    are_zoned += [False, *(term.column.is_zoned and aggregate != "count" for aggregate, term in measured)]
    return Groups(
        tuple(_take(term.column, *(left if term.side == "left" else right)) for term in grouped),
        counts,
        tuple(
            from_engine(aggregate, term, *result)
            for (aggregate, term), result in zip(measured, results, strict=True)
        ),
        stats,
        names,
        list(itertools.compress(names, are_zoned)),
    )


def as_key_request(
    sides: list[Any],
    on: Sequence[Names | None],
    how: str,
    nulls_equal: bool,
    settings: Settings,
    shard: Shard | None = None,
    select: Names | None = None,
    also: Sequence[str] = (),
) -> KeyRequest:
    how, nulls_equal, shard = as_how(how), bool(nulls_equal), as_shard(shard)
    read = read_keys(
        sides, settings, on[0], on[1], how=how, nulls_equal=nulls_equal, select=select, also=also
    )
    left, right = read.tables.keys() or []
    return KeyRequest(left, right, how, nulls_equal, _MOST_ROWS, settings, read, shard)


def _explain(request: KeyRequest) -> None:
    if request.settings.explain:
        print_plan(_native.equi_explain(request))


def _may_have_match(request: KeyRequest, rows: int) -> bool:
    """Whether a join has another number of rows than it would without any match."""
    kept = {"left": request.how in ("left", "full", "anti"), "right": request.how in ("right", "full")}
    return rows != sum(request.rows[side] for side in kept if kept[side])


def _warn_about(request: KeyRequest, stats: dict[str, Any], has_match: Callable[[], bool]) -> None:
    """The warnings blame the caller of the public function."""
    tables = request.read.tables
    stats["warnings"] += request.read.messages(request.settings)
    if request.shard is None and tables.has_text_keys() and not has_match():
        stats["warnings"] += filter(None, [tables.near_miss()])
    for message in stats["warnings"]:
        warnings.warn(message, UserWarning, stacklevel=3)


def _as_term(term: Any, name: str, request: KeyRequest) -> Term:
    if not (isinstance(term, tuple | list) and len(term) == 2 and isinstance(term[0], str)):
        raise TypeError(f'{name} must be (side, column), as in by=[("right", "maker")]')
    side, values = term
    if side not in request.rows:
        raise ValueError(f'the side of {name} must be "left" or "right", not {side!r}')
    return as_term(values, name, side, request.rows[side], request.read.frames[side == "right"])


def _as_measure(measure: Any, name: str, request: KeyRequest) -> tuple[str, Term]:
    if not (
        isinstance(measure, tuple | list)
        and len(measure) == 3
        and all(isinstance(s, str) for s in measure[:2])
    ):
        raise TypeError(f'{name} must be (aggregate, side, column), as in measures=[("sum", "left", miles)]')
    return as_measure(as_aggregate(measure[0], name), _as_term(measure[1:], name, request), name)


def _take(column: Column, rows: NDArray[np.uint64], absent: NDArray[np.bool_]) -> Masked:
    """An absent row is given as 0, which an empty column lacks."""
    if len(column.values) == 0:
        return np.ma.MaskedArray(np.zeros(len(rows), dtype=column.values.dtype), absent)
    places = rows.view(np.int64)
    mask = absent if column.missing is None else absent | column.missing[places]
    return np.ma.MaskedArray(column.values[places], mask.copy())
