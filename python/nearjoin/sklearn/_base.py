"""Turns scikit-learn's parameters and inputs into nearjoin's."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from nearjoin._machine import usable_cores
from nearjoin._options import Device, Metric, Options

_NAMES: dict[str, Metric] = {
    "euclidean": "euclidean",
    "l2": "euclidean",
    "manhattan": "manhattan",
    "cityblock": "manhattan",
    "l1": "manhattan",
    "chebyshev": "chebyshev",
    "infinity": "chebyshev",
    "cosine": "cosine",
    "haversine": "haversine",
    "hamming": "hamming",
    "jaccard": "jaccard",
}
_POWERS: dict[float | None, Metric] = {
    None: "euclidean",
    1: "manhattan",
    2: "euclidean",
    math.inf: "chebyshev",
}
# The float32 form of pi / 2 lies just beyond the pole.
_POLE = float(np.float32(math.pi / 2))


class Estimator(BaseEstimator):
    """The parameters that all the estimators have."""

    algorithm: str
    leaf_size: int
    metric: str
    p: float | None
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    device: Device

    def _checked_metric(self) -> Metric:
        """Checks the parameters that choose the search, and returns the metric that they mean."""
        check_choice(self.algorithm, "algorithm", ("auto", "ball_tree", "kd_tree", "brute"))
        as_count(self.leaf_size, "leaf_size")
        check_choice(self.metric, "metric", ("minkowski", *_NAMES))
        extra = dict(self.metric_params or {})
        p = extra.pop("p", self.p)
        if extra:
            raise ValueError(f"metric_params may hold only 'p', not {', '.join(map(repr, extra))}")
        if self.metric != "minkowski":
            return _NAMES[self.metric]
        check_choice(p, "p", (1, 2, math.inf, None))
        return _POWERS[p]

    def _options(self, metric: Metric) -> Options:
        unit: Any = "rad" if metric == "haversine" else None
        return Options(metric=metric, unit=unit, device=self.device, threads=self._threads())

    def _eps(self, radius: float, metric: Metric) -> float:
        """Under hamming, scikit-learn has the share of columns that differ, and the engine their number."""
        if metric != "hamming":
            return radius
        return float(np.count_nonzero(np.arange(1, self.n_features_in_ + 1) / self.n_features_in_ <= radius))

    def _rescale(self, distances: NDArray[np.float64] | None, metric: Metric) -> None:
        if metric == "hamming" and distances is not None:
            distances /= self.n_features_in_

    def _threads(self) -> int | None:
        jobs = self.n_jobs
        if jobs is None or jobs == -1:
            return None
        if not isinstance(jobs, int | np.integer) or jobs == 0:
            raise ValueError(f"n_jobs must be None or an integer other than 0, not {jobs!r}")
        return int(jobs) if jobs > 0 else max(1, len(usable_cores()) + 1 + int(jobs))


def for_engine(points: NDArray[Any], metric: Metric) -> NDArray[Any]:
    """scikit-learn has places in radians, and the engine in degrees. It has a column for each bit."""
    if metric == "hamming" and len(others := np.argwhere((points != 0) & (points != 1))):
        row, column = others[0]
        raise ValueError(
            f"X, row {row}, column {column}: {points[row, column]} is neither 0 nor 1, and hamming compares "
            "bits; give booleans, or use sklearn.neighbors for other values"
        )
    if metric in ("hamming", "jaccard"):
        return np.packbits(points != 0, axis=1)
    if metric != "haversine":
        return points
    if points.shape[1] != 2:
        raise ValueError(f"haversine needs two columns, latitude and longitude, not {points.shape[1]}")
    degrees: NDArray[np.float64] = np.degrees(points, dtype=np.float64)
    beyond = np.flatnonzero(np.abs(degrees[:, 0]) > math.degrees(_POLE))
    if len(beyond):
        raise ValueError(
            f"X, row {beyond[0]}, column 0: the latitude {points[beyond[0], 0]} is beyond pi / 2; "
            "haversine takes latitude and then longitude in radians, so convert degrees with numpy.radians"
        )
    degrees[:, 0] = degrees[:, 0].clip(-90, 90)
    return degrees


def check_choice(value: object, name: str, choices: Collection[object]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def as_count(value: object, name: str) -> int:
    if not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name} must be an integer, 1 or more, not {value!r}")
    return int(value)


def as_radius(value: object, name: str) -> float:
    if not isinstance(value, Real) or not float(value) >= 0:
        raise ValueError(f"{name} must be one number, 0 or more, not {value!r}")
    return float(value)
