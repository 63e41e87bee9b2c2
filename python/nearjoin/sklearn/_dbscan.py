"""DBSCAN as an estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin
from sklearn.utils.validation import _check_sample_weight, validate_data

from nearjoin._groups import dbscan
from nearjoin._options import Device
from nearjoin.sklearn._base import Estimator, as_count, as_radius, for_engine


class DBSCAN(ClusterMixin, Estimator):
    """``sklearn.cluster.DBSCAN``, in memory that does not grow with the number of neighbours.

    Attributes:
        labels_: Each row's cluster, from 0, or -1 for noise.
        core_sample_indices_: The core rows.
        components_: A copy of their coordinates.

    >>> DBSCAN(eps=1, min_samples=2).fit_predict([[0], [1], [5]]).tolist()
    [0, 0, -1]
    """

    def __init__(
        self,
        eps: float = 0.5,
        *,
        min_samples: int = 5,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
        device: Device = "auto",
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.metric_params = metric_params
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.n_jobs = n_jobs
        self.device = device

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Finds the clusters. ``y`` is ignored. A row counts as its ``sample_weight``."""
        metric = self._checked_metric()
        eps, fewest = as_radius(self.eps, "eps"), as_count(self.min_samples, "min_samples")
        points = validate_data(self, X)
        clusters = dbscan(
            for_engine(points, metric),
            eps=self._eps(eps, metric),
            min_samples=fewest,
            sample_weight=None if sample_weight is None else _check_sample_weight(sample_weight, points),
            **self._options(metric),
        )
        self.labels_ = clusters.labels.astype(np.intp)
        self.core_sample_indices_ = np.flatnonzero(clusters.core)
        self.components_ = points[self.core_sample_indices_]
        return self
