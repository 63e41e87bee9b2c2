"""The classes, with SciPy's signatures and shapes."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from nearjoin._options import Device
from nearjoin._range import range_join
from nearjoin.spatial._arguments import (
    Floats,
    as_boxsize,
    as_data,
    as_edges,
    as_metric,
    as_queries,
    as_radii,
    as_radius,
    as_ranks,
    as_threads,
    as_weights,
    check_output_type,
)
from nearjoin.spatial._counts import Side, count_pairs
from nearjoin.spatial._outputs import MATRIX_TYPES, PAIR_TYPES, as_lists, as_matrix, as_pairs
from nearjoin.spatial._points import Points, Search


class _OfNodes:
    """An attribute that shows the nodes of SciPy's tree."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type | None = None) -> NoReturn:
        raise AttributeError(f"{self._name!r} describes the nodes of SciPy's tree, and nearjoin has none")


class cKDTree:
    """`KDTree` under SciPy's older name. Its ``leafsize`` is 16, and a lone row number is an ``int``.

    >>> cKDTree([[0, 0], [3, 4]]).query([3, 3])
    (1.0, 1)
    """

    data: Floats
    n: int
    m: int
    leafsize: int
    boxsize: Floats | None
    tree, size, indices = _OfNodes(), _OfNodes(), _OfNodes()
    _row_number: ClassVar[Callable[[Any], Any]] = int

    def __init__(
        self,
        data: ArrayLike,
        leafsize: int = 16,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: ArrayLike | None = None,
        *,
        device: Device = "auto",
    ) -> None:
        if not leafsize >= 1:
            raise ValueError(f"leafsize must be 1 or more, not {leafsize!r}")
        self.data = as_data(data).copy() if copy_data else as_data(data)
        self.n, self.m = self.data.shape
        self.leafsize = int(leafsize)
        self.boxsize = None if boxsize is None else as_boxsize(boxsize, self.data)
        self._points = Points(self.data, self.boxsize, device)

    @cached_property
    def maxes(self) -> Floats:
        """The greatest value of each column, or 0 if there are no points."""
        return np.asarray(self.data.max(axis=0)) if self.n else np.zeros(self.m)

    @cached_property
    def mins(self) -> Floats:
        """The least value of each column, or 0 if there are no points."""
        return np.asarray(self.data.min(axis=0)) if self.n else np.zeros(self.m)

    def query(
        self,
        x: ArrayLike,
        k: ArrayLike = 1,
        eps: float = 0.0,
        p: float = 2.0,
        distance_upper_bound: float = math.inf,
        workers: int | None = None,
    ) -> tuple[Any, Any]:
        """Finds the nearest points of each query. A tie goes to the lower row.

        Args:
            x: Queries, with the coordinates along the last axis.
            k: The number of neighbours, or a list of the ranks that are wanted, counted from 1.
            eps: No effect.
            p: The norm: 1, 2 or infinity.
            distance_upper_bound: Neighbours are nearer than this. One at just this distance is left out.
            workers: The number of CPU threads; by default or with -1, one for each core.

        Returns:
            Distances and row numbers. Their last axis runs over the neighbours, and is dropped for ``k=1``.
            A missing neighbour is row ``n``, at an infinite distance.
        """
        ranks, search = as_ranks(k), Search(as_metric(p), as_threads(workers))
        queries, bound = as_queries(x, self.m), as_radius(distance_upper_bound, "distance_upper_bound")
        # Every rank beyond the points is as missing as the first of them.
        count = ranks if isinstance(ranks, int) else min(int(ranks.max()), self.n + 1)
        found = self._points.nearest(queries.reshape(-1, self.m), count, bound, search)
        distances, rows, shape = found.distances, found.indices.astype(np.intp), queries.shape[:-1]
        if bound < math.inf:
            is_on_bound = distances == bound
            distances[is_on_bound], rows[is_on_bound] = math.inf, self.n
        if not isinstance(ranks, int):
            columns = np.minimum(ranks, count) - 1
            distances, rows = distances.take(columns, axis=1), rows.take(columns, axis=1)
            shape += (len(columns),)
        elif count > 1:
            shape += (count,)
        if not shape:
            return distances.item(), type(self)._row_number(rows.item())
        return distances.reshape(shape), rows.reshape(shape)

    def query_ball_point(
        self,
        x: ArrayLike,
        r: ArrayLike,
        p: float = 2.0,
        eps: float = 0.0,
        workers: int | None = None,
        return_sorted: bool | None = None,
        return_length: bool = False,
    ) -> Any:
        """Finds the points at a distance of at most ``r`` from each query.

        The other arguments are those of `query`.

        Args:
            r: One radius, or an array that broadcasts to one for each query.
            return_sorted: No effect, since every list ascends.
            return_length: Give the length of each list in its place.

        Returns:
            A list of row numbers for a single query, and otherwise an array of such lists.
        """
        queries, search = as_queries(x, self.m), Search(as_metric(p), as_threads(workers))
        shape, rows = queries.shape[:-1], queries.reshape(-1, self.m)
        radii = as_radii(r, shape)
        if return_length:
            return self._points.lengths(rows, radii, search).reshape(shape)[()]
        balls = self._points.balls(rows, radii, search)
        if not shape:
            return balls.indices.tolist()
        return np.fromiter(as_lists(balls), object, len(rows)).reshape(shape)

    def query_ball_tree(
        self, other: "cKDTree", r: float, p: float = 2.0, eps: float = 0.0
    ) -> list[list[int]]:
        """Lists, for each point, the rows of ``other`` at a distance of at most ``r``, in ascending order."""
        return list(as_lists(self._of(other).balls(self.data, as_radius(r, "r"), Search(as_metric(p)))))

    def query_pairs(self, r: float, p: float = 2.0, eps: float = 0.0, output_type: str = "set") -> Any:
        """Finds the pairs of rows ``i < j`` at a distance of at most ``r``.

        They come as a ``"set"`` of tuples, or as a sorted ``"ndarray"`` of two columns.
        """
        check_output_type(output_type, *PAIR_TYPES)
        options = self._points.options(Search(as_metric(p)))
        return as_pairs(range_join(self.data, eps=as_radius(r, "r"), distances=False, **options), output_type)

    def count_neighbors(
        self,
        other: "cKDTree",
        r: ArrayLike,
        p: float = 2.0,
        weights: tuple[ArrayLike | None, ArrayLike | None] | ArrayLike | None = None,
        cumulative: bool = True,
    ) -> Any:
        """Counts the pairs of a point here and a point of ``other`` at a distance of at most ``r``.

        Args:
            other: A tree. If it is this one, each pair counts in both directions, and each point with itself.
            r: One radius, for one count, or a list of them, for an array.
            p: The norm: 1, 2 or infinity.
            weights: A tuple with a weight for each point of either tree, or ``None`` for weights of 1. One
                array serves if ``other`` is this tree. A pair then counts as the product of its weights.
            cumulative: If false, each count leaves out the pairs within the radius before it, and ``r`` must
                not decrease.
        """
        others, edges = self._of(other).data, as_edges(r, cumulative=cumulative)
        own_weights, other_weights = as_weights(weights, self.n, other.n, is_one_tree=other is self)
        left, right = Side(self.data, own_weights), Side(others, other_weights)
        options = self._points.options(Search(as_metric(p)))
        counts = count_pairs(left, right, edges, options, cumulative=cumulative)
        if np.ndim(r):
            return counts
        return counts[0] if counts.dtype.kind == "f" else int(counts[0])

    def sparse_distance_matrix(
        self, other: "cKDTree", max_distance: float, p: float = 2.0, output_type: str = "dok_matrix"
    ) -> Any:
        """Gives the distances of at most ``max_distance`` from the points here to those of ``other``.

        They come as SciPy's ``"dok_matrix"`` or ``"coo_matrix"``, as a ``"dict"`` by pairs of rows, or as an
        ``"ndarray"`` with the fields ``i``, ``j`` and ``v``.
        """
        check_output_type(output_type, *MATRIX_TYPES)
        radius = as_radius(max_distance, "max_distance")
        pairs = self._of(other).pairs(self.data, radius, Search(as_metric(p)))
        return as_matrix(pairs, (self.n, other.n), output_type)

    def _of(self, other: "cKDTree") -> Points:
        """The points of another tree. As in SciPy, distances to them wrap in this tree's box."""
        if not isinstance(other, cKDTree):
            kind = f"{type(other).__module__}.{type(other).__name__}"
            raise TypeError(f"other must be a nearjoin.spatial.KDTree, not a {kind}")
        if other.m != self.m:
            raise ValueError(f"the points of this tree have {self.m} columns, and those of other {other.m}")
        return other._points.in_box_of(self._points)


