"""Times queries of one row each on an `Index` of uniform 3-D rows, beside SciPy's tree if it is installed.

Each time is the median over different queries. A range query finds about k rows. Sampled queries are checked
by brute force.
"""

import argparse
import statistics
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

import nearjoin as nj
from bench.checking import oracle
from bench.jobs.arguments import Parser, add_count, add_device, positive
from bench.timing.clock import timed
from bench.workloads import arrays, radii


def _microseconds(ask: Callable[[arrays.Points], Any], queries: arrays.Points) -> float:
    return 1e6 * statistics.median(timed(partial(ask, query))[0] for query in queries[:, np.newaxis])


def _measure(rows: int, arguments: argparse.Namespace) -> bool:
    points, queries = arrays.generate(f"unif3d{rows}"), arrays.generate(f"unif3d{arguments.queries}-seed2")
    k, eps, passed = min(arguments.k, rows), radii.cube_eps(rows, arguments.k), True
    index = nj.Index(points, device=arguments.device)
    tree = import_module("scipy.spatial").KDTree(points) if find_spec("scipy") else None
    cases: dict[str, tuple[Callable[..., Any], Callable[..., Any], oracle.Truth]] = {
        "knn": (
            lambda query: index.knn_join(query, k=k).indices,
            lambda query: tree and tree.query(query, k=k),
            oracle.sampled_nearest(queries, k, right=points),
        ),
        "range": (
            lambda query: index.range_join(query, eps=eps).right,
            lambda query: tree and tree.query_ball_point(query, eps),
            oracle.sampled_neighbours(queries, eps, right=points),
        ),
    }
    for name, (ours, theirs, truth) in cases.items():
        is_right = all(np.array_equal(ours(queries[[row]]).ravel(), near) for row, near in truth.items())
        own = _microseconds(ours, queries)
        peer = "scipy is not installed"
        if tree is not None:
            other = _microseconds(theirs, queries)
            peer = f"scipy {other:6.1f} us  ratio {own / other:.2f}"
        print(
            f"{name:5} {rows:>10,} rows {own:7.1f} us  {peer}  {'right' if is_right else 'WRONG'}", flush=True
        )
        passed &= is_right
    return passed


def add_arguments(parser: Parser) -> None:
    parser.add_argument(
        "--rows", type=positive, nargs="+", default=[1000, 1_000_000], help="default: 1000 1000000"
    )
    add_count(parser, "-k", 10, "neighbours of a query")
    add_count(parser, "--queries", 2000, "timed calls")
    add_device(parser)


def run(arguments: argparse.Namespace) -> bool:
    passed = [_measure(rows, arguments) for rows in arguments.rows]
    return all(passed)
