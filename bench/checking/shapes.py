"""The four operations on a shape, each with the check of its answer."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

import nearjoin as nj
from bench.checking import answers, oracle
from bench.checking.oracle import Truth
from bench.workloads import radii, rows, shapes
from bench.workloads.mixtures import Sides

OPERATIONS = ("knn", "range", "dedup", "dbscan")


class Checked(NamedTuple):
    call: Callable[..., Any]
    """Takes further options, such as `device`."""
    is_right: Callable[[Any], bool]


class Problem:
    """An input. Its eps, which gives the mean row about `k` neighbours, and its truths are found once.

    Brute force sees places as unit vectors under the Euclidean metric, and the joins report radians.
    """

    def __init__(self, sides: Sides, k: int, metric: shapes.Metric) -> None:
        self.sides, self.k, self.metric = sides, k, metric
        self._on_sphere = metric == "haversine"
        self._options: dict[str, Any] = {"metric": metric} | ({"unit": "rad"} if self._on_sphere else {})
        self._flat_metric: rows.Metric = "cosine" if metric == "cosine" else "euclidean"
        flat = shapes.unit_vectors if self._on_sphere else np.asarray
        self._left, self._right = flat(sides.left), None if sides.right is None else flat(sides.right)

    @property
    def eps(self) -> float:
        return 2 * math.asin(self._flat_eps / 2) if self._on_sphere else self._flat_eps

    @cached_property
    def knn(self) -> Checked:
        truth = oracle.sampled_nearest(self._left, self.k, self._flat_metric, self._right)
        return Checked(
            partial(nj.knn_join, self.sides.left, self.sides.right, k=self.k, **self._options),
            lambda found: all(np.array_equal(found.indices[row], near) for row, near in truth.items()),
        )

    @cached_property
    def range(self) -> Checked:
        truth, two_sets = self._truth, self._right is not None
        return Checked(
            partial(nj.range_join, self.sides.left, self.sides.right, eps=self.eps, **self._options),
            lambda pairs: answers.from_pairs(pairs, two_sets=two_sets).agrees(truth),
        )

    @cached_property
    def dedup(self) -> Checked:
        """The right side is `against`."""
        call = partial(nj.dedup, self.sides.left, eps=self.eps, against=self.sides.right, **self._options)
        truth, right = self._truth, self._right
        if right is None:
            return Checked(call, lambda found: answers.from_verdicts(found).agrees(truth))
        nearest = {
            row: near[oracle.distances(self._left[row], right[near], self._flat_metric).argmin()]
            for row, near in truth.items()
            if len(near)
        }
        walked = np.array([row for row in truth if row not in nearest], np.int64)
        own = oracle.sampled_neighbours(self._left, self._flat_eps, self._flat_metric, sampled=walked)
        return Checked(
            call,
            lambda found: (
                all(found.against[row] == nearest.get(row, len(right)) for row in truth)
                and not found.keep[list(nearest)].any()
                and answers.from_verdicts(found).agrees(own)
            ),
        )

    @cached_property
    def dbscan(self) -> Checked:
        """A core row has `k` neighbours. Two sides are clustered as one set, which has its own eps."""
        left, right = self.sides.left, self.sides.right
        if right is not None:
            return Problem(Sides(np.concatenate([left, right]), None, None), self.k, self.metric).dbscan
        truth = self._truth
        return Checked(
            partial(nj.dbscan, left, eps=self.eps, min_samples=self.k + 1, **self._options),
            lambda found: answers.from_clusters(found, self.k + 1).agrees(truth),
        )

    @cached_property
    def _flat_eps(self) -> float:
        return radii.sampled_eps(self._left, self._right, self.k, cosine=self.metric == "cosine")

    @cached_property
    def _truth(self) -> Truth:
        eps, metric, sampled = self._flat_eps, self._flat_metric, oracle.sample(len(self._left))
        if self._right is not None:
            # Few left rows may have a match, so those that sampled right rows match are added.
            matched = oracle.sampled_neighbours(self._right, eps, metric, self._left)
            sampled = np.unique(np.concatenate([sampled, *(near[:1] for near in matched.values())]))
        return oracle.sampled_neighbours(self._left, eps, metric, self._right, sampled)
