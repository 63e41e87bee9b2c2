"""The range join: every pair of rows within a distance."""

import sys
from typing import Any, Literal, NamedTuple, SupportsFloat, Unpack, overload

from numpy.typing import ArrayLike, NDArray

from nearjoin import _native
from nearjoin._inputs import as_points
from nearjoin._options import Options, Settings, as_settings
from nearjoin._results import Count, Graph, Pairs, RowCounts, warn_about


def range_join(
    left: ArrayLike,
    right: ArrayLike | None = None,
    *,
    eps: float,
    distances: bool = True,
    **options: Unpack[Options],
) -> Pairs:
    """Finds every pair of rows whose distance is at most ``eps``.

    Args:
        left: Real numbers of shape (rows, columns), or (rows,) for one column.
        right: A second set of the same width. Without it, ``left`` is joined with itself and each pair
            comes once.
        eps: The greatest distance that matches. It is never a squared distance.
        distances: Whether to return the distances.
        **options: ``metric``, ``device``, ``threads``, ``skip_invalid``, ``unordered``, ``explain`` and
            ``tune``; see `Options`.

    Raises:
        TypeError: An input does not hold real numbers.
        ValueError: An argument or a coordinate is invalid. The message names the row and column.
        MemoryError: The result would not fit in memory.
        RuntimeError: The GPU was demanded and is not usable, or a device failed.

    >>> pairs = range_join([[0, 0], [9, 9]], [[3, 4], [9, 8], [0, 1]], eps=5)
    >>> pairs.left.tolist(), pairs.right.tolist(), pairs.distance.tolist()
    ([0, 0, 1], [0, 2, 1], [5.0, 1.0, 1.0])
    """
    request = _request(left, right, eps, options, distances=distances)
    pairs = Pairs(*_native.range_pairs(request, bool(distances)))
    warn_about(pairs.stats, request.settings.metric)
    return pairs


def range_graph(
    left: ArrayLike,
    right: ArrayLike | None = None,
    *,
    eps: float,
    distances: bool = True,
    **options: Unpack[Options],
) -> Graph:
    """Lists, for each left row, the right rows within ``eps``. The arguments are those of `range_join`.

    A self-join has both directions of each pair, and no diagonal.

    >>> range_graph([0, 1, 2, 9], eps=1, distances=False)
    Graph(4 x 4, 4 stored, offsets=[0 1 3 4 4], indices=[1 0 2 1])
    """
    request = _request(left, right, eps, options, distances=distances)
    offsets, indices, values, stats = _native.range_graph(request, bool(distances))
    warn_about(stats, request.settings.metric)
    shape = len(request.left), len(request.left if request.right is None else request.right)
    return Graph(offsets, indices, values, shape, stats)


@overload
def range_count(
    left: ArrayLike,
    right: ArrayLike | None = None,
    *,
    eps: float,
    per_row: Literal[False] = False,
    **options: Unpack[Options],
) -> Count: ...
@overload
def range_count(
    left: ArrayLike,
    right: ArrayLike | None = None,
    *,
    eps: float,
    per_row: Literal[True],
    **options: Unpack[Options],
) -> RowCounts: ...
@overload
def range_count(
    left: ArrayLike,
    right: ArrayLike | None = None,
    *,
    eps: float,
    per_row: bool,
    **options: Unpack[Options],
) -> Count | RowCounts: ...
def range_count(
    left: ArrayLike,
    right: ArrayLike | None = None,
    *,
    eps: float,
    per_row: bool = False,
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
    request = _request(left, right, eps, options, distances=False)
    result: Count | RowCounts
    if per_row:
        counts, stats = _native.range_row_counts(request)
        result = counts.view(RowCounts)
    else:
        total, stats = _native.range_count(request)
        result = Count(total)
    result.stats = stats
    warn_about(stats, request.settings.metric)
    return result


class _Request(NamedTuple):
    left: NDArray[Any]
    right: NDArray[Any] | None
    eps: float
    settings: Settings


def _request(
    left: ArrayLike, right: ArrayLike | None, eps: SupportsFloat, options: Options, *, distances: bool
) -> _Request:
    """Checks the arguments, and prints the plan if the options ask for it."""
    settings = as_settings(options)
    if not hasattr(eps, "__float__"):
        raise TypeError(f"eps must be a number, not {eps!r}")
    right_points = None if right is None else as_points(right, "right")
    request = _Request(as_points(left, "left"), right_points, float(eps), settings)
    if options.get("explain"):
        print(_native.range_explain(request, bool(distances)).rstrip(), file=sys.stderr, flush=True)
    return request
