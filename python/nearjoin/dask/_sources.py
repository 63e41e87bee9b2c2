"""One side of a join as a list of files. The workers first write a Dask array to files."""

import dataclasses
import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import dask
import dask.array
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from nearjoin import _arrow, _native
from nearjoin._file import with_home
from nearjoin._inputs import as_points
from nearjoin._tables import Table, portable
from nearjoin.dask._cluster import Cluster
from nearjoin.dask._files import File, describe, pieces_of
from nearjoin.dask._folder import Scratch


class _DaskArray(Protocol):
    def to_delayed(self) -> Any: ...


PathLike: TypeAlias = str | os.PathLike[str]
Input: TypeAlias = PathLike | Sequence[PathLike] | _DaskArray


@dataclass(frozen=True)
class Source:
    """One side.

    Attributes:
        tables: The paths that were given, if they are of Parquet.
        identity: What the manifest records.
        is_unnamed: Whether its columns were chosen unasked.
    """

    side: str
    files: list[File]
    tables: list[str]
    identity: dict[str, Any]
    is_unnamed: bool = False

    @property
    def rows(self) -> int:
        return self.files[-1].first + self.files[-1].rows

    def pieces(self) -> list[tuple[File, range]]:
        """The tasks of one pass over it."""
        return pieces_of(self.files)

    def with_columns(self, columns: list[str], *, is_unnamed: bool) -> "Source":
        for file in self.files:
            for name in columns if file.rows else ():
                if name not in file.widths and name not in file.partition:
                    raise ValueError(f"{file.name} has no column {name!r}; it has {', '.join(file.widths)}")
        files = [dataclasses.replace(file, columns=columns) for file in self.files]
        return Source(self.side, files, self.tables, self.identity | {"columns": columns}, is_unnamed)


def as_source(
    cluster: Cluster, scratch: Scratch, values: Input, side: str, begun: dict[str, Any], *, keys: bool
) -> Source:
    """`begun` is what the output's manifest has for this side, if anything."""
    tables = []
    if isinstance(values, dask.array.Array):
        files = _staged(cluster, scratch, values, side, keys)
        digest = hashlib.sha256("".join(file.identity["sha256"] for file in files).encode())
        identity: dict[str, Any] = {"array": digest.hexdigest()}
    else:
        paths = _paths(values, side)
        files = _described(cluster, paths, begun.get("files"))
        identity = {"files": [file.identity for file in files], "columns": None}
        tables = [] if files[0].columns is None else paths
    first = 0
    for at, file in enumerate(files):
        files[at], first = dataclasses.replace(file, first=first), first + file.rows
    return Source(side, files, tables, {"rows": first, **identity})


def _paths(values: Any, side: str) -> list[str]:
    given = values if isinstance(values, list | tuple) else [values]
    if not given or not all(isinstance(each, str | os.PathLike) for each in given):
        raise TypeError(
            f"the {side} input ({type(values).__name__}) must be a path, a list of paths or a Dask array; "
            "save it as .npy or Parquet"
        )
    return [os.path.abspath(with_home(path)) for path in given]


def _described(cluster: Cluster, paths: list[str], begun: list[dict[str, Any]] | None) -> list[File]:
    listed = [(at, str(file), dict(keys)) for at, path in enumerate(paths) for file, keys in _listed(path)]
    files = cluster.map(describe, [path for _, path, _ in listed])
    for file in files:
        if (file.columns is None) != (files[0].columns is None):
            raise ValueError(f"{file.name} and {files[0].name} differ in format; give files of one format")
    for key in {key for *_, keys in listed for key in keys}:
        texts = _arrow.from_values([keys.get(key) for *_, keys in listed], key)
        for file, value in zip(files, pa.table(Table({key: texts.typed()}))[key], strict=True):
            file.partition[key] = value
    # Version 1 of the manifest has the files of a folder in the order of their characters.
    by_characters = [file for _, file in sorted(zip(listed, files, strict=True), key=lambda own: own[0][:2])]
    return by_characters if [file.identity for file in by_characters] == begun else files


def _listed(path: str) -> list[tuple[Any, list[tuple[str, str | None]]]]:
    files = _native.data_files(path)
    if not os.path.exists(files[0][0]):
        raise FileNotFoundError(f"the input {path} does not exist")
    return files


def _staged(cluster: Cluster, scratch: Scratch, array: Any, side: str, keys: bool) -> list[File]:
    """Each chunk is computed once, and can then be read in any part, by any worker and after any death."""
    if array.ndim not in (1, 2):
        raise ValueError(f"the {side} input has shape {array.shape}; it must be (rows, columns) or (rows,)")
    scratch.create()
    chunks = (array.rechunk({1: -1}) if array.ndim == 2 else array).to_delayed().ravel()
    tasks = [
        dask.delayed(_stage)(chunk, scratch, f"chunk {at} of the {side} Dask array", side, keys)
        for at, chunk in enumerate(chunks)
    ]
    return cluster.gather(cluster.client.compute(tasks))


def _stage(chunk: Any, scratch: Scratch, name: str, side: str, keys: bool) -> File:
    path = scratch.new_file()
    try:
        if keys:
            pq.write_table(as_table(chunk), path)
        else:
            with open(path, "wb") as out:
                np.save(out, np.ascontiguousarray(as_points(chunk, side, None)[0]))
    except (TypeError, ValueError) as error:
        raise (TypeError if isinstance(error, TypeError) else ValueError)(f"{name}: {error}") from None
    with open(path, "rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return dataclasses.replace(describe(path), name=name, identity={"sha256": digest})


def as_table(keys: Any) -> pa.Table:
    """A batch of keys in Arrow's form. An array's columns are named by number."""
    if isinstance(keys, pa.Table):
        return keys
    if keys.dtype.kind not in "biufSUOM" or keys.dtype.type is np.longdouble:
        raise TypeError(f"the keys have dtype {keys.dtype}; use numbers of up to 64 bits, text or datetime64")
    columns = {}
    for at, column in enumerate(keys.T if keys.ndim == 2 else [keys]):
        nulls = np.ma.getmaskarray(column) if np.ma.is_masked(column) else None
        kind = {"S": pa.binary(), "U": pa.string()}.get(keys.dtype.kind)
        values = np.ascontiguousarray(portable(np.asarray(column), nulls))
        # Among objects, NaN marks missing text.
        columns[str(at)] = pa.array(
            values, kind, mask=nulls, from_pandas=keys.dtype.kind == "O" and nulls is None
        )
    return pa.table(columns)
