"""The range join: every pair of rows within a distance."""

from typing import Any, Literal, Unpack, overload

import numpy as np

from nearjoin import _native
from nearjoin._columns import Values
from nearjoin._conditions import Conditions, Eps, Within
from nearjoin._frames import Input
from nearjoin._gpu_array import gpu_columns
from nearjoin._options import Options
from nearjoin._request import How, Request, Shard, as_request, print_plan, with_distance
from nearjoin._results import Count, Graph, Pairs, RowCounts
from nearjoin._sides import Choice, Names


def range_join(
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
    on_gpu: bool = False,
    **options: Unpack[Options],
) -> Pairs:
    """Finds every pair of rows whose distance is at most ``eps``.

    Args:
        left: Real numbers of shape (rows, columns), or (rows,) for one column; or a table or a path.
        right: A second set of the same width. Without it, ``left`` is joined with itself and each pair
            comes once.
        eps: The greatest distance that matches. It is never a squared distance. Under haversine it may be
            a string with a unit, such as ``"10km"`` or ``"2arcsec"``, and between times one such as
            ``"2s"``. It may also be a radius for each left row, or the name of a column of those.
        right_eps: A radius for the right rows, in any of those forms. A pair then matches within the sum of
            its two radii. With radii, a self-join has both directions.
        distances: Whether to return the distances.
        how: ``"inner"`` gives the matching pairs, and ``"left"``, ``"right"`` or ``"full"`` adds the rows
            of one or both sides that match nothing.
            ``"semi"`` gives the left rows that have a match, and ``"anti"`` those that have none. In a
            self-join, all but ``"inner"`` use both directions of each pair.
        by: Names of columns, or a key for each left row in any form that `equi_join` takes. Only rows with
            equal keys match, and a null key matches nothing.
        right_by: The same for the right side; by default, the same names.
        not_by: As ``by``, but only rows whose keys differ match.
        right_not_by: The same for the right side.
        within: Columns with a width each, such as ``{"time": "10min", "depth": 5}``. Only rows whose values
            differ by at most that match. A null or NaN matches nothing.
        right_within: The same columns of the right side; by default, the same names.
        columns: The coordinates of a table, by name: columns of numbers, or of lists. By default they are
            those that leave no doubt.
        right_columns: Those of the right side; by default, the same.
        select: ``"all"`` or names: the columns of the inputs that the result has as a table, in place of row
            numbers. A right column whose name is taken ends in ``_right``.
        shard: ``(i, n)`` for one of ``n`` independent shares of the result: that of ``left[i::n]``.
        on_gpu: Leave the result on the GPU, with a `GpuArray` for each NumPy array.
        **options: ``metric``, ``device``, ``memory`` and the other `Options`.

    Raises:
        TypeError: An input does not hold real numbers.
        ValueError: An argument or a coordinate is invalid. The message names the row and column.
        MemoryError: The result would not fit in memory. `range_batches` has no such limit.
        RuntimeError: The GPU was demanded and is not usable, or a device failed.

    >>> pairs = range_join([[0, 0], [9, 9]], [[3, 4], [9, 8], [0, 1]], eps=5)
    >>> pairs.left.tolist(), pairs.right.tolist(), pairs.distance.tolist()
    ([0, 0, 1], [0, 2, 1], [5.0, 1.0, 1.0])
    >>> range_join([0, 1, 2], eps=1, by=["mon", "mon", "tue"], how="anti").left.tolist()
    [2]
    """
    choice = Choice(columns, right_columns, select, by, right_by, form=how, distances=bool(distances))
    conditions = Conditions(not_by, right_not_by, within, right_within, eps, right_eps)
    request = as_request(left, right, options, choice, conditions, shard=shard, in_place=True)
    return find_pairs(request, eps, distances=distances, on_gpu=on_gpu)


def range_graph(
    left: Input,
    right: Input | None = None,
    *,
    eps: Eps | None = None,
    right_eps: Eps | None = None,
    distances: bool = True,
    by: Names | Values | None = None,
    right_by: Names | Values | None = None,
    not_by: Names | Values | None = None,
    right_not_by: Names | Values | None = None,
    within: Within | None = None,
    right_within: Names | None = None,
    columns: Names | None = None,
    right_columns: Names | None = None,
    on_gpu: bool = False,
    **options: Unpack[Options],
) -> Graph:
    """Lists, for each left row, the right rows within ``eps``.

    The arguments are those of `range_join`, without ``how``, ``select`` and ``shard``. A self-join has both
    directions of each pair, and no diagonal.

    >>> range_graph([0, 1, 2, 9], eps=1, distances=False)
    Graph(4 x 4, 4 stored, offsets=[0 1 3 4 4], indices=[1 0 2 1])
    """
    choice = Choice(columns, right_columns, None, by, right_by)
    conditions = Conditions(not_by, right_not_by, within, right_within, eps, right_eps)
    request = as_request(left, right, options, choice, conditions, in_place=True)
    return find_graph(request, eps, distances=distances, on_gpu=on_gpu)


