"""Counts of pairs at several radii, from one histogram."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearjoin._options import Options
from nearjoin._range import range_count
from nearjoin._reductions import range_histogram
from nearjoin.spatial._arguments import Floats


class Side(NamedTuple):
    data: Floats
    weights: Floats | None


def count_pairs(
    left: Side, right: Side, radii: Floats, options: Options, *, cumulative: bool
) -> NDArray[Any]:
    """The pairs within each radius, or else between it and the one before.

    The engine wants edges that ascend strictly. So it gets each radius once, after an edge below 0 that
    stands for all the negative ones.
    """
    clipped = np.where(radii < 0, -1.0, radii)
    edges = np.unique(np.append(clipped, -1.0))
    is_weighted = left.weights is not None or right.weights is not None
    totals = np.zeros(len(edges), np.float64 if is_weighted else np.intp)
    if len(edges) > 1:
        totals[1:] = _histogram(left, right, edges, options)
    found = (totals.cumsum() if cumulative else totals)[edges.searchsorted(clipped)]
    if not cumulative:
        found[1:][radii[1:] == radii[:-1]] = 0
    return found


def _histogram(left: Side, right: Side, edges: Floats, options: Options) -> NDArray[Any]:
    """A side with itself is a self-join, which meets each pair once and no row with itself."""
    is_self = left.data is right.data and left.weights is right.weights
    others, other_weights = (None, None) if is_self else right
    totals: NDArray[Any]
    if len(edges) == 2 and left.weights is None and right.weights is None:
        totals = np.array([range_count(left.data, others, eps=edges[1], **options)], np.intp)
    else:
        histogram = range_histogram(
            left.data,
            others,
            bins=edges.tolist(),
            weights=left.weights,
            right_weights=other_weights,
            **options,
        )
        totals = histogram.counts if histogram.sums is None else histogram.sums
    if is_self:
        totals = 2 * totals
        totals[0] += len(left.data) if left.weights is None else np.square(left.weights).sum()
    return totals
