"""Times radii, conditions, matches and reductions on uniform 3-D rows, with default options.

Each is timed beside the plain range join with as many pairs; a match and an aggregate, beside that of the
pairs that they choose from. Sampled rows are checked by brute force. `--peers` adds SciPy's `count_neighbors`
and any Corrfunc to the histogram, which is otherwise checked against counts at two of its edges.
"""

import argparse
import math
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

import nearjoin as nj
from bench.jobs.arguments import Parser, add_count, add_device, add_rows, add_scale
from bench.timing.clock import repeated, timed
from bench.timing.stats import stages

Array: TypeAlias = NDArray[Any]
_ROWS = 1_000_000
_CHECKED = 10


class Case(NamedTuple):
    """A call, the right rows that it should give a left row from that row's distances, and those it gave."""

    call: Callable[..., Any]
    expected: Callable[[int, Array], Array]
    found: Callable[[Any, int], Array] = lambda pairs, row: pairs.right[pairs.left == row]
    is_self_join: bool = False
    plain_eps: float | None = None


def _eps(neighbours: float, rows: int) -> float:
    return float((neighbours / rows / (4 / 3 * math.pi)) ** (1 / 3))


def _radii(left: Array, right: Array, rng: np.random.Generator, huge: int = 0) -> Case:
    radii = rng.uniform(0.1, 1, len(left)) * _eps(72, len(right))
    radii[rng.integers(0, len(left), huge)] = 2
    call = partial(nj.range_join, left, right, eps=radii)
    return Case(call, lambda row, distances: np.flatnonzero(distances <= radii[row]))


def _not_by(left: Array, _: Array, rng: np.random.Generator) -> Case:
    keys, eps, rows = rng.integers(0, 10, len(left)), _eps(40, len(left)), np.arange(len(left))

    def expected(row: int, distances: Array) -> Array:
        return np.flatnonzero((distances <= eps) & (keys != keys[row]) & (rows > row))

    return Case(partial(nj.range_join, left, eps=eps, not_by=keys), expected, is_self_join=True)


def _within(left: Array, _: Array, rng: np.random.Generator) -> Case:
    times, eps, rows = rng.integers(0, 200_000, len(left)), _eps(4000, len(left)), np.arange(len(left))
    call = partial(nj.range_join, {"at": left, "time": times}, eps=eps, within={"time": 1000})

    def expected(row: int, distances: Array) -> Array:
        return np.flatnonzero((distances <= eps) & (abs(times - times[row]) <= 1000) & (rows > row))

    return Case(call, expected, is_self_join=True)


def _match(keep: Any, neighbours: float, left: Array, right: Array, _: np.random.Generator) -> Case:
    eps = _eps(neighbours, len(right))

    def expected(row: int, distances: Array) -> Array:
        """A pair of rows that are each other's nearest is kept under every rule."""
        nearest = int(distances.argmin())
        is_kept = distances[nearest] <= eps and _distances(right[nearest], left).argmin() == row
        return np.array([nearest] * bool(is_kept), int)

    def found(pairs: nj.Pairs, row: int) -> Array:
        own = pairs.right[pairs.left == row]
        return np.intersect1d(own, expected(row, _distances(left[row], right))) if keep != "mutual" else own

    return Case(partial(nj.match, left, right, eps=eps, keep=keep), expected, found, plain_eps=eps)


def _aggregate(left: Array, right: Array, rng: np.random.Generator) -> Case:
    prices, eps = rng.lognormal(12, 1, len(right)), _eps(20, len(right))
    return Case(
        partial(nj.range_aggregate, left, right, eps=eps, measures=[("sum", prices)]),
        lambda _, distances: np.array(math.fsum(prices[distances <= eps])),
        lambda totals, row: totals.measures[0].filled(0)[row],
        plain_eps=eps,
    )


