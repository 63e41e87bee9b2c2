"""Reads arrays and lists as columns of numbers, text or times with nulls, without changing a value."""

import datetime
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearjoin._frames import column_array, is_column, label_of, table_columns
from nearjoin._tensors import from_tensor

Values: TypeAlias = ArrayLike | Sequence[Any]
"""One column or, as keys, several."""

_INTEGERS = int, np.integer, np.bool_
_FLOATS = float, np.float32, np.float16


class Column(NamedTuple):
    """One column.

    Attributes:
        kind: ``"nulls"`` stands for objects that are all null, or none at all, and suits any other kind.
        values: A 1-D array. Numbers are Python objects only if no NumPy type holds them all exactly.
        missing: Which rows are null, if any are. Their values are of the column's kind, and mean nothing.
        label: Its name in a data frame.
    """

    kind: Literal["numbers", "text", "times", "nulls"]
    values: NDArray[Any]
    missing: NDArray[np.bool_] | None
    label: str | None = None


def as_keys(keys: Values, side: str) -> list[Column]:
    """The key columns of one side, of which there is at least one."""
    parts: Sequence[tuple[str | None, Any]] | None = table_columns(keys)
    if parts is None:
        parts = [(None, part) for part in _split(keys, f"the {side} keys")]
    if not parts:
        raise ValueError(f"the {side} keys have no column")
    columns = [
        as_column(part, f"the {side} key column" if len(parts) == 1 else f"{side} key column {place}", label)
        for place, (label, part) in enumerate(parts)
    ]
    lengths = [len(column.values) for column in columns]
    if len(set(lengths)) > 1:
        raise ValueError(f"the {side} key columns differ in length: {', '.join(map(str, lengths))}")
    return columns


def _split(keys: Any, name: str) -> list[Any]:
    if isinstance(keys, tuple):
        return list(keys)
    if isinstance(keys, list) and keys and isinstance(keys[0], list | tuple):
        if not all(isinstance(row, list | tuple) and len(row) == len(keys[0]) for row in keys):
            raise ValueError(f"{name} are not a table with rows of equal length")
        return list(zip(*keys, strict=True))
    if isinstance(keys, list) and keys and np.ndim(keys[0]) > 0:
        raise TypeError(f"{name} are a list of arrays; give columns as a tuple, or rows as a 2-D array")
    if _is_sequence(keys) or is_column(keys):
        return [keys]
    keys = from_tensor(keys, name)
    if not isinstance(keys, np.ndarray) and "columns" in dir(keys):
        # NumPy would choose one type for all. Asking a lazy frame for its columns would make it work.
        raise TypeError(f"{name} are an unknown or lazy kind of data frame; give its columns as a tuple")
    array = keys if isinstance(keys, np.ma.MaskedArray) else np.asarray(keys)
    if array.dtype.names is not None:
        return [array[field] for field in array.dtype.names]
    return list(array.T) if array.ndim == 2 else [array]


def _is_sequence(values: Any) -> bool:
    return isinstance(values, Sequence) and not isinstance(values, str | bytes | memoryview)


def as_column(values: Values, name: str, label: str | None = None) -> Column:
    """A contiguous array of numbers is neither copied nor read. `name` is for error messages."""
    if (label := label or label_of(values)) is not None:
        name = f"{name} ({label!r})"
    array = column_array(values, name)
    return _read(from_tensor(values, name) if array is None else array, name)._replace(label=label)


def _read(values: Values, name: str) -> Column:
    if _is_sequence(values):
        # NumPy would choose one type for all, and round integers or print numbers to make them fit.
        return _from_objects(list(cast(Sequence[Any], values)), name)
    array = np.asarray(values)
    if array.ndim == 0:
        raise TypeError(f"{name} must be an array or a list; a tuple of keys stands for several columns")
    if array.ndim != 1:
        raise ValueError(f"{name} has shape {array.shape}; it must be (rows,)")
    kind = array.dtype.kind
    if kind not in "biufSUTOM":
        raise TypeError(f"{name} has dtype {array.dtype}; it must hold real numbers, text or datetime64")
    missing = _if_any(np.asarray(np.ma.getmask(values))) if isinstance(values, np.ma.MaskedArray) else None

    if kind in "OT":
        items = array.tolist()
        null = getattr(array.dtype, "na_object", None)
        if null is not None and not isinstance(null, str):
            items = [None if item is null else item for item in items]
        for row in () if missing is None else np.flatnonzero(missing):
            items[row] = None
        return _from_objects(items, name)
    if kind == "M":
        return _times(array, missing)
    if array.dtype.type is np.longdouble:
        array = _narrow(array, missing, name)
    return Column("text" if kind in "SU" else "numbers", array, missing)


