"""The estimators that search for neighbours."""

from itertools import pairwise
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from nearjoin._index import Index
from nearjoin._knn import knn_join
from nearjoin._options import Device, Metric
from nearjoin._range import range_graph
from nearjoin._results import Graph, Neighbors
from nearjoin.sklearn._base import Estimator, as_count, as_radius, check_choice, for_engine

Mode: TypeAlias = Literal["distance", "connectivity"]
_MODES = "distance", "connectivity"


class _Search(Estimator):
    """Keeps the fitted points, and an index of them that a pickle leaves out."""

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Indexes a copy of the rows of ``X``. ``y`` is ignored."""
        metric = self._checked_metric()
        for name, check in (("n_neighbors", as_count), ("radius", as_radius)):
            if (value := getattr(self, name, None)) is not None:
                check(value, name)
        if hasattr(self, "mode"):
            check_choice(self.mode, "mode", _MODES)
        points = for_engine(validate_data(self, X, copy=True), metric)
        self._index = self._build(points, metric)
        self._points = points
        self.effective_metric_ = metric
        self.effective_metric_params_: dict[str, Any] = {}
        self.n_samples_fit_ = self._n_features_out = len(points)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_points")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_index"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():
            self._index = self._build(self._points, self.effective_metric_)

    def _build(self, points: NDArray[Any], metric: Metric) -> Index:
        options: Any = self._options(metric)
        return Index(points, **options)

    def _queries(self, X: ArrayLike) -> NDArray[Any]:
        return for_engine(validate_data(self, X, reset=False), self.effective_metric_)

    def _sparse(self, distances: NDArray[Any] | None, indices: NDArray[Any], offsets: NDArray[Any]) -> Any:
        """Keeps stored zeros and the order within rows, on which the users of a precomputed graph rely."""
        kind = csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix
        data = np.ones(len(indices)) if distances is None else distances
        offsets = offsets.astype(np.int32) if len(indices) < 2**31 else offsets
        return kind((data, indices, offsets), shape=(len(offsets) - 1, self.n_samples_fit_))


class _NearestSearch(_Search):
    n_neighbors: int

    def kneighbors(
        self, X: ArrayLike | None = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Returns the distances and the indices of each row's neighbours, nearest first, or only the indices.

        Without ``X`` the queries are the fitted rows, and a row is not its own neighbour.
        """
        found = self._nearest(X, n_neighbors)
        indices = found.indices.astype(np.intp)
        return (found.distances, indices) if return_distance else indices

    def kneighbors_graph(
        self, X: ArrayLike | None = None, n_neighbors: int | None = None, mode: Mode = "connectivity"
    ) -> Any:
        """Returns `kneighbors` as compressed sparse rows of ones or of distances."""
        check_choice(mode, "mode", _MODES)
        found = self._nearest(X, n_neighbors)
        rows, k = found.indices.shape
        distances = found.distances.ravel() if mode == "distance" else None
        return self._sparse(distances, found.indices.ravel(), np.arange(rows + 1) * k)

    def _nearest(self, X: ArrayLike | None, n_neighbors: int | None) -> Neighbors:
        check_is_fitted(self)
        k = as_count(self.n_neighbors if n_neighbors is None else n_neighbors, "n_neighbors")
        queries = self._points if X is None else self._queries(X)
        if k > self.n_samples_fit_ - (X is None):
            raise ValueError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but n_neighbors = {k}, "
                f"n_samples_fit = {self.n_samples_fit_}, n_samples = {len(queries)}"
            )
        if X is None:
            found = knn_join(queries, k=k, **self._options(self.effective_metric_))
        else:
            found = self._index.knn_join(queries, k=k, threads=self._threads())
        self._rescale(found.distances, self.effective_metric_)
        return found


