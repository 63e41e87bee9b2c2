"""Random inputs, reference distances, and the checks of a join against a full matrix of distances."""

import numpy as np
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

import nearjoin as nj

SCIPY_NAMES = {"euclidean": "euclidean", "manhattan": "cityblock", "chebyshev": "chebyshev"}


def random_points(rows, columns, dtype, seed):
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        return rng.standard_normal((rows, columns)).astype(dtype)
    limits = np.iinfo(dtype)
    return rng.integers(max(limits.min, -(2**53)), min(limits.max, 2**53), (rows, columns), dtype=dtype)


def sum_of_squares(columns):
    """Adds in column order, which `np.sum` does not."""
    total = 0.0
    for column in columns:
        total = total + column * column
    return total


def reference(left, right, metric):
    left, right = left.astype(float), right.astype(float)
    if metric in SCIPY_NAMES:
        return cdist(left, right, SCIPY_NAMES[metric])
    left, right = (side.T / np.sqrt(sum_of_squares(side.T)) for side in (left, right))
    return sum_of_squares(np.subtract.outer(x, y) for x, y in zip(left, right, strict=True)) / 2


def in_a_box(left, right, sides, metric):
    gaps = []
    for x, y, side in zip(left.T, right.T, np.broadcast_to(sides, left.shape[1]), strict=True):
        if np.isfinite(side):
            x, y = (np.where(each % side == side, 0, each % side) for each in (x, y))
        gap = np.abs(np.subtract.outer(x, y))
        gaps.append(np.minimum(gap, side - gap))
    if metric == "euclidean":
        return np.sqrt(sum_of_squares(gaps))
    return sum(gaps) if metric == "manhattan" else np.max(gaps, axis=0)


def check_against(distances, left, right, options, *, every_form):
    """Takes as eps a distance that occurs, so that at least one pair lies exactly on the boundary."""
    eps = np.quantile(distances, 0.1, method="lower")
    near = distances <= eps
    if right is None:
        np.fill_diagonal(near, False)
    once = np.triu(near) if right is None else near
    assert 0 < once.sum() < once.size

    pairs = nj.range_join(left, right, eps=eps, **options)
    assert_array_equal([pairs.left, pairs.right], np.nonzero(once))
    assert pairs.distance.tobytes() == distances[once].tobytes()
    assert pairs.stats["device"] == options["device"]
    if not every_form:
        return

    graph = nj.range_graph(left, right, eps=eps, **options)
    assert graph.shape == near.shape
    assert_array_equal(graph.offsets, [0, *np.cumsum(near.sum(axis=1))])
    assert_array_equal(graph.indices, np.nonzero(near)[1])
    assert graph.distances.tobytes() == distances[near].tobytes()

    assert nj.range_count(left, right, eps=eps, **options) == once.sum()
    assert_array_equal(nj.range_count(left, right, eps=eps, per_row=True, **options), near.sum(axis=1))


def nearest(distances, k, *, own=None, max_distance=np.inf, include_self=False):
    """The indices and distances of a kNN join. In a self-join, `own` has each row's own column."""
    rows, absent = distances.shape
    keys = np.where(distances <= max_distance, distances, np.inf)
    if own is not None:
        keys[np.arange(rows), own] = -1 if include_self else np.inf
    keys = np.pad(keys, [(0, 0), (0, max(k - absent, 0))], constant_values=np.inf)
    indices = np.empty((rows, k), dtype=np.int32)
    for row, values in enumerate(keys):
        # Sorting only what can be among the first k keeps long rows quick.
        candidates = np.flatnonzero(values <= np.partition(values, k - 1)[k - 1])
        indices[row] = candidates[np.argsort(values[candidates], kind="stable")[:k]]
    found = np.maximum(np.take_along_axis(keys, indices, axis=1), 0)
    indices[found == np.inf] = absent
    return indices, found


def check_neighbors(neighbors, expected, rows=slice(None)):
    indices, distances = expected
    assert_array_equal(neighbors.indices[rows], indices, strict=True)
    assert_array_equal(neighbors.distances[rows].view(np.uint64), distances.view(np.uint64), strict=True)
