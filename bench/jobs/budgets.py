"""Results and inputs that are far larger than the memory allowed. Every answer is checked.

  stream-64M, stream-1G  Pairs of integers on a line, 100 times the budget in all, through range_batches.
                         Their number and sums are known in closed form. At 1 GB they are more than 2^32.
  long-input             Range and kNN on more than 2^31 values, with pairs planted near their end.
  small-card             embed384d1m with a tenth of its size on the GPU, beside the unconstrained time.

Each case has its own process. The streams run at the same time, so their seconds are no measure of speed.
"grew" leaves out what was resident before the join: Python, NumPy and a started CUDA runtime.
"""

import argparse
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

import nearjoin as nj
from bench.jobs.arguments import Parser, add_cache, add_seconds, add_variants
from bench.timing import memory
from bench.timing.measure import Pace, measure_nearjoin
from bench.timing.workers import TaskFailed, run_apart
from bench.workloads.rows import DEFAULT, ROWS, Row

Device = Literal["cpu", "gpu"]
Verdict = tuple[bool, str]
"""Whether the answer was right, and the figures."""

_MB = 1_000_000
_SLACK = 64 * _MB
_PAIR_BYTES = 16
_STREAMS = {"stream-64M": 64 * _MB, "stream-1G": 1000 * _MB}
_CASES = [*_STREAMS, "long-input", "small-card"]


