"""Any table as the table layer reads it: a path, a data frame, Arrow's data, or arrays."""

import json
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearjoin import _arrow, _native
from nearjoin._columns import is_sequence
from nearjoin._file import File
from nearjoin._foreign import is_a, is_arrow, is_pandas_column, label_of, refuse_unready, unit_of
from nearjoin._options import Settings
from nearjoin._pandas import from_pandas, may_be_coordinates, spells_numbers
from nearjoin._places import from_sky, is_geometry, is_sky
from nearjoin._tensors import from_tensor


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Input: TypeAlias = ArrayLike | ArrowStream | Mapping[str, Any] | Sequence[Any] | os.PathLike[str] | File
"""Points or keys in any form. A string is a path."""


class Frame(NamedTuple):
    """An input with columns.

    Attributes:
        is_table: Whether its columns are there to choose from, unlike a column or an array that was chosen.
        pandas: Its columns, if they are those of pandas. They are then converted only if they are needed.
        index: The index that pandas gives its rows.
    """

    input: _native.Input
    is_table: bool
    pandas: "_Columns | None" = None
    index: Any = None


class Needs(NamedTuple):
    """Which columns of a pandas frame are converted.

    Attributes:
        names: Those that the caller has named, in any case. ``None`` is all of them.
        coordinates: Also those that may be coordinates.
        levels: Whether named levels of the index are columns even unasked.
    """

    names: Collection[str] | None = None
    coordinates: bool = False
    levels: bool = False


class _Columns:
    """Those of a pandas frame by position, each made only when it is asked for."""

    def __init__(self, frame: Any, levels: Sequence[Any] = ()) -> None:
        self._frame, self._levels = frame, levels

    def __getitem__(self, position: int) -> Any:
        width = self._frame.shape[1]
        return self._frame.iloc[:, position] if position < width else self._levels[position - width]


def is_path(values: Any) -> bool:
    return isinstance(values, str | os.PathLike | File)


def has_columns(values: Any) -> bool:
    """Whether it says more than an array of numbers does, such as names, nulls or a unit."""
    if type(values) is np.ndarray:
        return values.dtype.names is not None
    return (
        is_path(values)
        or isinstance(values, Mapping)
        or is_arrow(values)
        or is_pandas_column(values)
        or is_a(values, "pandas", "DataFrame")
        or is_a(values, "astropy.table", "Table")
        or is_sky(values)
        or unit_of(values) is not None
        or (isinstance(values, np.ndarray) and values.dtype.names is not None)
    )


def as_arrow(values: Any, name: str) -> _native.Column:
    """One column of any kind. `name` is for error messages."""
    if is_pandas_column(values):
        return from_pandas(values, name)
    if is_arrow(values):
        columns, metadata = _imported(values, name)
        if metadata is not None:
            raise TypeError(f"{name} is a table; give one column")
        return columns[0]
    if hasattr(values, "to_pylist") and getattr(values, "null_count", None):
        # An implementation of Arrow without the C interface.
        values = values.to_pylist()
    return _arrow.from_values(values, name)


def as_table(
    values: Any, name: str, settings: Settings, needs: Needs, *, keep_empty_rows: bool = False
) -> Frame | None:
    """``None`` for a plain array or list. `name` is what error messages call it."""
    refuse_unready(values, f"the {name}")
    if is_path(values):
        file = values if isinstance(values, File) else File(values)
        return Frame(_native.Input.of_file(file, settings, keep_empty_rows), is_table=True)
    if is_a(values, "pandas", "MultiIndex"):
        values = values.to_frame(index=False, allow_duplicates=True)
    if is_a(values, "pandas", "DataFrame"):
        return _from_frame(values, name, needs, settings)
    if is_pandas_column(values):
        label, index = label_of(values), getattr(values, "index", None)
        column = from_pandas(values, f"the {name}" if label is None else f"column {label!r} of the {name}")
        return Frame(
            of_columns(name, [(label or "0", column)], has_names=label is not None), False, None, index
        )
    if is_sky(values):
        return Frame(of_columns(name, [("0", from_sky(values, f"the {name}"))], has_names=False), False)
    if is_a(values, "polars", "DataFrame") and any(map(_is_beyond_arrow, values.dtypes)):
        values = values.to_dict()
    if is_arrow(values):
        columns, metadata = _imported(values, f"the {name}")
        named = [(column.name or ("0" if metadata is None else ""), column) for column in columns]
        has_names = metadata is not None or bool(columns[0].name)
        return Frame(_native.Input.of_columns(name, named, has_names, metadata or {}), metadata is not None)
    if isinstance(values, Mapping):
        parts = list(values.items())
    elif is_a(values, "astropy.table", "Table"):
        parts = list(values.columns.items())
    elif isinstance(values, np.ndarray) and values.dtype.names is not None:
        parts = [(field, values[field]) for field in values.dtype.names]
    else:
        return None
    return Frame(of_columns(name, [(str(key), _member(part, key, name, needs)) for key, part in parts]), True)


