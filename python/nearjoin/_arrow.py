"""NumPy's arrays and Python's lists as Arrow columns, and back. The table layer says how they compare."""

import datetime
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearjoin import _native
from nearjoin._columns import Column, Values, as_column
from nearjoin._foreign import unit_of, with_numpy_mask
from nearjoin._machine import usable_cores

# Types are spelt as in Arrow's C interface.
_NUMBERS = dict(
    zip(
        map(np.dtype, ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]),
        "bcCsSiIlLefg",
        strict=True,
    )
)
_UNITS = {"s": "s", "ms": "m", "us": "u", "ns": "n"}
_ATTOSECONDS = {
    **{unit: seconds * 10**18 for unit, seconds in {"W": 604_800, "D": 86_400, "h": 3_600, "m": 60}.items()},
    **{unit: 1000**power for power, unit in enumerate(["as", "fs", "ps", "ns", "us", "ms", "s"])},
}
_TEXTS_WORTH_THREADS = 1 << 17
_DECIMAL_DIGITS = 38
_EPOCH = datetime.date(1970, 1, 1)


def extension(name: str, metadata: str = "") -> dict[str, str]:
    return {"ARROW:extension:name": name, "ARROW:extension:metadata": metadata}


def from_values(values: Values, name: str, nulls: tuple[object, ...] = ()) -> _native.Column:
    """One column from an array or a list. Among text, `nulls` stand for null as ``None`` does."""
    if (column := _from_strings(values, nulls)) is None:
        column = from_column(as_column(values, name))
    unit = unit_of(values)
    return column.with_metadata({"unit": unit}) if unit else column


def _from_strings(values: Any, nulls: tuple[object, ...]) -> _native.Column | None:
    """The quick way for ordinary text."""
    if isinstance(values, list) and any(isinstance(item, str) for item in values[:64]):
        values = np.fromiter(values, object, len(values))
    values = with_numpy_mask(values)
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "OSU" or values.ndim != 1:
        return None
    missing = np.ma.getmaskarray(values) if np.ma.is_masked(values) else None
    threads = len(usable_cores()) if len(values) >= _TEXTS_WORTH_THREADS else 1
    array = np.asarray(values)
    array = np.ascontiguousarray(array) if array.dtype.kind == "O" else _borrowable(array)
    return _native.Column.of_text(array, _flags(missing), (None, np.ma.masked, *nulls), threads)


def from_column(column: Column) -> _native.Column:
    values, missing = column.values, column.missing
    if column.kind == "nulls":
        return _native.Column.of_buffers("n", len(values))
    if column.kind == "text":
        return _text(values, missing)
    if column.kind in ("times", "durations"):
        return _times(column)
    if column.kind == "times of day":
        instants = np.array([datetime.datetime.combine(_EPOCH, each) for each in values], "M8[us]")
        return _plain("ttu", _ticks(instants), missing)
    if column.kind == "uuids":
        data = np.frombuffer(b"".join(each.bytes for each in values), np.uint8)
        return _plain("w:16", data, missing, len(values)).with_metadata(extension("arrow.uuid"))
    if values.dtype.kind == "O":
        from decimal import Decimal  # Slow to import, and seldom needed.

        if column.kind == "decimals" and (fixed := unscaled(values, _DECIMAL_DIGITS)):
            return _decimals(*fixed, missing)
        # A float too has an exact form in decimal digits.
        digits = [str(exact if (exact := Decimal(each)).is_finite() else float(each)) for each in values]
        return _exact(digits, missing, "decimal" if column.kind == "decimals" else "number")
    return numbers(values, missing)


def numbers(values: NDArray[Any], missing: NDArray[np.bool_] | None = None) -> _native.Column:
    return _plain(_NUMBERS[np.dtype(values.dtype.str[1:])], values, missing)


