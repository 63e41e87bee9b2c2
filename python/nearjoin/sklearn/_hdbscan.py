"""HDBSCAN as an estimator."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClusterMixin
from sklearn.metrics import pairwise_distances_chunked
from sklearn.utils.validation import check_is_fitted, validate_data

from nearjoin._groups import dbscan
from nearjoin._hierarchy import hdbscan
from nearjoin._knn import knn_join
from nearjoin._options import Device
from nearjoin.sklearn._base import Estimator, as_count, as_radius, check_choice, for_engine

_INFINITE, _MISSING = -2, -3


class HDBSCAN(ClusterMixin, Estimator):
    """``sklearn.cluster.HDBSCAN``, with its clusters numbered by their first rows.

    ``alpha`` may only be 1, and ``copy`` has no effect, since the input is never changed.

    Attributes:
        labels_: Each row's cluster, from 0; or -1 for noise, -2 for a row with an infinite value, and -3 for
            one with NaN.
        probabilities_: How firmly each row belongs to its cluster. It is NaN for a row with NaN.
        centroids_: With ``store_centers``, each cluster's mean, weighted by those.
        medoids_: With ``store_centers``, each cluster's row with the least weighted sum of distances.

    >>> HDBSCAN(min_cluster_size=2).fit_predict([[0], [1], [20], [21], [90]]).tolist()
    [0, 0, 1, 1, -1]
    """

    p = None

    def __init__(
        self,
        min_cluster_size: int = 5,
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 40,
        n_jobs: int | None = None,
        cluster_selection_method: Literal["eom", "leaf"] = "eom",
        allow_single_cluster: bool = False,
        store_centers: Literal["centroid", "medoid", "both"] | None = None,
        copy: bool | str = "warn",
        *,
        device: Device = "auto",
    ) -> None:
        self.min_cluster_size = min_cluster_size
        self.min_samples = min_samples
        self.cluster_selection_epsilon = cluster_selection_epsilon
        self.max_cluster_size = max_cluster_size
        self.metric = metric
        self.metric_params = metric_params
        self.alpha = alpha
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs
        self.cluster_selection_method = cluster_selection_method
        self.allow_single_cluster = allow_single_cluster
        self.store_centers = store_centers
        self.copy = copy
        self.device = device

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Finds the clusters. ``y`` is ignored."""
        metric = self._checked_metric()
        check_choice(self.alpha, "alpha", (1.0,))
        check_choice(self.store_centers, "store_centers", (None, "centroid", "medoid", "both"))
        epsilon = as_radius(self.cluster_selection_epsilon, "cluster_selection_epsilon")
        points = validate_data(self, X, ensure_all_finite=False)
        is_finite = np.isfinite(points).all(axis=1)
        rows = points if is_finite.all() else points[is_finite]
        if len(rows) < 2:
            raise ValueError(
                f"n_samples={len(rows)}, and HDBSCAN needs at least 2 rows without NaN or infinity"
            )
        self._rows, self._is_finite = for_engine(rows, metric), is_finite
        found = hdbscan(
            self._rows,
            min_cluster_size=self.min_cluster_size,
            min_samples=self.min_samples,
            max_cluster_size=self.max_cluster_size,
            cluster_selection_method=self.cluster_selection_method,
            cluster_selection_epsilon=epsilon * (points.shape[1] if metric == "hamming" else 1),
            allow_single_cluster=self.allow_single_cluster,
            **self._options(metric),
        )
        self.labels_ = np.where(np.isnan(points).any(axis=1), _MISSING, _INFINITE).astype(np.intp)
        self.probabilities_ = np.where(self.labels_ == _MISSING, np.nan, 0.0)
        self.labels_[is_finite], self.probabilities_[is_finite] = found.labels, found.probabilities
        if self.store_centers:
            self._store_centers(points, found.count, metric)
        return self

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> NDArray[np.intp]:
        """The sets that the edges lighter than ``cut_distance`` connect. Those with fewer rows are noise."""
        check_is_fitted(self)
        metric, fewest = self._checked_metric(), as_count(min_cluster_size, "min_cluster_size")
        below, options = np.nextafter(as_radius(cut_distance, "cut_distance"), 0), self._options(metric)
        eps, sets = self._eps(below, metric), np.arange(len(self._rows))
        if cut_distance > 0:
            k = self.min_samples or self.min_cluster_size
            cores = np.flatnonzero(
                knn_join(self._rows, k=k, include_self=True, **options).distances[:, -1] <= eps
            )
            sets[cores] = len(sets) + dbscan(self._rows[cores], eps=eps, min_samples=1, **options).labels
        _, firsts, sets, sizes = np.unique(sets, return_index=True, return_inverse=True, return_counts=True)
        kept = np.flatnonzero(sizes >= fewest)
        numbers = np.full(len(sizes), -1)
        numbers[kept[np.argsort(firsts[kept])]] = np.arange(len(kept))
        labels: NDArray[np.intp] = self.labels_.copy()
        labels[self._is_finite] = numbers[sets]
        return labels

    def _store_centers(self, points: NDArray[Any], count: int, metric: str) -> None:
        order = np.argsort(self.labels_, kind="stable")
        ends = np.searchsorted(self.labels_[order], np.arange(count + 1))
        clusters = [(points[rows], self.probabilities_[rows]) for rows in np.split(order, ends)[1:-1]]
        shape = count, points.shape[1]
        if self.store_centers != "medoid":
            self.centroids_ = np.reshape([np.average(rows, 0, weights) for rows, weights in clusters], shape)
        if self.store_centers != "centroid":
            self.medoids_ = np.reshape([_medoid(rows, weights, metric) for rows, weights in clusters], shape)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _medoid(rows: NDArray[Any], weights: NDArray[np.float64], metric: str) -> Any:
    sums = [distances @ weights for distances in pairwise_distances_chunked(rows, metric=metric)]
    return rows[np.concatenate(sums).argmin()]
