"""Hands results to pandas, Polars, Arrow and SciPy, each of which is imported only when it is asked for."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nearjoin import _arrow, _native, _pandas
from nearjoin._columns import Column, as_column
from nearjoin._foreign import is_pandas_column
from nearjoin._gpu_array import on_host
from nearjoin._places import is_geometry
from nearjoin._previews import counted

Columns: TypeAlias = dict[str, NDArray[Any] | None]
"""1-D arrays by name. A masked value is null, and ``None`` is left out."""


class Tabular(ABC):
    """A result that converts to a table. An absent row is null there."""

    @abstractmethod
    def _columns(self) -> Columns:
        """Its own columns, which are the table unless the join carried others."""

    def _as_table(self) -> "Table":
        selected: Table | None = getattr(self, "_selected", None)
        if selected is not None:
            return selected
        columns = {name: own for name, own in on_host(self)._columns().items() if own is not None}
        return Table(columns, _index=getattr(self, "_index", None))

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        """Lets DuckDB, Polars and others read it directly."""
        return self._as_table()._stream()

    def to_arrow(self) -> Any:
        """Returns a ``pyarrow.Table``, which may share memory with this result."""
        import pyarrow

        return pyarrow.table(self._as_table())

    def to_pandas(self) -> Any:
        """Returns a ``pandas.DataFrame``. Numbers with nulls have a nullable type, such as ``Int32``."""
        return self._as_table()._frame()

    def to_polars(self) -> Any:
        """Returns a ``polars.DataFrame``, which may share memory with this result."""
        import polars

        return polars.DataFrame(self._as_table())


@dataclass(frozen=True, eq=False, repr=False, match_args=False)
class Table(Tabular):
    """Rows of an input that has no type of its own to hold them, such as a file.

    >>> import nearjoin as nj
    >>> class Stream:
    ...     __arrow_c_stream__ = nj.range_count([0, 1, 2], eps=1, per_row=True).__arrow_c_stream__
    >>> nj.dedup(Stream(), eps=0).survivors
    Table(2 rows, columns=['count'])
    """

    # NumPy's arrays, pandas' or Arrow's.
    _arrays: dict[str, Any]
    _metadata: dict[str, str] = field(default_factory=dict)
    _index: Any = None

    def __len__(self) -> int:
        return len(next(iter(self._arrays.values())))

    def __repr__(self) -> str:
        return f"Table({counted(len(self), 'row')}, columns={list(self._arrays)})"

    def _columns(self) -> Columns:
        return self._arrays

    def _as_table(self) -> "Table":
        return self

    def _stream(self, tables: Iterator["Table"] | None = None) -> Any:
        """A stream of its rows, or else of those of other tables with its columns."""
        others = None if tables is None else (each._exported() for each in tables)
        return _native.export_stream(self._exported(), _with_dtypes(self._metadata, self._arrays), others)

    def _exported(self) -> list[tuple[str, _native.Column]]:
        return [(name, _as_arrow(values, f"column {name!r}")) for name, values in self._arrays.items()]

    def _frame(self) -> Any:
        import pandas

        carried = {name: own for name, own in self._arrays.items() if isinstance(own, _native.Column)}
        arrays = self._arrays | _from_arrow(carried, self._metadata)
        for name, values in arrays.items():
            if isinstance(values, np.ndarray):
                arrays[name] = _pandas.to_pandas(_as_portable(values, name))
        columns = {
            name: pandas.Series(own, dtype=_own_type(self._arrays[name]), copy=True)
            for name, own in arrays.items()
        }
        frame = pandas.DataFrame(columns, copy=False)
        return frame if self._index is None else frame.set_axis(self._index)


def _with_dtypes(metadata: dict[str, str], arrays: dict[str, Any]) -> dict[str, str]:
    """Adds the note by which pyarrow gives columns of pandas their own types back, such as ``Int64``."""
    empty = {name: own[:0] for name, own in arrays.items() if is_pandas_column(own) and not _own_type(own)}
    empty = {name: own for name, own in empty.items() if not is_geometry(getattr(own, "array", own))}
    if not empty or not _pandas.has_pyarrow():
        return metadata
    import pandas
    import pyarrow

    note = pyarrow.Schema.from_pandas(pandas.DataFrame(empty), preserve_index=False).pandas_metadata
    stored = json.loads(metadata.get("pandas", "{}"))
    columns = note["columns"] + stored.get("columns", [])
    return metadata | {"pandas": json.dumps(note | stored | {"columns": columns})}


def _own_type(values: Any) -> Any:
    """``object`` for pandas' own array of objects, for which it would otherwise infer another type."""
    return (
        object
        if getattr(getattr(values, "dtype", None), "numpy_dtype", None) == np.dtype(object)
        and not hasattr(values.dtype, "pyarrow_dtype")
        else None
    )


def _as_portable(values: NDArray[Any], name: str) -> Column:
    missing = np.ma.getmaskarray(values) if np.ma.is_masked(values) else None
    data = portable(np.asarray(values), missing)
    return as_column(data if missing is None else np.ma.MaskedArray(data, missing), name)


