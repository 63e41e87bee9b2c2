"""Peak memory and time at two sizes, as a Markdown table. Each measurement has a fresh process.

The rows are uniform, with about 40 neighbours each at either size. The limit on memory is that of
`python -m bench`. Under a budget it is the input, the budget and 64 MB, with the CUDA runtime left out. A
graph and the nearest rows may take 1.3 times as long for each row; the other jobs are timed only once.
"""

import argparse
import math
from functools import partial
from pathlib import Path

import nearjoin as nj
from bench.checking import cache
from bench.jobs.arguments import Parser, add_cache, add_count, positive
from bench.timing import report
from bench.timing.measure import Measurement, Pace, attempt, measure_nearjoin
from bench.timing.workers import run_apart
from bench.workloads import arrays
from bench.workloads.rows import Row

_NEIGHBOURS = 40
_K = 16
_TARGET = 1.3
_SLACK = 64_000_000
_TIMED = [("graph", 2), ("graph", 3), ("knn", 2), ("knn", 3)]
_CASES = [*_TIMED, ("count", 3), ("dbscan", 3), ("stream", 3), ("budget", 3)]


def _row(job: str, columns: int, rows: int) -> Row:
    workload = arrays.named("unif", columns, rows)
    if job == "knn":
        return Row(workload, workload, job, math.inf, None, k=_K)
    ball = math.pi ** (columns / 2) / math.gamma(columns / 2 + 1)
    eps = (_NEIGHBOURS / rows / ball) ** (1 / columns)
    return Row(workload, workload, "stream" if job == "budget" else job, eps, None)


def _under_budget(row: Row, label: str, options: nj.Options, pace: Pace, folder: Path | None) -> Measurement:
    nj.range_join(arrays.generate("unif3d1k"), eps=0.1, device=options["device"])
    run = measure_nearjoin(row, label, options, pace, folder)
    _, columns, rows, _ = arrays.parse(row.workload)
    run.limit_bytes = 4 * columns * rows + int(options["memory"] or 0) + _SLACK
    return run


def _measure(job: str, columns: int, rows: int, arguments: argparse.Namespace) -> Measurement:
    options = nj.Options(
        device=arguments.device, memory=arguments.budget * 10**6 if job == "budget" else None
    )
    # A first call on the GPU may hold the compiler's memory.
    pace = Pace(arguments.runs) if (job, columns) in _TIMED else Pace(1, warm_up=arguments.device == "gpu")
    measure = _under_budget if job == "budget" else measure_nearjoin
    task = partial(measure, _row(job, columns, rows), job, options, pace, arguments.cache)
    return attempt(job, partial(run_apart, task, arguments.limit))


def add_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add("--device", choices=["cpu", "gpu"], default="cpu", help="default: %(default)s")
    add("--rows", nargs=2, type=positive, default=[10**6, 10**7], metavar="N", help="default: %(default)s")
    add("--budget", type=positive, default=256, metavar="MB", help="of a stream (default: %(default)s)")
    add_count(parser, "--runs", 3, "timed calls")
    add("--limit", type=positive, metavar="SECONDS", help="give up on a measurement after this long")
    add_cache(parser)


def run(arguments: argparse.Namespace) -> bool:
    few, many = arguments.rows

    if arguments.cache:
        cache.fill([_row(*case, rows) for case in _TIMED for rows in (few, many)], arguments.cache)
    sizes = (f"{rows:,} rows{what}" for what in (": peak / limit, MB", "") for rows in (few, many))
    print(report.markdown_head("Job", "Columns", *sizes, "Growth", "Limit"))
    right, most = True, _TARGET * many / few
    for job, columns in _CASES:
        small, large = runs = [_measure(job, columns, rows, arguments) for rows in (few, many)]
        right &= not (small.fault or large.fault)
        growth = verdict = ""
        if small.seconds and large.seconds and not (small.fault or large.fault) and (job, columns) in _TIMED:
            ratio = large.seconds / small.seconds
            growth, verdict = f"{ratio:.1f}x", f"{most:g}x {'met' if ratio <= most else 'MISSED'}"
        name = f"stream in {arguments.budget} MB" if job == "budget" else job
        cells = name, str(columns), *map(report.memory, runs), *map(report.timing, runs), growth, verdict
        print(report.markdown_line(*cells))
    return right
