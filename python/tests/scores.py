"""Inputs for dot, hamming and jaccard, and their distances by brute force."""

import numpy as np


def flags(rows, bits, seed, density=0.5):
    """Random rows with near copies, a mass of empty ones, and full ones."""
    rng = np.random.default_rng(seed)
    values = rng.random((rows, bits)) < density * rng.uniform(0.3, 1.5, (rows, 1))
    common = np.random.default_rng(bits).random((9, bits)) < density
    values[::3] = common[rng.integers(0, 9, len(values[::3]))] ^ (rng.random(values[::3].shape) < 2 / bits)
    values[5::11], values[7::50] = False, True
    return values


def vectors(rows, columns, seed, kind):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(rows, columns))
    if kind == "lattice":
        values = rng.integers(-2, 3, (rows, columns)).astype(np.int16)
    elif kind == "lengths":
        values = (values * rng.lognormal(0, 2, (rows, 1))).astype(np.float32)
    elif kind == "offset":
        values += 1000
    elif kind == "extremes":
        values *= 10.0 ** rng.choice([-300, -170, -141, -100, 0, 100, 145], (rows, 1))
    values[5::11] = 0
    values[6::13] = values[0]
    return values


def distances(metric, left, right):
    if metric == "dot":
        total = np.zeros((len(left), len(right)))
        for own, others in zip(left.T.astype(np.float64), right.T.astype(np.float64), strict=True):
            total += np.outer(own, others)
        return 0.0 - total
    both = left.astype(np.float64) @ right.T.astype(np.float64)
    either = left.sum(axis=1)[:, None] + right.sum(axis=1) - both
    return either - both if metric == "hamming" else (either - both) / np.maximum(either, 1)


def nearest(matrix, k, limit=np.inf):
    """`matrix` has NaN for a pair that does not count."""
    order = np.argsort(matrix, axis=1, kind="stable")[:, :k]
    found = np.take_along_axis(matrix, order, axis=1)
    return np.where(found <= limit, order, matrix.shape[1]), np.where(found <= limit, found, np.inf)


def walk(matrix, eps):
    """Which rows deduplication keeps."""
    keep = np.zeros(len(matrix), bool)
    for row, near in enumerate(matrix <= eps):
        keep[row] = not (near & keep).any()
    return keep
