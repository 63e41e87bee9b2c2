"""Times the command on a CSV file of three columns of floats, beside `polars.read_csv`.

The command joins the file with one of its own rows. Its time is that of the whole process, less the join's
`seconds` in the report. Each time is the best of several, with the file in the system's cache.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

import numpy as np

from bench.jobs.arguments import Parser, add_count, positive
from bench.timing.clock import timed

_TARGET = 1.5


def _time_command(command: str, folder: Path, rows: int) -> float:
    flags = ["--eps", "0", "--device", "cpu", "--quiet", "--stats", str(folder / "stats.json")]
    files = [str(folder / "points.csv"), str(folder / "last.csv")]
    start = time.perf_counter()
    done = subprocess.run([command, "range", *files, *flags], stdout=subprocess.PIPE, text=True, check=True)
    seconds = time.perf_counter() - start
    if done.stdout.splitlines()[1:] != [f"{rows - 1},0,0.0"]:
        sys.exit("WRONG: the command did not find just the last row")
    return seconds - float(json.loads((folder / "stats.json").read_text())["seconds"])


def add_arguments(parser: Parser) -> None:
    parser.add_argument("--command", default="nearjoin", help="default: the one on PATH")
    parser.add_argument("--rows", type=positive, default=10_000_000, help="default: %(default)s")
    add_count(parser, "--runs", 3, "timed calls")


def run(arguments: argparse.Namespace) -> bool:
    pl = import_module("polars")

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        points = pl.DataFrame(np.random.default_rng(0).random((arguments.rows, 3)), schema=["x", "y", "z"])
        points.write_csv(folder / "points.csv")
        points.tail(1).write_csv(folder / "last.csv")
        runs = [
            (
                _time_command(arguments.command, folder, arguments.rows),
                timed(lambda: pl.read_csv(folder / "points.csv"))[0],
            )
            for _ in range(arguments.runs)
        ]
        megabytes = (folder / "points.csv").stat().st_size / 1e6
    ours, theirs = (min(times) for times in zip(*runs, strict=True))
    print(f"{arguments.rows:,} rows, {megabytes:.0f} MB, {pl.thread_pool_size()} threads")
    print(f"nearjoin {ours:.3f} s, Polars {pl.__version__} {theirs:.3f} s")
    print(f"ratio {ours / theirs:.2f}; the target is at most {_TARGET}")
    return True
