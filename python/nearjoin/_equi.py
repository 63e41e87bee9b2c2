"""The equi-join: every pair of rows with equal keys."""

import warnings
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, Unpack, get_args

import numpy as np
from numpy.typing import NDArray

from nearjoin import _native
from nearjoin._buffers import Buffers, as_buffers, as_comparable_keys
from nearjoin._columns import Column, Values, as_column, as_keys
from nearjoin._options import EquiOptions, Settings, for_keys
from nearjoin._request import Shard, as_how, as_shard, print_plan
from nearjoin._results import Count, Groups, KeyPairs, Masked

How: TypeAlias = Literal["inner", "left", "right", "full", "semi", "anti"]
Side: TypeAlias = Literal["left", "right"]
Aggregate: TypeAlias = Literal["count", "sum", "min", "max", "mean"]

_MOST_ROWS = 2**31 - 1


class KeyRequest(NamedTuple):
    """The keys and options of an equi-join, as the extension module reads them."""

    left: tuple[Buffers, ...]
    right: tuple[Buffers, ...]
    how: str
    nulls_equal: bool
    most_rows: int
    settings: Settings
    rows: dict[str, int]
    shard: Shard | None = None


def equi_join(
    left_keys: Values,
    right_keys: Values,
    *,
    how: How = "inner",
    nulls_equal: bool = False,
    shard: Shard | None = None,
    **options: Unpack[EquiOptions],
) -> KeyPairs:
    """Finds every pair of rows whose keys are equal.

    Numbers compare by exact value whatever their types, and all NaNs are one value. Text compares by its
    UTF-8 bytes, and times by instant. ``None``, NaT and masked values are null.

    Args:
        left_keys: One column, as a 1-D array or a list; or several, as a data frame, a tuple of columns,
            a 2-D array, a structured array or a list of rows.
        right_keys: As many columns, of the same kinds.
        how: ``"inner"`` gives the matching pairs. ``"left"``, ``"right"`` and ``"full"`` add the rows of
            that side, or of both, that match nothing. ``"semi"`` gives the left rows that have a match, and
            ``"anti"`` those that have none.
        shard: ``(i, n)`` for one of ``n`` independent shares of the result: that of the keys that hash to it.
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
    request = _as_request(left_keys, right_keys, how, nulls_equal, options, shard)
    _explain(request)
    pairs = KeyPairs(*_native.equi_pairs(request), _shape=(request.rows["left"], request.rows["right"]))
    _warn_about(pairs.stats)
    return pairs


def equi_count(
    left_keys: Values,
    right_keys: Values,
    *,
    how: How = "inner",
    nulls_equal: bool = False,
    shard: Shard | None = None,
    **options: Unpack[EquiOptions],
) -> Count:
    """Counts the pairs that `equi_join` would return, without visiting them.

    >>> equi_count(["a", "b", None], ["b", "b", None])
    2
    """
    request = _as_request(left_keys, right_keys, how, nulls_equal, options, shard)
    _explain(request)
    total, stats = _native.equi_count(request)
    count = Count(total)
    count.stats = stats
    _warn_about(stats)
    return count


def equi_aggregate(
    left_keys: Values,
    right_keys: Values,
    *,
    by: Sequence[tuple[Side, Values]] = (),
    measures: Sequence[tuple[Aggregate, Side, Values]] = (),
    how: How = "inner",
    nulls_equal: bool = False,
    **options: Unpack[EquiOptions],
) -> Groups:
    """Groups the pairs that `equi_join` would return and measures each group, without storing a pair.

    The other arguments are those of `equi_join`, without ``shard``. A semi or anti join takes only left
    columns.

    Args:
        by: The columns to group by, each as ``(side, column)``. Nulls form a group. Without any, all the
            pairs are one group.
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
    request = _as_request(left_keys, right_keys, how, nulls_equal, options)
    grouped = [_as_term(term, f"by[{place}]", request) for place, term in enumerate(by)]
    measured = [_as_measure(term, f"measures[{place}]", request) for place, term in enumerate(measures)]
    terms = [(None, side == "left", as_buffers(column)) for side, column in grouped]
    _explain(request)
    left, right, counts, results, stats = _native.equi_groups(
        request, [*terms, *(_for_engine(*measure) for measure in measured)]
    )
    _warn_about(stats)
    return Groups(
        tuple(_take(column, *(left if side == "left" else right)) for side, column in grouped),
        counts,
        tuple(
            _from_engine(aggregate, column, *result)
            for (aggregate, _, column), result in zip(measured, results, strict=True)
        ),
        stats,
        _names(grouped, measured),
    )


