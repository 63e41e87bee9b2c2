"""Rows cut by place into cells, so that a task meets only the few rows that lie near its own.

The engine splits a sample into *leaves*. One pass deals the rows to those, and another gives each leaf a file
of its rows and one of their numbers, which ascend. A *cell* is a leaf, or a run of a large one.
"""

import itertools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nearjoin import _native
from nearjoin._part import Job, Part
from nearjoin.dask._cluster import Cluster, Share
from nearjoin.dask._folder import Scratch
from nearjoin.dask._passes import Passes
from nearjoin.dask._points import Points, around, box_of, in_reach
from nearjoin.dask._shuffle import deal, dealt

# With fewer right rows, indexing all of them for each part costs less than the passes do.
_FEWEST_ROWS = 1 << 20
# Cells must leave a task so many times fewer right rows than runs do.
_LEAST_GAIN = 4
_MOST_LEAVES = 1024
# Each part opens a file of every cell, and there are no fewer cells than parts.
_MOST_PARTS = 4096
_SAMPLED_FOR_LEAF = 128
_PROBES = 16


class _Cell(NamedTuple):
    leaf: int
    start: int
    stop: int


@dataclass(frozen=True)
class Cells:
    """Those of one side, each with a box. None is empty."""

    passes: Passes
    side: str
    cells: list[_Cell]
    boxes: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.cells)

    def read(self, cell: int) -> tuple[NDArray[Any], NDArray[np.int64]]:
        """Its rows and their numbers, mapped."""
        leaf, start, stop = self.cells[cell]
        points, numbers = (self.passes.load(name)[start:stop] for name in _names(self.side, leaf))
        return points, numbers


def _names(side: str, leaf: int) -> tuple[str, str]:
    return f"{side}-{leaf}.npy", f"{side}-numbers-{leaf}.npy"


def place(
    cluster: Cluster, job: Job, sides: list[Points], parts: int, due: int, passes: Passes
) -> list[Cells] | None:
    """The cells of one side or two, unless runs of rows would be as quick for the parts that are `due`."""
    names = ["left", "right"][: len(sides)]
    if not passes.has(f"{names[-1]}-cells.npy"):
        if len(sides[-1]) < _FEWEST_ROWS or due < 2 * _LEAST_GAIN or not all(map(_is_narrow, sides)):
            return None
        if parts > _MOST_PARTS or not passes.scratch.is_shared(cluster.client):
            return None
        leaves = min(1 << math.ceil(math.log2(1.25 * parts)), _MOST_LEAVES)
        samples = [_sample(cluster, side, leaves, passes.scratch) for side in sides]
        if not cluster.map(_is_worth, [due / parts], job, sides, samples, parts, leaves)[0]:
            return None
        passes.create()
        for name, side in zip(names, sides, strict=True):
            written = cluster.map(_deal, side.pieces(), side, samples[0], leaves, passes.scratch)
            paths, most = list(itertools.chain(*written)), -(-len(side) // parts)
            found = list(
                itertools.chain(*cluster.map(_gather, range(leaves), side, name, paths, most, passes))
            )
            passes.save(f"{name}-boxes.npy", np.array([box for _, box in found]))
            passes.save(f"{name}-cells.npy", np.array([cell for cell, _ in found]))
    return [
        Cells(
            passes,
            name,
            list(map(_Cell._make, passes.load(f"{name}-cells.npy").tolist())),
            np.array(passes.load(f"{name}-boxes.npy")),
        )
        for name in names
    ]


def _is_narrow(side: Points) -> bool:
    """Whether it has valid rows, and its boxes have all its columns."""
    return side.width is not None and side.skipped < len(side) and side.boxes.shape[1] >= side.width


def _sample(cluster: Cluster, side: Points, leaves: int, scratch: Scratch) -> list[str]:
    """The files of a sample."""
    return cluster.map(_draw, side.pieces(), side, leaves * _SAMPLED_FOR_LEAF / len(side), scratch)


def _draw(side: Points, chance: float, scratch: Scratch, rows: range, share: Share) -> str:
    random = np.random.default_rng(rows.start)
    drawn = [points[random.random(len(points)) < chance] for _, points in side.batches(rows, share)]
    with open(path := scratch.new_file(), "wb") as file:
        np.save(file, np.concatenate(drawn))
    return path


def _load(paths: list[str]) -> NDArray[Any]:
    return np.concatenate([np.load(path) for path in paths])


def _is_worth(
    job: Job, sides: list[Points], samples: list[list[str]], parts: int, leaves: int, due: float, share: Share
) -> bool:
    """Compares the share of the right rows that some leaves reach with that of some runs."""
    settings = share.settings._replace(device="cpu", skip_invalid=True)
    left, right, reach = _load(samples[0]), _load(samples[-1]), job.radius
    if not len(left) or not len(right):
        return False
    if job.k is not None:
        k = min(math.ceil(job.k * len(right) / len(sides[-1])) + 1, len(right))
        search = Part(Job(reach, k, False, True, False, "inner", False, settings), left[::_PROBES], 0)
        search.add(right, 0)
        reach = min(reach, float(np.median(search.table(len(right))[1][:, -1])))

    def reached(points: NDArray[Any]) -> float:
        return len(in_reach(right, box_of(points, settings), reach, settings)) / len(right)

    own = _native.leaves_of(left, left, leaves, settings)
    by_place = np.mean([reached(left[own == leaf]) for leaf in own[:: -(-len(own) // _PROBES)]])
    by_runs = np.mean([reached(run) for run in np.array_split(left, parts)[:: -(-parts // _PROBES)]])
    return bool(_LEAST_GAIN * by_place < by_runs * due)


def _deal(
    side: Points, sample: list[str], leaves: int, scratch: Scratch, rows: range, share: Share
) -> list[str]:
    paths, splits = [], _load(sample)
    for first, points in side.batches(rows, share):
        values = pa.FixedSizeListArray.from_arrays(points.ravel(), points.shape[1])
        table = pa.table({"points": values, "numbers": np.arange(first, first + len(points))})
        paths.append(deal(table, _native.leaves_of(points, splits, leaves, share.settings), leaves, scratch))
    return paths


def _gather(
    side: Points, name: str, paths: list[str], most: int, passes: Passes, leaf: int, share: Share
) -> list[tuple[_Cell, NDArray[np.float64]]]:
    """Returns the leaf's cells, of at most so many rows, and their boxes."""
    rows, (of_points, of_numbers) = sum(len(dealt(path, leaf)) for path in paths), _names(name, leaf)
    if not rows:
        return []
    with passes.writing(of_points) as points, passes.writing(of_numbers) as numbers:
        for file, dtype, shape in (
            (points, side.dtype, (rows, side.width)),
            (numbers, np.dtype("i8"), (rows,)),
        ):
            header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
        for batch in (dealt(path, leaf) for path in paths):
            points.write(batch["points"].flatten().to_numpy().data)
            numbers.write(batch["numbers"].to_numpy().data)
    count, room, whole = -(-rows // most), side.rows_in(share.memory // 8), passes.load(of_points)

    def box(own: NDArray[Any]) -> NDArray[np.float64]:
        return around(
            np.array([box_of(own[at : at + room], share.settings) for at in range(0, len(own), room)])
        )

    runs = itertools.pairwise(rows * at // count for at in range(count + 1))
    return [(_Cell(leaf, start, stop), box(whole[start:stop])) for start, stop in runs]
