"""Lays columns out as the engine borrows them, so that two keys are equal there exactly if they are here."""

from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearjoin._columns import Column

_TEXTS_IN_A_BLOCK = 1 << 18
_ENGINE_UNITS = "D", "s", "ms", "us", "ns"
_ATTOSECONDS = {
    **{unit: seconds * 10**18 for unit, seconds in {"W": 604_800, "D": 86_400, "h": 3_600, "m": 60}.items()},
    **{unit: 1000**power for power, unit in enumerate(["as", "fs", "ps", "ns", "us", "ms", "s"])},
}


class Buffers(NamedTuple):
    """A column as the extension module reads it. Every array is contiguous, aligned and native.

    Attributes:
        values: Numbers, the bytes of text, or the ticks of times.
        offsets: For text, where each row starts, and where the last one ends.
        unit: For times, one of `_ENGINE_UNITS`.
        validity: A bit for each row, the least significant first, which is 0 for null.
    """

    values: NDArray[Any]
    offsets: NDArray[np.int64] | None = None
    unit: str | None = None
    validity: NDArray[np.uint8] | None = None


def as_buffers(column: Column) -> Buffers:
    """A column that is compared only with itself, so that its unit of time does not matter."""
    if column.kind == "text":
        buffers = _text(column.values)
    elif column.kind == "times":
        buffers = Buffers(_ticks(column.values), unit="ns")
    elif column.values.dtype.kind == "O":
        buffers = Buffers(_codes(column.values.tolist(), {}))
    else:
        values = _borrowable(column.values)
        if values.dtype.kind == "b":
            # Any byte but 0 is true.
            values = values.view(np.uint8)
            values = np.minimum(values, 1) if values.max(initial=0) > 1 else values
        buffers = Buffers(values)
    return _with_nulls(buffers, column)


def _as_comparable(left: Column, right: Column, hashed: bool) -> tuple[Buffers, Buffers]:
    """Two key columns that are compared with each other. The engine refuses those of different kinds."""
    left, right = _of_kind(left, right), _of_kind(right, left)
    if left.kind != right.kind and "nulls" not in (left.kind, right.kind) and (left.label or right.label):
        # The engine knows no names.
        names = ["" if column.label is None else f" {column.label!r}" for column in (left, right)]
        raise TypeError(
            f"the left key column{names[0]} holds {left.kind}, and the right key column{names[1]} holds "
            f"{right.kind}; convert one, or put the columns of both sides in the same order"
        )
    dtypes = left.values.dtype, right.values.dtype
    if left.kind == right.kind == "times" and (hashed or dtypes[0] != dtypes[1]):
        first, second = _comparable_times(left, right)
    elif left.kind == right.kind == "numbers" and any(dtype.kind == "O" for dtype in dtypes):
        first, second = _shared_codes(left.values.tolist(), right.values.tolist())
    else:
        return as_buffers(left), as_buffers(right)
    return _with_nulls(first, left), _with_nulls(second, right)


def as_comparable_keys(
    left: list[Column], right: list[Column], *, hashed: bool = False
) -> tuple[tuple[Buffers, ...], tuple[Buffers, ...]]:
    """The key columns of both sides, which pair up by position.

    `hashed` says that the values decide a shard, so that times must have their true units. Columns that the
    engine cannot hold still become codes, which depend on both whole sides.
    """
    if len(left) != len(right):
        raise ValueError(
            f"the number of key columns is {len(left)} on the left and {len(right)} on the right; "
            "give both sides the same columns"
        )
    first, second = zip(*map(_as_comparable, left, right, repeat(hashed)), strict=True)
    return first, second


def _of_kind(column: Column, other: Column) -> Column:
    if column.kind != "nulls" or other.kind in ("nulls", "numbers"):
        return column
    dtype = "S1" if other.kind == "text" else other.values.dtype
    return Column(other.kind, np.zeros(len(column.values), dtype=dtype), column.missing)


