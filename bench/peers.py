"""How other libraries do the jobs: each in its fastest form, on every core that it can use.

Building an index and converting the input are timed. Imports are not, nor is bringing the result into a
common form or order.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

import numpy as np

from bench import answers, searches
from bench.jobs import Call
from bench.rows import Row
from bench.searches import Search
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


@dataclass(frozen=True)
class Peer:
    """A library, by its import name, and its way of doing the jobs.

    Attributes:
        jobs: The jobs for which it has a self-join of its own.
        search: How it does the others.
        brute_force_from: The number of columns from which `search` compares every pair.
        share: The most of the queries that are timed when it does.
    """

    module: str
    jobs: dict[str, Callable[[Points, Row], Call]] = field(default_factory=dict)
    search: Callable[[Points, Row], Search] | None = None
    brute_force_from: int = 1
    share: float = 1

    def is_installed(self) -> bool:
        return find_spec(self.module) is not None

    def call(self, points: Points, row: Row) -> Call:
        """The whole job."""
        if row.job in self.jobs or self.search is None:
            return self.jobs[row.job](points, row)
        search = self.search(points, row)
        return Call(
            lambda: search.query(search.build(), slice(None)),
            lambda result: answers.from_neighbour_lists(search.lists(result)),
        )


PEERS: dict[str, Peer] = {
    "scipy": Peer("scipy", {"pairs": _scipy_pairs}),
    "vesin": Peer("vesin", {"pairs": _vesin_pairs}),
    "sklearn": Peer("sklearn", search=searches.sklearn_search, brute_force_from=16),
    "faiss": Peer("faiss", search=searches.faiss_search),
    "torch": Peer("torch", search=searches.torch_search, share=0.1),
}
