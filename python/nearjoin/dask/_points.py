"""A side of a join on distance, after one pass has checked every row and bounded every run of rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearjoin import _native
from nearjoin._inputs import as_points
from nearjoin._options import Settings
from nearjoin._part import Job, Part
from nearjoin._sides import Choice, read_points
from nearjoin.dask._cluster import Cluster, Share
from nearjoin.dask._files import File, pieces_of
from nearjoin.dask._sources import Source

_RUNS = 1024
_SHORTEST_RUN = 256
# For each row, beside its values: the engine's lengths, offsets and order.
_ROW_BYTES = 32


class _Run(NamedTuple):
    """`box` is ``None`` if every row lacks a value, so that even the width of its lists may be unknown."""

    file: str
    stop: int
    width: int
    dtype: np.dtype[Any]
    skipped: int
    box: NDArray[np.float64] | None
    units: set[bytes]


@dataclass(frozen=True)
class Points:
    """Run ``i`` has the rows from ``cuts[i]`` to ``cuts[i + 1]``, and the box ``boxes[i]``.

    Attributes:
        width: ``None`` if no row shows it.
        dtype: It holds every value exactly, since the pass refuses whatever float64 does not hold.
        skipped: The number of invalid rows.
        units: Those that its columns say they have.
    """

    files: list[File]
    width: int | None
    dtype: np.dtype[Any]
    skipped: int
    units: set[bytes]
    cuts: NDArray[np.int64]
    boxes: NDArray[np.float64]

    def __len__(self) -> int:
        return int(self.cuts[-1])

    def rows_in(self, memory: int) -> int:
        return min(max(1, memory // ((self.width or 1) * self.dtype.itemsize + _ROW_BYTES)), 2**31 - 1)

    def box_of(self, rows: range) -> NDArray[np.float64]:
        return around(self.boxes[(self.cuts[1:] > rows.start) & (self.cuts[:-1] < rows.stop)])

    def pieces(self) -> list[range]:
        """The tasks of one pass over it."""
        return [run for _, run in pieces_of(self.files) if run]

    def batches(self, rows: range, share: Share) -> Iterator[tuple[int, NDArray[Any]]]:
        """Each with its first row. A few copies of one fit a worker."""
        most = self.rows_in(share.memory // 8)
        return (
            (first, self.read(range(first, min(first + most, rows.stop)), share)) for first in rows[::most]
        )

    def read(self, rows: range, share: Share) -> NDArray[Any]:
        """Rows that lie in one ``.npy`` file are mapped, and others are copied."""
        shape = len(rows), self.width or 1
        for file in self.files:
            if file.columns is None and file.first <= rows.start < rows.stop <= file.first + file.rows:
                _, mapped = next(file.batches(rows, len(rows)))
                if mapped.dtype == self.dtype and mapped.flags.c_contiguous and mapped.size == np.prod(shape):
                    return np.asarray(mapped).reshape(shape)
        points = np.empty(shape, self.dtype)
        for file in self.files:
            for first, batch in _batches(file, rows, len(rows), share):
                block = _matrix(batch, file.columns, share.settings._replace(skip_invalid=True))
                points[first - rows.start :][: len(block)] = block if block.shape[1] == shape[1] else np.nan
        return points


def box_of(points: NDArray[Any], settings: Settings) -> NDArray[np.float64]:
    """The lowest and the highest value of the valid rows, in each leading column."""
    return _native.box_of(points, settings._replace(device="cpu")).reshape(-1, 2)


def around(boxes: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.column_stack([boxes[..., 0].min(axis=0), boxes[..., 1].max(axis=0)])


def gaps(
    box: NDArray[np.float64], others: NDArray[np.float64], width: int, settings: Settings
) -> NDArray[Any]:
    """For each of some other boxes: a distance that none of its rows falls below to a row in `box`."""
    return np.array(_native.box_distances(box.tolist(), others.ravel(), width, settings))


def in_reach(
    points: NDArray[Any], box: NDArray[np.float64], reach: float, settings: Settings
) -> NDArray[Any]:
    """The places of the valid rows that may be within `reach` of a row in a box."""
    return _native.rows_in_reach(points, box.tolist(), reach, settings)


def survey(cluster: Cluster, job: Job, source: Source) -> Points:
    """Reports or counts every invalid row, so that no block need be read for that later."""
    size = max(_SHORTEST_RUN, source.rows // _RUNS)
    runs = [
        run
        for found in cluster.map(_survey, source.pieces(), job, source.side, source.is_unnamed, size)
        for run in found
    ]
    known = [run for run in runs if run.box is not None]
    for run in known:
        if run.width != known[0].width:
            raise ValueError(
                f"{run.file}: {source.side} input, row {run.stop - 1}: it has {run.width} columns, and "
                f"row {known[0].stop - 1} has {known[0].width}; give all rows the same columns"
            )
    width = known[0].width if known else None
    nowhere = np.full_like(known[0].box, np.inf) * [1, -1] if known else np.empty((0, 2))
    return Points(
        source.files,
        width,
        np.result_type(*{run.dtype for run in runs} or {np.dtype(np.float64)}),
        sum(run.skipped for run in runs),
        {unit for run in runs for unit in run.units},
        np.array([0, *(run.stop for run in runs)]),
        np.array([nowhere if run.box is None else run.box for run in runs]),
    )


def _survey(
    job: Job, side: str, is_unnamed: bool, size: int, piece: tuple[File, range], share: Share
) -> list[_Run]:
    file, rows = piece
    check = Job(0.0, None, False, False, True, "inner", False, share.settings)
    runs = []
    for first, batch in _batches(file, rows, size, share):
        with file.naming(first, side):
            points = _matrix(batch, file.columns, share.settings)
            if is_unnamed and first == 0:
                # The first rows show a column that counts them.
                _matrix(batch, None, share.settings)
        skipped, box = len(points), None
        if not job.settings.skip_invalid or not np.isnan(points).any(axis=1).all():
            names = file.columns or ()
            with file.naming(first, side, names if len(names) == points.shape[1] else ()):
                skipped = Part(check, points, 0).skipped
            box = box_of(points, check.settings)
        notes = [column.metadata or {} for column in (batch.schema if file.columns else ())]
        units = {own[b"unit"] for own in notes if b"unit" in own}
        runs.append(_Run(file.name, first + len(points), points.shape[1], points.dtype, skipped, box, units))
    return runs


def _batches(file: File, rows: range, most: int, share: Share) -> Iterator[tuple[int, Any]]:
    """Small beside the budget, since decoding and bounding make a few copies in float64."""
    return file.batches(rows, max(1, min(most, min(share.memory // 16, 1 << 25) // (8 * file.values))))


def _matrix(batch: Any, columns: list[str] | None, settings: Settings) -> NDArray[Any]:
    sides, *_ = read_points({"left": batch}, Choice(columns), settings._replace(has_metric=True))
    return as_points(sides["left"], "left", None, bits=settings.compares_bits)[0]