def of_columns(
    name: str, columns: list[tuple[str, _native.Column]], *, has_names: bool = True
) -> _native.Input:
    if not columns:
        raise ValueError(f"the {name} has no column")
    if len(set(lengths := [len(column) for _, column in columns])) > 1:
        raise ValueError(f"the columns of the {name} differ in length: {', '.join(map(str, lengths))}")
    return _native.Input.of_columns(name, columns, has_names, {})


def of_matrix(
    name: str, array: NDArray[Any], labels: Sequence[str] | None = None, unit: str | None = None
) -> _native.Input:
    """`array` is in C or Fortran order, and is not copied."""
    values = _arrow.numbers(array.ravel("K")).with_metadata({"unit": unit} if unit else {})
    names = list(map(str, range(array.shape[1]) if labels is None else labels))
    if not names:
        raise ValueError(f"the {name} has no column")
    return _native.Input.of_matrix(name, values, not array.flags.c_contiguous, names, labels is not None)


def _is_beyond_arrow(polars_type: Any) -> bool:
    return str(polars_type) in ("Int128", "UInt128", "Object")


def _imported(values: Any, name: str) -> tuple[list[_native.Column], dict[str, str] | None]:
    if is_a(values, "polars", "Series") and _is_beyond_arrow(values.dtype):
        return [_arrow.from_values(values.to_list(), name)], None
    try:
        columns, metadata = _native.import_arrow(values)
    except TypeError as error:
        raise TypeError(f"{name}: {error}") from None
    if is_a(values, "duckdb", "DuckDBPyRelation"):
        # An ENUM has an order, which its Arrow type does not show.
        columns = [column.ordered() for column in columns]
    return columns, metadata


def _member(values: Any, key: Any, name: str, needs: Needs) -> _native.Column:
    def convert() -> _native.Column:
        own = f"column {key!r} of the {name}"
        if is_sky(values):
            return from_sky(values, own)
        first = next((row for row in values if row is not None), None) if is_sequence(values) else None
        if is_sequence(first) or getattr(first, "ndim", 0) > 0:
            missing = np.array([row is None for row in values])
            return _arrow.from_lists(np.fromiter(values, object, len(values)), missing, own)
        return _arrow.from_rows(values, own) if getattr(values, "ndim", 1) > 1 else as_arrow(values, own)

    return convert() if _is_named(str(key), needs) else _or_blank(convert, len(values))


def _is_named(label: str, needs: Needs) -> bool:
    return needs.names is None or label.strip().lower() in {name.strip().lower() for name in needs.names}


def _or_blank(convert: Callable[[], _native.Column], rows: int) -> _native.Column:
    try:
        return convert()
    except TypeError:
        return _blank(rows)


def _blank(rows: int) -> _native.Column:
    """Holds the place of a column that is neither a key nor a coordinate."""
    return _native.Column.of_buffers("+s", rows)


