"""Times joins of 1,000 rows, `import nearjoin` after NumPy, and the command on 1,000 rows if it is on PATH.

It prints a Markdown table of median and least times, and fails if an answer differs from brute force.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import nearjoin as nj
from bench.jobs.arguments import Parser, positive
from bench.timing.clock import timed
from bench.workloads import arrays

_ROWS = 1000
_NEIGHBORS = 4
"""The mean for a row in a range join."""
_IMPORT = "import numpy, time; t = time.time(); from nearjoin import *; print(time.time() - t)"
"""Names load on first use, so this asks for all of them."""


class _Case(NamedTuple):
    name: str
    call: Callable[[], Any]
    expected: Any


def _points(columns: int) -> tuple[arrays.Points, NDArray[np.float64], float]:
    """The points, all their distances with an infinite diagonal, and an eps that lies between two of them."""
    points = arrays.generate(f"unif{columns}d1k")
    distances = np.sqrt(sum(np.subtract.outer(column, column) ** 2 for column in points.astype(float).T))
    np.fill_diagonal(distances, np.inf)
    return points, distances, float(np.sort(distances, axis=None)[_NEIGHBORS * _ROWS - 1 :][:2].mean())


def _distance_joins(columns: int) -> Iterator[_Case]:
    points, distances, eps = _points(columns)
    near, order, width = distances <= eps, distances.argsort(kind="stable"), f"{columns} columns"
    later = np.triu(near).nonzero()[1]
    yield _Case(f"`range_join`, {width}", lambda: nj.range_join(points, eps=eps).right, later)
    yield _Case(f"`range_graph`, {width}", lambda: nj.range_graph(points, eps=eps).indices, near.nonzero()[1])
    yield _Case(f"`range_count`, {width}", lambda: nj.range_count(points, eps=eps), len(later))
    yield _Case(f"`knn_join`, k 5, {width}", lambda: nj.knn_join(points, k=5).indices, order[:, :5])
    yield _Case(f"`knn_join`, k 10, {width}", lambda: nj.knn_join(points, k=10).indices, order[:, :10])


def _equi_join() -> _Case:
    left, right = np.random.default_rng(0).integers(_ROWS, size=(2, _ROWS))
    matches = np.equal.outer(left, right).nonzero()[1]
    return _Case("`equi_join`, integers", lambda: nj.equi_join(left, right).right, matches)


def _command(program: str, folder: Path) -> _Case:
    points, distances, eps = _points(3)
    np.savetxt(folder / "points.csv", points, delimiter=",", header="x,y,z", comments="")
    words = [program, "range", str(folder / "points.csv"), "--eps", repr(eps), "--quiet"]
    lines = 1 + np.count_nonzero(distances <= eps) // 2
    return _Case("`nearjoin range`, CSV to CSV", lambda: subprocess.check_output(words).count(b"\n"), lines)


def _report(name: str, seconds: list[float]) -> None:
    print(f"| {name} | {1e3 * statistics.median(seconds):.2f} ms | {1e3 * min(seconds):.2f} ms |")


def _measure(case: _Case, runs: int) -> bool:
    is_right = np.array_equal(case.call(), case.expected)
    seconds = [timed(case.call)[0] for _ in range(runs)]
    _report(case.name + ("" if is_right else ": WRONG"), seconds)
    return is_right


def add_arguments(parser: Parser) -> None:
    parser.add_argument("--columns", type=positive, nargs="+", default=[3, 8, 16], help="default: 3 8 16")
    parser.add_argument("--runs", type=positive, default=500, help="calls of a join; default: %(default)s")
    parser.add_argument("--starts", type=positive, default=15, help="new processes; default: %(default)s")


def run(arguments: argparse.Namespace) -> bool:

    print("| Call | Median | Least |\n|---|---|---|")
    cases = [case for columns in arguments.columns for case in _distance_joins(columns)]
    passed = [_measure(case, arguments.runs) for case in [*cases, _equi_join()]]
    imports = (subprocess.check_output([sys.executable, "-c", _IMPORT]) for _ in range(arguments.starts))
    _report("`import nearjoin`", list(map(float, imports)))
    if program := shutil.which("nearjoin"):
        with tempfile.TemporaryDirectory() as folder:
            passed.append(_measure(_command(program, Path(folder)), arguments.starts))
    return all(passed)
