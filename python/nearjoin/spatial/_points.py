"""The points of a tree, with an index for each metric that is built when it is first needed."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearjoin._index import Index
from nearjoin._options import Device, Metric, Options, QueryOptions
from nearjoin._range import range_count, range_graph
from nearjoin._results import Neighbors, Pairs
from nearjoin.spatial._arguments import Floats, Integers

# An index takes one radius for all queries. A join with a radius for each sorts the points anew, which for
# about this many of them takes as long as one look-up in the index does.
_POINTS_PER_LOOK_UP = 100


class Search(NamedTuple):
    metric: Metric
    threads: int | None = None


class Balls(NamedTuple):
    """The points near each query, as in a `Graph`."""

    offsets: NDArray[np.int64]
    indices: NDArray[np.integer[Any]]


class Points:
    """A pickle holds no index. Threads that race to build one each build their own, and one is kept."""

    def __init__(self, data: Floats, boxsize: Floats | None, device: Device) -> None:
        self.data = data
        self._boxsize = boxsize
        self._device = device
        sides = [] if boxsize is None else [side or math.inf for side in boxsize.tolist()]
        self._box = sides if any(map(math.isfinite, sides)) else None
        self._indexes: dict[Metric, tuple[Index, int | None]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Points, (self.data, self._boxsize, self._device)

    def in_box_of(self, other: "Points") -> "Points":
        return self if self._box == other._box else Points(self.data, other._boxsize, self._device)

    def options(self, search: Search) -> Options:
        """For a join without the index."""
        return Options(metric=search.metric, box=self._box, device=self._device, threads=search.threads)

    def nearest(self, queries: Floats, k: int, radius: float, search: Search) -> Neighbors:
        index, options = self._index(search)
        return index.knn_join(queries, k=k, max_distance=radius, **options)

    def pairs(self, queries: Floats, radius: float, search: Search) -> Pairs:
        index, options = self._index(search)
        return index.range_join(queries, eps=radius, **options)

    def balls(self, queries: Floats, radii: float | Floats, search: Search) -> Balls:
        if isinstance(radii, float):
            index, options = self._index(search)
            graph = index.range_graph(queries, eps=radii, distances=False, **options)
        elif self._are_few(queries):
            lists = [self.balls(*ball, search).indices for ball in _one_by_one(queries, radii)]
            return Balls(np.cumsum([0, *map(len, lists)]), np.concatenate(lists))
        else:
            graph = range_graph(queries, self.data, eps=radii, distances=False, **self.options(search))
        return Balls(graph.offsets, graph.indices)

    def lengths(self, queries: Floats, radii: float | Floats, search: Search) -> Integers:
        """The number of points in each of the `balls`."""
        counts: NDArray[Any]
        if len(queries) == 1 and isinstance(radii, float):
            counts = self.balls(queries, radii, search).offsets[1:]
        elif isinstance(radii, float):
            index, options = self._index(search)
            counts = index.range_count(queries, eps=radii, per_row=True, **options)
        elif self._are_few(queries):
            counts = np.concatenate([self.lengths(*ball, search) for ball in _one_by_one(queries, radii)])
        else:
            counts = range_count(queries, self.data, eps=radii, per_row=True, **self.options(search))
        return np.asarray(counts, dtype=np.intp)

    def _are_few(self, queries: Floats) -> bool:
        return 0 < len(queries) * _POINTS_PER_LOOK_UP <= len(self.data)

    def _index(self, search: Search) -> tuple[Index, QueryOptions]:
        """With options only if they differ from its own, since a query without any is quicker."""
        if (built := self._indexes.get(search.metric)) is None:
            index = Index(
                self.data, metric=search.metric, box=self._box, device=self._device, threads=search.threads
            )
            built = self._indexes[search.metric] = index, search.threads
        index, threads = built
        return index, {} if threads == search.threads else {"threads": search.threads}


def _one_by_one(queries: Floats, radii: Floats) -> "zip[tuple[Floats, float]]":
    return zip(queries[:, None], radii.tolist(), strict=True)
