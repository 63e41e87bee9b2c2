"""Seeded inputs in the shapes that real data takes, and tidy ones of the same type and width."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, NamedTuple

import numpy as np

from bench.workloads.arrays import Points
from bench.workloads.mixtures import Sides

Metric = Literal["euclidean", "cosine", "haversine"]
Draw = Callable[[int], Points]

_CITIES = np.array([[48.85, 2.35], [40.7, -74], [-33.9, 151.2], [35.7, 139.7]])
_ROWS_IN_A_BLOCK = 1 << 17


def globe(rows: int, seed: int = 1) -> Points:
    """Latitudes and longitudes all over the world, each uniform."""
    return np.random.default_rng(seed).uniform([-90, -180], [90, 180], (rows, 2))


def region(rows: int, seed: int = 2) -> Points:
    """Latitudes and longitudes in a box the size of Australia."""
    return np.random.default_rng(seed).uniform([-38, 115], [-13, 153], (rows, 2))


def sites(rows: int, seed: int = 1) -> Points:
    """GPS fixes in four cities, each spread over about 10 m."""
    rng = np.random.default_rng(seed)
    return np.asarray(_CITIES[rng.integers(len(_CITIES), size=rows)] + rng.normal(0, 1e-4, (rows, 2)))


def specks(rows: int, seed: int = 1) -> Points:
    """Four clusters 1e-6 wide and up to 1e3 apart, which is finer than 32-bit floats can tell."""
    rng = np.random.default_rng(seed)
    offsets, corners = rng.uniform(0, 1e-6, (rows, 3)), rng.uniform(0, 1e3, (4, 3))
    return np.asarray(corners[rng.integers(len(corners), size=rows)] + offsets)


def sentinel(rows: int, seed: int = 1) -> Points:
    """The unit cube, with -999999999 for a missing value in every twentieth row."""
    points = cube(rows, seed)
    points[::20, 0] = -999_999_999
    return points


def long_rows(rows: int, seed: int = 1) -> Points:
    """128 normal columns. Every fifth row is 30 times as long."""
    points = normal(rows, 128, seed)
    points[::5] *= 30
    return points


def clump(rows: int, seed: int = 1) -> Points:
    """384 normal columns, in rows about 1 long. Every fourth is a near copy of one row."""
    points = normal(rows, 384, seed)
    points /= np.float32(384**0.5)
    points[::4] = points[0] + np.float32(1e-3) * normal(len(points[::4]), 384, seed + 1)
    return points


def halos(rows: int, seed: int = 4) -> Points:
    """As in cosmology: clumps with dense centres and power-law masses, and a third of the rows between."""
    rng = np.random.default_rng(seed)
    masses = 1 + np.minimum(rng.pareto(0.9, max(1, rows // 500)), 2e4)
    centres, widths = rng.random((len(masses), 3), np.float32), (2e-4 * np.cbrt(masses)).astype(np.float32)

    def fill(own: np.random.Generator, block: Points) -> None:
        halo = own.choice(len(masses), len(block), p=masses / masses.sum())
        own.standard_normal(dtype=np.float32, out=block)
        block *= (widths[halo] * own.random(len(block), np.float32))[:, np.newaxis]
        block += centres[halo]
        block -= np.floor(block)
        between = np.flatnonzero(own.random(len(block)) < 1 / 3)
        block[between] = own.random((len(between), 3), np.float32)

    return _in_blocks(rng, rows, 3, fill)


def sphere(rows: int, seed: int = 1) -> Points:
    """Latitudes and longitudes that are uniform by area."""
    places = globe(rows, seed)
    places[:, 0] = np.degrees(np.arcsin(places[:, 0] / 90))
    return places


def cube(rows: int, seed: int = 1) -> Points:
    return np.random.default_rng(seed).random((rows, 3))


def normal(rows: int, columns: int, seed: int = 1) -> Points:
    def fill(own: np.random.Generator, block: Points) -> None:
        own.standard_normal(dtype=np.float32, out=block)

    return _in_blocks(np.random.default_rng(seed), rows, columns, fill)


def _in_blocks(
    rng: np.random.Generator, rows: int, columns: int, fill: Callable[[np.random.Generator, Points], None]
) -> Points:
    """Fills 32-bit rows on every core. The values do not depend on the number of cores."""
    points, step = np.empty((rows, columns), np.float32), 3 * _ROWS_IN_A_BLOCK // columns
    blocks = [points[start : start + step] for start in range(0, rows, step)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(fill, rng.spawn(len(blocks)), blocks))
    return points


def unit_vectors(places: Points) -> Points:
    latitude, longitude = np.radians(places.T)
    ring = np.cos(latitude)
    return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])


class Shape(NamedTuple):
    rows: int
    """Of each side."""
    k: int
    metric: Metric
    own: tuple[Draw, ...]
    """The left side, and the right if there is one."""
    plain: tuple[Draw, ...]

    def untidy(self, scale: float = 1) -> Sides:
        return self._sides(self.own, scale)

    def tidy(self, scale: float = 1) -> Sides:
        return self._sides(self.plain, scale)

    def _sides(self, draws: tuple[Draw, ...], scale: float) -> Sides:
        left, *right = (draw(max(100, round(self.rows * scale))) for draw in draws)
        return Sides(left, right[0] if right else None, None)


SHAPES = {
    "globe": Shape(300_000, 1, "haversine", (globe, region), (sphere, lambda rows: sphere(rows, seed=2))),
    "sites": Shape(1_000_000, 5, "haversine", (sites,), (sphere,)),
    "specks": Shape(100_000, 5, "euclidean", (specks,), (cube,)),
    "sentinel": Shape(300_000, 5, "euclidean", (sentinel,), (cube,)),
    "long_rows": Shape(30_000, 5, "euclidean", (long_rows,), (lambda rows: normal(rows, 128),)),
    "clump": Shape(20_000, 15, "cosine", (clump,), (lambda rows: normal(rows, 384),)),
}
