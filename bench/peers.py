"""How other libraries do the jobs: each in its fastest form, on every core that it can use.

Building an index and converting the input are timed. Imports are not, nor is bringing the result into a
common form or order.
"""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np

from bench import answers
from bench.answers import Answer
from bench.jobs import Call
from bench.rows import Row
from bench.workloads import Points


def _scipy_pairs(points: Points, row: Row) -> Call:
    from scipy.spatial import cKDTree

    return Call(
        lambda: cKDTree(points).query_pairs(row.eps, output_type="ndarray"),
        lambda pairs: answers.from_unordered_pairs(pairs, len(points)),
    )


def _vesin_pairs(points: Points, row: Row) -> Call:
    from vesin import NeighborList

    def run() -> tuple[Any, Any]:
        search = NeighborList(cutoff=row.eps, full_list=False)
        box = np.zeros((3, 3), dtype=points.dtype)
        (pairs,) = search.compute(points, box, periodic=False, quantities="P", copy=False)
        # The search owns the memory of the pairs.
        return pairs, search

    return Call(run, lambda result: answers.from_unordered_pairs(result[0], len(points)))


def _sklearn_pairs(points: Points, row: Row) -> Call:
    from sklearn.neighbors import NearestNeighbors

    def run() -> Any:
        search = NearestNeighbors(radius=row.eps, n_jobs=-1).fit(points)
        return search.radius_neighbors(points, return_distance=False)

    return Call(run, answers.from_neighbour_lists)


def _faiss_pairs(points: Points, row: Row) -> Call:
    import faiss

    def run() -> Any:
        index = faiss.IndexFlatL2(points.shape[1])
        index.add(points)
        return index.range_search(points, row.eps**2)

    def read(result: Any) -> Answer:
        offsets, _, indices = result
        return answers.from_neighbour_lists(np.split(indices, offsets[1:-1].astype(np.int64)))

    return Call(run, read)


@dataclass(frozen=True)
class Peer:
    """A library, by its import name, and its way of doing each job that it can."""

    module: str
    jobs: dict[str, Callable[[Points, Row], Call]]

    def is_installed(self) -> bool:
        return find_spec(self.module) is not None


PEERS: dict[str, Peer] = {
    "scipy": Peer("scipy", {"pairs": _scipy_pairs}),
    "vesin": Peer("vesin", {"pairs": _vesin_pairs}),
    "sklearn": Peer("sklearn", {"pairs": _sklearn_pairs}),
    "faiss": Peer("faiss", {"pairs": _faiss_pairs}),
}
