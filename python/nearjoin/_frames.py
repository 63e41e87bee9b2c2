"""Reads the tables and columns of pandas, Polars and Arrow as NumPy arrays, without changing a value.

Their own conversions turn integers with nulls into floats, and choose one type for a whole table. None of
them is imported here: whoever holds one of their objects has done that.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray


def _is(value: object, library: str, *classes: str) -> bool:
    module = sys.modules.get(library)
    return module is not None and isinstance(value, tuple(getattr(module, name, ()) for name in classes))


def table_columns(table: Any) -> list[tuple[str, Any]] | None:
    """The name and values of each column, or ``None`` if this is no table."""
    if _is(table, "pandas", "DataFrame"):
        return [(str(name), column) for name, column in table.items()]
    if _is(table, "pandas", "MultiIndex"):
        return table_columns(table.to_frame(allow_duplicates=True))
    if _is(table, "polars", "DataFrame"):
        return [(column.name, column) for column in table.get_columns()]
    if _is(table, "pyarrow", "Table", "RecordBatch"):
        return list(zip(table.schema.names, table.columns, strict=True))
    return None


def label_of(column: Any) -> str | None:
    """The name that a column carries, if it does."""
    is_named = _is(column, "pandas", "Series", "Index") or _is(column, "polars", "Series")
    return str(column.name) if is_named and column.name not in (None, "") else None


def is_column(value: Any) -> bool:
    return _reader(value) is not None


def column_array(column: Any, name: str) -> NDArray[Any] | None:
    """A column with its nulls masked, or ``None`` if this is no column. Lists give a 2-D array."""
    read = _reader(column)
    return None if read is None else read(column, name)


def _reader(column: Any) -> Callable[[Any, str], NDArray[Any]] | None:
    if _is(column, "pandas", "Series", "Index") or _is(column, "pandas.api.extensions", "ExtensionArray"):
        return _from_pandas
    if _is(column, "polars", "Series"):
        return _from_polars
    if _is(column, "pyarrow", "Array", "ChunkedArray"):
        return _from_arrow
    if hasattr(column, "to_pylist") and getattr(column, "null_count", None):
        # Another implementation of Arrow.
        return lambda column, _: np.fromiter(column.to_pylist(), object)
    return None


def _from_pandas(column: Any, name: str) -> NDArray[Any]:
    pandas, dtype = sys.modules["pandas"], column.dtype
    column = getattr(column, "array", column)
    if hasattr(dtype, "pyarrow_dtype"):
        return _from_arrow(sys.modules["pyarrow"].array(column), name)
    if isinstance(dtype, pandas.CategoricalDtype):
        categories = _from_pandas(column.categories, name)
        values = categories[column.codes] if len(categories) else np.full(len(column), None)
        return _masked(values, column.codes < 0)
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return np.asarray(column.tz_convert(None))
    if isinstance(
        column, pandas.arrays.IntegerArray | pandas.arrays.FloatingArray | pandas.arrays.BooleanArray
    ):
        return _masked(column.to_numpy(dtype.numpy_dtype, na_value=dtype.type(0)), column.isna())
    values = np.asarray(column)
    if values.dtype.kind != "O":
        return values
    missing = np.asarray(column.isna())
    if not missing.all() and isinstance(values[missing.argmin()], np.ndarray | list):
        rows = values[~missing]
        lengths = np.fromiter(map(np.size, rows), np.int64, len(rows))
        return _vectors(_joined(rows, name), lengths, missing, name)
    return _masked(values, missing)


def _joined(rows: NDArray[Any], name: str) -> NDArray[Any]:
    """NumPy chooses one type for all the rows, and rounds integers to make them fit."""
    flat: NDArray[Any] = np.concatenate(rows, axis=None)
    if flat.dtype == np.float64 and (large := np.isfinite(flat) & (np.abs(flat) >= 2**53)).any():
        originals = np.concatenate([np.asarray(row, object) for row in rows], axis=None)
        if list(map(int, originals[large])) != list(map(int, flat[large])):
            raise ValueError(f"{name} mixes floats with integers that have no exact f64 form; convert them")
    return flat


def _from_polars(column: Any, name: str) -> NDArray[Any]:
    polars, dtype = sys.modules["polars"], column.dtype
    missing = column.is_null().to_numpy()
    if dtype in (polars.List, polars.Array):
        rows = column.drop_nulls()
        lengths = (rows.list if dtype == polars.List else rows.arr).len().to_numpy()
        return _vectors(_from_polars(rows.explode(), name), lengths, missing, name, getattr(dtype, "size", 1))
    if dtype in (polars.Null, polars.Struct) or str(dtype).endswith("Int128"):
        return np.fromiter(column.to_list(), object, len(column))
    if dtype.is_integer() or dtype == polars.Boolean:
        column = column.fill_null(strategy="zero")
    return _masked(column.to_numpy(), missing)


def _from_arrow(column: Any, name: str) -> NDArray[Any]:
    import pyarrow.compute as compute
    from pyarrow import types

    if types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    kind, missing = column.type, np.asarray(column.is_null())
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        lengths = np.asarray(compute.list_value_length(column).drop_null())
        flat = _from_arrow(compute.list_flatten(column), name)
        return _vectors(flat, lengths, missing, name, getattr(kind, "list_size", 1))
    if column.null_count and (types.is_integer(kind) or types.is_boolean(kind)):
        column = column.fill_null(False if types.is_boolean(kind) else 0)
    return _masked(np.asarray(column), missing)


def _masked(values: NDArray[Any], missing: NDArray[np.bool_]) -> NDArray[Any]:
    return np.ma.MaskedArray(values, missing) if missing.any() else values


def _vectors(
    flat: NDArray[Any], lengths: NDArray[Any], missing: NDArray[np.bool_], name: str, width: int = 1
) -> NDArray[Any]:
    """`flat` and `lengths` describe the rows that are not missing. `width` applies if there are none."""
    width = int(lengths[0]) if len(lengths) else width
    if (uneven := lengths != width).any():
        row, length = np.flatnonzero(~missing)[uneven.argmax()], lengths[uneven.argmax()]
        raise ValueError(f"{name}, row {row}: the list has length {length}, and those before it have {width}")
    if flat.ndim > 1 or width == 0:
        raise ValueError(f"{name} holds empty or nested lists; each row must be one list of numbers")
    if not missing.any():
        return flat.reshape(-1, width)
    rows = np.ma.MaskedArray(np.zeros((len(missing), width), flat.dtype), True)
    rows[~missing] = flat.reshape(-1, width)
    return rows
