"""The equi-join. One pass deals the keys into spill files by hash, and each part then joins its share."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types

from nearjoin import _native
from nearjoin._equi import as_key_request
from nearjoin._options import Settings
from nearjoin._sides import read_keys
from nearjoin.dask._cluster import Cluster, Share
from nearjoin.dask._files import File
from nearjoin.dask._folder import Output
from nearjoin.dask._shuffle import deal, dealt
from nearjoin.dask._sources import Source, as_table

_BATCH_ROWS = 1 << 16
# What a key is taken to need before it is read.
_KEY_BYTES = 96
# A pair as it is found, renumbered, gathered and sorted.
_PAIR_BYTES = 56


def key_schemas(cluster: Cluster, left: Source, right: Source) -> list[pa.Schema]:
    """For each side, types that hold the keys of all its files."""
    schemas = []
    for source in left, right:
        each = cluster.map(
            _schema, [own for own in source.files if own.rows] or source.files[:1], source.side
        )
        try:
            if len({len(schema) for schema in each}) > 1:
                raise ValueError("their numbers of columns differ")
            schemas.append(pa.unify_schemas(each, promote_options="permissive"))
        except (TypeError, ValueError) as error:
            raise TypeError(f"the files of the {source.side} input hold different keys: {error}") from None
    left_keys, right_keys = (schema.empty_table() for schema in schemas)
    _read(left_keys, right_keys, cluster.settings)
    return schemas


def _schema(side: str, file: File, _: Share) -> pa.Schema:
    with file.naming(0, side):
        return pa.schema(column.with_type(_plain(column.type)) for column in as_table(file.head()).schema)


def _plain(kind: pa.DataType) -> pa.DataType:
    """A type for the same values that pyarrow can gather, and of which a file holds any number."""
    if types.is_dictionary(kind):
        return _plain(kind.value_type)
    if kind in (pa.string(), pa.string_view()):
        return pa.large_string()
    return pa.large_binary() if kind in (pa.binary(), pa.binary_view()) else kind


def _read(left: pa.Table, right: pa.Table, settings: Settings) -> _native.Tables:
    """The columns are in order already."""
    if left.num_columns != right.num_columns:
        raise ValueError(
            f"the number of key columns is {left.num_columns} on the left and {right.num_columns} on the "
            "right; give both sides the same columns"
        )
    return read_keys([left, right], settings, left.column_names, right.column_names).tables


def spill(
    output: Output,
    schemas: list[pa.Schema],
    side: str,
    nulls_equal: bool,
    piece: tuple[File, range],
    share: Share,
) -> list[str]:
    """Writes Arrow files that have a batch for each part, with the keys and then the row numbers."""
    (file, rows), paths, is_right = piece, [], side == "right"
    schema, others = schemas[is_right], schemas[not is_right].empty_table()
    held: list[pa.Table] = []
    shards: list[NDArray[Any]] = []
    size, most = 0, max(1, min(_BATCH_ROWS, share.memory // 16 // _KEY_BYTES // len(schema)))
    for first, batch in file.batches(rows, most):
        numbers = np.arange(first, first + len(batch))
        with file.naming(first, side):
            keys = as_table(batch).cast(schema)
            shards.append(_shards(_read(keys, others, share.settings), numbers, output.parts, nulls_equal))
        held.append(keys.append_column("", [numbers]))
        size += held[-1].nbytes + 16 * len(keys)
        if size > min(share.memory // 8, 1 << 29) or first + len(keys) == rows.stop:
            paths.append(deal(pa.concat_tables(held), np.concatenate(shards), output.parts, output.scratch))
            held, shards, size = [], [], 0
    return paths


def _shards(keys: _native.Tables, numbers: NDArray[Any], parts: int, nulls_equal: bool) -> NDArray[Any]:
    shards, (columns, _) = keys.shards(parts), keys.keys() or []
    for missing in () if nulls_equal else map(_native.Values.missing, columns):
        # They match nothing, so they need not crowd into one part.
        shards[missing] = numbers[missing] % parts
    return shards


class _Keys:
    """One side's rows of a part, in order. They stay in the spill files until they are asked for."""

    def __init__(self, paths: list[str], part: int) -> None:
        self._part, self.rows, self._bytes = part, 0, 0
        self._runs: list[tuple[str, int, int]] = []
        for path in paths:
            batch = dealt(path, part)
            self._runs.append((path, self.rows, self.rows + len(batch)))
            self.rows += len(batch)
            # They are copied into one array, and perhaps into another type.
            self._bytes += 2 * batch.nbytes

    def rows_in(self, memory: int) -> int:
        return min(max(1, memory * self.rows // max(self._bytes, 1)), 2**31 - 1)

    def read(self, rows: range) -> tuple[pa.Table, NDArray[np.int64]]:
        """The key columns, and the rows' numbers in the whole input."""
        batches = []
        for path, first, last in self._runs:
            if (start := max(first, rows.start)) < (stop := min(last, rows.stop)):
                batches.append(dealt(path, self._part).slice(start - first, stop - start))
        table = pa.Table.from_batches(batches).combine_chunks()
        return table.remove_column(table.num_columns - 1), table.columns[-1].to_numpy()


@dataclass
class _Task:
    """`_seen` says which right rows have had a match."""

    left: _Keys
    right: _Keys
    how: str
    nulls_equal: bool
    share: Share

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
            on = keys.column_names, others.column_names
            request = as_key_request([keys, others], on, how, self.nulls_equal, self.share.settings)
            ours, theirs, stats = _native.equi_pairs(request)
            self.share.warnings.update(stats["warnings"])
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
) -> None:
    """Joins one part's share of the keys."""
    task = _Task(_Keys(spills[0], part), _Keys(spills[1], part), how, nulls_equal, share)
    output.write(part, task.slices())