def _stream(device: Device, budget: int, result_bytes: int) -> Verdict:
    eps = 2000
    rows = result_bytes // _PAIR_BYTES // eps + eps
    line = np.arange(rows, dtype=np.float32)
    nj.range_count(line[:10_000], eps=eps, device=device, memory=budget)
    before = memory.resident() or 0

    start = time.perf_counter()
    count = lefts = rights = distances = 0
    last, ordered = (0, 0), True
    for pairs in nj.range_batches(line, eps=eps, device=device, memory=budget):
        assert pairs.distance is not None
        count += len(pairs)
        # Sums that wrap are several times as fast.
        lefts += int(pairs.left.sum(dtype=np.int32))
        rights += int(pairs.right.sum(dtype=np.int32))
        distances += int(pairs.distance.sum())
        ordered &= last < (int(pairs.left[0]), int(pairs.right[0]))
        last = int(pairs.left[-1]), int(pairs.right[-1])
    seconds, peak = time.perf_counter() - start, memory.peak() or 0

    # At each distance d there are rows - d pairs, whose left rows count up from 0.
    each = {distance: rows - distance for distance in range(1, eps + 1)}
    true_lefts = sum(n * (n - 1) // 2 for n in each.values())
    true_distances = sum(distance * n for distance, n in each.items())
    right = ordered and (count, distances) == (sum(each.values()), true_distances)
    right &= (lefts - true_lefts) % 2**32 == (rights - true_lefts - true_distances) % 2**32 == 0
    met = "within" if peak - before <= budget + _SLACK else "OVER"
    return right, (
        f"{count:,} pairs, {count * _PAIR_BYTES / budget:.0f} times the budget, {seconds:.1f} s; "
        f"peak {peak / _MB:.0f} MB, grew {(peak - before) / _MB:.0f} MB: {met} {(budget + _SLACK) // _MB} MB"
    )


def _long_input(devices: list[Device], values: int) -> Verdict:
    """Rows lie 4 apart on a line. Each of the last few is a copy of an earlier one but for its last value."""
    columns, planted = 256, 100
    rows = values // columns + 2 * planted
    points = np.zeros((rows, columns), np.float32)

    def fill(part: slice) -> None:
        points[part, 0] = 4 * np.arange(*part.indices(rows))

    with ThreadPoolExecutor() as pool:
        list(pool.map(fill, (slice(start, start + 65_536) for start in range(0, rows, 65_536))))
    copies = np.arange(rows - planted, rows)
    originals = np.linspace(0, copies[0] - 1, planted).astype(np.int64)
    gaps = np.arange(1, planted + 1) / 128
    points[copies, 0], points[copies, -1] = points[originals, 0], gaps

    right, times = True, []
    for device in devices:
        pairs = nj.range_join(points, eps=1, device=device)
        right &= np.array_equal([pairs.left, pairs.right], [originals, copies])
        right &= np.array_equal(np.asarray(pairs.distance), gaps)
        nearest = nj.knn_join(points[originals], points, k=2, device=device)
        right &= np.array_equal(nearest.indices.T, [originals, copies])
        right &= np.array_equal(nearest.distances.T, [0 * gaps, gaps])
        times.append(f"{device}: range {pairs.stats['seconds']:.1f} s, kNN {nearest.stats['seconds']:.1f} s")
    return right, f"{points.size:,} values; {'; '.join(times)}"


def _small_card(row: Row, budget: int, variants: list[dict[str, str]], folder: Path | None) -> Verdict:
    free = measure_nearjoin(row, DEFAULT, {"device": "gpu"}, Pace(1), folder)
    faults: list[object] = [free.fault]
    lines = [f"{row.name} unconstrained {free.seconds:.3f} s"]
    for tune in variants:
        label = ",".join(map("=".join, tune.items())) or DEFAULT
        tight = measure_nearjoin(
            row, label, {"device": "gpu", "gpu_memory": budget, "tune": tune}, Pace(1), folder
        )
        assert tight.stats
        assert tight.seconds
        assert free.seconds
        held, blocks = (tight.stats["counters"].get(name, 0) for name in ("card-bytes", "blocks"))
        faults += [
            tight.fault,
            tight.pairs != free.pairs and "another count",
            held > budget and "over budget",
        ]
        stages = ", ".join(f"{name} {seconds:.2f}" for name, seconds in tight.stats["stages"].items())
        lines.append(
            f"{label}: {tight.seconds:.3f} s, {tight.seconds / free.seconds:.2f}x; {held / _MB:.0f} of "
            f"{budget / _MB:.0f} MB, {blocks} blocks; {stages}"
        )
    return not any(faults), "\n    ".join([*lines, *map(str, filter(None, faults))])


def _run(label: str, task: Callable[[], Verdict], limit: float) -> bool:
    try:
        right, figures = run_apart(task, limit)
    except TaskFailed as failure:
        right, figures = False, str(failure)
    print(f"{label:15} {'ok' if right else 'FAILED':6} {figures}\n", end="")
    return bool(right)


def add_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help="default: all that this machine can run")
    add("--device", choices=["cpu", "gpu"], help="default: each")
    add("--smoke", action="store_true", help="shrink every case, to test the benchmark itself")
    add_variants(parser, "hints for small-card")
    add_seconds(parser, "--limit", 600, "give up on a case after this long")
    add_cache(parser)


def run(arguments: argparse.Namespace) -> bool:
    if unknown := set(arguments.cases) - set(_CASES):
        sys.exit(f"error: there is no case {min(unknown)}; choose from {', '.join(_CASES)}")
    each: list[Device] = ["cpu", "gpu"] if nj.devices().has_gpu else ["cpu"]
    devices = [arguments.device] if arguments.device else each
    cases = arguments.cases or _CASES[: None if "gpu" in devices else -1]
    check = partial(_run, limit=arguments.limit)

    streams = {
        f"{case} {device}": partial(_stream, device, budget, 64 * _MB if arguments.smoke else 100 * budget)
        for case, budget in _STREAMS.items()
        for device in devices
        if case in cases
    }
    with ThreadPoolExecutor(4) as pool:
        right = list(pool.map(check, streams, streams.values()))
    if "long-input" in cases:
        right.append(check("long-input", partial(_long_input, devices, 2**20 if arguments.smoke else 2**31)))
    if "small-card" in cases:
        row, budget = (
            (ROWS["tiny-cosine"], 8 * _MB) if arguments.smoke else (ROWS["embed384d1m"], 384 * 4 * _MB // 10)
        )
        right.append(
            check("small-card", partial(_small_card, row, budget, arguments.variant or [{}], arguments.cache))
        )
    return all(right)
