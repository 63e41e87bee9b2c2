"""The true neighbours of a sample of rows, by brute force in f64.

A matrix product with a wide margin picks the candidates, and the reference distance decides.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from bench.workloads.arrays import Points
from bench.workloads.rows import Metric

Truth = dict[int, NDArray[np.int64]]
"""For each sampled row, its neighbours in order, itself left out in a self-join."""

_Matrix = NDArray[np.float64]

_SAMPLES = 48
_STRIDE = 31
"""A prime, so that it does not meet only the rows that an input makes odd at some period."""
_NARROW = 4
_VALUES_IN_A_BLOCK = 1 << 19
_MARGIN = 1e-9
"""As a share of the two squared norms. The product's error is below 1e-10 of them at 65,536 columns."""


def sampled_neighbours(
    left: Points,
    eps: float,
    metric: Metric = "euclidean",
    right: Points | None = None,
    sampled: NDArray[np.int64] | None = None,
) -> Truth:
    """The rows within `eps` of each sampled left row, in ascending order. Without `right`, a self-join."""
    sampled = sample(len(left)) if sampled is None else sampled
    return _within(left, right, sampled, np.full(len(sampled), eps), metric)


def sampled_nearest(left: Points, k: int, metric: Metric = "euclidean", right: Points | None = None) -> Truth:
    """The `k` nearest rows of each sampled left row, by distance and then row.

    Any `k + 1` rows give a radius that holds them. The best of an evenly spaced few give a short one.
    """
    sampled, points = sample(len(left)), left if right is None else right
    few = np.arange(0, len(points), max(1, min(_STRIDE, len(points) // (8 * (k + 1)))))
    values = points[few].astype(np.float64)
    products, norms = left[sampled].astype(np.float64) @ values.T, np.einsum("ij,ij->i", values, values)
    scores = -products / np.sqrt(norms) if metric == "cosine" else norms / 2 - products
    best = few[np.argpartition(scores, min(k, len(few) - 1), axis=1)[:, : k + 1]]
    radii = distances(left[sampled, np.newaxis], points[best], metric).max(axis=1)
    return {
        row: near[np.argsort(distances(left[row], points[near], metric), kind="stable")[:k]]
        for row, near in _within(left, right, sampled, radii, metric).items()
    }


def sampled_groups(
    points: Points, by: NDArray[np.int64], box: float = np.inf
) -> dict[int, tuple[NDArray[np.int64], NDArray[np.float64]]]:
    """For each sampled row, the others with its key and their Euclidean distances, wrapped by any box."""
    groups = {}
    for row in sample(len(points)).tolist():
        others = np.flatnonzero(by == by[row])
        others = others[others != row]
        differences = np.abs(points[others].astype(np.float64) - points[row])
        groups[row] = others, np.sqrt(_sum(np.minimum(differences, box - differences) ** 2))
    return groups


def sample(rows: int) -> NDArray[np.int64]:
    """The first row, the last, and a few dozen others."""
    drawn = np.random.default_rng(0).choice(rows, min(rows, _SAMPLES), replace=False)
    return np.unique([0, rows - 1, *drawn])


def _within(
    left: Points, right: Points | None, sampled: NDArray[np.int64], radii: NDArray[np.float64], metric: Metric
) -> Truth:
    points = left if right is None else right
    rows, columns = points.shape
    queries = left[sampled].astype(np.float64)
    step = max(1, _VALUES_IN_A_BLOCK // max(columns, len(sampled)))

    def search(start: int) -> NDArray[np.int64]:
        block = points[start : start + step].astype(np.float64)
        query, row = _candidates(queries, block, radii, metric)
        near = distances(queries[query], block[row], metric) <= radii[query]
        return np.stack([sampled[query[near]], start + row[near]])

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        lefts, rights = np.concatenate(list(pool.map(search, range(0, rows, step))), axis=1)
    wanted = (lefts != rights) | (right is not None)
    return {row: rights[(lefts == row) & wanted] for row in sampled.tolist()}


def _candidates(
    queries: _Matrix, block: _Matrix, eps: NDArray[np.float64], metric: Metric
) -> tuple[NDArray[np.intp], ...]:
    """The pairs within a Euclidean radius that holds every match of each query, sorted by query and row."""
    if block.shape[1] <= _NARROW:
        # BLAS would start its own threads inside ours, which for so little work is ten times as slow.
        products = np.einsum("ik,kj->ij", queries, np.ascontiguousarray(block.T))
    else:
        products = queries @ block.T
    query_norms, norms = (np.einsum("ij,ij->i", side, side) for side in (queries, block))
    if metric == "cosine":
        products /= np.sqrt(norms)
        least = (1 - eps - _MARGIN) * np.sqrt(query_norms)
    else:
        squared_radius = eps**2 * (block.shape[1] if metric == "chebyshev" else 1)
        products -= (1 - _MARGIN) * norms / 2
        least = ((1 - _MARGIN) * query_norms - squared_radius) / 2
    return np.divmod(np.flatnonzero(products >= least[:, np.newaxis]), len(block))


def distances(left: Points, right: Points, metric: str) -> NDArray[np.float64]:
    """The reference distance from each left row to the right row beside it, with broadcasting."""
    left, right = (side.astype(np.float64, copy=False) for side in (left, right))
    if metric == "cosine":
        left, right = (side / np.sqrt(_sum(side**2))[..., np.newaxis] for side in (left, right))
        return _sum((left - right) ** 2) / 2
    if metric == "euclidean":
        return np.sqrt(_sum((left - right) ** 2))
    if metric == "dot":
        return -_sum(left * right)
    differences = np.abs(left - right)
    if metric == "jaccard":
        return _sum(differences) / np.maximum(_sum(np.maximum(left, right)), 1)
    return _sum(differences) if metric in ("manhattan", "hamming") else differences.max(axis=-1)


def _sum(terms: _Matrix) -> NDArray[np.float64]:
    """Adds in column order, which `np.sum` does not."""
    return np.cumsum(terms, axis=-1)[..., -1]
