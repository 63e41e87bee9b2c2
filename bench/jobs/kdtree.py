"""Times each method of nearjoin.spatial.KDTree beside SciPy's, and checks that their answers agree.

Two sets of uniform 3-D rows are searched at a radius that holds about five. Both sides have default options,
under which SciPy uses one thread and nearjoin every core. A time is the least of the calls, which alternate.
The trees are built beforehand, except in `build`, which ends with a single query because ours builds its
index then. `single` is 1,000 queries, one by one.

The target is SciPy's speed, and from a million rows three times that, unless the result is made of Python
objects or comes from single queries.
"""

import argparse
import math
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import scipy.spatial
from numpy.typing import NDArray

import nearjoin.spatial
from bench.jobs.arguments import Parser, add_count, add_rows, positive
from bench.timing.clock import timed

_NEIGHBOURS = 5
# Short calls are repeated for about this many rows in each run.
_ROWS_PER_RUN = 20_000


class Case(NamedTuple):
    tree: Any
    other: Any
    radius: float
    scales: NDArray[np.float64]
    """For each row, a number from 0.5 to 1.5."""


class Row(NamedTuple):
    call: Callable[[Case], Any]
    plain: Callable[[Any], Any] = np.asarray
    """The answer as an array, in an order that both sides share."""
    is_in_python: bool = False


def _of_lists(lists: Any) -> NDArray[Any]:
    return np.fromiter(chain(map(len, lists), chain.from_iterable(map(sorted, lists))), np.intp)


def _sorted(rows: NDArray[Any]) -> NDArray[Any]:
    return rows[np.lexsort(rows.T[::-1])]


def _of_set(pairs: set[tuple[int, int]]) -> NDArray[Any]:
    return _sorted(np.fromiter(chain.from_iterable(pairs), np.intp).reshape(-1, 2))


def _of_matrix(matrix: Any) -> NDArray[Any]:
    entries = matrix.tocoo()
    return _sorted(np.column_stack([entries.row, entries.col, entries.data]))


def _edges(case: Case) -> NDArray[np.float64]:
    return np.linspace(0, 2 * case.radius, 21)[1:]


ROWS = {
    "build": Row(lambda case: type(case.tree)(case.tree.data).query(case.other.data[0])),
    "single": Row(lambda case: [case.tree.query(x) for x in case.other.data[:1000]], is_in_python=True),
    "query": Row(lambda case: case.tree.query(case.other.data)),
    "query10": Row(lambda case: case.tree.query(case.other.data, 10)),
    "ball_point": Row(lambda case: case.tree.query_ball_point(case.other.data, case.radius), _of_lists, True),
    "lengths": Row(lambda case: case.tree.query_ball_point(case.other.data, case.radius, return_length=True)),
    "radii": Row(
        lambda case: case.tree.query_ball_point(case.other.data, case.radius * case.scales), _of_lists, True
    ),
    "ball_tree": Row(lambda case: case.tree.query_ball_tree(case.other, case.radius), _of_lists, True),
    "pairs_set": Row(lambda case: case.tree.query_pairs(case.radius), _of_set, True),
    "pairs": Row(lambda case: case.tree.query_pairs(case.radius, output_type="ndarray"), _sorted),
    "count": Row(lambda case: case.tree.count_neighbors(case.other, case.radius)),
    "count20": Row(lambda case: case.tree.count_neighbors(case.tree, _edges(case))),
    "weighted": Row(
        lambda case: case.tree.count_neighbors(case.other, _edges(case), 2, (case.scales, case.scales), False)
    ),
    "dok": Row(lambda case: case.tree.sparse_distance_matrix(case.other, case.radius), _of_matrix, True),
    "coo": Row(
        lambda case: case.tree.sparse_distance_matrix(case.other, case.radius, 2, "coo_matrix"), _of_matrix
    ),
}


def _case(kind: Any, size: int) -> Case:
    rng = np.random.default_rng(1)
    tree, other = (kind(rng.random((size, 3))) for _ in range(2))
    for built in (tree, other):
        built.query(built.data[0])
    return Case(tree, other, (_NEIGHBOURS / size / (4 / 3 * math.pi)) ** (1 / 3), rng.uniform(0.5, 1.5, size))


def _measure(name: str, ours: Case, theirs: Case, runs: int) -> bool:
    row, size = ROWS[name], ours.tree.n
    found, wanted = (row.plain(row.call(case)) for case in (ours, theirs))
    is_right = found.shape == wanted.shape and np.allclose(found, wanted, rtol=1e-10, atol=0)
    calls = runs * min(10, math.ceil(_ROWS_PER_RUN / size))
    times = [[timed(partial(row.call, case))[0] for case in (ours, theirs)] for _ in range(calls)]
    own, peer = np.min(times, axis=0)
    target = 3 if size >= 1_000_000 and not row.is_in_python else 1
    verdicts = ["right" if is_right else "WRONG", *([f"MISSED {target}"] if peer < target * own else [])]
    beside = f"SciPy {1e3 * peer:10.3f} ms, {peer / own:5.2f} times as long"
    print("  ".join([f"{name:10} {size:9,} {1e3 * own:10.3f} ms", beside, *verdicts]), flush=True)
    return is_right


def add_arguments(parser: Parser) -> None:
    add_rows(parser, ROWS, "all")
    sizes, what = [1_000, 10_000, 100_000, 1_000_000], "rows of each set (default: 1,000 to 1,000,000)"
    parser.add_argument("--sizes", nargs="+", type=positive, default=sizes, metavar="N", help=what)
    add_count(parser, "--runs", 2, "timed calls, and up to ten times as many of small sizes")


def run(arguments: argparse.Namespace) -> bool:
    passed = []
    for size in arguments.sizes:
        ours, theirs = _case(nearjoin.spatial.KDTree, size), _case(scipy.spatial.KDTree, size)
        passed += [_measure(name, ours, theirs, arguments.runs) for name in arguments.rows or ROWS]
    return all(passed)
