"""Looks for cliffs: times a job on seeded untidy inputs, each beside a tidy one of the same sizes.

A draw mixes up to three traits, such as clumps, outliers and sorted rows, at a random width and k. Some have
unlike sides or groups. The job is `knn_join` under some metric, where sampled rows of each untidy answer are
checked by brute force. A bit says whether a value is above its column's mean. `tree` and `match` are only
timed: the spanning tree of the left side, and the one-to-one match of both sides or of one's two halves.
`--first SEED --draws 1` repeats one draw.
"""

import argparse
import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

import nearjoin as nj
from bench.checking import oracle
from bench.jobs.arguments import Parser, add_count, add_device, add_seconds
from bench.timing.clock import repeated
from bench.timing.stats import brief
from bench.timing.workers import OutOfTime, TaskFailed, Worker
from bench.workloads.mixtures import Mixture, Sides
from nearjoin._options import Device, Metric

_JOBS = "euclidean", "dot", "hamming", "jaccard", "tree", "match"
_TARGET = 3
_VALUES_IN_A_PIECE = 1 << 19


def check(sides: Sides, found: nj.Neighbors, metric: Metric = "euclidean") -> None:
    others = sides.left if sides.right is None else sides.right
    k = found.indices.shape[1]

    def check_row(row: int) -> None:
        rows = np.arange(len(others)) if sides.by is None else np.flatnonzero(sides.by == sides.by[row])
        rows = rows[(rows != row) | (sides.right is not None)]
        pieces = np.array_split(rows, 1 + len(rows) * others.shape[1] // _VALUES_IN_A_PIECE)
        distances = np.concatenate([oracle.distances(sides.left[row], others[own], metric) for own in pieces])
        near = np.flatnonzero(distances <= np.partition(distances, k - 1)[k - 1])
        if not np.array_equal(found.indices[row], rows[near[np.argsort(distances[near], kind="stable")[:k]]]):
            raise AssertionError(f"row {row} has the wrong neighbours")

    with ThreadPoolExecutor() as pool:
        list(pool.map(check_row, oracle.sample(len(sides.left))[::4]))


def _measure(mixture: Mixture, is_tidy: bool, job: Any, device: Device, runs: int) -> tuple[float, str]:
    """The seconds and the plan."""
    left, right, by = mixture.tidy() if is_tidy else mixture.untidy()
    if job in ("hamming", "jaccard"):
        means = left.mean(axis=0)
        left, right = left > means, None if right is None else right > means
    join: Any = partial(nj.knn_join, left, right, k=mixture.k, by=by, metric=job)
    if job == "tree":
        join = partial(nj.spanning_tree, left, min_samples=5)
    elif job == "match":
        sides = (left[::2], left[1::2]) if right is None else (left, right)
        join = partial(nj.match, *sides, eps=math.inf, keep="one-to-one")
    _, seconds, found = repeated(partial(join, device=device), runs)
    if not is_tidy and isinstance(found, nj.Neighbors):
        check(Sides(left, right, by), found, job)
    return seconds, brief(found.stats)


def add_arguments(parser: Parser) -> None:
    add_device(parser)
    parser.add_argument("--job", choices=_JOBS, default=_JOBS[0], help="default: %(default)s")
    parser.add_argument("--first", type=int, default=0, metavar="SEED", help="default: %(default)s")
    add_count(parser, "--draws", 200, "mixtures, with consecutive seeds")
    add_count(
        parser, "--rows", 100_000, "of an input of up to 4 columns; a wider one has a quarter or a tenth"
    )
    add_count(parser, "--runs", 3, "timed calls")
    add_seconds(parser, "--limit", 30, "give up on an input after this long")


def run(arguments: argparse.Namespace) -> bool:
    ratios: dict[int, float] = {}
    failed = []
    with closing(Worker()) as worker:
        for seed in range(arguments.first, arguments.first + arguments.draws):
            mixture = Mixture.draw(seed, arguments.rows)
            tasks = (
                partial(_measure, mixture, own, arguments.job, arguments.device, arguments.runs)
                for own in (True, False)
            )
            try:
                (tidy, _), (untidy, plan) = [worker.run(task, arguments.limit) for task in tasks]
            except OutOfTime as failure:
                ratios[seed] = math.inf
                print(f"{seed:5} {failure!s:>28}  {mixture}")
            except TaskFailed as failure:
                failed.append(seed)
                print(f"{seed:5} FAILED: {failure}  {mixture}")
            else:
                ratios[seed] = untidy / tidy
                print(f"{seed:5} {untidy:8.4f} / {tidy:7.4f} = {ratios[seed]:7.2f}  {mixture} ({plan})")
    if ratios:
        worst, over = max(ratios, key=ratios.__getitem__), sum(own > _TARGET for own in ratios.values())
        print(
            f"{over} of {len(ratios)} are over {_TARGET}; the worst is {ratios[worst]:.2f}, at seed {worst}"
        )
    return not failed