@overload
def range_count(
    left: Input,
    right: Input | None = None,
    *,
    eps: Eps | None = None,
    right_eps: Eps | None = None,
    per_row: Literal[False] = False,
    how: How = "inner",
    by: Names | Values | None = None,
    right_by: Names | Values | None = None,
    not_by: Names | Values | None = None,
    right_not_by: Names | Values | None = None,
    within: Within | None = None,
    right_within: Names | None = None,
    columns: Names | None = None,
    right_columns: Names | None = None,
    shard: Shard | None = None,
    **options: Unpack[Options],
) -> Count: ...
@overload
def range_count(
    left: Input,
    right: Input | None = None,
    *,
    eps: Eps | None = None,
    right_eps: Eps | None = None,
    per_row: Literal[True],
    by: Names | Values | None = None,
    right_by: Names | Values | None = None,
    not_by: Names | Values | None = None,
    right_not_by: Names | Values | None = None,
    within: Within | None = None,
    right_within: Names | None = None,
    columns: Names | None = None,
    right_columns: Names | None = None,
    **options: Unpack[Options],
) -> RowCounts: ...
@overload
def range_count(
    left: Input,
    right: Input | None = None,
    *,
    eps: Eps | None = None,
    right_eps: Eps | None = None,
    per_row: bool,
    how: How = "inner",
    by: Names | Values | None = None,
    right_by: Names | Values | None = None,
    not_by: Names | Values | None = None,
    right_not_by: Names | Values | None = None,
    within: Within | None = None,
    right_within: Names | None = None,
    columns: Names | None = None,
    right_columns: Names | None = None,
    shard: Shard | None = None,
    **options: Unpack[Options],
) -> Count | RowCounts: ...
def range_count(
    left: Input,
    right: Input | None = None,
    *,
    eps: Eps | None = None,
    right_eps: Eps | None = None,
    per_row: bool = False,
    how: How = "inner",
    by: Names | Values | None = None,
    right_by: Names | Values | None = None,
    not_by: Names | Values | None = None,
    right_not_by: Names | Values | None = None,
    within: Within | None = None,
    right_within: Names | None = None,
    columns: Names | None = None,
    right_columns: Names | None = None,
    shard: Shard | None = None,
    **options: Unpack[Options],
) -> Count | RowCounts:
    """Counts the pairs that `range_join` would return, without storing them.

    With ``per_row`` it counts the neighbours of each left row, which are the row lengths of `range_graph`:
    a self-join then counts each pair for both of its rows.

    >>> range_count([0, 1, 2, 9], eps=1)
    2
    >>> range_count([0, 1, 2, 9], eps=1, per_row=True).tolist()
    [1, 2, 1, 0]
    """
    choice = Choice(columns, right_columns, None, by, right_by, form=how)
    conditions = Conditions(not_by, right_not_by, within, right_within, eps, right_eps)
    request = as_request(left, right, options, choice, conditions, shard=shard, in_place=True)
    return count_pairs(request, eps, per_row=per_row)


def find_pairs(request: Request, eps: Any, *, distances: bool, on_gpu: bool) -> Pairs:
    request, eps = begin(request, eps, distances=distances)
    found: tuple[Any, ...]
    if on_gpu and request.how == "inner" and request.shard is None:
        found = request.run(_native.range_on_card, eps, bool(distances), True)
    else:
        found = request.run(_native.range_pairs, eps, bool(distances))
    pairs = request.pairs(*(gpu_columns(found, np.int32, request.settings) if on_gpu else found))
    request.warn_about(pairs.stats)
    return pairs


def find_graph(request: Request, eps: Any, *, distances: bool, on_gpu: bool) -> Graph:
    request, eps = begin(request, eps, distances=distances)
    if on_gpu:
        on_card = request.run(_native.range_on_card, eps, bool(distances), False)
        found = gpu_columns(on_card, np.int64, request.settings)
    else:
        found = request.run(_native.range_graph, eps, bool(distances))
    offsets, indices, values, stats = found
    request.warn_about(stats)
    return Graph(offsets, indices, values, request.shape, stats, request.settings.similar_by)


def count_pairs(request: Request, eps: Any, *, per_row: bool) -> Count | RowCounts:
    if per_row and request.how != "inner":
        raise ValueError(f"per_row counts the neighbours of every left row, so leave out how={request.how!r}")
    request, eps = begin(request, eps, distances=False)
    result: Count | RowCounts
    if per_row:
        counts, stats = request.run(_native.range_row_counts, eps)
        result = counts.view(RowCounts)
        result._index = request.row_labels
    else:
        total, stats = request.run(_native.range_count, eps)
        result = Count(total)
    result.stats = stats
    request.warn_about(stats)
    return result


def begin(request: Request, eps: Any, *, distances: bool) -> tuple[Request, float]:
    """Settles ``eps`` and its unit, and prints the plan if the options ask for it."""
    request, eps = with_distance(request, eps, "eps")
    if request.settings.explain:
        print_plan(_native.range_explain(request, eps, bool(distances)))
    return request, eps
