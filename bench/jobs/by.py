"""Times `knn_join` and `range_join` with `by`, for groups of many sizes and the same rows in all.

Every group fills the unit cube, and each row has about k neighbours, or all the others of a group too small
for that. The ratio is to groups of 300. Sampled rows of each answer are checked by brute force.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import nearjoin as nj
from bench.checking import answers, oracle
from bench.jobs.arguments import Parser, add_count, add_device, positive
from bench.timing.clock import repeated
from bench.timing.stats import brief
from bench.workloads import arrays, radii

_SIZES = [2, 4, 8, 16, 32, 64, 128, 256, 300, 512, 1000, 3000, 10_000, 100_000]
_REFERENCE = 300
_OPERATIONS = ("knn", "range")


def _measure(
    points: arrays.Points, size: int, arguments: argparse.Namespace
) -> Iterator[tuple[str, float, dict[str, Any], bool]]:
    """For each operation: its name, the seconds, the statistics, and whether the answer was right."""
    by, k = np.arange(len(points)) // size, arguments.k
    if arguments.shuffle:
        np.random.default_rng(0).shuffle(by)
    groups = oracle.sampled_groups(points, by)
    if "knn" in arguments.operations:
        nearest = partial(nj.knn_join, points, k=k, by=by, device=arguments.device)
        _, seconds, found = repeated(nearest, arguments.runs)
        truth = {row: others[np.argsort(far, kind="stable")[:k]] for row, (others, far) in groups.items()}
        is_right = all(
            np.array_equal(found.indices[row], np.pad(near, (0, k - len(near)), constant_values=len(points)))
            for row, near in truth.items()
        )
        yield "knn", seconds, found.stats, is_right
    if "range" in arguments.operations:
        eps = radii.cube_eps(min(size, len(points)), k)
        within = partial(nj.range_join, points, eps=eps, by=by, device=arguments.device)
        _, seconds, pairs = repeated(within, arguments.runs)
        truth = {row: others[far <= eps] for row, (others, far) in groups.items()}
        yield "range", seconds, pairs.stats, answers.from_pairs(pairs).agrees(truth)


def add_arguments(parser: Parser) -> None:
    sizes = " ".join(map(str, _SIZES))
    parser.add_argument("--sizes", type=positive, nargs="+", default=_SIZES, help=f"default: {sizes}")
    parser.add_argument(
        "--operations", nargs="+", choices=_OPERATIONS, default=_OPERATIONS, help="default: all"
    )
    add_count(parser, "--rows", 1_000_000, "in all")
    add_count(parser, "-k", 5, "neighbours of a row")
    parser.add_argument("--shuffle", action="store_true", help="scatter the rows of each group")
    add_device(parser)
    add_count(parser, "--runs", 3, "timed calls")


def run(arguments: argparse.Namespace) -> bool:
    points, passed = arrays.generate(f"unif3d{arguments.rows}"), True
    references: dict[str, float] = {}
    for size in dict.fromkeys([_REFERENCE, *arguments.sizes]):
        for operation, seconds, stats, is_right in _measure(points, size, arguments):
            ratio = seconds / references.setdefault(operation, seconds)
            print(
                f"{operation:5} groups of {size:<7,} {1e9 * seconds / len(points):8.1f} ns a row  "
                f"ratio {ratio:5.2f}  pairs {stats['pairs'] / len(points):.1f}  "
                f"{'right' if is_right else 'WRONG'}  {brief(stats)}",
                flush=True,
            )
            passed &= is_right
    return passed
