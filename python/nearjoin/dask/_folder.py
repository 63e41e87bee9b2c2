"""The output folder: its manifest, its parts, and the scratch folder in which they are written."""

import hashlib
import itertools
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from nearjoin._file import with_home

# Polars refuses a folder with any file that is not Parquet, whatever its name, so this is one without rows.
_MANIFEST = "_nearjoin.parquet"
_KEY = b"nearjoin"
_VERSION = 2
MOST_PARTS = 99_999
_SCRATCH = ".nearjoin-"
_REMEDY = "choose another output, or delete that folder to start again"


@dataclass(frozen=True, match_args=False)
class Result:
    """A finished join.

    Attributes:
        folder: The Parquet data set.
        rows: Its number of rows, in all parts.
        parts_done: The parts that this call computed.
        parts_skipped: Those that an earlier call had finished.
    """

    folder: Path
    rows: int
    parts_done: int
    parts_skipped: int


@dataclass(frozen=True)
class Scratch:
    """A folder for the temporary files of one call. Tasks that outlive the call cannot write without it."""

    path: Path

    def create(self) -> None:
        self.path.mkdir(parents=True, exist_ok=True)

    def is_shared(self, client: Any) -> bool:
        """Creates it, and says whether all workers find it."""
        self.create()
        return all(client.run(os.path.isdir, str(self.path), on_error="ignore").values())

    def new_file(self) -> str:
        if not self.path.is_dir():
            raise FileNotFoundError(
                f"a worker finds no {self.path}; the client and all workers must share output or scratch, "
                "and only one join may write to an output at a time"
            )
        return str(self.path / f"{uuid.uuid4().hex}.partial")


@contextmanager
def scratch_in(folder: Path) -> Iterator[Scratch]:
    scratch = Scratch(folder / f"{_SCRATCH}{uuid.uuid4().hex}")
    try:
        yield scratch
    finally:
        _remove(scratch.path)


def _remove(scratch: Path) -> None:
    """Renamed first, so that no task adds a file meanwhile."""
    with suppress(OSError):
        shutil.rmtree(scratch.rename(scratch.with_name(f"{_SCRATCH}{uuid.uuid4().hex}")), ignore_errors=True)


