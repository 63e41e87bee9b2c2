"""The files in which a join of several passes keeps what it has found, so that a rerun goes on from there."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nearjoin.dask._cluster import Share
from nearjoin.dask._folder import Output, Scratch

_PREFIXES = ".dbscan-", ".places-"


@dataclass(frozen=True)
class Passes:
    """Each file appears whole or not at all."""

    folder: Path
    scratch: Scratch

    def create(self) -> None:
        self.folder.mkdir(exist_ok=True)

    def has(self, name: str) -> bool:
        return (self.folder / name).exists()

    @contextmanager
    def writing(self, name: str) -> Iterator[BinaryIO]:
        with open(path := self.scratch.new_file(), "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(path, self.folder / name)

    def save(self, name: str, values: NDArray[Any]) -> None:
        with self.writing(name) as file:
            np.save(file, values)

    def load(self, name: str) -> NDArray[Any]:
        """It is mapped."""
        return np.asarray(np.load(self.folder / name, mmap_mode="r"))

    def save_lines(self, name: str, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
        """Lines of the result, in the order of their first column."""
        with self.writing(name) as file, pa.ipc.new_file(file, schema) as writer:
            for table in tables:
                writer.write_table(table)
                del table

    def merge_lines(self, names: list[str], rows: range, share: Share) -> Iterator[pa.Table]:
        """The lines of some rows, in order. One file has all those of a row."""

        def of_run(run: range) -> pa.Table:
            found = pa.concat_tables(self._lines(name, run) for name in names)
            # They are copied twice, beside their order.
            if found.nbytes > share.memory // 4:
                raise MemoryError
            return found.take(np.argsort(found[0].to_numpy(), kind="stable"))

        return share.in_slices(rows, len(rows), of_run)

    def _lines(self, name: str, rows: range) -> pa.Table:
        with pa.memory_map(str(self.folder / name)) as file:
            table = pa.ipc.open_file(file).read_all()
        ends = [np.searchsorted(chunk.to_numpy(), [rows.start, rows.stop]) for chunk in table[0].chunks]
        start, stop = sum(ends, np.zeros(2, np.intp)).tolist()
        return table.slice(start, stop - start)


def passes_in(output: Output, kind: str) -> Passes:
    """No other join can take its files for its own. A new form of them needs only a new name."""
    return Passes(output.folder / f".{kind}-1-{output.digest()}", output.scratch)


def remove_passes(output: Output) -> None:
    """Those of any join, once all parts are written."""
    for folder in output.folder.iterdir():
        if folder.name.startswith(_PREFIXES):
            shutil.rmtree(folder, ignore_errors=True)