def _as_arrow(values: Any, name: str) -> _native.Column:
    if isinstance(values, _native.Column):
        return values
    if isinstance(values, np.ndarray):
        return _arrow.from_column(_as_portable(values, name))
    import pandas

    series = pandas.Series(values, dtype=_own_type(values), copy=False)
    if not _pandas.has_pyarrow() or is_geometry(series.array):
        return _pandas.from_pandas(series, name)
    try:
        # It knows more kinds of object.
        return _pandas.by_pyarrow(series)
    except (TypeError, ValueError, OverflowError, NotImplementedError) as error:
        raise TypeError(
            f"Arrow cannot hold {name} ({error}); use to_pandas, or leave it out of select"
        ) from None


def _from_arrow(columns: dict[str, _native.Column], metadata: dict[str, str]) -> dict[str, Any]:
    """Arrays of pandas, in the types that they had if they came from there."""
    if not columns or not _pandas.has_pyarrow():
        return {name: _unaided(own, f"without pyarrow, column {name!r}") for name, own in columns.items()}
    import pyarrow

    if "pandas" in metadata:
        entries = [
            entry for entry in json.loads(metadata["pandas"])["columns"] if entry["field_name"] in columns
        ]
        entries = [entry | {"name": entry["field_name"]} for entry in entries]
        metadata = {"pandas": json.dumps({"columns": entries, "index_columns": [], "column_indexes": []})}
    table = pyarrow.table(Table(columns, metadata))
    frame = table.to_pandas()
    arrays = {name: own.array for name, own in frame.items()}
    for name, own in zip(columns, table.columns, strict=True):
        is_exact = pyarrow.types.is_integer(own.type) or pyarrow.types.is_boolean(own.type)
        if is_exact and own.null_count and isinstance(frame[name].dtype, np.dtype):
            values = own.fill_null(pyarrow.scalar(False).cast(own.type)).to_numpy()
            arrays[name] = _pandas.to_pandas(Column("numbers", values, own.is_null().to_numpy()))
    return arrays


def _unaided(column: _native.Column, name: str) -> Any:
    """An array of pandas, in which a list is an array of NumPy, as pyarrow would make it."""
    import pandas

    if (lists := column.lists()) is None:
        values = _pandas.to_pandas(_arrow.to_column(column, name))
        return pandas.Series(values, copy=False).array
    items, spans = np.asarray(_unaided(lists[0], name)), lists[1]
    rows = np.fromiter((None if span is None else items[slice(*span)] for span in spans), object, len(spans))
    return pandas.Series(rows, copy=False).array


def absent_as_null(rows: NDArray[Any] | None, absent: int) -> NDArray[Any] | None:
    return None if rows is None else np.ma.MaskedArray(rows, rows == absent)


def pair_columns(
    left: NDArray[Any],
    right: NDArray[Any] | None,
    distance: NDArray[Any] | None,
    shape: tuple[int, int],
    similarity: NDArray[Any] | None = None,
) -> Columns:
    unmatched: Any = None if distance is None else (left == shape[0]) | (right == shape[1])
    return {
        "left": absent_as_null(left, shape[0]),
        "right": absent_as_null(right, shape[1]),
        "distance": None if distance is None else np.ma.MaskedArray(distance, unmatched),
        "similarity": None if similarity is None else np.ma.MaskedArray(similarity.ravel(), unmatched),
    }


def pair_matrix(
    left: NDArray[Any], right: NDArray[Any] | None, distance: NDArray[Any] | None, shape: tuple[int, int]
) -> Any:
    if right is None:
        raise ValueError("a semi or anti join has rows and no pairs, so it has no matrix; use .left")
    from scipy.sparse import csr_array

    matched = (left != shape[0]) & (right != shape[1])
    data = np.ones(np.count_nonzero(matched), dtype=bool) if distance is None else distance[matched]
    return csr_array((data, (left[matched], right[matched])), shape=shape)


def portable(data: NDArray[Any], nulls: NDArray[np.bool_] | None) -> NDArray[Any]:
    """The same values in a type that all three libraries have."""
    if data.dtype.kind in "SU":
        return data.astype(object)
    if data.dtype.kind == "M":
        unit = np.datetime_data(data.dtype)[0]
        coarse = {"Y": "D", "M": "D", "W": "D", "generic": "D", "h": "s", "m": "s"}
        return _in_unit(data, "ns" if unit in ("ps", "fs", "as") else coarse.get(unit, unit), nulls)
    data = data.astype(data.dtype.newbyteorder("="), copy=False)
    return data.astype(np.float32) if data.dtype == np.float16 else data


def _in_unit(times: NDArray[Any], unit: str, nulls: NDArray[np.bool_] | None) -> NDArray[Any]:
    converted = times.astype(f"M8[{unit}]")
    kept = (converted.astype(times.dtype) == times) | np.isnat(times)
    if not (kept if nulls is None else kept | nulls).all():
        raise ValueError(f"a table cannot hold these times of dtype {times.dtype}; use the result's arrays")
    return converted