@dataclass(frozen=True)
class Output:
    """Where the parts go."""

    folder: Path
    scratch: Scratch
    schema: pa.Schema
    parts: int

    def name(self, part: int) -> str:
        """Names sort in the order of the parts."""
        return f"part-{part:05}-of-{self.parts:05}.parquet"

    def digest(self) -> str:
        """Of the manifest, and so of the join's inputs and options."""
        return hashlib.sha256(pq.read_schema(self.folder / _MANIFEST).metadata[_KEY]).hexdigest()[:16]

    def missing(self) -> list[int]:
        present = set(os.listdir(self.folder))
        return [part for part in range(self.parts) if self.name(part) not in present]

    def write(self, part: int, tables: Iterable[pa.Table]) -> None:
        """`tables` is not read if the part is there, as when Dask repeats the tasks of a lost worker."""
        if not (self.folder / self.name(part)).exists():
            self.publish(self.name(part), self.schema, tables)

    def publish(self, name: str, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
        """The file appears whole or not at all, even if the power fails."""
        path = self.scratch.new_file()
        deltas = dict.fromkeys({"left", "right", "row"} & set(schema.names), "DELTA_BINARY_PACKED")
        with open(path, "wb") as file:
            with pq.ParquetWriter(file, schema, use_dictionary=False, column_encoding=deltas) as writer:
                for table in tables:
                    if len(table):
                        writer.write_table(table)
                    del table
            file.flush()
            os.fsync(file.fileno())
        os.replace(path, self.folder / name)
        if os.name == "posix":
            folder = os.open(self.folder, os.O_RDONLY)
            try:
                # Some network file systems refuse this.
                with suppress(OSError):
                    os.fsync(folder)
            finally:
                os.close(folder)

    def result(self, done: int) -> Result:
        rows = 0
        for path in (self.folder / self.name(part) for part in range(self.parts)):
            try:
                rows += pq.read_metadata(path).num_rows
            except (OSError, ValueError) as error:
                raise ValueError(
                    f"{path} cannot be read: {error}; delete it and run the join again"
                ) from None
        return Result(self.folder, rows, done, self.parts - done)


def as_parts(parts: Any) -> int:
    if isinstance(parts, bool) or not hasattr(parts, "__index__"):
        raise TypeError(f"parts must be an integer, not {parts!r}")
    if not 1 <= parts <= MOST_PARTS:
        raise ValueError(f"parts must be from 1 to {MOST_PARTS:,}, not {parts}")
    return int(parts)


def schema_of(how: str, *, distances: bool) -> pa.Schema:
    fields = [("left", pa.int64()), ("right", pa.int64()), ("distance", pa.float64())]
    return pa.schema(fields[: 1 if how in ("semi", "anti") else 3 if distances else 2])


class Folder:
    """An output as a call finds it: new, empty or begun. Anything else is refused."""

    def __init__(self, output: str | os.PathLike[str]) -> None:
        if not isinstance(output, str | os.PathLike):
            raise TypeError(f"output must be the path of a folder, not {output!r}")
        if "://" in str(output):
            raise ValueError(f"{output} is a URL; output must be on a file system that all workers mount")
        self.path = Path(os.path.abspath(with_home(output)))
        if self.path.exists() and not self.path.is_dir():
            raise FileExistsError(f"{self.path} is a file; output must be a folder")
        self._stored = self._manifest()
        ours = {_MANIFEST}
        if self._stored is not None:
            begun = Output(self.path, Scratch(self.path), None, self._stored["parts"])
            ours.update(map(begun.name, range(begun.parts)))
        for name in sorted(os.listdir(self.path)) if self.path.exists() else ():
            if name not in ours and not name.startswith("."):
                raise FileExistsError(
                    f"{self.path} holds {name}, which is no part of a join that began there; "
                    "choose a new or empty folder as output"
                )

    def _manifest(self) -> dict[str, Any] | None:
        if not (path := self.path / _MANIFEST).exists():
            return None
        try:
            stored: dict[str, Any] = json.loads(pq.read_schema(path).metadata[_KEY])
            if (version := stored["version"]) in range(1, _VERSION + 1):
                return {**stored, "parts": as_parts(stored["parts"])}
        except (OSError, ValueError, TypeError, KeyError):
            raise ValueError(f"the manifest {path} is damaged; {_REMEDY}") from None
        raise ValueError(
            f"{path} has version {version}, which is later than {_VERSION}; upgrade nearjoin, or {_REMEDY}"
        )

    def begun(self) -> list[dict[str, Any]]:
        """What the manifest has for the left side and for the right, if anything."""
        sides = [(self._stored or {}).get(side) for side in ("left", "right")]
        return [side if isinstance(side, dict) else {} for side in sides]

    def check(self, join: dict[str, Any], parts: int | None) -> int | None:
        """Refuses to go on with another join. Returns the number of parts, if it is settled."""
        if self._stored is None:
            return parts
        for key, value in {**join, "parts": parts or self._stored["parts"]}.items():
            if (change := _difference(self._stored.get(key), value, key)) is not None:
                raise ValueError(f"{self.path} holds another join: {change}; {_REMEDY}")
        return int(self._stored["parts"])

    def begin(
        self, join: dict[str, Any], parts: int, schema: pa.Schema, scratch: Scratch, least_version: int = 1
    ) -> Output:
        """Clears away what earlier calls left unfinished, and writes the manifest if there is none.

        Parts under a version before `least_version` have other rows for this join, and are redone.
        """
        scratch.create()
        for stale in set(self.path.glob(f"{_SCRATCH}*")) - {scratch.path}:
            _remove(stale)
        output = Output(self.path, scratch, schema, parts)
        # Another call may have begun here while this one read its inputs.
        self._stored = self._manifest()
        self.check(join, parts)
        if self._stored is None or self._stored["version"] < least_version:
            for part in range(parts) if self._stored else ():
                (self.path / output.name(part)).unlink(missing_ok=True)
            text = json.dumps({"version": _VERSION, "parts": parts, **join}, indent=1, allow_nan=False)
            output.publish(_MANIFEST, schema.with_metadata({_KEY: text}), [])
        return output


def _difference(old: Any, new: Any, name: str) -> str | None:
    """The first one, in words."""
    if old == new:
        return None
    if isinstance(old, dict) and isinstance(new, dict):
        within = [(old.get(key), new.get(key), f"{name}.{key}") for key in {**new, **old}]
    elif isinstance(old, list) and isinstance(new, list):
        within = [(a, b, f"{name}[{at}]") for at, (a, b) in enumerate(itertools.zip_longest(old, new))]
    else:
        within = []
    changes = filter(None, itertools.starmap(_difference, within))
    return next(changes, f"{name} was {old!r:.200} and is now {new!r:.200}")
