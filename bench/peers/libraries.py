"""How other libraries do the jobs: each in its fastest form, on every core that it can use.

Building an index and converting the input are timed. Imports are not, nor is bringing the result into a
common form or order.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from bench.checking import answers
from bench.checking.answers import Call
from bench.peers import cpu, gpu
from bench.peers.cpu import Search
from bench.peers.equi import Join, duckdb_join, polars_join, torch_join
from bench.workloads.arrays import Points
from bench.workloads.key_arrays import Keys
from bench.workloads.rows import Row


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
class Card:
    """How a library on the GPU waits for its work there, and gives back its memory there."""

    wait: Callable[[], None]
    release: Callable[[], None]


@dataclass(frozen=True)
class Peer:
    """A library, by its import name, and its way of doing the jobs.

    Attributes:
        jobs: The jobs for which it has a self-join of its own.
        search: How it does the other range jobs.
        knn_search: How it does kNN.
        equi_join: How it joins keys.
        sampled_from: The number of columns from which a search is so slow that a share of it may be timed.
        share: The most of the queries that are timed then.
        card: Set if it runs on the GPU. Such a library is slow to start, so one process serves all its rows.
    """

    module: str
    jobs: dict[str, Callable[[Points, Row], Call]] = field(default_factory=dict)
    search: Callable[[Points, Row], Search] | None = None
    knn_search: Callable[[Points, Row], Search] | None = None
    equi_join: Callable[[Keys, Keys], Join] | None = None
    sampled_from: int = 1
    share: float = 1
    card: Card | None = None

    def is_installed(self) -> bool:
        return find_spec(self.module) is not None

    def search_for(self, row: Row) -> Callable[[Points, Row], Search] | None:
        return self.knn_search if row.k else self.search

    def call(self, points: Points, row: Row) -> Call:
        """A whole range job."""
        if row.job in self.jobs or self.search is None:
            return self.jobs[row.job](points, row)
        search = self.search(points, row)
        return Call(
            lambda: search.query(search.build(), slice(None)),
            lambda result: answers.from_neighbour_lists(search.lists(result)),
        )


_TORCH_CARD = Card(
    wait=lambda: import_module("torch").cuda.synchronize(),
    release=lambda: import_module("torch").cuda.empty_cache(),
)
_CUPY_CARD = Card(
    wait=lambda: import_module("cupy").cuda.Device().synchronize(),
    release=lambda: import_module("cupy").get_default_memory_pool().free_all_blocks(),
)
PEERS: dict[str, Peer] = {
    "scipy": Peer("scipy", {"pairs": _scipy_pairs}, knn_search=cpu.scipy_knn, sampled_from=16),
    "pykdtree": Peer("pykdtree", knn_search=cpu.pykdtree_knn, sampled_from=16),
    "vesin": Peer("vesin", {"pairs": _vesin_pairs}),
    "sklearn": Peer("sklearn", search=cpu.sklearn_range, knn_search=cpu.sklearn_knn, sampled_from=16),
    "faiss": Peer("faiss", search=cpu.faiss_range, knn_search=cpu.faiss_knn),
    "duckdb": Peer("duckdb", equi_join=duckdb_join),
    "polars": Peer("polars", equi_join=polars_join),
    "torch": Peer(
        "torch",
        search=gpu.torch_search,
        knn_search=gpu.torch_knn_search,
        equi_join=torch_join,
        share=0.1,
        card=_TORCH_CARD,
    ),
    "cupy": Peer("cupy", knn_search=gpu.cupy_knn_search, card=_CUPY_CARD),
}
