"""The equi-join. One pass deals the keys into spill files by hash, and each part then joins its share."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types

from nearjoin import _native
from nearjoin._buffers import as_buffers, as_comparable_keys
from nearjoin._columns import as_keys
from nearjoin._equi import KeyRequest
from nearjoin.dask._cluster import Cluster, Share
from nearjoin.dask._files import File
from nearjoin.dask._folder import Output
from nearjoin.dask._sources import Source, as_table

_BATCH_ROWS = 1 << 16
# The Python object that a text passes through on its way to the engine.
_TEXT_BYTES = 96
# A pair as it is found, renumbered, gathered and sorted.
_PAIR_BYTES = 56


def key_schemas(cluster: Cluster, left: Source, right: Source) -> list[pa.Schema]:
    """For each side, types that hold the keys of all its files."""
    schemas = []
    for source in left, right:
        each = cluster.map(_schema, source.files, source.side)
        try:
            if len({len(schema) for schema in each}) > 1:
                raise ValueError("their numbers of columns differ")
            schemas.append(pa.unify_schemas(each, promote_options="permissive"))
        except (TypeError, ValueError) as error:
            raise TypeError(f"the files of the {source.side} input hold different keys: {error}") from None
    if len(schemas[0]) != len(schemas[1]):
        raise ValueError(
            f"the number of key columns is {len(schemas[0])} on the left and {len(schemas[1])} on the right; "
            "give both sides the same columns"
        )
    for ours, theirs in zip(*schemas, strict=True):
        if len({_kind(ours), _kind(theirs)} - {"nulls"}) > 1:
            raise TypeError(
                f"the left key column {ours.name!r} holds {_kind(ours)}, and the right key column "
                f"{theirs.name!r} holds {_kind(theirs)}; convert one, or put the columns in the same order"
            )
    return schemas


def _schema(side: str, file: File, _: Share) -> pa.Schema:
    fields = []
    with file.naming(0, side):
        for column in as_table(file.head()).schema:
            plain = column.type.value_type if types.is_dictionary(column.type) else column.type
            fields.append(
                (column.name, pa.large_binary() if _kind(column.with_type(plain)) == "text" else plain)
            )
    return pa.schema(fields)


def _kind(column: pa.Field) -> str:
    kind = column.type
    if types.is_null(kind):
        return "nulls"
    if types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind):
        return "numbers"
    if types.is_timestamp(kind) or types.is_date(kind):
        return "times"
    if str(kind).removeprefix("large_").startswith(("string", "binary", "fixed_size_binary")):
        return "text"
    raise TypeError(f"the key column {column.name!r} has type {kind}; it must hold numbers, text or times")


def spill(
    output: Output, schema: pa.Schema, side: str, nulls_equal: bool, piece: tuple[File, range], share: Share
) -> list[str]:
    """Writes Arrow files that have a batch for each part, with the keys and then the row numbers."""
    (file, rows), paths = piece, []
    held: list[pa.Table] = []
    shards: list[NDArray[Any]] = []
    size, most = 0, max(1, min(_BATCH_ROWS, share.memory // 16 // _TEXT_BYTES // len(schema)))
    for first, batch in file.batches(rows, most):
        numbers = np.arange(first, first + len(batch))
        with file.naming(first, side):
            keys = as_table(batch).cast(schema)
            shards.append(_shards(keys, numbers, output.parts, nulls_equal))
        held.append(keys.append_column("", [numbers]))
        size += held[-1].nbytes + 16 * len(keys)
        if size > min(share.memory // 8, 1 << 29) or first + len(keys) == rows.stop:
            paths.append(_deal(pa.concat_tables(held), np.concatenate(shards), output))
            held, shards, size = [], [], 0
    return paths


def _shards(keys: pa.Table, numbers: NDArray[Any], parts: int, nulls_equal: bool) -> NDArray[Any]:
    columns, buffers = as_keys(keys, "left"), []
    for column in columns:
        unit = np.datetime_data(column.values.dtype)[0] if column.kind == "times" else None
        buffers.append(as_buffers(column)._replace(unit=unit))
    shards = _native.shards_of(buffers, parts)
    for column in columns:
        if column.missing is not None and not nulls_equal:
            # They match nothing, so they need not crowd into one part.
            shards[column.missing] = numbers[column.missing] % parts
    return shards


def _deal(table: pa.Table, shards: NDArray[Any], output: Output) -> str:
    (batch,) = table.take(np.argsort(shards, kind="stable")).combine_chunks().to_batches()
    path, start = output.scratch.new_file(), 0
    with pa.OSFile(path, "wb") as file, pa.ipc.new_file(file, table.schema) as writer:
        for count in np.bincount(shards, minlength=output.parts).tolist():
            writer.write_batch(batch.slice(start, count))
            start += count
    return path


class _Keys:
    """One side's rows of a part, in order. They stay in the spill files until they are asked for."""

    def __init__(self, paths: list[str], part: int) -> None:
        self._part, self.rows, self._bytes = part, 0, 0
        self._runs: list[tuple[str, int, int]] = []
        for path in paths:
            batch = self._batch(path)
            self._runs.append((path, self.rows, self.rows + len(batch)))
            self.rows += len(batch)
            texts = batch.schema.types.count(pa.large_binary())
            self._bytes += (3 if texts else 1) * batch.nbytes + _TEXT_BYTES * len(batch) * texts

    def _batch(self, path: str) -> pa.RecordBatch:
        with pa.memory_map(path) as file:
            return pa.ipc.open_file(file).get_batch(self._part)

    def rows_in(self, memory: int) -> int:
        return min(max(1, memory * self.rows // max(self._bytes, 1)), 2**31 - 1)

    def read(self, rows: range) -> tuple[Any, NDArray[np.int64]]:
        """The key columns, and the rows' numbers in the whole input."""
        batches = []
        for path, first, last in self._runs:
            if (start := max(first, rows.start)) < (stop := min(last, rows.stop)):
                batches.append(self._batch(path).slice(start - first, stop - start))
        table = pa.Table.from_batches(batches).combine_chunks()
        keys = as_keys(table.remove_column(table.num_columns - 1), "left")
        return keys, table.columns[-1].to_numpy()


@dataclass
class _Task:
    """`_seen` says which right rows have had a match."""

    left: _Keys
    right: _Keys
    how: str
    nulls_equal: bool
    share: Share
    warnings: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        rows, room = range(self.right.rows), self.right.rows_in(self.share.memory // 4)
        self._runs = [rows[at : at + room] for at in rows[::room]]
        self._whole = self.right.read(rows) if len(self._runs) == 1 else None
        self._seen = np.zeros(len(rows), dtype=bool)

    def slices(self) -> Iterator[pa.Table]:
        most = self.left.rows_in(self.share.memory // 8)
        yield from self.share.in_slices(range(self.left.rows), most, self._join)
        for run in self._runs if self.how in ("right", "full") else ():
            numbers = (self._whole or self.right.read(run))[1][~self._seen[run.start : run.stop]]
            yield pa.table({"left": pa.nulls(len(numbers), pa.int64()), "right": numbers})

    def _join(self, rows: range) -> pa.Table:
        keys, numbers = self.left.read(rows)
        matched, room = np.zeros(len(rows), dtype=bool), self.share.memory // 4 // _PAIR_BYTES
        lefts, rights = [np.empty(0, np.int32)], [np.empty(0, np.int64)]
        how = "semi" if self.how in ("semi", "anti") else "inner"
        for run in self._runs:
            others, their_numbers = self._whole or self.right.read(run)
            sizes = {"left": len(rows), "right": len(run)}
            ours, theirs, stats = _native.equi_pairs(
                KeyRequest(
                    *as_comparable_keys(keys, others),
                    how,
                    self.nulls_equal,
                    2**31 - 1,
                    self.share.settings,
                    sizes,
                )
            )
            self.warnings.update(stats["warnings"])
            matched[ours] = True
            if theirs is not None:
                if (room := room - len(ours)) < 0:
                    raise MemoryError
                self._seen[run.start : run.stop][theirs] = True
                lefts.append(ours)
                rights.append(their_numbers[theirs])
        if how == "semi":
            return pa.table({"left": numbers[matched == (self.how == "semi")]})
        if self.how in ("left", "full"):
            lefts.append(np.flatnonzero(~matched).astype(np.int32))
            rights.append(np.full(len(lefts[-1]), -1, np.int64))
        order = np.argsort(left := np.concatenate(lefts), kind="stable")
        right = np.concatenate(rights)[order]
        return pa.table({"left": numbers[left[order]], "right": pa.array(right, mask=right < 0)})


def write_keys(
    output: Output, spills: list[list[str]], how: str, nulls_equal: bool, part: int, share: Share
) -> set[str]:
    """Returns the engine's warnings."""
    task = _Task(_Keys(spills[0], part), _Keys(spills[1], part), how, nulls_equal, share)
    output.write(part, task.slices())
    return task.warnings
