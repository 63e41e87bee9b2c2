"""The k-nearest-neighbour join."""

import dataclasses
import operator
import sys
from typing import Any, SupportsIndex, Unpack

import numpy as np

from nearjoin import _native
from nearjoin._columns import Values
from nearjoin._conditions import Conditions, Within
from nearjoin._frames import Input
from nearjoin._gpu_array import gpu_array, on_host
from nearjoin._limits import Limit
from nearjoin._options import Options
from nearjoin._request import Request, Shard, as_request, print_plan, with_distance
from nearjoin._results import Neighbors
from nearjoin._sides import Choice, Names


def knn_join(
    left: Input,
    right: Input | None = None,
    *,
    k: SupportsIndex,
    max_distance: Limit | None = None,
    include_self: bool = False,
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
) -> Neighbors:
    """Finds the ``k`` nearest right rows of each left row. A tie goes to the lower row.

    Args:
        left: Real numbers of shape (rows, columns), or (rows,) for one column; or a table or a path.
        right: A second set of the same width. Without it, ``left`` is joined with itself, and a row is not
            its own neighbour, though its duplicates are.
        k: The number of neighbours, 1 or more. Where there are fewer, the rest are missing; see `Neighbors`.
        max_distance: The greatest distance of a neighbour. It is never a squared distance. Under haversine
            it may be a string with a unit, such as ``"10km"``.
        include_self: In a self-join, make each row the first of its own ``k`` neighbours.
        by: Names of columns, or a key for each left row in any form that `equi_join` takes. Only rows with
            equal keys are neighbours, and a row with a null key has none.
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
            numbers. A right column whose name is taken ends in ``_right``. A missing neighbour has no row.
        shard: ``(i, n)`` for one of ``n`` independent shares of the result: that of ``left[i::n]``.
        on_gpu: Leave the result on the GPU, with a `GpuArray` for each NumPy array.
        **options: ``metric``, ``device``, ``memory`` and the other `Options`.

    Raises:
        TypeError: An input does not hold real numbers, or ``k`` is not an integer.
        ValueError: An argument or a coordinate is invalid. The message names the row and column.
        MemoryError: The result would not fit in memory.
        RuntimeError: The GPU was demanded and is not usable, or a device failed.

    >>> neighbors = knn_join([[0, 0], [9, 9]], [[3, 4], [9, 8], [0, 1]], k=2, max_distance=5)
    >>> neighbors.indices.tolist(), neighbors.distances.tolist()
    ([[2, 0], [1, 3]], [[1.0, 5.0], [1.0, inf]])
    """
    choice = Choice(columns, right_columns, select, by, right_by)
    conditions, limits = (
        Conditions(not_by, right_not_by, within, right_within),
        [("max_distance", max_distance)],
    )
    request = as_request(left, right, options, choice, conditions, limits=limits, shard=shard, in_place=True)
    return find_neighbors(request, k, max_distance, include_self=include_self, on_gpu=on_gpu)


def find_neighbors(
    request: Request, k: SupportsIndex, max_distance: Limit | None, *, include_self: bool, on_gpu: bool
) -> Neighbors:
    k = as_k(k)
    request, max_distance = with_distance(request, max_distance, "max_distance")
    wanted = k, max_distance, bool(include_self)
    if request.settings.explain:
        print_plan(_native.knn_explain(request, wanted))
    index, count = request.shard or (0, 1)
    rows = range(index, len(request.left), count)
    indices: Any
    distances: Any
    if on_gpu and request.shard is None:
        _, indices, distances, stats = request.run(_native.knn_on_card, wanted)
    else:
        indices, distances, stats = request.run(_native.knn_neighbors, wanted)
    if on_gpu:
        indices = gpu_array(indices, np.int32, request.settings, (len(rows), k))
        distances = gpu_array(distances, np.float64, request.settings, (len(rows), k))
    else:
        indices, distances = indices.reshape(len(rows), k), distances.reshape(len(rows), k)
    request.warn_about(stats)
    neighbors = Neighbors(
        indices, distances, stats, request.shape, rows, _similar_by=request.settings.similar_by
    )
    if request.selected is None:
        return neighbors
    columns = on_host(neighbors)._columns()
    found = np.asarray(columns["right"]) != request.shape[1]
    own = {name: np.asarray(columns[name])[found] for name in columns if columns[name] is not None}
    return dataclasses.replace(
        neighbors, _selected=request.selected.gather({**own}, own["left"], own["right"])
    )


def as_k(value: SupportsIndex) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"k must be an integer, not {value!r}")
    k = operator.index(value)
    if k < 1:
        raise ValueError(f"k is the number of neighbours, so it must be 1 or more, not {k}")
    if k > sys.maxsize:
        raise ValueError(f"k is {k}, which is more columns than an array can have")
    return k