def _if_any(mask: NDArray[np.bool_]) -> NDArray[np.bool_] | None:
    return mask if mask.any() else None


def _times(array: NDArray[Any], missing: NDArray[np.bool_] | None) -> Column:
    return Column("times", array, _if_any(np.isnat(array) if missing is None else np.isnat(array) | missing))


def _narrow(array: NDArray[Any], missing: NDArray[np.bool_] | None, name: str) -> NDArray[np.float64]:
    with np.errstate(over="ignore", under="ignore"):
        narrow = array.astype(np.float64)
    changed = (narrow != array) & ~np.isnan(array)
    if missing is not None:
        changed &= ~missing
    if changed.any():
        row = changed.argmax()
        raise ValueError(
            f"{name}, row {row}: the long double {array[row]!s} has no exact f64 form; "
            "convert with .astype(float) to accept the rounding"
        )
    return narrow


def _from_objects(items: list[Any], name: str) -> Column:
    types, nulls = set(map(type, items)), (type(None), type(np.ma.masked))
    missing = None
    # Among text or times, NaN is how a data frame marks a missing value.
    nan_is_null = any(issubclass(each, str | bytes | datetime.date | np.datetime64) for each in types)
    if types.intersection(nulls) or (nan_is_null and any(issubclass(each, _FLOATS) for each in types)):
        flags = [type(item) in nulls or (nan_is_null and item != item) for item in items]
        present = [item for item, is_null in zip(items, flags, strict=True) if not is_null]
        types, missing = set(map(type, present)), _if_any(np.array(flags, dtype=bool))
        if present:
            items = [present[0] if is_null else item for item, is_null in zip(items, flags, strict=True)]

    def all_are(*kinds: type) -> bool:
        return all(issubclass(each, kinds) and each is not np.timedelta64 for each in types)

    if not types:
        return Column("nulls", np.zeros(len(items), dtype=np.int64), missing)
    if all_are(str, bytes):
        return Column("text", np.fromiter(items, object, len(items)), missing)
    if all_are(bool, np.bool_):
        return Column("numbers", np.array(items, dtype=bool), missing)
    if all_are(*_INTEGERS):
        return Column("numbers", _integers(items if types == {int} else list(map(int, items))), missing)
    if all_are(*_FLOATS):
        return Column("numbers", np.array(items, dtype=np.float64), missing)
    if all_are(*_INTEGERS, *_FLOATS):
        return Column("numbers", _mixed_numbers(items), missing)
    if all_are(datetime.date, np.datetime64):
        return _times(_instants(items, name), missing)
    found = ", ".join(sorted(each.__name__ for each in types))
    raise TypeError(f"{name} holds {found}; it must hold only integers and floats, only text or only times")


def _integers(items: list[int]) -> NDArray[Any]:
    least, most = min(items), max(items)
    if least >= -(2**63) and most < 2**63:
        return np.array(items, dtype=np.int64)
    return np.array(items, dtype=np.uint64 if least >= 0 and most < 2**64 else object)


def _mixed_numbers(items: list[Any]) -> NDArray[Any]:
    numbers = [int(item) if isinstance(item, _INTEGERS) else float(item) for item in items]
    exact = all(isinstance(each, float) or (abs(each) < 2**1023 and float(each) == each) for each in numbers)
    return np.array(numbers, dtype=np.float64 if exact else object)


def _instants(items: list[Any], name: str) -> NDArray[Any]:
    instants = list(map(_instant, items))
    array = np.array(instants)
    for row, instant in enumerate(instants):
        if instant.dtype != array.dtype and not np.isnat(instant):
            if array[row].astype(instant.dtype) == instant:
                continue
            raise ValueError(f"{name}, row {row}: {instant} is beyond the range of {array.dtype}")
    return array


def _instant(item: Any) -> Any:
    if hasattr(item, "to_datetime64"):
        # A timestamp of pandas has nanoseconds that `datetime` does not show.
        return item.to_datetime64()
    if isinstance(item, datetime.datetime) and (offset := item.utcoffset()) is not None:
        return np.datetime64(item.replace(tzinfo=None)) - np.timedelta64(offset)
    return np.datetime64(item)