CASES: dict[str, Callable[[Array, Array, np.random.Generator], Case]] = {
    "radii": _radii,
    "huge": partial(_radii, huge=3),
    "not_by": _not_by,
    "within": _within,
    "nearest": partial(_match, "nearest", 1),
    "mutual": partial(_match, "mutual", 1),
    "one-to-one": partial(_match, "one-to-one", 1),
    "crowded": partial(_match, "one-to-one", 20),
    "aggregate": _aggregate,
}


def _distances(point: Array, others: Array) -> Array:
    distances: Array = np.sqrt(np.square(others - point.astype(np.float64)).cumsum(axis=1)[:, -1])
    return distances


def _measure(name: str, left: Array, right: Array, arguments: argparse.Namespace) -> bool:
    case = CASES[name](left, right, np.random.default_rng(2))
    _, seconds, found = repeated(partial(case.call, device=arguments.device), arguments.runs)
    other = None if case.is_self_join else right
    is_right = all(
        np.array_equal(
            case.found(found, row),
            case.expected(row, _distances(left[row], left if other is None else other)),
        )
        for row in range(0, len(left), len(left) // _CHECKED)
    )
    eps = case.plain_eps or _eps(len(found) / len(left) * (1 + case.is_self_join), len(right))
    _, plain, pairs = repeated(
        partial(nj.range_join, left, other, eps=eps, device=arguments.device), arguments.runs
    )
    beside = f"{len(found):,} rows; {len(pairs):,} plain pairs in {plain:.3f} s; ratio {seconds / plain:.2f}"
    print(f"{name:10} {seconds:7.3f} s  {'right' if is_right else 'WRONG'}  {beside}  {stages(found.stats)}")
    return is_right


def _histogram(points: Array, arguments: argparse.Namespace) -> bool:
    edges = np.linspace(0, 0.05, 21)
    _, seconds, found = repeated(
        partial(nj.range_histogram, points, bins=edges, device=arguments.device), arguments.runs
    )
    low, high = (nj.range_count(points, eps=edges[place]) for place in (0, 13))
    is_right, beside = found.counts[:13].sum() == high - low, ""
    if arguments.peers:
        spatial = import_module("scipy.spatial")

        def peer() -> Any:
            tree = spatial.cKDTree(points)
            return tree.count_neighbors(tree, edges, cumulative=False)

        theirs, counts = timed(peer)
        is_right &= np.array_equal(counts[1:], 2 * found.counts)
        beside = f"SciPy {theirs:.1f} s, {theirs / seconds:.1f} times as long"
    if arguments.peers and find_spec("Corrfunc"):
        # In 32 bits it would put some pairs in the wrong bins.
        columns, count = np.array(points.T, np.float64, order="C"), import_module("Corrfunc.theory").DD
        theirs, bins = timed(partial(count, 1, found.stats["threads"], edges, *columns, periodic=False))
        is_right &= np.array_equal(bins["npairs"][1:], 2 * found.counts[1:])
        beside += f"; Corrfunc {theirs:.1f} s, {theirs / seconds:.1f} times as long"
    verdict = "right" if is_right else "WRONG"
    print(
        f"histogram  {seconds:7.3f} s  {verdict}  {found.counts.sum():,} pairs ", beside, stages(found.stats)
    )
    return bool(is_right)


def add_arguments(parser: Parser) -> None:
    add_rows(parser, [*CASES, "histogram"], "all")
    parser.add_argument("--peers", action="store_true", help="also time the histogram's peers, once")
    add_device(parser)
    add_scale(parser)
    add_count(parser, "--runs", 3, "timed calls")


def run(arguments: argparse.Namespace) -> bool:
    left, right = np.random.default_rng(1).random(
        (2, max(100, round(_ROWS * arguments.scale)), 3), np.float32
    )
    passed = [
        _measure(name, left, right, arguments) if name in CASES else _histogram(left, arguments)
        for name in arguments.rows or [*CASES, "histogram"]
    ]
    return all(passed)
