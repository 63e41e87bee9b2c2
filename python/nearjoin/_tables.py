"""Hands results to pandas, Polars, Arrow and SciPy, each of which is imported only when it is asked for."""

from abc import ABC, abstractmethod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nearjoin._gpu_array import on_host

Columns: TypeAlias = dict[str, NDArray[Any] | None]
"""1-D arrays by name. A masked value is null, and ``None`` is left out."""


class Tabular(ABC):
    """A result that converts to a table. An absent row is null there."""

    @abstractmethod
    def _columns(self) -> Columns: ...

    def to_arrow(self) -> Any:
        """Returns a ``pyarrow.Table``, which may share memory with this result."""
        import pyarrow

        return pyarrow.table({name: pyarrow.array(data, mask=nulls) for name, data, nulls in self._parts()})

    def to_pandas(self) -> Any:
        """Returns a ``pandas.DataFrame``. Numbers with nulls have a nullable type, such as ``Int32``."""
        import pandas

        arrays = pandas.arrays
        nullable = {"b": arrays.BooleanArray, "f": arrays.FloatingArray}
        nullable |= dict.fromkeys("iu", arrays.IntegerArray)

        def convert(data: NDArray[Any], nulls: NDArray[np.bool_] | None) -> Any:
            if nulls is None:
                return data
            if data.dtype.kind in nullable:
                return nullable[data.dtype.kind](data, nulls)
            return pandas.Series(data).mask(nulls)

        return pandas.DataFrame({name: convert(data, nulls) for name, data, nulls in self._parts()})

    def to_polars(self) -> Any:
        """Returns a ``polars.DataFrame``, which may share memory with this result."""
        import polars

        def convert(data: NDArray[Any], nulls: NDArray[np.bool_] | None) -> Any:
            if data.dtype == "M8[s]":
                data = _in_unit(data, "ms", nulls)
            series = polars.Series(data.tolist() if data.dtype.kind == "O" else data)
            return series if nulls is None else series.set(polars.Series(nulls), None)

        return polars.DataFrame({name: convert(data, nulls) for name, data, nulls in self._parts()})

    def _parts(self) -> list[tuple[str, NDArray[Any], NDArray[np.bool_] | None]]:
        parts = []
        for name, column in on_host(self)._columns().items():
            if column is not None:
                nulls = np.ma.getmaskarray(column) if np.ma.is_masked(column) else None
                parts.append((name, portable(np.asarray(column), nulls), nulls))
        return parts


def absent_as_null(rows: NDArray[Any] | None, absent: int) -> NDArray[Any] | None:
    return None if rows is None else np.ma.MaskedArray(rows, rows == absent)


def pair_columns(
    left: NDArray[Any], right: NDArray[Any] | None, distance: NDArray[Any] | None, shape: tuple[int, int]
) -> Columns:
    return {
        "left": absent_as_null(left, shape[0]),
        "right": absent_as_null(right, shape[1]),
        "distance": None if distance is None else np.ma.MaskedArray(distance, right == shape[1]),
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