class _RadiusSearch(_Search):
    radius: float

    def radius_neighbors(
        self,
        X: ArrayLike | None = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Returns the distances and the indices within ``radius``, or only the indices, an array to a row.

        They go by index, or with ``sort_results`` by distance. Without ``X`` the queries are the fitted
        rows, and a row is not its own neighbour.
        """
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        graph = self._within(X, radius, distances=return_distance, sort=sort_results)
        indices = _split(graph.indices.astype(np.intp), graph.offsets)
        return indices if graph.distances is None else (_split(graph.distances, graph.offsets), indices)

    def radius_neighbors_graph(
        self,
        X: ArrayLike | None = None,
        radius: float | None = None,
        mode: Mode = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """Returns `radius_neighbors` as compressed sparse rows of ones, never sorted, or of distances."""
        check_choice(mode, "mode", _MODES)
        graph = self._within(X, radius, distances=mode == "distance", sort=sort_results)
        return self._sparse(graph.distances, graph.indices, graph.offsets)

    def _within(self, X: ArrayLike | None, radius: float | None, *, distances: bool, sort: bool) -> Graph:
        check_is_fitted(self)
        eps = self._eps(
            as_radius(self.radius if radius is None else radius, "radius"), self.effective_metric_
        )
        if X is None:
            options = self._options(self.effective_metric_)
            graph = range_graph(self._points, eps=eps, distances=distances, **options)
        else:
            queries = self._queries(X)
            graph = self._index.range_graph(queries, eps=eps, distances=distances, threads=self._threads())
        self._rescale(graph.distances, self.effective_metric_)
        if sort and graph.distances is not None:
            _sort_rows(graph.distances, graph.indices, graph.offsets)
        return graph


class NearestNeighbors(_NearestSearch, _RadiusSearch):
    """``sklearn.neighbors.NearestNeighbors``. A tie goes to the lower row.

    >>> model = NearestNeighbors(n_neighbors=2).fit([[0], [2], [9]])
    >>> model.kneighbors([[1], [8]], return_distance=False).tolist()
    [[0, 1], [2, 1]]
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: Device = "auto",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.device = device


class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _NearestSearch):
    """``sklearn.neighbors.KNeighborsTransformer``: the graph of each row's nearest fitted rows.

    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [2], [9]]).toarray().tolist()
    [[0.0, 2.0, 0.0], [2.0, 0.0, 0.0], [0.0, 7.0, 0.0]]
    """

    def __init__(
        self,
        *,
        mode: Mode = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: Device = "auto",
    ) -> None:
        self.mode = mode
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.device = device

    def transform(self, X: ArrayLike) -> Any:
        """Returns the graph. With distances it has one more neighbour, since a fitted row finds itself."""
        k = as_count(self.n_neighbors, "n_neighbors") + (self.mode == "distance")
        return self.kneighbors_graph(X, k, self.mode)


class RadiusNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _RadiusSearch):
    """``sklearn.neighbors.RadiusNeighborsTransformer``: the graph of the fitted rows near each row.

    >>> RadiusNeighborsTransformer(radius=2).fit([[0], [2], [9]]).transform([[0.5]]).toarray().tolist()
    [[0.5, 1.5, 0.0]]
    """

    def __init__(
        self,
        *,
        mode: Mode = "distance",
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: Device = "auto",
    ) -> None:
        self.mode = mode
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.device = device

    def transform(self, X: ArrayLike) -> Any:
        """Returns the graph, in which a fitted row finds itself. Distances ascend within a row."""
        return self.radius_neighbors_graph(X, mode=self.mode, sort_results=True)


def _split(values: NDArray[Any], offsets: NDArray[np.int64]) -> NDArray[np.object_]:
    rows = (values[start:end] for start, end in pairwise(offsets.tolist()))
    return np.fromiter(rows, dtype=object, count=len(offsets) - 1)


def _sort_rows(distances: NDArray[np.float64], indices: NDArray[Any], offsets: NDArray[np.int64]) -> None:
    """Sorts each row by distance, in place. Rows of one length make a matrix, which NumPy sorts at once."""
    lengths = np.diff(offsets)
    by_length = np.argsort(lengths)
    for rows in np.split(by_length, np.flatnonzero(np.diff(lengths[by_length])) + 1):
        starts = offsets[rows, np.newaxis]
        places = starts + np.arange(lengths[rows[0]])
        order = starts + np.argsort(distances[places], axis=1, kind="stable")
        distances[places], indices[places] = distances[order], indices[order]