def _names(grouped: list[tuple[str, Column]], measured: list[tuple[str, str, Column]]) -> list[str]:
    """A distinct name for each column of `Groups` as a table."""
    wanted = [column.label or f"by_{place}" for place, (_, column) in enumerate(grouped)]
    wanted.append("count")
    wanted += [f"{kind}_{column.label or place}" for place, (kind, _, column) in enumerate(measured)]
    names: list[str] = []
    for name in wanted:
        while name in names:
            name += "_"
        names.append(name)
    return names


def _as_request(
    left_keys: Values,
    right_keys: Values,
    how: str,
    nulls_equal: bool,
    options: EquiOptions,
    shard: Shard | None = None,
) -> KeyRequest:
    settings, shard = for_keys(options), as_shard(shard)
    left, right = as_keys(left_keys, "left"), as_keys(right_keys, "right")
    first, second = as_comparable_keys(left, right, hashed=shard is not None)
    rows = {"left": len(left[0].values), "right": len(right[0].values)}
    return KeyRequest(first, second, as_how(how), bool(nulls_equal), _MOST_ROWS, settings, rows, shard)


def _explain(request: KeyRequest) -> None:
    if request.settings.explain:
        print_plan(_native.equi_explain(request))


def _warn_about(stats: dict[str, Any]) -> None:
    """The warnings blame the caller of the public function."""
    for message in stats["warnings"]:
        warnings.warn(message, UserWarning, stacklevel=3)


def _as_term(term: Any, name: str, request: KeyRequest) -> tuple[str, Column]:
    if not (isinstance(term, tuple | list) and len(term) == 2 and isinstance(term[0], str)):
        raise TypeError(f'{name} must be (side, column), as in by=[("right", makers)]')
    side, values = term
    if side not in request.rows:
        raise ValueError(f'the side of {name} must be "left" or "right", not {side!r}')
    column = as_column(values, f"the column of {name}")
    if len(column.values) != request.rows[side]:
        raise ValueError(
            f"the column of {name} has length {len(column.values):,}, "
            f"and the {side} keys have length {request.rows[side]:,}"
        )
    return side, column


def _as_measure(term: Any, name: str, request: KeyRequest) -> tuple[str, str, Column]:
    if not (isinstance(term, tuple | list) and len(term) == 3 and all(isinstance(s, str) for s in term[:2])):
        raise TypeError(f'{name} must be (aggregate, side, column), as in measures=[("sum", "left", miles)]')
    aggregate, known = term[0], get_args(Aggregate)
    if aggregate not in known:
        raise ValueError(f"the aggregate of {name} must be one of {', '.join(known)}, not {aggregate!r}")
    side, column = _as_term(term[1:], name, request)
    if aggregate != "count":
        if column.kind == "text" or (column.kind == "times" and aggregate not in ("min", "max")):
            raise TypeError(f"the column of {name} holds {column.kind}, for which there is no {aggregate}")
        if column.values.dtype.kind == "O":
            raise OverflowError(f"no 64-bit type holds every number in the column of {name} exactly")
    return aggregate, side, column


def _for_engine(aggregate: str, side: str, column: Column) -> tuple[str, bool, Buffers]:
    if aggregate != "count":
        return aggregate, side == "left", as_buffers(column)
    present = np.ones(len(column.values), dtype=bool) if column.missing is None else ~column.missing
    return "sum", side == "left", Buffers(present.view(np.int8))


def _from_engine(aggregate: str, column: Column, values: NDArray[Any], mask: NDArray[np.bool_]) -> Masked:
    if aggregate == "count":
        mask = np.zeros_like(mask)
    elif aggregate in ("min", "max"):
        values = values.astype(column.values.dtype.newbyteorder("="))
    return np.ma.MaskedArray(values, mask)


def _take(column: Column, rows: NDArray[np.uint64], absent: NDArray[np.bool_]) -> Masked:
    """An absent row is given as 0, which an empty column lacks."""
    if len(column.values) == 0:
        return np.ma.MaskedArray(np.zeros(len(rows), dtype=column.values.dtype), absent)
    places = rows.view(np.int64)
    mask = absent if column.missing is None else absent | column.missing[places]
    return np.ma.MaskedArray(column.values[places], mask.copy())
