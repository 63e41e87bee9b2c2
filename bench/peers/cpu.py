"""The peers' searches on the CPU.

The kNN searches are Euclidean. None leaves a row out of its own list, so each is asked for one more.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.workloads.arrays import Points
from bench.workloads.rows import Row

_ROWS = itemgetter(1)


@dataclass(frozen=True)
class Search:
    """A self-join in two timed steps, so that a share of the queries can be timed.

    Attributes:
        build: Converts the points and indexes them.
        query: Takes what `build` returned, and finds the neighbours of a slice of the rows.
        lists: Takes what `query` returned, and gives each query's neighbours, itself too, in any order.
            For kNN they are the rows of one array.
        block: A share of the queries is a whole number of such blocks, since fewer would not fill a GPU.
    """

    build: Callable[[], Any]
    query: Callable[[Any, slice], Any]
    lists: Callable[[Any], Any]
    block: int = 1


def sklearn_range(points: Points, row: Row) -> Search:
    from sklearn.neighbors import NearestNeighbors
    from sklearn.preprocessing import normalize

    # Unit vectors under the Euclidean metric reach the fused kernels, which cosine itself does not.
    cosine = row.metric == "cosine"
    metric, radius = ("euclidean", math.sqrt(2 * row.eps)) if cosine else (row.metric, row.eps)

    def build() -> Any:
        values = normalize(points) if cosine else points
        return NearestNeighbors(radius=radius, metric=metric, n_jobs=-1).fit(values), values

    def query(built: Any, rows: slice) -> Any:
        index, values = built
        return index.radius_neighbors(values[rows], return_distance=False)

    return Search(build, query, list)


def faiss_range(points: Points, row: Row) -> Search:
    import faiss

    index_type, threshold = {
        "euclidean": (faiss.IndexFlatL2, row.eps**2),
        "cosine": (faiss.IndexFlatIP, 1 - row.eps),
    }[row.metric]

    def build() -> Any:
        values = points
        if row.metric == "cosine":
            values = points.copy()
            faiss.normalize_L2(values)
        index = index_type(points.shape[1])
        index.add(values)
        return index, values

    def query(built: Any, rows: slice) -> Any:
        index, values = built
        return index.range_search(values[rows], threshold)

    def lists(result: Any) -> Sequence[NDArray[Any]]:
        offsets, _, indices = result
        return np.split(indices, offsets[1:-1].astype(np.int64))

    return Search(build, query, lists)


def pykdtree_knn(points: Points, row: Row) -> Search:
    tree_type = import_module("pykdtree.kdtree").KDTree
    return Search(lambda: tree_type(points), lambda tree, rows: tree.query(points[rows], k=row.k + 1), _ROWS)


def scipy_knn(points: Points, row: Row) -> Search:
    from scipy.spatial import cKDTree

    return Search(
        lambda: cKDTree(points), lambda tree, rows: tree.query(points[rows], k=row.k + 1, workers=-1), _ROWS
    )


def sklearn_knn(points: Points, row: Row) -> Search:
    from sklearn.neighbors import NearestNeighbors

    return Search(
        lambda: NearestNeighbors(n_neighbors=row.k + 1, n_jobs=-1).fit(points),
        lambda index, rows: index.kneighbors(points[rows]),
        _ROWS,
    )


def faiss_knn(points: Points, row: Row) -> Search:
    import faiss

    def build() -> Any:
        index = faiss.IndexFlatL2(points.shape[1])
        index.add(points)
        return index

    return Search(build, lambda index, rows: index.search(points[rows], row.k + 1), _ROWS)
