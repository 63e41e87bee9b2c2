"""Chooses the eps that gives a wanted number of neighbours for the mean row."""

import math
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from bench.workloads.arrays import Points

_Floats = NDArray[np.float64]

_NARROW = 4
_NARROW_SAMPLES = 64
_WIDE_SAMPLES = 512
"""More, because a few wide rows have most of the neighbours."""
_ROWS_IN_A_BLOCK = 4096


def sampled_eps(left: Points, right: Points | None, neighbours: float, *, cosine: bool = False) -> float:
    """A Euclidean or cosine eps with about so many neighbours for the mean row, by brute force on a sample.

    Of two sides it samples the right, whose rows should be the ones that all have neighbours.
    """
    source = left if right is None else right
    is_narrow = left.shape[1] <= _NARROW
    samples = min(len(source), _NARROW_SAMPLES if is_narrow else _WIDE_SAMPLES)
    sampled = np.random.default_rng(1).choice(len(source), samples, replace=False)
    wanted, step = math.ceil(neighbours * samples), _ROWS_IN_A_BLOCK

    def widened(rows: Points) -> _Floats:
        values = rows.astype(np.float64)
        return values / np.linalg.norm(values, axis=1, keepdims=True) if cosine else values

    def below(bound: float, start: int) -> _Floats:
        squares = _squares(queries, widened(left[start : start + step]))
        if right is None:
            own = np.flatnonzero((sampled >= start) & (sampled < start + step))
            squares[own, sampled[own] - start] = np.inf
        return squares[squares < bound]

    queries = widened(source[sampled])
    first = np.sort(below(math.inf, 0))[: 2 * wanted + 2]
    # The product of wide rows has its own threads.
    with ThreadPoolExecutor(os.cpu_count() if is_narrow else 1) as pool:
        rest = pool.map(lambda start: below(first[-1], start), range(step, len(left), step))
        least = np.sort(np.concatenate([first, *rest]))
    # Between two distances, so that rounding cannot move a sampled pair across it.
    last = least[min(wanted, len(least)) - 1]
    square = float(last + least[least > last * (1 + 1e-9)].min(initial=2 * last)) / 2
    return square / 2 if cosine else math.sqrt(square)


def _squares(queries: _Floats, block: _Floats) -> _Floats:
    """All squared distances. Narrow rows are subtracted, since a product would lose their fine detail."""
    if block.shape[1] > _NARROW:
        squares = -2 * queries @ block.T
        squares += np.einsum("ij,ij->i", queries, queries)[:, np.newaxis]
        squares += np.einsum("ij,ij->i", block, block)
        return squares
    squares, terms = np.zeros((2, len(queries), len(block)))
    for ours, theirs in zip(queries.T, np.ascontiguousarray(block.T), strict=True):
        squares += np.square(np.subtract.outer(ours, theirs, out=terms), out=terms)
    return np.asarray(squares)


def cube_eps(rows: int, neighbours: float) -> float:
    """For uniform rows in the 3-D unit cube. If they are too few, every pair is within it."""
    radii = np.geomspace(1e-4, 1, 1000)
    shares = np.polyval([-1 / 6, 8 / 5, -3 * np.pi / 2, 4 * np.pi / 3, 0, 0, 0], radii)
    return float(np.interp(neighbours / max(1, rows - 1), shares, radii, right=2))
