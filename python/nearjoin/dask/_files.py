"""One input file, as a worker describes and reads it."""

import hashlib
import itertools
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from nearjoin import _native
from nearjoin._tables import Table
from nearjoin.dask._cluster import Share

_END_BYTES = 1 << 16


@dataclass(frozen=True)
class File:
    """A ``.npy`` or Parquet file. Its methods take and give row numbers of the whole input.

    Attributes:
        name: What errors call it.
        identity: What the manifest records.
        stamp: Its size and time of change.
        widths: About how many values a row has in each column. A ``.npy`` file has one.
        columns: Those to read. ``None`` marks a ``.npy`` file.
        groups: Where each row group starts in the file, and where the last one ends.
        first: The number of its first row.
        partition: The columns that its ``key=value`` folders give.
    """

    path: str
    name: str
    identity: dict[str, Any]
    stamp: tuple[int, int]
    rows: int
    widths: dict[str, int]
    columns: list[str] | None = None
    groups: Sequence[int] = ()
    first: int = 0
    partition: dict[str, pa.Scalar] = field(default_factory=dict)

    @property
    def values(self) -> int:
        """About how many are read of a row."""
        return sum(self.widths.get(name, 1) for name in self.columns or self.widths)

    def runs(self, least: int) -> list[range]:
        """Runs that can be read independently. All but the last have `least` rows or more."""
        cuts = [0]
        for cut in range(least, self.rows, least) if self.columns is None else self.groups:
            if cuts[-1] + least <= cut < self.rows:
                cuts.append(cut)
        return [range(self.first + a, self.first + b) for a, b in itertools.pairwise([*cuts, self.rows])]

    def batches(self, rows: range, most: int) -> Iterator[tuple[int, Any]]:
        """Its share of `rows`, as maps or Arrow tables of up to `most` rows, each with its first row."""
        start, stop = max(rows.start - self.first, 0), min(rows.stop - self.first, self.rows)
        if start >= stop:
            return
        if _stamp(self.path) != self.stamp:
            raise ValueError(f"{self.name} changed during the join; leave the inputs as they are")
        if self.columns is None:
            for at in range(start, stop, most):
                # A map of its own, since Dask counts pages as the worker's memory until they are unmapped.
                yield self.first + at, self.head(None)[at : min(at + most, stop)]
            return
        for table in self._tables(start, stop, most):
            yield self.first + start, table
            start += len(table)

    def _tables(self, start: int, stop: int, most: int) -> Iterator[pa.Table]:
        names = self.columns or []
        # Any column tells the number of rows.
        own = [name for name in names if name in self.widths] or list(self.widths)[:1]
        for columns in _native.RowReader(self.path, own, start, stop, most):
            table = pa.table(Table(dict(zip(own, columns, strict=True))))
            for name in self.partition.keys() - self.widths.keys():
                table = table.append_column(name, pa.repeat(self.partition[name], len(table)))
            yield table.select(names)

    def head(self, rows: int | None = 0) -> Any:
        """Without rows, which shows the columns and their types. A ``.npy`` file can give more."""
        if self.columns is None:
            return np.load(self.path, mmap_mode="r")[:rows]
        return next(self._tables(0, 0, 1))

    @contextmanager
    def naming(self, first: int, side: str, columns: Sequence[str] = ()) -> Iterator[None]:
        """Rewrites an error that takes a batch, from row `first` on, for a whole left input."""

        def place(found: re.Match[str]) -> str:
            row = first + int(found[1])
            text = f"row {row}" + (f" (row {row - self.first} of the file)" if self.first else "")
            if found[2] is None:
                return text
            return f"{text}, column {columns[int(found[2])]!r}" if columns else f"{text}, column {found[2]}"

        try:
            yield
        except (TypeError, ValueError) as error:
            message = re.sub(r"\brow (\d+)(?:, column (\d+))?", place, str(error), count=1)
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"{self.name}: {message.replace('left input', f'{side} input', 1)}") from None


def pieces_of(files: list[File]) -> list[tuple[File, range]]:
    """Runs of rows, for the tasks of one pass over an input."""
    least = max(sum(file.rows for file in files) // 256, 1 << 16)
    return [(file, run) for file in files for run in file.runs(least)]


def describe(path: str, _: Share | None = None) -> File:
    """With all its columns."""
    stamp = _stamp(path)
    with open(path, "rb") as file:
        start = file.read(_END_BYTES)
        file.seek(max(0, stamp[0] - _END_BYTES))
        digest = hashlib.sha256(start + file.read()).hexdigest()
    identity = {"name": os.path.basename(path), "bytes": stamp[0], "modified": stamp[1], "sha256": digest}

    if start.startswith(b"\x93NUMPY"):
        with _readable(path):
            array = np.load(path, mmap_mode="r")
        if array.ndim not in (1, 2) or 0 in array.shape[1:]:
            raise ValueError(f"{path} has shape {array.shape}; it must be (rows, columns) or (rows,)")
        return File(path, path, identity, stamp, len(array), {"": array.shape[1] if array.ndim == 2 else 1})
    if not start.startswith(b"PAR1"):
        raise ValueError(
            f"{path} is neither a .npy nor a Parquet file; convert it, or name the files in a list"
        )

    with _readable(path):
        footer = pq.read_metadata(path)
    groups = [footer.row_group(at) for at in range(footer.num_row_groups)]
    values: Counter[str] = Counter()
    for at in range(footer.num_columns):
        values[footer.schema.column(at).path.split(".")[0]] += sum(
            own.column(at).num_values for own in groups
        )
    names = [column.name for column in next(_native.RowReader(path, None, 0, 0, 1))] if values else []
    widths = {name: max(values[name] // max(footer.num_rows, 1), 1) for name in names}
    cuts = [0, *itertools.accumulate(group.num_rows for group in groups)]
    return File(path, path, identity, stamp, footer.num_rows, widths, names, cuts)


def _stamp(path: str) -> tuple[int, int]:
    try:
        status = os.stat(path)
    except FileNotFoundError:
        raise FileNotFoundError(f"a worker finds no {path}; all workers must see the inputs") from None
    return status.st_size, status.st_mtime_ns


@contextmanager
def _readable(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise ValueError(f"{name} cannot be read: {error}") from None
