"""Times DBSCAN and deduplication, checks their answers, and shows their peak memory beside its limit.

Each time is the median of three calls after a warm-up, from an array in memory to the whole result. Rows come
in twos, the second with ten times the points; those on `expo2d` have 94 million and 9.4 billion pairs.
"""

import argparse
import importlib
import importlib.util
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import nearjoin as nj
from bench.checking import answers, oracle
from bench.jobs.arguments import Parser, add_count, add_device, add_rows
from bench.timing import memory
from bench.timing.clock import repeated
from bench.timing.workers import run_apart
from bench.workloads import arrays
from bench.workloads.rows import Metric


class Row(NamedTuple):
    workload: str
    eps: float
    min_samples: int | None = None
    """``None`` for deduplication."""
    metric: Metric = "euclidean"
    clusters: int | None = None
    gpu_target: float | None = None
    """Seconds on an H100."""
    peer_target: float | None = None
    """How many times as fast as the `dbscan` package the CPU must be."""


ROWS = {
    "dbscan-unif3d1m": Row("unif3d1m", 0.01, 5, clusters=13_868, peer_target=3),
    "dbscan-unif3d10m": Row("unif3d10m", 0.005, 5, gpu_target=0.15),
    "dbscan-expo2d200k": Row("expo2d200k", 0.002, 5),
    "dbscan-expo2d2m": Row("expo2d2m", 0.002, 5),
    "dedup-unif3d1m": Row("unif3d1m", 0.01),
    "dedup-unif3d10m": Row("unif3d10m", 0.005),
    "dedup-expo2d200k": Row("expo2d200k", 0.002),
    "dedup-expo2d2m": Row("expo2d2m", 0.002),
    "dedup-embed384d100k": Row("embed384d100k", 0.1, metric="cosine"),
    "dedup-embed384d1m": Row("embed384d1m", 0.1, metric="cosine", gpu_target=1.2),
}
SMOKE = {"tiny-dbscan": Row("unif3d5k", 0.06, 5), "tiny-dedup": Row("embed32d2k", 0.1, metric="cosine")}


def _call(row: Row, points: arrays.Points, device: Any) -> nj.Clusters | nj.Verdicts:
    if row.min_samples is None:
        return nj.dedup(points, eps=row.eps, metric=row.metric, device=device)
    return nj.dbscan(points, eps=row.eps, min_samples=row.min_samples, metric=row.metric, device=device)


def _arrays(result: nj.Clusters | nj.Verdicts) -> list[Any]:
    if isinstance(result, nj.Clusters):
        return [result.labels, result.core]
    return [result.keep, result.duplicate_of]


def _fault(row: Row, points: arrays.Points, result: nj.Clusters | nj.Verdicts) -> str | None:
    truth = oracle.sampled_neighbours(points, row.eps, row.metric)
    if not (
        answers.from_clusters(result, row.min_samples or 0).agrees(truth)
        if isinstance(result, nj.Clusters)
        else answers.from_verdicts(result).agrees(truth)
    ):
        return "sampled rows differ from brute force"
    if isinstance(result, nj.Clusters):
        if row.clusters not in (None, result.count):
            return f"expected {row.clusters:,} clusters"
        if result.stats["device"] != "cpu":
            on_cpu = _call(row, points, "cpu")
            if not all(map(np.array_equal, _arrays(result), _arrays(on_cpu))):
                return "it differs from the CPU's answer"
    return None


def against_peer(
    points: arrays.Points, eps: float, min_samples: int, seconds: float, target: float, runs: int
) -> str:
    """The `dbscan` package's time, beside our `seconds`."""
    if importlib.util.find_spec("dbscan") is None:
        return "the dbscan package is not installed"
    peer, wide = importlib.import_module("dbscan").DBSCAN, points.astype(np.float64)
    _, theirs, (labels, _) = repeated(lambda: peer(wide, eps=eps, min_samples=min_samples), runs)
    return (
        f"the dbscan package: {theirs:.3f} s, {labels.max() + 1:,} clusters; "
        f"{theirs / seconds:.1f} times as long, target {target}"
    )


def measure(name: str, device: str, runs: int) -> bool:
    """Prints one row's figures. Returns whether its answer was right."""
    row = (ROWS | SMOKE)[name]
    points = arrays.generate(row.workload)
    before = memory.resident() if memory.reset_peak() else None
    first, seconds, result = repeated(lambda: _call(row, points, device), runs)
    peak, stats, fault = memory.peak(), result.stats, _fault(row, points, result)

    on_cpu = stats["device"] == "cpu"
    size = f"{result.count:,} clusters" if isinstance(result, nj.Clusters) else f"{result.keep.sum():,} kept"
    target = "" if on_cpu or row.gpu_target is None else f", target {row.gpu_target} s"
    lines = [
        f"{name} on {stats['device']}: {seconds:.3f} s{target} (first call {first:.3f} s), {size}, "
        + ("ok" if fault is None else f"WRONG: {fault}"),
        "stages: " + ", ".join(f"{stage} {time:.3f}" for stage, time in stats["stages"].items()),
        "plan: " + ", ".join(f"{key}={value}" for key, value in (stats["plan"] | stats["counters"]).items()),
    ]
    if before is not None and peak is not None:
        used = points.nbytes + peak - before
        limit = memory.limit(points.nbytes, len(points), sum(array.nbytes for array in _arrays(result)))
        verdict = "" if used <= limit else ", ABOVE it"
        lines.append(
            f"peak memory with the input: {used / 1e6:,.0f} MB, limit {limit / 1e6:,.0f} MB{verdict}"
        )
    if on_cpu and row.peer_target is not None:
        lines.append(against_peer(points, row.eps, row.min_samples or 0, seconds, row.peer_target, runs))
    print("\n  ".join(lines), flush=True)
    return fault is None


def add_arguments(parser: Parser) -> None:
    add_rows(parser, ROWS | SMOKE, " ".join(ROWS))
    add_device(parser)
    add_count(parser, "--runs", 3, "timed calls")


def run(arguments: argparse.Namespace) -> bool:
    tasks = {
        name: partial(measure, name, arguments.device, arguments.runs) for name in arguments.rows or ROWS
    }
    # Memory that an earlier row left with the allocator would hide this one's peak.
    right = [task() if name in SMOKE else run_apart(task) for name, task in tasks.items()]
    return all(right)
