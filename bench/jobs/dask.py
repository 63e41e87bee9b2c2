"""Two single-thread Dask workers against one, on a self-join whose time goes into computing distances.

The cluster is on loopback, and is started and warmed before the clock runs. A time is that of the whole call,
from a file to a folder of parts.
"""

import argparse
import tempfile
import time
from pathlib import Path

import distributed
import numpy as np
import pyarrow.parquet as pq

import nearjoin as nj
import nearjoin.dask
from bench.jobs.arguments import Parser

_COLUMNS = 32
_EPS = 1.2
_TARGET = 1.7


def _measure(workers: int, folder: Path, repeats: int, expected: nj.Pairs) -> tuple[float, bool]:
    """The least time, and whether every answer was right."""
    cluster = distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=folder,
    )
    times, right = [], True
    with cluster, distributed.Client(cluster):
        nearjoin.dask.range_join(
            folder / "warm.npy", eps=_EPS, output=folder / f"warm-{workers}", parts=8, device="cpu"
        )
        for repeat in range(repeats):
            output, start = folder / f"pairs-{workers}-{repeat}", time.perf_counter()
            result = nearjoin.dask.range_join(folder / "points.npy", eps=_EPS, output=output, device="cpu")
            times.append(time.perf_counter() - start)
            found = pq.read_table(output)
            right &= all(
                np.array_equal(found[name], getattr(expected, name)) for name in ("left", "right", "distance")
            )
    each = ", ".join(f"{seconds:.2f}" for seconds in times)
    verdict = "" if right else ", WRONG"
    print(f"{workers} worker(s): {each} s, {result.rows:,} pairs in {result.parts_done} parts{verdict}")
    return min(times), right


def add_arguments(parser: Parser) -> None:
    parser.add_argument("--rows", type=int, default=200_000, help=f"of {_COLUMNS} uniform columns")
    parser.add_argument("--repeats", type=int, default=3)


def run(arguments: argparse.Namespace) -> bool:

    points = np.random.default_rng(0).random((arguments.rows, _COLUMNS), dtype=np.float32)
    start = time.perf_counter()
    expected = nj.range_join(points, eps=_EPS, device="cpu", threads=1)
    print(f"one thread without Dask: {time.perf_counter() - start:.2f} s, {len(expected):,} pairs")
    with tempfile.TemporaryDirectory() as name:
        np.save(Path(name, "points.npy"), points)
        np.save(Path(name, "warm.npy"), points[:8000])
        (one, first), (two, second) = (_measure(n, Path(name), arguments.repeats, expected) for n in (1, 2))
    print(f"two workers are {one / two:.2f}x as fast as one; the target is {_TARGET}x")
    return first and second