class KDTree(cKDTree):
    """Exact searches among points, with the methods of ``scipy.spatial.KDTree``.

    The first query with each ``p`` builds an `Index`. Several threads may query at once. A pickle holds the
    points and no index.

    Args:
        data: Finite real numbers of shape (n, m). A C-ordered ``float64`` array is kept without a copy, and
            must not change afterwards.
        leafsize: No effect.
        compact_nodes: No effect.
        copy_data: Keep a copy of any ``data``.
        balanced_tree: No effect.
        boxsize: The side of a periodic box, or one for each column, with 0 for a column that does not wrap.
            The data must be at least 0 and less than the side; queries may lie anywhere.
        device: Where the searches run; see `Options`.

    Raises:
        TypeError: The data are complex.
        ValueError: The data are not finite, have another shape, or lie outside the box.

    >>> tree = KDTree([[1], [4], [9]], boxsize=10)
    >>> tree.query_ball_point([0], r=1), tree.query_pairs(r=2), tree.count_neighbors(tree, r=[2, 3])
    ([0, 2], {(0, 2)}, array([5, 7]))
    """

    node, leafnode, innernode = _OfNodes(), _OfNodes(), _OfNodes()
    _row_number = np.intp

    def __init__(
        self,
        data: ArrayLike,
        leafsize: int = 10,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: ArrayLike | None = None,
        *,
        device: Device = "auto",
    ) -> None:
        super().__init__(data, leafsize, compact_nodes, copy_data, balanced_tree, boxsize, device=device)
