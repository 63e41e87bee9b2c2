"""Self-joins on a ring of MPI ranks on this machine: the time, and each rank's peak memory.

Each rank reads its share of a .npy file. The time is that of the slowest rank, reading included. "grew" is
the most that a rank's peak lies above what was resident before the join: Python, NumPy, MPI and a started
CUDA runtime. The whole result is checked against what is known of it, and sampled rows against brute force.
"""

import argparse
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import nearjoin as nj
import nearjoin.mpi
from bench.checking import cache
from bench.checking.oracle import Truth
from bench.jobs.arguments import Parser, add_cache, add_device, add_rows, positive
from bench.timing import memory, mpiexec
from bench.workloads.rows import ROWS, Digest, Row

_MB = 1_000_000
_ROW = "embed384d50k"


class Report(NamedTuple):
    """What one rank did.

    Attributes:
        last: For kNN, the sum of the distances of the last neighbours.
        lists: The neighbours that it found of the sampled rows.
    """

    seconds: float
    before: int
    peak: int
    device: str
    pairs: int
    last: float
    lists: dict[int, list[int]]


def _join(row: Row, points: Any, options: nj.Options) -> Any:
    if row.k:
        return nearjoin.mpi.knn_join(points, k=row.k, **options)
    if row.job == "count":
        return nearjoin.mpi.range_count(points, eps=row.eps, **options)
    return nearjoin.mpi.range_join(points, eps=row.eps, distances=False, **options)


def rank_main(folder: Path) -> None:
    from mpi4py.MPI import COMM_WORLD as world

    row, options, sampled = pickle.loads((folder / "task").read_bytes())
    # This starts the devices and compiles their kernels.
    _join(row, np.load(folder / "points.npy", mmap_mode="r")[:1000].copy(), options)
    memory.reset_peak()
    before = memory.resident() or 0
    world.Barrier()
    start = time.perf_counter()
    found = _join(row, folder / "points.npy", options)
    seconds, peak = time.perf_counter() - start, memory.peak() or 0

    pairs, last, lists = found.stats["pairs"], 0.0, {}
    if row.k:
        last = float(found.distances[:, -1].sum())
        lists = {at: found.indices[at - found.rows.start].tolist() for at in sampled if at in found.rows}
    elif row.job == "count":
        pairs *= world.rank == 0
    else:
        lists = {at: [*found.left[found.right == at], *found.right[found.left == at]] for at in sampled}
    reports = world.gather(Report(seconds, before, peak, found.stats["device"], pairs, last, lists))
    if world.rank == 0:
        (folder / "reports").write_bytes(pickle.dumps(reports))


def is_right(row: Row, rows: int, truth: Truth, reports: list[Report]) -> bool:
    digest = Digest(sum(each.pairs for each in reports), sum(each.last for each in reports) / rows)
    return (row.expected is None or row.expected.accepts(digest, rows)) and all(
        [other for each in reports for other in each.lists.get(at, [])] == near.tolist()
        for at, near in truth.items()
    )


def _measure(row: Row, folder: Path, arguments: argparse.Namespace) -> bool:
    points = cache.points(row.workload, arguments.cache)
    truth = {} if row.job == "count" else cache.truth(row, points, arguments.cache)
    options = {"metric": row.metric, "device": arguments.device, "threads": arguments.threads}
    np.save(folder / "points.npy", points)
    (folder / "task").write_bytes(pickle.dumps((row, options, list(truth))))
    print(f"{row.name}: {points.nbytes / _MB:.0f} MB of input")
    code = (
        f"import sys; sys.path.insert(0, {str(Path(__file__).parents[2])!r}); "
        f"from bench.jobs import ring; ring.rank_main(ring.Path({str(folder)!r}))"
    )
    verdicts = []
    for ranks in arguments.ranks:
        try:
            mpiexec.run(ranks, ["-m", "mpi4py", "-c", code], arguments.limit).check_returncode()
        except subprocess.SubprocessError as error:
            print(f"{ranks:4} ranks  FAILED  {getattr(error, 'stderr', None) or error}")
            return False
        reports = pickle.loads((folder / "reports").read_bytes())
        verdicts.append(is_right(row, len(points), truth, reports))
        print(
            f"{ranks:4} ranks  {'ok' if verdicts[-1] else 'WRONG':5}"
            f"  {'+'.join(sorted({each.device for each in reports}))}"
            f"  {max(each.seconds for each in reports):7.2f} s"
            f"  grew {max(each.peak - each.before for each in reports) / _MB:5.0f} MB"
            f"  peaks {' '.join(f'{each.peak / _MB:.0f}' for each in reports)} MB"
        )
    return all(verdicts)


def add_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add_rows(parser, ROWS, _ROW)
    add("--ranks", nargs="+", type=positive, default=[1, 2, 4, 8], metavar="P")
    add_device(parser, "cpu")
    add("--threads", type=positive, help="of each rank; default: its share of the cores")
    add("--limit", type=float, default=600, metavar="SECONDS", help="give up on a run after this long")
    add_cache(parser)


def run(arguments: argparse.Namespace) -> bool:
    if mpiexec.find() is None:
        sys.exit("error: mpiexec was not found; pip install mpi4py mpich")
    with tempfile.TemporaryDirectory() as folder:
        verdicts = [_measure(ROWS[name], Path(folder), arguments) for name in arguments.rows or [_ROW]]
    return all(verdicts)
