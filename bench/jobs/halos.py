"""Times DBSCAN on clumps like those of cosmology, and on uniform rows, from the host and on the card.

On the card, the input is a CuPy or PyTorch tensor and the result stays there. Sampled rows' core flags and
labels are checked by brute force. Where the CPU clusters `halos2m`, so does the `dbscan` package.
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import nearjoin as nj
from bench.checking import answers, oracle
from bench.jobs.arguments import Parser, add_count, add_places, add_rows, add_scale, placed
from bench.jobs.groups import against_peer
from bench.timing.clock import repeated
from bench.timing.stats import brief, stages
from bench.workloads import arrays
from bench.workloads.shapes import halos
from nearjoin._gpu_array import on_host


class Row(NamedTuple):
    draw: Callable[[int], arrays.Points]
    rows: int
    eps: float
    min_samples: int
    peer_target: float | None = None
    """How many times as fast as the `dbscan` package the CPU must be."""


ROWS = {
    "halos2m": Row(halos, 2_000_000, 0.2 / 126, 5, peer_target=4),
    "unif3d10m": Row(lambda rows: arrays.generate(f"unif3d{rows}"), 10_000_000, 0.005, 5),
    "halos10m": Row(halos, 10_000_000, 0.2 / 215, 1),
    "halos37m": Row(halos, 37_000_000, 0.168 / 333, 5),
}


def _measure(name: str, arguments: argparse.Namespace) -> bool:
    row, passed = ROWS[name], True
    points, eps = row.draw(max(1, round(row.rows * arguments.scale))), row.eps / arguments.scale ** (1 / 3)
    truth = oracle.sampled_neighbours(points, eps)
    for place in arguments.places:
        source, options = placed(points, place, arguments)
        call = partial(nj.dbscan, source, eps=eps, min_samples=row.min_samples, **options)
        first, seconds, found = repeated(call, arguments.runs)
        is_right = answers.from_clusters(on_host(found), row.min_samples).agrees(truth)
        parts = [
            f"{name:9} {place} {seconds:8.4f} s  first {first:.3f} s  {found.count:,} clusters",
            "right" if is_right else "WRONG",
            brief(found.stats),
            stages(found.stats),
        ]
        if row.peer_target is not None and found.stats["device"] == "cpu":
            parts.append(against_peer(points, eps, row.min_samples, seconds, row.peer_target, arguments.runs))
        print("  ".join(parts), flush=True)
        passed &= is_right
    return passed


def add_arguments(parser: Parser) -> None:
    add_rows(parser, ROWS, "halos2m")
    add_places(parser)
    add_scale(parser)
    add_count(parser, "--runs", 3, "timed calls")


def run(arguments: argparse.Namespace) -> bool:
    passed = [_measure(name, arguments) for name in arguments.rows or ["halos2m"]]
    return all(passed)
