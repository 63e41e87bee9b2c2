"""A folder of generated workloads and of the oracle's answers, so that a run spends its time on the joins.

Files go by name alone: empty the folder after changing `arrays` or `oracle`.
"""

import math
import multiprocessing
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO
from unittest.mock import patch

import numpy as np

from bench.checking import oracle
from bench.checking.oracle import Truth
from bench.workloads import arrays
from bench.workloads.arrays import WIDE, Points
from bench.workloads.rows import Row

_FILLER = np.float64(1 + np.pi / 2**30)
"""A factor that leaves no value which a 32-bit float could hold."""
_VALUES_IN_A_BLOCK = 1 << 22


def points(workload: str, folder: Path | None) -> Points:
    """The workload in ordinary memory: read from the folder if it is there, and otherwise generated."""
    wide = workload.endswith(WIDE)
    if folder is not None and points_path(workload, folder).exists():
        source: Points = np.load(points_path(workload, folder), mmap_mode="r")
    else:
        source = arrays.generate(workload.removesuffix(WIDE))
        if not wide:
            return source
    values = np.empty(source.shape, np.float64 if wide else source.dtype)
    step = max(1, _VALUES_IN_A_BLOCK // values[0].size)

    def copy(start: int) -> None:
        values[start : start + step] = source[start : start + step]
        if wide:
            values[start : start + step] *= _FILLER

    with ThreadPoolExecutor() as pool:
        list(pool.map(copy, range(0, len(values), step)))
    return values


def truth(row: Row, values: Points, folder: Path | None) -> Truth:
    if folder is not None and _truth_path(row, folder).exists():
        with np.load(_truth_path(row, folder)) as lists:
            return {int(sampled): lists[sampled] for sampled in lists}
    left, right = row.sides(values)
    if row.k:
        return oracle.sampled_nearest(left, row.k, row.metric, right)
    return oracle.sampled_neighbours(left, row.eps, row.metric, right)


def fill(rows: Iterable[Row], folder: Path, also: Callable[[Row, Points], None] | None = None) -> None:
    """Adds whatever the rows need and the folder lacks, with a process for each workload.

    That process calls `also` for each of the rows.
    """
    folder.mkdir(parents=True, exist_ok=True)
    lacking: dict[str, list[Row]] = {}
    for row in rows:
        if not (points_path(row.workload, folder).exists() and _truth_path(row, folder).exists()):
            lacking.setdefault(row.workload.removesuffix(WIDE), []).append(row)
    # The oracle has its own threads, which would queue for those of BLAS.
    with (
        patch.dict(os.environ, OPENBLAS_NUM_THREADS="1"),
        ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool,
    ):
        names = sorted(lacking, key=_size, reverse=True)
        list(pool.map(partial(_fill_workload, folder, also), names, map(lacking.get, names)))


def _size(workload: str) -> int:
    return 0 if workload.endswith(arrays.SUFFIXES) else math.prod(arrays.parse(workload)[1:3])


def _fill_workload(
    folder: Path, also: Callable[[Row, Points], None] | None, workload: str, rows: list[Row]
) -> None:
    narrow, path = points(workload, folder), points_path(workload, folder)

    def save_points() -> None:
        if not path.exists():
            with _whole_or_absent(path) as file:
                np.save(file, narrow)

    with ThreadPoolExecutor(2) as helpers:
        pending = [helpers.submit(save_points)]
        for row in sorted(rows, key=lambda row: row.workload):
            if row.workload != workload:
                pending[0].result()
            values = narrow if row.workload == workload else points(row.workload, folder)
            if also:
                pending.append(helpers.submit(also, row, values))
            lists = {str(sampled): near for sampled, near in truth(row, values, folder).items()}
            with _whole_or_absent(_truth_path(row, folder)) as file:
                np.savez(file, **lists)  # type: ignore[arg-type]
        for task in pending:
            task.result()


@contextmanager
def _whole_or_absent(path: Path) -> Iterator[BinaryIO]:
    draft = path.with_name(f"{path.name}.{os.getpid()}.partial")
    with draft.open("wb") as file:
        yield file
    draft.replace(path)


def points_path(workload: str, folder: Path) -> Path:
    return folder / f"{workload.removesuffix(WIDE)}.npy"


def _truth_path(row: Row, folder: Path) -> Path:
    return (
        folder / f"{row.workload}-{row.metric}-{f'k{row.k}' if row.k else row.eps}{'-two' * row.two_sets}.npz"
    )
