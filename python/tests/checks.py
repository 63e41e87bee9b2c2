"""Random inputs, and the check of a join against a full matrix of distances."""

import numpy as np
from numpy.testing import assert_array_equal

import nearjoin as nj


def random_points(rows, columns, dtype, seed):
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        return rng.standard_normal((rows, columns)).astype(dtype)
    limits = np.iinfo(dtype)
    return rng.integers(max(limits.min, -(2**53)), min(limits.max, 2**53), (rows, columns), dtype=dtype)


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