def _with_nulls(buffers: Buffers, column: Column) -> Buffers:
    if column.missing is None:
        return buffers
    return buffers._replace(validity=~np.packbits(column.missing, bitorder="little"))


def _borrowable(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.isnative and array.flags.aligned and array.flags.c_contiguous:
        return array
    return np.array(array, dtype=array.dtype.newbyteorder("="), order="C")


def _text(array: NDArray[Any]) -> Buffers:
    """UTF-8. The blocks bound the number of Python objects, and the wait for an interrupt."""
    offsets, data = np.zeros(len(array) + 1, dtype=np.int64), bytearray()
    for start in range(0, len(array), _TEXTS_IN_A_BLOCK):
        items = array[start : start + _TEXTS_IN_A_BLOCK].tolist()
        if (joined := _if_ascii(items)) is not None:
            data += joined
        else:
            items = [
                each if isinstance(each, bytes) else each.encode(errors="surrogatepass") for each in items
            ]
            data += b"".join(items)
        offsets[start + 1 : start + 1 + len(items)] = np.fromiter(map(len, items), np.int64, len(items))
    return Buffers(np.frombuffer(data, dtype=np.uint8), np.cumsum(offsets, out=offsets))


def _if_ascii(items: list[Any]) -> bytes | None:
    """The bytes of strings that have one for each character."""
    try:
        return "".join(items).encode("ascii")
    except (TypeError, UnicodeEncodeError):
        return None


def _codes(numbers: list[Any], known: dict[Any, int]) -> NDArray[np.int64]:
    """Numbers the distinct values. Python compares integers of any size and floats exactly."""
    codes = (known.setdefault(number if number == number else None, len(known)) for number in numbers)
    return np.fromiter(codes, np.int64, len(numbers))


def _shared_codes(left: list[Any], right: list[Any]) -> tuple[Buffers, Buffers]:
    known: dict[Any, int] = {}
    return Buffers(_codes(left, known)), Buffers(_codes(right, known))


def _ticks(times: NDArray[Any]) -> NDArray[np.int64]:
    return _borrowable(times).view(np.int64)


def _comparable_times(left: Column, right: Column) -> tuple[Buffers, Buffers]:
    sides = _even_ticks(left), _even_ticks(right)
    first, second = (_in_engine_unit(*side) for side in sides)
    if first is not None and second is not None:
        return first, second
    return _shared_codes(*([tick * length for tick in ticks.tolist()] for ticks, length in sides))


def _even_ticks(column: Column) -> tuple[NDArray[np.int64], int]:
    """Ticks that all have one length, and that length in attoseconds."""
    times = column.values
    unit, step = np.datetime_data(times.dtype)
    if unit in _ENGINE_UNITS and step == 1:
        return _ticks(times), _ATTOSECONDS[unit]
    ticks = _ticks(times) if column.missing is None else np.where(column.missing, 0, _ticks(times))
    if unit in _ATTOSECONDS:
        return ticks, step * _ATTOSECONDS[unit]
    if unit == "generic":
        return ticks, _ATTOSECONDS["D"]
    if _magnitude(ticks) * step * 366 >= 2**62:
        raise ValueError(f"a key of dtype {times.dtype} is too far from 1970 to compare with another unit")
    return _ticks(ticks.view(f"M8[{step}{unit}]").astype("M8[D]")), _ATTOSECONDS["D"]


def _in_engine_unit(ticks: NDArray[np.int64], length: int) -> Buffers | None:
    """``None`` if the ticks are finer than any of its units, or would overflow."""
    for unit in _ENGINE_UNITS:
        factor, rest = divmod(length, _ATTOSECONDS[unit])
        if factor == 1 and not rest:
            return Buffers(ticks, unit=unit)
        if not rest:
            return Buffers(ticks * factor, unit=unit) if _magnitude(ticks) * factor < 2**63 else None
    return None


def _magnitude(ticks: NDArray[np.int64]) -> int:
    return max(int(ticks.max(initial=1)), -int(ticks.min(initial=0)))
