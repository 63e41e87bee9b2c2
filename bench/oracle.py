"""The true neighbours of a sample of rows, by brute force in f64."""

import numpy as np
from numpy.typing import NDArray

from bench.workloads import Points

Truth = dict[int, NDArray[np.int64]]
"""For each sampled row, its neighbours in ascending order, itself left out."""

_COORDINATES_COMPARED = 5 * 10**8
_VALUES_IN_CACHE = 1 << 17


def sampled_neighbours(points: Points, eps: float) -> Truth:
    """Samples the first row, the last, and as many others as take a second or two."""
    rows, columns = points.shape
    count = min(rows, max(8, min(64, _COORDINATES_COMPARED // points.size)))
    drawn = np.random.default_rng(0).choice(rows, count, replace=False)
    found: dict[int, list[NDArray[np.int64]]] = {row: [] for row in sorted({0, rows - 1, *drawn.tolist()})}

    step = max(4096, _VALUES_IN_CACHE // columns)
    for start in range(0, rows, step):
        block = np.ascontiguousarray(points[start : start + step].T, dtype=np.float64)
        for row, parts in found.items():
            total = np.zeros(block.shape[1])
            for column, value in zip(block, points[row].tolist(), strict=True):
                difference = column - value
                total += np.square(difference, out=difference)
            near = start + np.flatnonzero(np.sqrt(total, out=total) <= eps)
            parts.append(near[near != row])
    return {row: np.concatenate(parts) for row, parts in found.items()}
