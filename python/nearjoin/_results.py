"""What joins return."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nearjoin import _native
from nearjoin._arrow import zoned_times
from nearjoin._gpu_array import on_host
from nearjoin._previews import counted, masked_line, preview
from nearjoin._tables import Columns, Table, Tabular, absent_as_null, pair_columns, pair_matrix

Masked: TypeAlias = "np.ma.MaskedArray[Any, np.dtype[Any]]"
RowNumbers: TypeAlias = NDArray[np.signedinteger[Any]]


@dataclass(frozen=True, eq=False, repr=False, match_args=False)
class Pairs(Tabular):
    """Matching pairs of rows, sorted by (left, right) unless ``unordered`` was set.

    With ``how="left"``, a left row that matches nothing is paired with the number of right rows, so that
    indexing with it fails, at the distance ``inf``. With ``"right"``, the same goes for the right rows,
    which then come last. Row numbers are ``int32``, or ``int64`` from
    `nearjoin.mpi`.

    Attributes:
        left: The left row of each pair. In an inner self-join it is less than the right row.
        right: The right row of each pair, or ``None`` for a semi or anti join.
        distance: The distance of each pair, or ``None`` for those joins and with ``distances=False``.
        stats: What the join did and how long it took.

    >>> import nearjoin as nj
    >>> nj.range_join([0, 9], [1], eps=1, how="left")
    Pairs(2 pairs, left=[0 1], right=[0 1], distance=[ 1. inf])
    """

    left: RowNumbers
    # `Any` allows for `None` without making every caller check for it.
    right: RowNumbers | Any
    distance: NDArray[np.float64] | None
    stats: dict[str, Any]
    _shape: tuple[int, int]
    _selected: Table | None = None
    _similar_by: str | None = None

    def __len__(self) -> int:
        return len(self.left)

    @property
    def similarity(self) -> NDArray[np.float64] | None:
        """That of each distance, if the join had ``min_similarity``. It is on the host, and computed anew."""
        return _similarities(self._similar_by, self.distance)

    def to_scipy(self) -> Any:
        """Returns a ``scipy.sparse.csr_array`` of the distances, or of ``True``, without unmatched rows."""
        own = on_host(self)
        return pair_matrix(own.left, own.right, own.distance, self._shape)

    def to_linkage(self) -> NDArray[np.float64]:
        """Returns the edges of a `spanning_tree` as the matrix of ``scipy.cluster.hierarchy.linkage``."""
        own = on_host(self)
        if own.distance is None or own.right is None or len(own) != self._shape[0] - 1:
            raise ValueError("a linkage needs a spanning tree of all rows, with none skipped")
        return _native.linkage(own.left, own.right, own.distance).reshape(-1, 4)

    def _columns(self) -> Columns:
        return pair_columns(self.left, self.right, self.distance, self._shape, self.similarity)

    def __repr__(self) -> str:
        arrays = preview(left=self.left, right=self.right, distance=self.distance)
        return f"Pairs({_size(self)}, {arrays})"


@dataclass(frozen=True, eq=False, repr=False, match_args=False)
class Graph(Tabular):
    """The neighbours of each left row, as compressed sparse rows.

    A self-join has both directions of each pair, and no diagonal.

    Attributes:
        offsets: Row ``i`` owns the entries from ``offsets[i]`` up to ``offsets[i + 1]``.
        indices: The right row of each entry, ascending within a row unless ``unordered`` was set.
        distances: The distance of each entry, or ``None`` with ``distances=False``.
        shape: The numbers of left and right rows.
        stats: What the join did and how long it took.

    >>> import nearjoin as nj
    >>> nj.range_graph([0, 1, 9], eps=1)
    Graph(3 x 3, 2 stored, offsets=[0 1 2 2], indices=[1 0], distances=[1. 1.])
    """

    offsets: NDArray[np.int64]
    indices: RowNumbers
    distances: NDArray[np.float64] | None
    shape: tuple[int, int]
    stats: dict[str, Any]
    _similar_by: str | None = None

    @property
    def similarity(self) -> NDArray[np.float64] | None:
        """That of each distance, if the join had ``min_similarity``. It is on the host, and computed anew."""
        return _similarities(self._similar_by, self.distances)

    def to_scipy(self) -> Any:
        """Returns a ``scipy.sparse.csr_array`` of the distances, or of ``True`` if there are none.

        Equal rows stay as stored zeros. The array shares memory with this graph where it can, so copy it
        before changing it in place.

        >>> import nearjoin as nj
        >>> nj.range_graph([4, 4, 5, 9], eps=1).to_scipy().data
        array([0., 1., 0., 1., 1., 1.])
        """
        from scipy.sparse import csr_array

        own, entries = on_host(self), len(self.indices)
        data = np.ones(entries, dtype=bool) if own.distances is None else own.distances
        # SciPy wants one index type, and would otherwise copy the far longer array of indices.
        offsets = own.offsets.astype(np.int32) if entries < 2**31 else own.offsets
        return csr_array((data, own.indices, offsets), shape=self.shape)

    def _columns(self) -> Columns:
        left = np.repeat(np.arange(self.shape[0], dtype=np.int32), np.diff(self.offsets))
        return pair_columns(left, self.indices, self.distances, self.shape, self.similarity)

    def __repr__(self) -> str:
        arrays = preview(offsets=self.offsets, indices=self.indices, distances=self.distances)
        return f"Graph({self.shape[0]:,} x {self.shape[1]:,}, {len(self.indices):,} stored, {arrays})"


@dataclass(frozen=True, eq=False, repr=False, match_args=False)
class Neighbors(Tabular):
    """The nearest right rows of each left row, by distance and then by row.

    A missing neighbour has the number of right rows as its index, so that indexing with it fails, and the
    distance ``inf``. Row numbers are ``int32``, or ``int64`` from `nearjoin.mpi`.

    Attributes:
        indices: The right row of each neighbour, in the shape (left rows, k).
        distances: The distance of each neighbour, in the same shape.
        stats: What the join did and how long it took.
        rows: The left row of each list, which is every row unless this is one part of a join.

    >>> import nearjoin as nj
    >>> nj.knn_join([1], [0, 3], k=3)
    Neighbors(1 x 3, indices=[[0 1 2]], distances=[[ 1.  2. inf]])
    """

    indices: RowNumbers
    distances: NDArray[np.float64]
    stats: dict[str, Any]
    _shape: tuple[int, int]
    rows: range
    _selected: Table | None = None
    _similar_by: str | None = None

    @property
    def similarity(self) -> NDArray[np.float64] | None:
        """That of each distance, if the join had ``min_similarity``. It is on the host, and computed anew."""
        return _similarities(self._similar_by, self.distances)

    def to_scipy(self) -> Any:
        """Returns a ``scipy.sparse.csr_array`` of the distances, nearest first, without missing ones."""
        own = on_host(self)
        found = own.indices != self._shape[1]
        lengths = np.zeros(self._shape[0] + 1, dtype=np.int64)
        lengths[1:][self.rows.start : self.rows.stop : self.rows.step] = found.sum(axis=1)
        offsets = lengths.cumsum()
        return Graph(offsets, own.indices[found], own.distances[found], self._shape, self.stats).to_scipy()

    def _columns(self) -> Columns:
        left, rank = np.indices(self.indices.shape, dtype=self.indices.dtype).reshape(2, -1)
        left = self.rows.start + left * min(self.rows.step, self._shape[0])
        columns = pair_columns(
            left, self.indices.ravel(), self.distances.ravel(), self._shape, self.similarity
        )
        return {**columns, "rank": rank + 1}

    def __repr__(self) -> str:
        rows, k = self.indices.shape
        return f"Neighbors({rows:,} x {k:,}, {preview(indices=self.indices, distances=self.distances)})"


@dataclass(frozen=True, eq=False, repr=False, match_args=False)
class Clusters(Tabular):
    """The result of `dbscan`.

    Attributes:
        labels: Each row's cluster, from 0, or -1 for noise and for a row that was skipped as invalid.
        core: Whether each row is a core row.
        count: The number of clusters.
        stats: What the search did and how long it took.

    >>> import nearjoin as nj
    >>> nj.dbscan([0, 1, 5, 8, 9], eps=1, min_samples=2).labels.tolist()
    [0, 0, -1, 1, 1]
    """

    labels: NDArray[np.int32]
    core: NDArray[np.bool_]
    count: int
    stats: dict[str, Any]
    _index: Any = None
    _selected: Table | None = None

    def _columns(self) -> Columns:
        return {"label": self.labels, "core": self.core}

    def __repr__(self) -> str:
        size = counted(self.count, "cluster")
        return f"Clusters({size}, {preview(labels=self.labels, core=self.core)})"


@dataclass(frozen=True, eq=False, repr=False, match_args=False)
class Memberships(Tabular):
    """The result of `hdbscan`.

    Attributes:
        labels: Each row's cluster, from 0, or -1 for noise and for a row that was skipped as invalid.
        probabilities: How firmly each row belongs to its cluster, from 0 to 1. It is 0 for noise.
        count: The number of clusters.
        stats: What the search did and how long it took.

    >>> import nearjoin as nj
    >>> nj.hdbscan([0, 1, 3, 20, 21], min_cluster_size=2).probabilities.tolist()
    [1.0, 1.0, 0.5, 1.0, 1.0]
    """

    labels: NDArray[np.int32]
    probabilities: NDArray[np.float64]
    count: int
    stats: dict[str, Any]
    _index: Any = None
    _selected: Table | None = None

    def _columns(self) -> Columns:
        return {"label": self.labels, "probability": self.probabilities}

    def __repr__(self) -> str:
        arrays = preview(labels=self.labels, probabilities=self.probabilities)
        return f"Memberships({counted(self.count, 'cluster')}, {arrays})"


@dataclass(frozen=True, eq=False, repr=False, match_args=False)
class Verdicts(Tabular):
    """The result of `dedup`. An absent row is its set's number of rows, so that indexing with it fails.

    Attributes:
        keep: Whether each row is kept. One that was skipped as invalid is not.
        duplicate_of: The first kept row of the walk within ``eps``, for a row that was dropped for that
            reason. Otherwise absent.
        against: The nearest row of the other set within ``eps``, or else absent. ``None`` without such a set.
        distance: The distance to ``duplicate_of``, or ``inf``.
        against_distance: The same for ``against``.
        stats: What the walk did and how long it took.

    >>> import nearjoin as nj
    >>> nj.dedup([0, 1, 9], eps=1).duplicate_of.tolist()
    [3, 0, 3]
    """

    keep: NDArray[np.bool_]
    duplicate_of: NDArray[np.int32]
    against: NDArray[np.int32] | Any
    distance: NDArray[np.float64]
    against_distance: NDArray[np.float64] | Any
    stats: dict[str, Any]
    _shape: tuple[int, int]
    _rows: Callable[[NDArray[np.intp]], Any] | None = None
    _index: Any = None
    _selected: Table | None = None
    _has_distances: bool = False

    @cached_property
    def survivors(self) -> Any:
        """The kept rows of the input, whole and in its own type. Those of a file or a stream are a `Table`.

        >>> import nearjoin as nj
        >>> nj.dedup([[0, 0], [0, 1], [9, 9]], eps=1).survivors
        [[0, 0], [9, 9]]
        """
        if self._rows is None:
            raise ValueError("a pickle leaves out the input; take the survivors first, or use .keep")
        return self._rows(np.flatnonzero(self.keep))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_rows": None}

    def _columns(self) -> Columns:
        own = absent_as_null(self.duplicate_of, self._shape[0])
        other = absent_as_null(self.against, self._shape[1])
        columns: Columns = {"keep": self.keep, "duplicate_of": own, "against": other}
        if self._has_distances:
            columns["distance"] = np.ma.MaskedArray(self.distance, self.duplicate_of == self._shape[0])
        if self._has_distances and other is not None:
            columns["against_distance"] = np.ma.MaskedArray(
                self.against_distance, self.against == self._shape[1]
            )
        return columns

    def __repr__(self) -> str:
        arrays = preview(keep=self.keep, duplicate_of=self.duplicate_of, against=self.against)
        return f"Verdicts({np.count_nonzero(self.keep):,} of {len(self.keep):,} kept, {arrays})"


@dataclass(frozen=True, eq=False, repr=False, match_args=False)
class KeyPairs(Tabular):
    """Pairs of rows with equal keys, sorted by (left, right) unless ``unordered`` was set.

    In an outer join, an absent row is given as that side's number of rows, so that indexing with it fails.
    The right rows that match nothing therefore come last.

    Attributes:
        left: The left row of each pair. It is ``int64`` only if the left side has 2^31 rows or more.
        right: The right row of each pair, or ``None`` for a semi or anti join.
        stats: What the join did and how long it took.

    >>> import nearjoin as nj
    >>> nj.equi_join([7, 8], [9, 7], how="full")
    KeyPairs(3 pairs, left=[0 1 2], right=[1 2 0])
    """

    left: RowNumbers
    right: NDArray[np.int32] | None
    stats: dict[str, Any]
    _shape: tuple[int, int]
    _selected: Table | None = None

    def __len__(self) -> int:
        return len(self.left)

    def to_scipy(self) -> Any:
        """Returns a ``scipy.sparse.csr_array`` with ``True`` for each pair, without unmatched rows."""
        return pair_matrix(self.left, self.right, None, self._shape)

    def _columns(self) -> Columns:
        return pair_columns(self.left, self.right, None, self._shape)

    def __repr__(self) -> str:
        return f"KeyPairs({_size(self)}, {preview(left=self.left, right=self.right)})"


@dataclass(frozen=True, eq=False, repr=False, match_args=False)
class Groups(Tabular):
    """The groups of an equi-join, each of which has at least one pair.

    They are ordered by the first left row, and then the first right row, that holds their values. A masked
    value is null.

    Attributes:
        by: For each column of ``by``, a masked array of each group's value.
        counts: The number of pairs in each group.
        measures: For each measure, a masked array of each group's result.
        stats: What the join did and how long it took.

    >>> import nearjoin as nj
    >>> nj.equi_aggregate([7, 7, 8], [7, 8], by=[("right", ["a", "b"])])
    Groups(2 groups, by=([a b]), counts=[2 1], measures=())
    """

    by: tuple[Masked, ...]
    counts: NDArray[np.int64]
    measures: tuple[Masked, ...]
    stats: dict[str, Any]
    _names: list[str]
    # The columns whose times are instants in UTC, which NumPy's types cannot say.
    _zoned: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.counts)

    def _columns(self) -> Columns:
        columns: dict[str, Any] = dict(zip(self._names, (*self.by, self.counts, *self.measures), strict=True))
        columns.update({name: zoned_times(columns[name], "UTC") for name in self._zoned})
        return columns

    def __repr__(self) -> str:
        by, measures = (", ".join(map(masked_line, arrays)) for arrays in (self.by, self.measures))
        size = counted(len(self), "group")
        return f"Groups({size}, by=({by}), {preview(counts=self.counts)}, measures=({measures}))"


@dataclass(frozen=True, eq=False, repr=False, match_args=False)
class Aggregates(Tabular):
    """The result of `range_aggregate`, with an entry for each left row.

    Attributes:
        counts: The number of each row's matches.
        measures: For each measure, a masked array. A row whose matches have no value is masked.
        stats: What the join did and how long it took.

    >>> import nearjoin as nj
    >>> nj.range_aggregate([0, 1, 9], eps=1, measures=[("sum", [10, 20, 40])])
    Aggregates(3 rows, counts=[1 1 0], measures=([20 10 --]))
    """

    counts: NDArray[np.int64]
    measures: tuple[Masked, ...]
    stats: dict[str, Any]
    _names: list[str]
    # As in `Groups`.
    _zoned: Sequence[str] = ()
    _index: Any = None
    _selected: Table | None = None

    def __len__(self) -> int:
        return len(self.counts)

    def _columns(self) -> Columns:
        columns: dict[str, Any] = dict(zip(self._names, (self.counts, *self.measures), strict=True))
        columns.update({name: zoned_times(columns[name], "UTC") for name in self._zoned})
        return columns

    def __repr__(self) -> str:
        size, measures = counted(len(self), "row"), ", ".join(map(masked_line, self.measures))
        return f"Aggregates({size}, {preview(counts=self.counts)}, measures=({measures}))"


@dataclass(frozen=True, eq=False, repr=False, match_args=False)
class Histogram(Tabular):
    """The result of `range_histogram`.

    Attributes:
        bins: The edges, in the unit of the distances.
        counts: For each bin ``b``, the pairs with ``bins[b] < distance <= bins[b + 1]``.
        sums: The sum of those pairs' products of weights, or ``None`` without weights.
        stats: What the join did and how long it took.

    >>> import nearjoin as nj
    >>> nj.range_histogram([0, 1, 2], bins=[0, 1, 2])
    Histogram(2 bins, bins=[0. 1. 2.], counts=[2 1])
    """

    bins: NDArray[np.float64]
    counts: NDArray[np.int64]
    sums: NDArray[np.float64] | Any
    stats: dict[str, Any]

    def _columns(self) -> Columns:
        return {"low": self.bins[:-1], "high": self.bins[1:], "count": self.counts, "sum": self.sums}

    def __repr__(self) -> str:
        arrays = preview(bins=self.bins, counts=self.counts, sums=self.sums)
        return f"Histogram({counted(len(self.counts), 'bin')}, {arrays})"


class Count(int):
    """A number of pairs: an ``int`` that also has ``stats``.

    >>> import nearjoin as nj
    >>> count = nj.range_count([0, 1, 2], eps=1, device="cpu")
    >>> count + 1, count.stats["device"]
    (3, 'cpu')
    """

    stats: dict[str, Any]


class RowCounts(np.ndarray[tuple[int], np.dtype[np.int64]], Tabular):
    """The number of neighbours of each left row: an ``int64`` array that also has ``stats``.

    >>> import nearjoin as nj
    >>> nj.range_count([0, 1, 2], eps=1, per_row=True)
    RowCounts([1, 2, 1])
    """

    stats: dict[str, Any]
    # A slice has other rows, and so none.
    _index: Any = None

    def _columns(self) -> Columns:
        return {"count": np.ravel(self)}

    def __array_finalize__(self, source: object, /) -> None:
        self.stats = getattr(source, "stats", {})

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False, /) -> Any:
        # Whatever is computed from the counts is a plain array or scalar.
        return array[()] if array.ndim == 0 else np.asarray(array)

    def __reduce_ex__(self, protocol: SupportsIndex, /) -> tuple[Any, ...]:
        return np.ndarray.view, (np.asarray(self), RowCounts), (self.stats, self._index)

    def __setstate__(self, state: Any, /) -> None:
        self.stats, self._index = state


def _similarities(metric: str | None, distances: NDArray[np.float64] | None) -> NDArray[np.float64] | None:
    if metric is None or distances is None:
        return None
    return _native.similarities(metric, np.asarray(distances).ravel()).reshape(distances.shape)


def _size(pairs: Pairs | KeyPairs) -> str:
    return counted(len(pairs), "row" if pairs.right is None else "pair")
