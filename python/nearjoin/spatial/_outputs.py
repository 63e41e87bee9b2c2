"""Puts results into the containers that SciPy returns.

Arrays are read through memory views. `tolist` would make a long list for the garbage collector to walk.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from nearjoin._results import Pairs
from nearjoin.spatial._points import Balls

PAIR_TYPES = "set", "ndarray"
MATRIX_TYPES = "dok_matrix", "coo_matrix", "dict", "ndarray"
_ENTRY = np.dtype([("i", np.intp), ("j", np.intp), ("v", np.float64)], align=True)


def as_lists(balls: Balls) -> Iterator[list[int]]:
    indices = balls.indices.data
    return (indices[start:end].tolist() for start, end in pairwise(balls.offsets.data))


def as_pairs(pairs: Pairs, output_type: str) -> Any:
    if output_type == "set":
        return set(_tuples(pairs))
    rows = np.empty((len(pairs), 2), np.intp)
    rows[:, 0], rows[:, 1] = pairs.left, pairs.right
    return rows


def as_matrix(pairs: Pairs, shape: tuple[int, int], output_type: str) -> Any:
    """A distance of 0 is stored like any other."""
    assert pairs.distance is not None
    if output_type == "dict":
        return dict(zip(_tuples(pairs), pairs.distance.data, strict=True))
    if output_type == "ndarray":
        entries = np.empty(len(pairs), _ENTRY)
        entries["i"], entries["j"], entries["v"] = pairs.left, pairs.right, pairs.distance
        return entries
    try:
        from scipy.sparse import coo_matrix
    except ImportError as error:
        raise ImportError(
            f"output_type={output_type!r} needs SciPy, which 'dict' and 'ndarray' do not: {error}"
        ) from error
    matrix = coo_matrix((pairs.distance, (pairs.left, pairs.right)), shape=shape)
    # The pairs are sorted and distinct, which saves a sort in each conversion.
    matrix.has_canonical_format = True
    return matrix if output_type == "coo_matrix" else matrix.todok()


def _tuples(pairs: Pairs) -> Iterator[tuple[int, int]]:
    assert pairs.right is not None
    return zip(pairs.left.data, pairs.right.data, strict=True)
