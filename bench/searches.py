"""Peers that build an index and then answer any queries, so that a share of the queries can be timed.

These are the range searches on the CPU. The others are in `knn_searches` and `gpu_searches`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.rows import Row
from bench.workloads import Points


@dataclass(frozen=True)
class Search:
    """A self-join in two timed steps.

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


def sklearn_search(points: Points, row: Row) -> Search:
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


def faiss_search(points: Points, row: Row) -> Search:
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
