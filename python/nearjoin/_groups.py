"""DBSCAN and deduplication, which never hold the pairs."""

from collections.abc import Callable
from typing import Any, SupportsIndex, Unpack

import numpy as np

from nearjoin import _native
from nearjoin._columns import Values
from nearjoin._conditions import as_amounts
from nearjoin._frames import Input, as_arrow
from nearjoin._gpu_array import gpu_array
from nearjoin._index import Index
from nearjoin._limits import Limit, as_count
from nearjoin._options import Options
from nearjoin._request import Request, as_request, print_plan, with_distance
from nearjoin._results import Clusters, Verdicts
from nearjoin._sides import Choice, Further, Names
from nearjoin._survivors import survivors_of


def dbscan(
    points: Input,
    *,
    eps: Limit | None = None,
    min_samples: SupportsIndex,
    sample_weight: str | Values | None = None,
    by: Names | Values | None = None,
    columns: Names | None = None,
    select: Names | None = None,
    on_gpu: bool = False,
    **options: Unpack[Options],
) -> Clusters:
    """Finds the clusters of DBSCAN, with scikit-learn's labels, in memory that does not grow with the pairs.

    Core rows within ``eps`` of each other are in one cluster, and clusters are numbered by their first core
    rows. Any other row joins the lowest-numbered cluster that has a core row within ``eps``, or is noise.

    Args:
        points: Real numbers of shape (rows, columns), or (rows,) for one column; or a table or a path.
        eps: The greatest distance of a neighbour. Under haversine it may be a string such as ``"10km"``.
        min_samples: A core row has at least so many rows within ``eps``, itself included. With 1, the
            clusters are the connected groups.
        sample_weight: A finite number for each row, or the name of a column of those. The weights within
            ``eps`` of a core row, its own included, then add up to at least ``min_samples``.
        by: Names of columns, or a key for each row. The rows of each key are clustered apart, and labels
            count through all rows. A row with a null key has no neighbours.
        columns: The coordinates of a table, by name: columns of numbers, or of lists. By default they are
            those that leave no doubt.
        select: ``"all"`` or names: the columns of the input that the result has as a table, before its own.
        on_gpu: Leave the result on the GPU, with a `GpuArray` for each NumPy array.
        **options: ``metric``, ``device``, ``memory`` and the other `Options`.

    Raises:
        TypeError: The input does not hold real numbers, or ``min_samples`` is not an integer.
        ValueError: An argument or a coordinate is invalid. The message names the row and column.
        RuntimeError: The GPU was demanded and is not usable, or a device failed.

    >>> dbscan([0, 1, 2, 9], eps=1, min_samples=3)
    Clusters(1 cluster, labels=[ 0  0  0 -1], core=[False  True False False])
    """
    fewest = as_min_samples(min_samples)
    name = sample_weight if isinstance(sample_weight, str) else None
    choice = Choice(columns, select=select, by=by, form="clusters", further=Further(sample_weight=name))
    request = as_request(
        points, None, options, choice, limits=[("eps", eps)], in_place=sample_weight is None and by is None
    )
    weights = request.read.tables.weights()[0] if request.read else None
    if sample_weight is not None and name is None:
        weights = as_amounts(sample_weight, "sample_weight")
    request, eps = with_distance(request, eps, "eps")
    return _cluster(request, eps, fewest, weights, on_gpu=on_gpu)