def from_rows(values: NDArray[Any], name: str) -> _native.Column:
    """A column of lists, from an array that has more than one value in each row."""
    items = from_values(with_numpy_mask(values).reshape(-1), name)
    lists = _native.Column.of_buffers(f"+w:{int(np.prod(values.shape[1:]))}", len(values), child=items)
    return lists.with_metadata({"unit": unit}) if (unit := unit_of(values)) else lists


def from_lists(values: NDArray[Any], missing: NDArray[np.bool_], name: str) -> _native.Column:
    """A column of lists, from objects that are lists or arrays of any length."""
    lengths = np.zeros(len(values), np.int64)
    lengths[~missing] = list(map(np.size, rows := values[~missing]))
    items = from_values(_joined(rows, name), name)
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)
    return _native.Column.of_buffers("+L", len(lengths), [offsets], _flags(missing), items)


def _joined(rows: NDArray[Any], name: str) -> NDArray[Any]:
    """NumPy chooses one type for all the rows, and rounds integers to make them fit."""
    flat: NDArray[Any] = np.concatenate(rows, axis=None)
    if flat.dtype == np.float64 and (large := np.isfinite(flat) & (np.abs(flat) >= 2**53)).any():
        originals = np.concatenate([np.asarray(row, object) for row in rows], axis=None)
        if list(map(int, originals[large])) != list(map(int, flat[large])):
            raise ValueError(f"{name} mixes floats with integers that have no exact f64 form; convert them")
    return flat


def _plain(
    code: str, values: NDArray[Any], missing: NDArray[np.bool_] | None, rows: int | None = None
) -> _native.Column:
    rows = len(values) if rows is None else rows
    return _native.Column.of_buffers(code, rows, [_borrowable(values)], _flags(missing))


def _flags(missing: NDArray[np.bool_] | None) -> NDArray[np.uint8] | None:
    return None if missing is None else np.ascontiguousarray(missing).view(np.uint8)


