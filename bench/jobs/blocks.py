"""Times joins on the GPU in far less memory than they need, beside the same call with no budget.

  graph    The graph of 10 million uniform 3-D rows, with 41 neighbours a row, in 200 MB.
  knn      The 10 nearest of each embedding under cosine, in 300 MB.
  count    The pairs of 500 million uniform 3-D rows, with 5 neighbours a row, in 2 GB.
  dbscan   The clusters of those, with 5 samples.

The two results must have the same bytes, and the card's peak must be within the budget.
"""

import argparse
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

import nearjoin as nj
from bench.jobs.arguments import Parser, add_count, add_rows, add_scale
from bench.timing.clock import repeated, timed
from bench.timing.stats import brief, stages
from bench.workloads import arrays

_MB = 1_000_000


class Row(NamedTuple):
    """`eps` is that at full size. A row of 500 million is timed once, without a warm-up."""

    join: Callable[..., Any]
    rows: int | None
    budget: int
    fields: tuple[str, ...]
    eps: float | None = None


ROWS = {
    "graph": Row(partial(nj.range_graph, distances=False), 10**7, 200 * _MB, ("offsets", "indices"), 0.01),
    "knn": Row(partial(nj.knn_join, k=10, metric="cosine"), None, 300 * _MB, ("indices", "distances")),
    "count": Row(nj.range_count, 5 * 10**8, 2000 * _MB, ("real",), 0.00135),
    "dbscan": Row(partial(nj.dbscan, min_samples=5), 5 * 10**8, 2000 * _MB, ("labels", "core"), 0.00135),
}


@cache
def _points(source: str) -> arrays.Points:
    points: arrays.Points = np.load(source) if source.endswith(".npy") else arrays.generate(source)
    return points


def _measure(name: str, arguments: argparse.Namespace) -> bool:
    row, scale = ROWS[name], arguments.scale
    points = _points(f"unif3d{round(row.rows * scale)}" if row.rows else arguments.embeddings)
    budget = max(round(row.budget * scale), 8 * _MB)
    asked = {"device": "gpu"} | ({"eps": row.eps / scale ** (1 / 3)} if row.eps else {})

    def time(**options: Any) -> tuple[float, Any]:
        call = partial(row.join, points, **asked, **options)
        return timed(call) if len(points) > 10**8 else repeated(call, arguments.runs)[1:]

    (free, expected), (tight, found) = time(), time(gpu_memory=budget)
    held, blocks = (found.stats["counters"].get(counter, 0) for counter in ("card-bytes", "blocks"))
    is_right = held <= budget and all(
        np.array_equal(getattr(found, field), getattr(expected, field)) for field in row.fields
    )
    print(
        f"{name:7} {tight:.3f} s, {tight / free:.2f} times the {free:.3f} s with no budget",
        "right" if is_right else "WRONG",
        f"{held / _MB:.0f} of {budget / _MB:.0f} MB, {blocks} blocks",
        brief(found.stats),
        stages(found.stats),
        sep="  ",
    )
    return is_right


def add_arguments(parser: Parser) -> None:
    add_rows(parser, ROWS, "all")
    parser.add_argument(
        "--embeddings", default="embed384d1m", help="a .npy file or a workload (default: %(default)s)"
    )
    add_scale(parser)
    add_count(parser, "--runs", 3, "timed calls")


def run(arguments: argparse.Namespace) -> bool:
    passed = [_measure(name, arguments) for name in arguments.rows or ROWS]
    return all(passed)
