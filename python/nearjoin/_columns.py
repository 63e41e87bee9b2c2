"""Reads arrays and lists as columns of one kind of value with nulls, without changing a value."""

import datetime
import sys
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearjoin._foreign import with_numpy_mask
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
        is_zoned: Whether times are instants in UTC, and not readings of some clock.
    """

    kind: Literal["numbers", "text", "times", "times of day", "durations", "decimals", "uuids", "nulls"]
    values: NDArray[Any]
    missing: NDArray[np.bool_] | None
    is_zoned: bool = False


def is_sequence(values: Any) -> bool:
    return isinstance(values, Sequence) and not isinstance(values, str | bytes | memoryview)


def as_column(values: Values, name: str) -> Column:
    """A contiguous array of numbers is neither copied nor read. `name` is for error messages."""
    values = with_numpy_mask(from_tensor(values, name))
    if is_sequence(values):
        # NumPy would choose one type for all, and round integers or print numbers to make them fit.
        return _from_objects(list(cast(Sequence[Any], values)), name)
    array = np.asarray(values)
    if array.ndim == 0:
        raise TypeError(f"{name} must be an array or a list; a tuple of keys stands for several columns")
    if array.ndim != 1:
        raise ValueError(f"{name} has shape {array.shape}; it must be (rows,)")
    kind = array.dtype.kind
    if kind not in "biufSUTOMm":
        raise TypeError(f"{name} has dtype {array.dtype}; it must hold real numbers, text or times")
    missing = _if_any(np.asarray(np.ma.getmask(values))) if isinstance(values, np.ma.MaskedArray) else None

    if kind in "OT":
        items = array.tolist()
        null = getattr(array.dtype, "na_object", None)
        if null is not None and not isinstance(null, str):
            items = [None if item is null else item for item in items]
        for row in () if missing is None else np.flatnonzero(missing):
            items[row] = None
        return _from_objects(items, name)
    if kind in "Mm":
        return _times(array, missing)
    if array.dtype.type is np.longdouble:
        array = _narrow(array, missing, name)
    return Column("text" if kind in "SU" else "numbers", array, missing)


def _if_any(mask: NDArray[np.bool_]) -> NDArray[np.bool_] | None:
    return mask if mask.any() else None


def _times(array: NDArray[Any], missing: NDArray[np.bool_] | None) -> Column:
    missing = _if_any(np.isnat(array) if missing is None else np.isnat(array) | missing)
    return Column("times" if array.dtype.kind == "M" else "durations", array, missing)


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
        zones = {getattr(item, "tzinfo", None) is not None for item in items}
        if len(zones) > 1:
            raise TypeError(f"{name} holds times with a zone and times without one; give all a zone, or none")
        return _times(_instants(items, name), missing)._replace(is_zoned=zones.pop())
    if all(issubclass(each, datetime.timedelta | np.timedelta64) for each in types):
        spans = [
            item.to_timedelta64() if hasattr(item, "to_timedelta64") else np.timedelta64(item)
            for item in items
        ]
        return _times(np.array(spans), missing)
    if all_are(datetime.time) and all(item.tzinfo is None for item in items):
        return Column("times of day", np.fromiter(items, object, len(items)), missing)
    # Whoever holds these has imported their modules.
    for kind, module, own in ("decimals", "decimal", "Decimal"), ("uuids", "uuid", "UUID"):
        if module in sys.modules and all_are(getattr(sys.modules[module], own)):
            return Column(cast(Any, kind), np.fromiter(items, object, len(items)), missing)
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
