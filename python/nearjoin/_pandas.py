"""The columns of pandas as Arrow's, with or without pyarrow, and rows taken from them in their own types."""

import json
import numbers
import sys
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearjoin import _arrow, _native
from nearjoin._columns import Column
from nearjoin._places import from_geometries, is_geometry


def has_pyarrow() -> bool:
    return (
        sys.modules["pyarrow"] is not None if "pyarrow" in sys.modules else find_spec("pyarrow") is not None
    )


def from_pandas(column: Any, name: str) -> _native.Column:
    """NaN is null, as it is to pandas."""
    pandas, dtype = sys.modules["pandas"], column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _arrow.from_values(np.asarray(column), name).without_nan()
    array = getattr(column, "array", column)
    if is_geometry(array):
        return from_geometries(array, name)
    if isinstance(array, pandas.arrays.ArrowExtensionArray):
        return by_pyarrow(array)
    if isinstance(dtype, pandas.CategoricalDtype):
        codes = _arrow.numbers(array.codes, array.codes < 0)
        return codes.coding(from_pandas(array.categories, name), bool(array.ordered))
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return _arrow.zoned_times(np.asarray(array.tz_convert(None)), getattr(dtype.tz, "key", "UTC"))
    if isinstance(dtype, pandas.PeriodDtype):
        kind = _arrow.extension("pandas.period", json.dumps({"freq": array.freqstr}))
        return _arrow.numbers(array.asi8, array.isna()).with_metadata(kind)
    if isinstance(
        array, pandas.arrays.IntegerArray | pandas.arrays.FloatingArray | pandas.arrays.BooleanArray
    ):
        values = array.to_numpy(dtype.numpy_dtype, na_value=dtype.type(0))
        return _arrow.numbers(values, array.isna()).without_nan()
    values = np.asarray(array)
    if values.dtype.kind != "O":
        return _arrow.from_values(values, name).without_nan()
    first = first_value(values)
    if isinstance(first, str):
        return _arrow.from_values(values, name, (pandas.NA, pandas.NaT))
    missing = np.asarray(pandas.isna(values))
    if isinstance(first, np.ndarray | list | tuple):
        return _arrow.from_lists(values, missing, name)
    return _arrow.from_values(np.ma.MaskedArray(values, missing), name)


def by_pyarrow(array: Any) -> _native.Column:
    import pyarrow

    column = pyarrow.array(array, from_pandas=True)
    return _native.import_arrow(pyarrow.table({"": column}))[0][0].without_nan()


def first_value(values: NDArray[Any]) -> Any:
    """The first object that is not missing."""
    isna = sys.modules["pandas"].isna
    return next((value for value in values if isna(value) is not True), None)


def may_be_coordinates(column: Any) -> bool:
    """Whether it holds numbers, lists or nothing, as far as a glance tells."""
    dtype = column.dtype
    if hasattr(dtype, "categories"):
        return may_be_coordinates(dtype.categories)
    if dtype != np.dtype(object):
        return dtype.kind in "biuf" or hasattr(dtype, "pyarrow_dtype")
    first = first_value(np.asarray(column))
    while isinstance(first, np.ndarray | list | tuple):
        first = first[0] if np.size(first) else None
    return first is None or isinstance(first, numbers.Number | np.bool_)


def take(column: Any, rows: NDArray[Any]) -> Any:
    """An array of some rows of a column. One past its last is null, and integers and booleans stay exact."""
    array, absent = column.array, rows == len(column)
    if not absent.any():
        return array.take(rows)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biu":
        array = sys.modules["pandas"].array(np.asarray(column))
    return array.take(np.where(absent, -1, rows), allow_fill=True)


def to_pandas(column: Column) -> Any:
    """Numbers with nulls get a nullable type."""
    import pandas

    values, missing, arrays = column.values, column.missing, pandas.arrays
    nullable = {"b": arrays.BooleanArray, "f": arrays.FloatingArray} | dict.fromkeys(
        "iu", arrays.IntegerArray
    )
    if missing is not None and values.dtype.kind in nullable:
        return nullable[values.dtype.kind](values, missing)
    if missing is None and not column.is_zoned:
        return values
    series = pandas.Series(values) if missing is None else pandas.Series(values).mask(missing)
    return (series.dt.tz_localize("UTC") if column.is_zoned else series).array


def spells_numbers(column: Any) -> bool:
    """Whether one of its first values is a number, or the text of one."""
    for value in column.array.dropna()[:100]:
        with suppress(TypeError, ValueError):
            float(value)
            return True
    return False
