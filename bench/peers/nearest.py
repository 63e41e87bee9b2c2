"""The fastest peer for the nearest rows of a shape on the CPU: SciPy's tree, or FAISS if rows are wide."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from bench.workloads.arrays import Points
from bench.workloads.mixtures import Sides
from bench.workloads.shapes import Metric, unit_vectors

_WIDE = 16


def best(sides: Sides, k: int, metric: Metric) -> tuple[str, Callable[[], Any] | None]:
    """Its name, and if it is installed a call that converts, indexes and searches."""
    name, search = ("faiss", _faiss) if sides.left.shape[1] >= _WIDE else ("scipy", _scipy)
    if find_spec(name) is None:
        return name, None
    return name, partial(_join, search, sides, k, metric)


def _join(search: Callable[[Points, Points, int], Any], sides: Sides, k: int, metric: Metric) -> Any:
    left = _euclidean(sides.left, metric)
    if sides.right is None:
        return search(left, left, k + 1)
    return search(left, _euclidean(sides.right, metric), k)


def _euclidean(points: Points, metric: Metric) -> Points:
    if metric == "cosine":
        return np.asarray(points / np.linalg.norm(points, axis=1, keepdims=True))
    return unit_vectors(points) if metric == "haversine" else points


def _scipy(left: Points, right: Points, k: int) -> Any:
    return import_module("scipy.spatial").KDTree(right).query(left, k=k, workers=-1)


def _faiss(left: Points, right: Points, k: int) -> Any:
    index = import_module("faiss").IndexFlatL2(right.shape[1])
    index.add(right)
    return index.search(left, k)
