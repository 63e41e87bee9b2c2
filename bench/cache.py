"""A folder of generated workloads and of the oracle's answers, so that a run spends its time on the joins.

Files go by name alone: empty the folder after changing `workloads` or `oracle`.
"""

import multiprocessing
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from bench import oracle, workloads
from bench.oracle import Truth
from bench.rows import Row
from bench.workloads import Points

_VALUES_IN_A_BLOCK = 1 << 22


def points(workload: str, folder: Path | None) -> Points:
    """The workload in ordinary memory: read from the folder if it is there, and otherwise generated."""
    if folder is None or not _points_path(workload, folder).exists():
        return workloads.generate(workload)
    mapped = np.load(_points_path(workload, folder), mmap_mode="r")
    values = np.empty(mapped.shape, np.float32)
    step = max(1, _VALUES_IN_A_BLOCK // values.shape[1])

    def copy(start: int) -> None:
        values[start : start + step] = mapped[start : start + step]

    with ThreadPoolExecutor() as pool:
        list(pool.map(copy, range(0, len(values), step)))
    return values


def truth(row: Row, values: Points, folder: Path | None) -> Truth:
    if folder is not None and _truth_path(row, folder).exists():
        with np.load(_truth_path(row, folder)) as lists:
            return {int(sampled): lists[sampled] for sampled in lists}
    if row.k:
        return oracle.sampled_nearest(values, row.k, row.metric)
    return oracle.sampled_neighbours(values, row.eps, row.metric)


def fill(rows: Iterable[Row], folder: Path) -> None:
    """Adds whatever the rows need and the folder lacks, with a process for each workload."""
    folder.mkdir(parents=True, exist_ok=True)
    lacking: dict[str, list[Row]] = {}
    for row in rows:
        if not (_points_path(row.workload, folder).exists() and _truth_path(row, folder).exists()):
            lacking.setdefault(row.workload, []).append(row)
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        list(pool.map(_fill_workload, lacking.values(), [folder] * len(lacking)))


def _fill_workload(rows: list[Row], folder: Path) -> None:
    values, path = points(rows[0].workload, folder), _points_path(rows[0].workload, folder)

    def save_points() -> None:
        if not path.exists():
            with _whole_or_absent(path) as file:
                np.save(file, values)

    with ThreadPoolExecutor(1) as writer:
        saving = writer.submit(save_points)
        for row in rows:
            lists = {str(sampled): near for sampled, near in truth(row, values, folder).items()}
            with _whole_or_absent(_truth_path(row, folder)) as file:
                np.savez(file, **lists)  # type: ignore[arg-type]
        saving.result()


@contextmanager
def _whole_or_absent(path: Path) -> Iterator[BinaryIO]:
    partial = path.with_name(f"{path.name}.{multiprocessing.current_process().pid}.partial")
    with partial.open("wb") as file:
        yield file
    partial.replace(path)


def _points_path(workload: str, folder: Path) -> Path:
    return folder / f"{workload}.npy"


def _truth_path(row: Row, folder: Path) -> Path:
    return folder / f"{row.workload}-{row.metric}-{f'k{row.k}' if row.k else row.eps}.npz"
