"""Times haversine and a periodic box beside the plain 3-D Euclidean join with as many pairs.

Places are uniform on the sphere, and their plain join is that of their unit vectors. The box holds uniform
points, which its plain join takes without the wrapping. All are 64-bit floats. Each time is the best of
several self-joins, from an array in memory to the ordered result.
"""

import argparse
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

import nearjoin as nj
from bench.jobs.arguments import Parser, add_count, add_device, positive
from bench.timing.clock import timed

Floats: TypeAlias = NDArray[np.float64]
Candidates: TypeAlias = dict[int, NDArray[np.intp]]

_NEIGHBOURS = 16
"""The mean number within eps."""
_K = 8
_TARGET = 1.5
_SAMPLES = 6
_WARM_UP_ROWS = 20_000


class Case(NamedTuple):
    name: str
    points: Floats
    eps: float
    options: nj.Options
    distances: Callable[[Floats, Floats], Floats]
    """From one row to several."""


def _plain(row: Floats, others: Floats) -> Floats:
    return np.asarray(np.linalg.norm(others - row, axis=1))


def _wrapped(row: Floats, others: Floats) -> Floats:
    return np.asarray(np.linalg.norm(others - row - np.round(others - row), axis=1))


def _angles(row: Floats, others: Floats) -> Floats:
    halves = np.sin(np.radians(others - row) / 2) ** 2
    cosines = np.cos(np.radians(row[0])) * np.cos(np.radians(others[:, 0]))
    return np.asarray(2 * np.arcsin(np.sqrt(halves[:, 0] + cosines * halves[:, 1])))


def _contests(rows: int) -> Iterator[tuple[Case, Case, Floats]]:
    """The plain case, the other, and a coordinate in which near rows are near, or at opposite ends."""
    rng = np.random.default_rng(0)
    height, turn = rng.uniform(-1, 1, rows), rng.uniform(-np.pi, np.pi, rows)
    ring, chord = np.sqrt(1 - height**2), math.sqrt(4 * _NEIGHBOURS / rows)
    vectors = np.column_stack([ring * np.cos(turn), ring * np.sin(turn), height])
    places = np.degrees(np.column_stack([np.arcsin(height), turn]))
    angle = 2 * math.asin(chord / 2)
    yield (
        Case("unit vectors", vectors, chord, {}, _plain),
        Case("haversine", places, angle, {"metric": "haversine", "unit": "rad"}, _angles),
        height,
    )
    cube, eps = rng.random((rows, 3)), (3 * _NEIGHBOURS / (4 * math.pi * rows)) ** (1 / 3)
    yield (
        Case("open cube", cube, eps, {}, _plain),
        Case("box", cube, eps, {"box": 1}, _wrapped),
        cube[:, 0].copy(),
    )


def _candidates(case: Case, coordinate: Floats) -> Candidates:
    """For sampled rows and the outermost one, the other rows within three times eps, far past any match."""
    sample = np.random.default_rng(1).integers(len(coordinate), size=_SAMPLES - 1)
    candidates, reach, width = {}, 3 * case.eps, np.ptp(coordinate)
    for row in [*sample.tolist(), int(coordinate.argmin())]:
        low, high = coordinate[row] - reach, coordinate[row] + reach
        inside = (coordinate >= low) & (coordinate <= high)
        slab = np.flatnonzero(inside | (coordinate >= low + width) | (coordinate <= high - width))
        candidates[row] = slab[(case.distances(case.points[row], case.points[slab]) <= reach) & (slab != row)]
    return candidates


def _join(case: Case, job: str, device: Any, rows: int | None = None) -> nj.Pairs | nj.Neighbors:
    options: nj.Options = {**case.options, "device": device}
    if job == "range":
        return nj.range_join(case.points[:rows], eps=case.eps, **options)
    return nj.knn_join(case.points[:rows], k=_K, **options)


def _is_right(case: Case, result: nj.Pairs | nj.Neighbors, row: int, others: NDArray[np.intp]) -> bool:
    distances = case.distances(case.points[row], case.points[others])
    if isinstance(result, nj.Neighbors):
        chosen = np.argsort(distances, kind="stable")[:_K]
        found, reported = result.indices[row], result.distances[row]
    else:
        assert result.distance is not None
        chosen = np.flatnonzero((distances <= case.eps) & (others > row))
        own = slice(*np.searchsorted(result.left, np.array([row, row + 1], dtype=np.int32)))
        found, reported = result.right[own], result.distance[own]
    return np.array_equal(found, others[chosen]) and np.allclose(reported, distances[chosen], 1e-9, 1e-14)


def _measure(
    case: Case, job: str, candidates: Candidates, arguments: argparse.Namespace
) -> tuple[float, int, bool]:
    """The best time, the number of pairs, and whether the sampled rows were right in every run."""
    _join(case, job, arguments.device, _WARM_UP_ROWS)
    best, pairs, right = math.inf, 0, True
    for _ in range(arguments.runs):
        seconds, result = timed(lambda: _join(case, job, arguments.device))
        best, pairs = min(best, seconds), result.stats["pairs"]
        right &= all(_is_right(case, result, row, others) for row, others in candidates.items())
        del result
    return best, pairs, right


def add_arguments(parser: Parser) -> None:
    add_device(parser)
    parser.add_argument("--rows", type=positive, default=1_000_000, help="default: %(default)s")
    add_count(parser, "--runs", 2, "timed calls")


def run(arguments: argparse.Namespace) -> bool:
    if arguments.rows < 100:
        sys.exit("error: --rows must be 100 or more")

    print(f"{arguments.rows:,} rows on {arguments.device}; the target is a ratio of at most {_TARGET}")
    print(f"{'join':5} {'case':12} {'pairs':>13} {'seconds':>8} {'ratio':>6}")
    all_right = True
    for plain, other, coordinate in _contests(arguments.rows):
        cases = [(case, _candidates(case, coordinate)) for case in (plain, other)]
        for job in ("range", "knn"):
            measured = [_measure(case, job, candidates, arguments) for case, candidates in cases]
            for case, (seconds, pairs, right) in zip((plain, other), measured, strict=True):
                ratio = seconds / measured[0][0]
                verdict = "WRONG" if not right else "ok" if ratio <= _TARGET else "ok, above the target"
                print(f"{job:5} {case.name:12} {pairs:13,} {seconds:8.3f} {ratio:6.2f}  {verdict}")
                all_right &= right
    return all_right
