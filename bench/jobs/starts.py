"""What a single join costs with all its start-up, as a Markdown table.

The first call in a fresh Python process is timed with an empty kernel cache, and again with the cache that
this left. The command is timed as a whole process, with that cache, from a .npy file in the system's cache to
a file of pairs with their distances.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import nearjoin as nj
from bench.checking import cache
from bench.jobs.arguments import Parser, add_cache, add_rows
from bench.timing import report
from bench.timing.measure import Measurement, Pace, measure_nearjoin
from bench.timing.workers import TaskFailed, run_apart
from bench.workloads.rows import DEFAULT, ROWS, Row

_ROWS = {
    "cpu": ["unif3d1m", "embed384d50k", "unif3d1m-k16"],
    "gpu": ["unif3d1m-k16", "expo16d2m-0.03", "embed384d1m"],
}


def _first_call(row: Row, options: nj.Options, kernels: Path, folder: Path) -> Measurement:
    os.environ["NEARJOIN_CACHE"] = str(kernels)
    return measure_nearjoin(row, DEFAULT, options, Pace(1, warm_up=False), folder)


def _command(row: Row, device: str, kernels: Path, folder: Path, output: Path) -> float:
    job = ["knn", "-k", str(row.k)] if row.k else ["range", "--eps", str(row.eps)]
    command = [sys.executable, "-m", "nearjoin", *job, str(cache.points_path(row.workload, folder))]
    command += ["--metric", row.metric, "--device", device, "--quiet", "-o", str(output)]
    # It may need a kernel that the call did not, and then runs again.
    for _ in range(2):
        output.unlink(missing_ok=True)
        compiled, start = set(kernels.rglob("*")), time.perf_counter()
        subprocess.run(command, env={**os.environ, "NEARJOIN_CACHE": str(kernels)}, check=True)
        seconds = time.perf_counter() - start
        if compiled == set(kernels.rglob("*")):
            break
    return seconds


def _is_right(output: Path, row: Row, pairs: int | None, folder: Path) -> bool:
    if output.suffix == ".npy":
        table = np.load(output, mmap_mode="r")
    else:
        import pyarrow.parquet

        table = pyarrow.parquet.read_table(output, columns=["left", "right"])
    left, right = np.ascontiguousarray(table["left"]), np.asarray(table["right"])
    truth = cache.truth(row, np.load(cache.points_path(row.workload, folder), mmap_mode="r"), folder)
    return len(left) == pairs and all(
        np.array_equal(
            right[slice(*np.searchsorted(left, [own, own + 1]))], near if row.k else near[near > own]
        )
        for own, near in truth.items()
    )


def _cells(row: Row, arguments: argparse.Namespace, scratch: Path, folder: Path) -> list[str]:
    kernels, cells = scratch / f"kernels-{row.name}", []
    for _ in "cold", "warm":
        run = run_apart(partial(_first_call, row, {"device": arguments.device}, kernels, folder))
        cells.append(f"FAILED: {run.fault}" if run.fault else report.duration(run.seconds))
    for output in scratch / "pairs.npy", scratch / "pairs.parquet":
        seconds = _command(row, arguments.device, kernels, folder, output)
        figures = f"{report.duration(seconds)}, {output.stat().st_size / 1e6:,.0f} MB"
        cells.append(figures if _is_right(output, row, run.pairs, folder) else "FAILED: other pairs")
        output.unlink()
    return cells


def add_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add_rows(parser, ROWS, str(_ROWS))
    add("--device", choices=["cpu", "gpu"], default="cpu", help="default: %(default)s")
    add_cache(parser)


def run(arguments: argparse.Namespace) -> bool:
    rows, right = [ROWS[name] for name in arguments.rows or _ROWS[arguments.device]], True
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.cache or Path(scratch)
        cache.fill(rows, folder)
        calls = "First call, cold cache", "Warm cache"
        print(report.markdown_head("Row", *calls, "Command to .npy", "To Parquet"))
        for row in rows:
            try:
                cells = _cells(row, arguments, Path(scratch), folder)
            except (TaskFailed, subprocess.CalledProcessError) as failure:
                cells = [f"FAILED: {failure}"]
            right &= not any(cell.startswith("FAILED") for cell in cells)
            print(report.markdown_line(f"`{row.name}`", *cells))
    return right