def _from_frame(frame: Any, name: str, needs: Needs, settings: Settings) -> Frame:
    """On the sphere, names alone choose the coordinates, so those may be text. So may bits and times."""
    is_sphere, takes_any = settings.metric == "haversine", settings.compares_bits or settings.has_times
    labels = list(map(str, frame.columns))
    has_names = frame.columns.dtype.kind not in "iu"
    levels = [
        str(level)
        for level in frame.index.names
        if level is not None
        and str(level) not in labels
        and (needs.levels or (needs.names is not None and _is_named(str(level), needs)))
    ]
    dtypes = set(frame.dtypes)
    is_matrix = len(dtypes) == 1 and isinstance(dtype := dtypes.pop(), np.dtype) and dtype.kind in "iuf"
    if is_matrix and needs.names == () and not levels and dtype.isnative and dtype.itemsize <= 8:
        # pandas may hold these columns as one matrix already.
        matrix = frame.to_numpy()
        matrix = matrix if matrix.flags.forc and matrix.flags.aligned else np.array(matrix, order="F")
        is_numbered = list(frame.columns) == list(range(len(labels)))
        return Frame(
            of_matrix(name, matrix, None if is_numbered else labels), True, _Columns(frame), frame.index
        )

    originals = [column for _, column in frame.items()]
    originals += [
        frame.index.get_level_values(at) for at, level in enumerate(frame.index.names) if str(level) in levels
    ]
    columns = []
    if is_a(frame, "geopandas", "GeoDataFrame"):
        geometries = [frame.active_geometry_name]
    else:
        geometries = [label for label, own in zip(labels, originals, strict=False) if is_geometry(own.array)]
    for label, column in zip([*labels, *levels], originals, strict=True):
        own = f"column {label!r} of the {name}"
        if _is_named(label, needs):
            columns.append((label, from_pandas(column, own)))
        elif needs.coordinates and (
            takes_any
            or label in geometries
            or may_be_coordinates(column)
            or (is_sphere and spells_numbers(column))
        ):
            columns.append((label, _or_blank(partial(from_pandas, column, own), len(frame))))
        else:
            columns.append((label, _blank(len(frame))))
    if not columns:
        raise ValueError(f"the {name} has no column")
    metadata = {"pandas": json.dumps({"index_columns": levels})} if levels else {}
    return Frame(
        _native.Input.of_columns(name, columns, has_names, metadata),
        True,
        _Columns(frame, originals[len(labels) :]),
        frame.index,
    )


def as_keys(
    keys: Any, name: str, settings: Settings, needs: Needs, *, keep_empty_rows: bool = False
) -> Frame:
    """A table, or else one or more columns that go by position."""
    if (frame := as_table(keys, name, settings, needs, keep_empty_rows=keep_empty_rows)) is not None:
        return frame
    parts = _split(keys, f"the {name}")
    columns = [
        (
            label_of(part) or str(place),
            as_arrow(part, f"the {name}" if len(parts) == 1 else f"column {place} of the {name}"),
        )
        for place, part in enumerate(parts)
    ]
    return Frame(of_columns(name, columns, has_names=False), is_table=False)


def _split(keys: Any, name: str) -> list[Any]:
    if isinstance(keys, tuple):
        return list(keys)
    if isinstance(keys, list) and keys and isinstance(keys[0], list | tuple):
        if not all(isinstance(row, list | tuple) and len(row) == len(keys[0]) for row in keys):
            raise ValueError(f"{name} is not a table with rows of equal length")
        return list(zip(*keys, strict=True))
    if isinstance(keys, list) and keys and np.ndim(keys[0]) > 0:
        raise TypeError(f"{name} is a list of arrays; give columns as a tuple, or rows as a 2-D array")
    if is_sequence(keys) or hasattr(keys, "to_pylist"):
        return [keys]
    keys = from_tensor(keys, name)
    if not isinstance(keys, np.ndarray) and "columns" in dir(keys):
        # NumPy would choose one type for all. Asking a lazy frame for its columns would make it work.
        raise TypeError(f"{name} is an unknown kind of data frame; give its columns as a tuple")
    array = np.asanyarray(keys)
    return (
        list(np.asarray(array).T if isinstance(array, np.matrix) else array.T) if array.ndim == 2 else [array]
    )
