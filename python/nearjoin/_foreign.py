"""Recognises the objects of other libraries. None is imported here: whoever holds one has done that."""

import sys
from typing import Any

import numpy as np


def is_a(value: object, library: str, *classes: str) -> bool:
    module = sys.modules.get(library)
    return module is not None and isinstance(value, tuple(getattr(module, name, ()) for name in classes))


def is_pandas_column(value: object) -> bool:
    return is_a(value, "pandas", "Series", "Index") or is_a(value, "pandas.api.extensions", "ExtensionArray")


def is_arrow(value: object) -> bool:
    """Whether it gives a table or a column through Arrow's C interface, and in no better way."""
    gives = hasattr(type(value), "__arrow_c_stream__") or hasattr(type(value), "__arrow_c_array__")
    return gives and not isinstance(value, np.ndarray) and not is_pandas_column(value)


def label_of(column: Any) -> str | None:
    """The name that a column carries, if it does."""
    is_named = (
        is_a(column, "pandas", "Series", "Index")
        or is_a(column, "polars", "Series")
        or is_a(column, "astropy.table", "Column", "MaskedColumn")
    )
    return str(column.name) if is_named and column.name not in (None, "") else None


def unit_of(values: Any) -> str | None:
    """That of astropy's arrays and columns."""
    has_unit = is_a(values, "astropy.units", "Quantity") or is_a(
        values, "astropy.table", "Column", "MaskedColumn"
    )
    return str(values.unit) if has_unit and values.unit is not None else None


def with_numpy_mask(values: Any) -> Any:
    """NumPy would see the hidden values of astropy's own masked arrays. Anything else stays as it is."""
    if is_a(values, "astropy.utils.masked", "Masked"):
        return np.ma.MaskedArray(np.asarray(values.unmasked), values.mask)
    return values


def refuse_unready(values: Any, name: str) -> None:
    """Names the step that would make an input of it, where NumPy would only see one object."""
    if is_a(values, "polars", "LazyFrame"):
        raise TypeError(f"{name} is a lazy frame; call .collect() on it")
    if is_a(values, "dask.dataframe", "DataFrame"):
        raise TypeError(f"{name} is a lazy frame; call .compute() on it, or give its files to nearjoin.dask")
    if is_a(values, "nearjoin", "Index"):
        raise TypeError(f"{name} is an Index; call one of its own methods, or give its rows")
    if is_a(values, "laspy", "LasData", "PackedPointRecord"):
        raise TypeError(f"{name} is a scan of laspy's; give the file's path, or the scan's .xyz")
    if is_a(values, "ase", "Atoms"):
        raise TypeError(
            f"{name} is an Atoms; call neighbor_list, which knows its cell, or give its .positions"
        )
    if is_a(values, "scipy.sparse", "sparray", "spmatrix"):
        raise TypeError(f"{name} is a sparse matrix; call .toarray() on it")
