"""Seeded mixtures of the traits that make real data untidy, for a search of the nearest rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from bench.workloads.arrays import Points

_Values = NDArray[np.float64]
_WIDTHS = 2, 3, 4, 8, 16, 64, 128, 384
_KS = 1, 5, 16, 50
_MOST_TRAITS = 3


def _scale(values: _Values, rng: Generator) -> None:
    values *= 10.0 ** rng.uniform(-6, 6)


def _column_scales(values: _Values, rng: Generator) -> None:
    values *= 10.0 ** rng.uniform(-3, 3, values.shape[1])


def _offset(values: _Values, rng: Generator) -> None:
    values += values.std() * 10.0 ** rng.uniform(1, 7)


def _some_rows(values: _Values, rng: Generator, least: float, most: float) -> NDArray[np.bool_]:
    return rng.random(len(values)) < rng.uniform(least, most)


def _duplicates(values: _Values, rng: Generator) -> None:
    copies, originals = _some_rows(values, rng, 0.1, 0.9), int(len(values) ** rng.random())
    values[copies] = values[rng.integers(originals, size=copies.sum())]


def _clumps(values: _Values, rng: Generator) -> None:
    members = _some_rows(values, rng, 0.2, 1)
    centres = values[rng.integers(int(len(values) ** rng.uniform(0, 0.5)), size=members.sum())]
    values[members] = centres + (values[members] - centres) * 10.0 ** rng.uniform(-9, -2)


def _outliers(values: _Values, rng: Generator) -> None:
    values[_some_rows(values, rng, 0.001, 0.05), 0] = -values.std() * 10.0 ** rng.uniform(3, 10)


def _long_rows(values: _Values, rng: Generator) -> None:
    values[_some_rows(values, rng, 0.01, 0.3)] *= rng.uniform(5, 100)


def _constant_columns(values: _Values, rng: Generator) -> None:
    columns = rng.permutation(values.shape[1])[: rng.integers(1, values.shape[1])]
    values[:, columns] = values[0, columns]


def _correlated_columns(values: _Values, rng: Generator) -> None:
    rank = rng.integers(1, values.shape[1])
    values[:] = values[:, :rank] @ rng.standard_normal((rank, values.shape[1]))


def _sorted_rows(values: _Values, rng: Generator) -> None:
    values[:] = values[np.argsort(values[:, rng.integers(values.shape[1])], kind="stable")]


TRAITS: dict[str, Callable[[_Values, Generator], None]] = {
    "scale": _scale,
    "column-scales": _column_scales,
    "offset": _offset,
    "duplicates": _duplicates,
    "clumps": _clumps,
    "outliers": _outliers,
    "long-rows": _long_rows,
    "constant-columns": _constant_columns,
    "correlated-columns": _correlated_columns,
    "sorted-rows": _sorted_rows,
}
"""Each changes the rows in place."""


class Sides(NamedTuple):
    left: Points
    right: Points | None = None
    by: NDArray[np.int64] | None = None
    """Only a self-join has groups."""


class Mixture(NamedTuple):
    """One draw.

    Attributes:
        has_right: Whether there is a right side. It starts in a corner of the left side's cube.
        group: The least rows of a group, if there are groups. It is more than `k`, so no list is short.
    """

    seed: int
    rows: int
    width: int
    k: int
    dtype: str
    traits: tuple[str, ...]
    has_right: bool
    group: int | None

    @classmethod
    def draw(cls, seed: int, narrow_rows: int) -> "Mixture":
        """Wider inputs get fewer rows, since even tidy ones take quadratic time."""
        rng = np.random.default_rng([seed, 0])
        width, k, form = int(rng.choice(_WIDTHS)), int(rng.choice(_KS)), rng.integers(4)
        rows = max(narrow_rows // (1 if width <= 4 else 4 if width <= 16 else 10), 2 * k + 2)
        traits = rng.permutation(list(TRAITS))[: rng.integers(1, _MOST_TRAITS + 1)].tolist()
        group = int((k + 1) * (rows / (k + 1)) ** rng.random()) if form == 0 else None
        dtype = str(rng.choice(["float32", "float64"]))
        return cls(seed, rows, width, k, dtype, tuple(traits), bool(form == 1), group)

    def __str__(self) -> str:
        form = ["unlike sides"] if self.has_right else [f"groups of {self.group}"] if self.group else []
        return f"{self.rows} x {self.width} {self.dtype}, k {self.k}: {', '.join([*self.traits, *form])}"

    def tidy(self) -> Sides:
        """Uniform rows without groups, whose input and result have the same sizes."""
        rng = np.random.default_rng([self.seed, 1])
        shape = 1 + self.has_right, self.rows, self.width
        left, *right = rng.random(shape).astype(self.dtype)
        return Sides(left, right[0] if right else None)

    def untidy(self) -> Sides:
        rng = np.random.default_rng([self.seed, 2])
        values = rng.random((self.rows * (1 + self.has_right), self.width))
        values[self.rows :] *= 10.0 ** rng.uniform(-3, -0.5)
        for trait in self.traits:
            TRAITS[trait](values, rng)
        points = values.astype(self.dtype)
        if self.has_right:
            return Sides(points[: self.rows], points[self.rows :])
        if self.group is None:
            return Sides(points)
        return Sides(points, by=np.minimum(np.arange(self.rows) // self.group, self.rows // self.group - 1))