def _borrowable(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.isnative and array.flags.aligned and array.flags.c_contiguous:
        return array
    return np.array(array, dtype=array.dtype.newbyteorder("="), order="C")


def _text(values: NDArray[Any], missing: NDArray[np.bool_] | None) -> _native.Column:
    """Bytes, unless all of it is text that UTF-8 holds."""
    if (
        text := _from_strings(values if missing is None else np.ma.MaskedArray(values, missing), ())
    ) is not None:
        return text
    items = [
        each if isinstance(each, bytes) else each.encode(errors="surrogatepass") for each in values.tolist()
    ]
    offsets = np.cumsum([0, *map(len, items)], dtype=np.int64)
    data = np.frombuffer(b"".join(items), np.uint8)
    return _native.Column.of_buffers("Z", len(items), [offsets, data], _flags(missing))


def unscaled(decimals: NDArray[Any], most_digits: int) -> tuple[list[int], int] | None:
    """Whole numbers of their last place, and the number of places. ``None`` if any has too many digits."""
    if not all(each.is_finite() for each in decimals):
        return None
    scale = max([0, *(-each.as_tuple().exponent for each in decimals)])
    if max([0, *(each.adjusted() + 1 for each in decimals)]) + scale > most_digits:
        return None
    ratios = (each.as_integer_ratio() for each in decimals)
    return [top * 10**scale // bottom for top, bottom in ratios], scale


def _decimals(units: list[int], scale: int, missing: NDArray[np.bool_] | None) -> _native.Column:
    digits = max(scale, len(str(max(map(abs, units), default=0))))
    data = np.frombuffer(b"".join(each.to_bytes(16, sys.byteorder, signed=True) for each in units), np.uint8)
    return _plain(f"d:{digits},{scale}", data, missing, len(units))


def _exact(digits: list[str], missing: NDArray[np.bool_] | None, kind: str) -> _native.Column:
    return _text(np.array(digits), missing).with_metadata(extension("nearjoin.exact", kind))


def _times(column: Column, zone: str = "UTC") -> _native.Column:
    ticks, length = _even_ticks(column)
    is_instant = column.kind == "times"
    days, rest = divmod(length, _ATTOSECONDS["D"])
    if is_instant and not rest and _magnitude(ticks) * days < 2**31:
        return _plain("tdD", (ticks * days).astype(np.int32), column.missing)
    for unit, letter in _UNITS.items():
        factor, rest = divmod(length, _ATTOSECONDS[unit])
        if not rest and (factor == 1 or _magnitude(ticks) * factor < 2**63):
            code = f"ts{letter}:{zone if column.is_zoned else ''}" if is_instant else f"tD{letter}"
            return _plain(code, ticks if factor == 1 else ticks * factor, column.missing)
    if not is_instant:
        raise TypeError(f"durations of dtype {column.values.dtype} are too fine or too long; convert them")
    return _exact([f"{tick * length}e-18" for tick in ticks.tolist()], column.missing, "instant")


def zoned_times(instants: NDArray[Any], zone: str) -> _native.Column:
    return _times(as_column(instants, "times")._replace(is_zoned=True), zone)


def _ticks(times: NDArray[Any]) -> NDArray[np.int64]:
    return _borrowable(times).view(np.int64)


def _even_ticks(column: Column) -> tuple[NDArray[np.int64], int]:
    """Ticks that all have one length, and that length in attoseconds."""
    times = column.values
    unit, step = np.datetime_data(times.dtype)
    ticks = _ticks(times) if column.missing is None else np.where(column.missing, 0, _ticks(times))
    if unit in _ATTOSECONDS:
        return ticks, step * _ATTOSECONDS[unit]
    if unit == "generic":
        return ticks, _ATTOSECONDS["D"]
    if times.dtype.kind == "m":
        raise TypeError(f"durations of dtype {times.dtype} have no fixed length; give them in days")
    if _magnitude(ticks) * step * 366 >= 2**62:
        raise ValueError(f"a key of dtype {times.dtype} is too far from 1970 to compare")
    return _ticks(ticks.view(f"M8[{step}{unit}]").astype("M8[D]")), _ATTOSECONDS["D"]


def _magnitude(ticks: NDArray[np.int64]) -> int:
    return max(int(ticks.max(initial=1)), -int(ticks.min(initial=0)))


def to_column(column: _native.Column, name: str) -> Column:
    """A copy of numbers, text or times in NumPy's types, or of others as Python's objects."""
    if (found := column.to_numpy()) is not None:
        values, mask, code = found
        missing = mask if mask.any() else None
        if code in ("decimal", "uuid"):
            from decimal import Decimal  # Slow to import, and seldom needed.
            from uuid import UUID

            values = [text and (Decimal if code == "decimal" else UUID)(text) for text in values]
        if isinstance(values, list):
            return as_column(np.ma.MaskedArray(np.fromiter(values, object, len(values)), mask), name)
        for dtype, own in _NUMBERS.items():
            if own == code:
                return Column("numbers", values.view(dtype), missing)
        if code == "tdD":
            return Column("times", values.view(np.int32).astype("M8[D]"), missing)
        units = {letter: unit for unit, letter in _UNITS.items()}
        if code[:2] in ("ts", "td"):
            return Column("times", values.view(f"M8[{units[code[2]]}]"), missing, is_zoned=len(code) > 4)
        if code[:2] == "tt":
            ticks = np.where(mask, 0, values.view(np.int32 if code[2] in "sm" else np.int64))
            instants = ticks.astype(f"M8[{units[code[2]]}]")
            if (instants == (coarse := instants.astype("M8[us]"))).all():
                clocks = np.array([each.time() for each in coarse.tolist()], object)
                return Column("times of day", clocks, missing)
        if code[:2] == "tD":
            return Column("durations", values.view(f"m8[{units[code[2]]}]"), missing)
    raise TypeError(f"{name} has a type that NumPy lacks; it must hold numbers, text or times")
