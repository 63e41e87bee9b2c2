"""The peers' Euclidean kNN searches on the CPU.

None leaves a row out of its own list, so each is asked for one more neighbour. Each returns the distances and
the rows.
"""

from importlib import import_module
from operator import itemgetter
from typing import Any

from bench.rows import Row
from bench.searches import Search
from bench.workloads import Points

_ROWS = itemgetter(1)


def pykdtree_search(points: Points, row: Row) -> Search:
    tree_type = import_module("pykdtree.kdtree").KDTree
    return Search(lambda: tree_type(points), lambda tree, rows: tree.query(points[rows], k=row.k + 1), _ROWS)


def scipy_search(points: Points, row: Row) -> Search:
    from scipy.spatial import cKDTree

    return Search(
        lambda: cKDTree(points), lambda tree, rows: tree.query(points[rows], k=row.k + 1, workers=-1), _ROWS
    )


def sklearn_search(points: Points, row: Row) -> Search:
    from sklearn.neighbors import NearestNeighbors

    return Search(
        lambda: NearestNeighbors(n_neighbors=row.k + 1, n_jobs=-1).fit(points),
        lambda index, rows: index.kneighbors(points[rows]),
        _ROWS,
    )


def faiss_search(points: Points, row: Row) -> Search:
    import faiss

    def build() -> Any:
        index = faiss.IndexFlatL2(points.shape[1])
        index.add(points)
        return index

    return Search(build, lambda index, rows: index.search(points[rows], row.k + 1), _ROWS)
