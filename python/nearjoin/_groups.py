"""DBSCAN and deduplication, which never hold the pairs."""

import operator
import sys
from typing import SupportsIndex, Unpack

import numpy as np
from numpy.typing import ArrayLike

from nearjoin import _native
from nearjoin._buffers import Buffers, as_buffers
from nearjoin._columns import Values, as_column
from nearjoin._options import Options
from nearjoin._request import Request, as_request, print_plan, with_distance
from nearjoin._results import Clusters, Verdicts


def dbscan(
    points: ArrayLike, *, eps: float | str, min_samples: SupportsIndex, **options: Unpack[Options]
) -> Clusters:
    """Finds the clusters of DBSCAN, with scikit-learn's labels, in memory that does not grow with the pairs.

    Core rows within ``eps`` of each other are in one cluster, and clusters are numbered by their first core
    rows. Any other row joins the lowest-numbered cluster that has a core row within ``eps``, or is noise.

    Args:
        points: Real numbers of shape (rows, columns), or (rows,) for one column.
        eps: The greatest distance of a neighbour. Under haversine it may be a string such as ``"10km"``.
        min_samples: A core row has at least so many rows within ``eps``, itself included. With 1, the
            clusters are the connected groups.
        **options: ``metric``, ``device``, ``memory`` and the other `Options`.

    Raises:
        TypeError: The input does not hold real numbers, or ``min_samples`` is not an integer.
        ValueError: An argument or a coordinate is invalid. The message names the row and column.
        RuntimeError: The GPU was demanded and is not usable, or a device failed.

    >>> dbscan([0, 1, 2, 9], eps=1, min_samples=3)
    Clusters(1 cluster, labels=[ 0  0  0 -1], core=[False  True False False])
    """
    if isinstance(min_samples, bool) or not isinstance(min_samples, int | np.integer):
        raise TypeError(f"min_samples must be an integer, not {min_samples!r}")
    if (fewest := operator.index(min_samples)) < 1:
        raise ValueError(f"min_samples counts the row itself, so it must be 1 or more, not {fewest}")
    request, eps = with_distance(as_request(points, None, options, by=None, right_by=None), eps, "eps")
    return _cluster(request, eps, min(fewest, sys.maxsize))


def dedup(
    points: ArrayLike,
    *,
    eps: float | str,
    prefer: Values | None = None,
    against: ArrayLike | None = None,
    **options: Unpack[Options],
) -> Verdicts:
    """Walks through the rows, and keeps each one unless an earlier kept row is within ``eps``.

    Args:
        points: Real numbers of shape (rows, columns), or (rows,) for one column.
        eps: The greatest distance of a duplicate. Under haversine it may be a string such as ``"50m"``.
        prefer: A number, text or time for each row. The walk goes from the largest down instead of in the
            order of the rows. Ties go by row, and nulls and NaN come last.
        against: Another set of the same width, such as a test set. Every row within ``eps`` of one of its
            rows is dropped first, and makes no other row a duplicate.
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
    request, eps = with_distance(as_request(points, against, options, by=None, right_by=None), eps, "eps")
    return _judge(request, eps, None if prefer is None else _as_ranking(prefer))


def _cluster(request: Request, eps: float, min_samples: int) -> Clusters:
    _explain(request, eps)
    clusters = Clusters(*_native.dbscan(request, eps, min_samples))
    request.warn_about(clusters.stats)
    return clusters


def _judge(request: Request, eps: float, prefer: Buffers | None) -> Verdicts:
    _explain(request, eps)
    verdicts = Verdicts(*_native.dedup(request, eps, prefer), _shape=request.shape)
    request.warn_about(verdicts.stats)
    return verdicts


def _explain(request: Request, eps: float) -> None:
    """Both rest on the self-join, so its plan is the one to show."""
    if request.settings.explain:
        print_plan(_native.range_explain(request._replace(right=None), eps, False))


def _as_ranking(values: Values) -> Buffers:
    column = as_column(values, "prefer")
    if column.kind == "numbers" and column.values.dtype.kind == "O":
        # No NumPy type holds these numbers, but their ranks sort as they do.
        numbers = column.values.tolist()
        ranks = {number: rank for rank, number in enumerate(sorted({n for n in numbers if n == n}))}
        column = column._replace(values=np.array([ranks.get(number, np.nan) for number in numbers]))
    return as_buffers(column)
