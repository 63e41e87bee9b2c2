"""Times the spanning tree with 5 samples, and HDBSCAN, with default options.

`--peers` adds quitefastmst, whose total weight must be the same. Otherwise the tree is checked against the
connected groups that DBSCAN finds at one of its weights.
"""

import argparse
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

import nearjoin as nj
from bench.jobs.arguments import Parser, add_count, add_places, add_rows, add_scale, placed
from bench.timing.clock import repeated
from bench.timing.stats import brief, stages
from bench.workloads import arrays
from bench.workloads.shapes import halos

_SAMPLES = 5
ROWS: dict[str, tuple[Callable[[int], NDArray[Any]], int]] = {
    "unif3d1m": (lambda rows: arrays.generate(f"unif3d{rows}"), 1_000_000),
    "halos1m": (halos, 1_000_000),
    "embed384d20k": (lambda rows: arrays.generate(f"embed384d{rows}"), 20_000),
}


def _connects_as_dbscan(points: NDArray[Any], weights: NDArray[np.float64]) -> bool:
    eps = weights[len(weights) * 9 // 10]
    found = nj.dbscan(points, eps=eps, min_samples=_SAMPLES)
    return bool(np.count_nonzero(found.core) - found.count == np.count_nonzero(weights <= eps))


def _points(name: str, arguments: argparse.Namespace) -> NDArray[Any]:
    draw, rows = ROWS[name]
    return draw(max(100, round(rows * arguments.scale)))


def _measure(name: str, points: NDArray[Any], place: str, arguments: argparse.Namespace) -> bool:
    source, own = placed(points, place, arguments)
    _, seconds, tree = repeated(
        partial(nj.spanning_tree, source, min_samples=_SAMPLES, **own), arguments.runs
    )
    labelling = repeated(partial(nj.hdbscan, source, min_cluster_size=_SAMPLES, **own), arguments.runs).median
    found = np.asarray(tree.distance)
    is_right = len(tree) == len(points) - 1 and _connects_as_dbscan(points, found)
    parts = [f"{name:12} {place} tree {seconds:.4f} s", f"hdbscan {labelling:.3f} s"]
    if arguments.peers and points.shape[1] == 3:
        # It does not count a row among its own samples.
        call = partial(import_module("quitefastmst").mst_euclid, points, M=_SAMPLES - 1)
        _, theirs, (weights, *_) = repeated(call, arguments.runs)
        is_right &= bool(np.isclose(np.sum(weights, dtype=np.float64), found.sum(), rtol=1e-5))
        parts.append(f"quitefastmst {theirs:.3f} s, {theirs / seconds:.1f} times as long")
    print("  ".join([*parts, "right" if is_right else "WRONG", brief(tree.stats), stages(tree.stats)]))
    return is_right


def add_arguments(parser: Parser) -> None:
    add_rows(parser, ROWS, "all")
    parser.add_argument("--peers", action="store_true", help="also time quitefastmst")
    parser.add_argument("--file", help="a .npy file to time instead")
    add_places(parser)
    add_scale(parser)
    add_count(parser, "--runs", 3, "timed calls")


def run(arguments: argparse.Namespace) -> bool:
    inputs = ((name, _points(name, arguments)) for name in arguments.rows or ROWS)
    passed = [
        _measure(name, points, place, arguments)
        for name, points in ([("file", np.load(arguments.file))] if arguments.file else inputs)
        for place in arguments.places
    ]
    return all(passed)
