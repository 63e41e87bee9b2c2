"""One side of a join as a list of files. The workers first write a Dask array to files."""

import dataclasses
import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import dask
import dask.array
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from nearjoin._inputs import as_points
from nearjoin._tables import portable
from nearjoin.dask._cluster import Cluster
from nearjoin.dask._files import File, describe
from nearjoin.dask._folder import Scratch


class _DaskArray(Protocol):
    def to_delayed(self) -> Any: ...


PathLike: TypeAlias = str | os.PathLike[str]
Input: TypeAlias = PathLike | Sequence[PathLike] | _DaskArray
Names: TypeAlias = str | Sequence[str] | None


@dataclass(frozen=True)
class Source:
    """One side. `identity` is what the manifest records."""

    side: str
    files: list[File]
    identity: dict[str, Any]

    @property
    def rows(self) -> int:
        return self.files[-1].first + self.files[-1].rows

    def pieces(self) -> list[tuple[File, range]]:
        """The tasks of one pass over it."""
        least = max(self.rows // 256, 1 << 16)
        return [(file, run) for file in self.files for run in file.runs(least)]


def as_sources(
    cluster: Cluster, scratch: Scratch, sides: Sequence[tuple[Input, Names]], *, keys: bool = False
) -> list[Source]:
    """Each side with the names of its columns. The right side's default to the left's."""
    sources, default = [], None
    for side, (values, names) in zip(("left", "right"), sides, strict=False):
        columns = _as_columns(names)
        if isinstance(values, dask.array.Array):
            files = _staged(cluster, scratch, values, side, keys)
            digest = hashlib.sha256("".join(file.identity["sha256"] for file in files).encode())
            identity: dict[str, Any] = {"array": digest.hexdigest()}
        else:
            files = cluster.map(describe, _paths(values, side), columns or default)
            files = _alike(files)
            identity = {"files": [file.identity for file in files], "columns": files[0].columns}
        if columns and identity.get("columns") is None:
            raise ValueError(f"the {side} input is an array, whose columns have no names; name none")
        first = 0
        for at, file in enumerate(files):
            files[at], first = dataclasses.replace(file, first=first), first + file.rows
        sources.append(Source(side, files, {"rows": first, **identity}))
        default = columns
    return sources


def _as_columns(names: Names) -> list[str] | None:
    if names is None:
        return None
    columns: list[Any] = list(names) if isinstance(names, list | tuple) else [names]
    if not columns or not all(isinstance(name, str) for name in columns) or len(set(columns)) < len(columns):
        raise TypeError(
            f'columns are given as a name, or a list of different ones like ["x", "y"], not {names!r}'
        )
    return columns


def _paths(values: Any, side: str) -> list[str]:
    given = values if isinstance(values, list | tuple) else [values]
    if not given or not all(isinstance(each, str | os.PathLike) for each in given):
        raise TypeError(
            f"the {side} input ({type(values).__name__}) must be a path, a list of paths or a Dask array; "
            "save it as .npy or Parquet"
        )
    paths: list[str] = []
    for path in map(Path, given):
        if not path.exists():
            raise FileNotFoundError(f"the {side} input {path} does not exist")
        # Writers of data sets leave marks and checksums under such names.
        found = (
            sorted(each for each in path.iterdir() if each.name[0] not in "._") if path.is_dir() else [path]
        )
        if not found or any(each.is_dir() for each in found):
            raise ValueError(f"{path} must hold files and no folder; otherwise name the files in a list")
        paths += map(os.path.abspath, found)
    return paths


def _alike(files: list[File]) -> list[File]:
    """With the columns in the first file's order."""
    for file in files:
        if set(file.columns or ()) != set(files[0].columns or ()):
            raise ValueError(
                f"{file.name} and {files[0].name} differ in format or columns; "
                "give files of one format, and name the columns to use"
            )
    return [dataclasses.replace(file, columns=files[0].columns) for file in files]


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
    return dataclasses.replace(describe(None, path), name=name, identity={"sha256": digest})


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