def dedup(
    points: Input,
    *,
    eps: Limit | None = None,
    prefer: str | Values | None = None,
    against: Input | Index | None = None,
    by: Names | Values | None = None,
    right_by: Names | Values | None = None,
    distances: bool = False,
    columns: Names | None = None,
    right_columns: Names | None = None,
    select: Names | None = None,
    **options: Unpack[Options],
) -> Verdicts:
    """Walks through the rows, and keeps each one unless an earlier kept row is within ``eps``.

    Args:
        points: Real numbers of shape (rows, columns), or (rows,) for one column; or a table or a path.
        eps: The greatest distance of a duplicate. Under haversine it may be a string such as ``"50m"``.
        prefer: The name of a column, or a number, text or time for each row. The walk goes from the largest
            down instead of in the order of the rows. Ties go by row, and nulls and NaN come last.
        against: Another set of the same width, such as a test set. Every row within ``eps`` of one of its
            rows is dropped first, and makes no other row a duplicate. An `Index` saves indexing that set for
            each new batch, and its options are then the defaults.
        by: Names of columns, or a key for each row. Only rows with equal keys are compared, and a row with a
            null key is kept.
        right_by: The same for ``against``; by default, the same names.
        distances: Whether the result has ``distance`` and ``against_distance`` as a table too.
        columns: The coordinates of a table, by name: columns of numbers, or of lists. By default they are
            those that leave no doubt.
        right_columns: Those of ``against``; by default, the same.
        select: ``"all"`` or names: the columns of the input that the result has as a table, before its own.
        **options: ``metric``, ``device``, ``memory`` and the other `Options`.

    Raises:
        TypeError: An input does not hold real numbers.
        ValueError: An argument or a coordinate is invalid. The message names the row and column; ``points``
            is the left input there, and ``against`` the right.
        RuntimeError: The GPU was demanded and is not usable, or a device failed.

    >>> dedup([0, 2, 4, 20], eps=2)
    Verdicts(3 of 4 kept, keep=[ True False  True  True], duplicate_of=[4 0 4 4])
    >>> dedup([0, 2, 4, 20], eps=2, prefer=[1, 5, 1, 1], against=[21]).keep.tolist()
    [False, True, False, False]
    """
    name = prefer if isinstance(prefer, str) else None
    form = "verdicts" if against is None else "verdicts against"
    choice = Choice(columns, right_columns, select, by, right_by, name, form, bool(distances))
    if isinstance(against, Index):
        request = against._as_other_set(points, options, choice)
    else:
        request = as_request(points, against, options, choice, limits=[("eps", eps)])
    request, eps = with_distance(request, eps, "eps")
    ranks = request.read.tables.ranks() if request.read else None
    if prefer is not None and name is None:
        ranks = as_arrow(prefer, "prefer").ranks()
    return _judge(request, eps, ranks, survivors_of(points, request.read), distances=bool(distances))


def as_min_samples(value: SupportsIndex) -> int:
    return as_count(value, "min_samples, which counts the row itself,", 1)


def _cluster(
    request: Request, eps: float, min_samples: int, weights: _native.Values | None, *, on_gpu: bool
) -> Clusters:
    _explain(request, eps)
    labels: Any
    core: Any
    if on_gpu:
        labels, core, count, stats = request.run(_native.dbscan_on_card, eps, min_samples, weights)
        labels, core = gpu_array(labels, np.int32, request.settings), gpu_array(core, bool, request.settings)
    else:
        labels, core, count, stats = request.run(_native.dbscan, eps, min_samples, weights)
    clusters = Clusters(labels, core, count, stats, _index=request.row_labels)
    request.warn_about(clusters.stats)
    return request.with_rows(clusters)


def _judge(
    request: Request, eps: float, ranks: _native.Values | None, rows: Callable[[Any], Any], *, distances: bool
) -> Verdicts:
    _explain(request, eps)
    found = _native.dedup(request, eps, ranks)
    verdicts = Verdicts(
        *found, _shape=request.shape, _rows=rows, _index=request.row_labels, _has_distances=distances
    )
    request.warn_about(verdicts.stats)
    return request.with_rows(verdicts)


def _explain(request: Request, eps: float) -> None:
    """Both rest on the self-join, so its plan is the one to show."""
    if request.settings.explain:
        print_plan(
            _native.range_explain(
                request._replace(right=None, by=request.by and [request.by[0]] * 2), eps, False
            )
        )
