"""Times self-joins of embeddings under cosine: the graph at each eps, and each number of nearest rows.

The input is a `.npy` file or a workload such as `embed384d50k`. Sampled rows of each answer are checked by
brute force. A line ends with the pairs re-checked for each row, the plan and the stages.
"""

import argparse
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

import nearjoin as nj
from bench.checking import answers, oracle
from bench.jobs.arguments import Parser, add_count, add_device, add_variants, positive
from bench.timing.clock import repeated
from bench.timing.stats import brief, stages
from bench.workloads import arrays


def _faiss(points: arrays.Points, asked: dict[str, Any]) -> Any:
    faiss = import_module("faiss")
    values, index = points.astype(np.float32), faiss.IndexFlatIP(points.shape[1])
    faiss.normalize_L2(values)
    index.add(values)
    if "k" in asked:
        return index.search(values, asked["k"] + 1)
    return index.range_search(values, 1 - asked["eps"])


def _job(points: arrays.Points, asked: dict[str, Any]) -> tuple[Callable[..., Any], Callable[[Any], bool]]:
    """The call, and the check of its result."""
    if "k" in asked:
        lists = oracle.sampled_nearest(points, asked["k"], "cosine")
        return nj.knn_join, lambda found: all(np.array_equal(found.indices[row], lists[row]) for row in lists)
    truth = oracle.sampled_neighbours(points, asked["eps"], "cosine")
    return partial(nj.range_graph, distances=False), lambda found: answers.from_graph(found).agrees(truth)


def _measure(points: arrays.Points, asked: dict[str, Any], arguments: argparse.Namespace) -> bool:
    (join, agrees), passed = _job(points, asked), True
    peer = repeated(partial(_faiss, points, asked), arguments.runs).median if arguments.peers else None
    for tune in arguments.variant or [{}]:
        call = partial(join, points, metric="cosine", device=arguments.device, tune=tune, **asked)
        _, seconds, found = repeated(call, arguments.runs)
        stats, is_right = found.stats, agrees(found)
        parts = [
            f"{' '.join(f'{key}={value}' for key, value in (asked | tune).items()):9} {seconds:7.3f} s",
            f"{stats['pairs']:,} pairs",
            "right" if is_right else "WRONG",
            *([] if peer is None else [f"FAISS {peer:.3f} s, {peer / seconds:.1f} times as long"]),
            f"{stats['counters']['rechecked'] / len(points):.1f}",
            brief(stats),
            stages(stats),
        ]
        print("  ".join(parts))
        passed &= is_right
    return passed


def add_arguments(parser: Parser) -> None:
    parser.add_argument("input", metavar="INPUT")
    parser.add_argument("--rows", type=positive, metavar="N", help="only the first so many")
    parser.add_argument(
        "--eps", nargs="*", type=float, default=[0.05, 0.15, 0.3], help="default: %(default)s"
    )
    parser.add_argument("-k", nargs="*", type=positive, default=[10, 100], help="default: %(default)s")
    add_device(parser)
    add_count(parser, "--runs", 3, "timed calls")
    add_variants(parser, "hints to time, each in turn")
    parser.add_argument("--peers", action="store_true", help="also time FAISS")


def run(arguments: argparse.Namespace) -> bool:
    points = arrays.generate(arguments.input)[: arguments.rows]
    jobs = [*({"eps": eps} for eps in arguments.eps), *({"k": k} for k in arguments.k)]
    passed = [_measure(points, asked, arguments) for asked in jobs]
    return all(passed)
