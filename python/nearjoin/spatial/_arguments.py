"""Turns SciPy's arguments into nearjoin's, and refuses the others in SciPy's terms."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearjoin._options import MOST_THREADS, Metric

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.intp]

_METRICS: dict[float, Metric] = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
# The engine takes no distance between 0 and this, where squares underflow.
_LEAST_RADIUS = 1e-150


def as_metric(p: float) -> Metric:
    if (metric := _METRICS.get(float(p))) is None:
        raise ValueError(f"p must be 1, 2 or infinity, not {p!r}; scipy.spatial has the other norms")
    return metric


def as_threads(workers: int | None) -> int | None:
    if workers is None or workers == -1:
        return None
    if not isinstance(workers, int | np.integer) or workers < 1:
        raise ValueError(f"workers must be an integer, 1 or more, or -1 for every core, not {workers!r}")
    return min(int(workers), MOST_THREADS)


def as_finite(values: ArrayLike, name: str) -> Floats:
    """The array itself if it is in the right form already. A single number becomes a row."""
    array = np.asarray(values)
    if array.dtype.kind == "c":
        raise TypeError(f"{name} holds complex data; give the real and imaginary parts a column each")
    floats = np.ascontiguousarray(array, dtype=np.float64)
    if np.count_nonzero(np.isfinite(floats)) < floats.size:
        place = np.argwhere(~np.isfinite(floats))[0].tolist()
        raise ValueError(f"{name} must be finite, but {name}{place} is {floats[tuple(place)]}")
    return floats


def as_data(data: ArrayLike) -> Floats:
    points = as_finite(data, "data")
    if points.ndim != 2 or points.shape[1] == 0:
        raise ValueError(f"data must have the shape (rows, columns), with some columns, not {points.shape}")
    return points


def as_queries(x: ArrayLike, columns: int) -> Floats:
    queries = as_finite(x, "x")
    if queries.shape[-1] != columns:
        raise ValueError(f"x has the shape {queries.shape}, but its last axis must have length {columns}")
    return queries


def as_boxsize(boxsize: ArrayLike, data: Floats) -> Floats:
    """A side for each column, once the data are known to lie inside."""
    given, columns = np.asarray(boxsize, dtype=np.float64), data.shape[1]
    if given.shape not in ((), (1,), (columns,)) or not (given >= 0).all():
        raise ValueError(
            f"boxsize must be one side or {columns}, each positive, or 0 where a column does not wrap, "
            f"not {boxsize!r}"
        )
    sides = np.full(columns, given)
    for column in np.flatnonzero(sides) if len(data) else ():
        values, side = data[:, column], sides[column]
        if values.min() < 0 or values.max() >= side:
            row = np.flatnonzero((values < 0) | (values >= side))[0]
            raise ValueError(
                f"data[{row}, {column}] is {values[row]}, outside the periodic box [0, {side}); "
                "wrap the data into it"
            )
    return sides


def as_ranks(k: ArrayLike) -> int | Integers:
    """A number of neighbours, or the ranks of those that are wanted."""
    if type(k) is int and k >= 1:
        return k
    ranks = np.asarray(k)
    is_numbers = ranks.dtype.kind in "iuf" and ranks.ndim <= 1 and ranks.size > 0
    if not (is_numbers and ((ranks >= 1) & (ranks < 2**63) & (ranks == np.floor(ranks))).all()):
        raise ValueError(f"k must be an integer or a list of integers, each 1 or more, not {k!r}")
    return ranks.astype(np.intp) if ranks.ndim else int(ranks)


def as_radius(value: Any, name: str) -> float:
    radius = float(value)
    if not (radius >= _LEAST_RADIUS or radius == 0):
        raise ValueError(f"{name} must be 0, or from {_LEAST_RADIUS} to infinity, not {radius}")
    return radius


def as_radii(r: ArrayLike, shape: tuple[int, ...]) -> float | Floats:
    """One radius, or a flat array with one for each query of that shape."""
    if isinstance(r, float) or (radii := np.asarray(r, dtype=np.float64)).ndim == 0:
        return as_radius(r, "r")
    _check_radii(radii)
    try:
        return np.broadcast_to(radii, shape).flatten()
    except ValueError:
        raise ValueError(f"r has the shape {radii.shape}, which does not broadcast to {shape}") from None


def as_edges(r: ArrayLike, *, cumulative: bool) -> Floats:
    """The radii of a count, which may be negative."""
    edges = np.atleast_1d(np.asarray(r, dtype=np.float64))
    if edges.ndim > 1:
        raise ValueError(f"r must be a number or a list of numbers, not an array of shape {edges.shape}")
    _check_radii(np.maximum(edges, 0))
    if not cumulative and (edges[1:] < edges[:-1]).any():
        raise ValueError("with cumulative=False, r holds the edges of bins, so it must not decrease")
    return edges


def as_weights(
    weights: Any, rows: int, other_rows: int, *, is_one_tree: bool
) -> tuple[Floats | None, Floats | None]:
    """Those of each tree."""
    if not isinstance(weights, tuple):
        if weights is not None and not is_one_tree:
            raise ValueError("two trees need a tuple of weights, with an array or None for each")
        shared = _weights_of(weights, rows)
        return shared, shared
    if len(weights) != 2:
        raise ValueError(f"a tuple of weights has an array or None for each tree, not {len(weights)} items")
    return _weights_of(weights[0], rows), _weights_of(weights[1], other_rows)


def check_output_type(output_type: str, *choices: str) -> None:
    if output_type not in choices:
        raise ValueError(f"output_type must be one of {', '.join(map(repr, choices))}, not {output_type!r}")


def _check_radii(radii: Floats) -> None:
    as_radius(radii.min(initial=math.inf, where=radii != 0), "each r")


def _weights_of(weights: ArrayLike | None, rows: int) -> Floats | None:
    if weights is None:
        return None
    values = as_finite(weights, "weights")
    if values.shape != (rows,):
        raise ValueError(f"the weights have the shape {values.shape}, but their tree has {rows:,} points")
    return values
