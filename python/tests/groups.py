"""Inputs for DBSCAN and deduplication, each with its full matrix of distances, and the ways to run them."""

import warnings

import numpy as np
from checks import in_a_box, reference

import nearjoin as nj

SPACES = {
    "euclidean": {},
    "manhattan": {"metric": "manhattan"},
    "chebyshev": {"metric": "chebyshev"},
    "cosine": {"metric": "cosine"},
    "haversine": {"metric": "haversine"},
    "box": {"box": [16, 16, np.inf]},
    "chebyshev-box": {"metric": "chebyshev", "box": 16},
}
HINTS = [
    {"index": "grid"},
    {"index": "tree"},
    {"index": "scan"},
    {"kernel": "matrix", "index": "scan"},
    {"batch": 300},
    {"block-rows": 150},
    {"share": True, "cpu-workers": 2},
    {"share": True, "cpu-workers": 2, "fault": 0},
    {"share": True, "cpu-workers": 2, "fault": 2, "batch": 2000, "block-rows": 200},
]


def hint_name(hints):
    return ",".join(f"{key}={value}" for key, value in hints.items())


def with_hints(function, points, hints, device, **options):
    """A fault needs another worker to go on with, and is reported."""
    with warnings.catch_warnings():
        if "fault" in hints:
            warnings.filterwarnings("ignore", ".*(drill|fail)")
            device = "hybrid" if device == "gpu" else device
        return function(points, tune=hints, device=device, **options)


def sample(shape, space, seed, rows=500):
    """Points of 3 columns, or 2 on a sphere, and an eps at which rows have a few neighbours."""
    rng = np.random.default_rng(seed)
    points = rng.uniform(0, 16, (rows, 3))
    if shape == "lattice":
        points = rng.integers(0, 15, (rows, 3)) + np.array([0.0, 0, 1])
    sparse = points.copy()
    if shape == "crowds":
        # A chain of heaps, tight or of equal rows. Some touch by a few rows, and some just miss.
        step = _typical(sparse, space)
        heaps = np.array([15, 2, 8]) + np.cumsum(rng.uniform(0.3, 0.75, (7, 3)) * step * [1, -1, 1], axis=0)
        members = rng.integers(7, size=rows * 3 // 4)
        spread = np.array([0, 0.02, 0.05, 0.1, 0, 0.02, 0.1])[members, None] * step
        points[: len(members)] = heaps[members] + rng.uniform(-1, 1, (len(members), 3)) * spread
        rng.shuffle(points)
    if space == "haversine":
        points, sparse = (each[:, :2] + [0, 170] for each in (points, sparse))
    return points, _radius(sparse, space)


def _typical(points, space):
    """About the length in coordinates of the eps that these points get."""
    if space == "haversine":
        return _radius(points[:, :2], "euclidean")
    return _radius(points, "euclidean") * (0.6 if space == "cosine" else 1)


def _radius(points, space):
    """A distance that occurs, so that pairs lie exactly on the boundary."""
    distances = between(points, points, space)
    return float(np.quantile(distances[distances > 0], 3 / len(points), method="lower"))


def between(left, right, space):
    options = SPACES[space]
    metric = options.get("metric", "euclidean")
    if "box" in options:
        return in_a_box(left, right, options["box"], metric)
    if metric == "haversine":
        # NumPy's trigonometry rounds differently. The tests of the metric check these against the formula.
        pairs = nj.range_join(left, right, eps=np.inf, metric=metric, device="cpu", tune={"index": "scan"})
        return pairs.distance.reshape(len(left), len(right))
    return reference(left, right, metric)


def keyed(rows, seed):
    """A key for each row, of which some are null, and which pairs of rows have equal ones."""
    keys = np.random.default_rng(seed).choice(np.array(["a", "b", "", None]), rows, p=[0.6, 0.25, 0.05, 0.1])
    return keys, (keys[:, None] == keys) & np.not_equal(keys, None)


def heaps(rows, order):
    """A thousand heaps of rows, 10 apart and each within a unit cube, and the heap of each row."""
    rng = np.random.default_rng(1)
    members = np.arange(rows) * 1000 // rows
    if order == "shuffled":
        rng.shuffle(members)
    corners = np.stack(np.unravel_index(members, (10, 10, 10)), axis=1) * 10
    return (corners + rng.random((rows, 3))).astype(np.float32), members
