"""Limits as callers give them: counts, numbers, strings with a unit, quantities and time spans."""

import datetime
import operator
import re
import sys
from typing import Any, SupportsFloat, SupportsIndex, TypeAlias, get_args

import numpy as np

from nearjoin import _native
from nearjoin._foreign import is_a
from nearjoin._options import Settings, TimeUnit, Unit

Limit: TypeAlias = SupportsFloat | str | datetime.timedelta | np.timedelta64
"""A number, a string with a unit such as ``"10km"`` or ``"2s"``, a time span, or an astropy quantity."""
# An unknown unit is then refused as such, and a name such as 2mass_error is still a column.
_NUMBER_AND_WORD = re.compile(r"[+-]?([\d.]+(e[+-]?\d+)?|inf(inity)?\b|nan\b)\s*[^\d_]*", re.IGNORECASE)


def as_count(value: SupportsIndex, name: str, least: int) -> int:
    """A limit on a number of rows."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if (count := operator.index(value)) < least:
        raise ValueError(f"{name} must be {least} or more, not {count}")
    return min(count, sys.maxsize)


def as_distance(settings: Settings, value: Any, name: str) -> tuple[Settings, float]:
    """The settings with the unit that they report, and a distance in it. The engine checks its value."""
    if is_a(value, "astropy.units", "Quantity"):
        value = _of_quantity(value, name, settings.metric if settings.has_metric else None)
    elif (span := _nanoseconds(value, name)) is not None:
        value = f"{span / 10**9!r}s" if settings.unit in (None, "s") else f"{span}ns"
    if isinstance(value, str):
        distance, unit = _native.parse_distance(value, settings.unit)
        if unit is not None:
            return settings._replace(unit=unit), distance
    elif not is_single(value):
        raise TypeError(
            f"{name} must be one distance here; a radius for each row is for nearjoin.range_join and its like"
        )
    elif hasattr(value, "__float__"):
        return settings, float(value)
    raise TypeError(f'{name} must be a number, or a string with a unit such as "10km", not {value!r}')


def as_width(value: Any, name: str) -> str:
    """As the engine reads it."""
    text = _width_text(value, name)
    try:
        width, unit = _native.parse_distance(text, None)
        if width >= 0 and (unit is None or _native.is_time(unit)):
            return text
    except ValueError:
        pass
    raise ValueError(
        f"{name} is {text!r}; give a number that is 0 or more, in the column's own unit, "
        f"and for times end it in one of {', '.join(get_args(TimeUnit))}"
    )


def _width_text(value: Any, name: str) -> str:
    if is_a(value, "astropy.units", "Quantity"):
        return f"{float(value.to_value('s'))!r}s" if value.unit.is_equivalent("s") else str(value)
    if (span := _nanoseconds(value, name)) is not None:
        return f"{span}ns" if span % 1000 else f"{span // 1000}us"
    if isinstance(value, str) or (hasattr(value, "__float__") and is_single(value)):
        return value if isinstance(value, str) else repr(float(value))
    raise TypeError(f'{name} must be a number, a time span or a string such as "10min", not {value!r}')


def is_single(value: Any) -> bool:
    """Whether it is one limit, and not one for each row."""
    if isinstance(value, str):
        return _NUMBER_AND_WORD.fullmatch(value.strip()) is not None
    return getattr(value, "ndim", None) == 0 or not hasattr(value, "__len__")


def _nanoseconds(value: Any, name: str) -> int | None:
    """``None`` unless it is a time span."""
    if is_a(value, "pandas", "Timedelta"):
        value = value.to_timedelta64()
    if isinstance(value, datetime.timedelta):
        return value // datetime.timedelta(microseconds=1) * 1000
    if not isinstance(value, np.timedelta64):
        return None
    if np.isnat(value) or np.datetime_data(value.dtype)[0] in ("Y", "M", "ps", "fs", "as", "generic"):
        raise ValueError(f"{name} is {value}; give a span of time in a unit from nanoseconds to weeks")
    return int(value.astype(np.int64)) * int(np.ones((), value.dtype) // np.timedelta64(1, "ns"))


def _of_quantity(quantity: Any, name: str, metric: str | None) -> float | str:
    """As a string with a unit that the engine knows, or as a number if it has no dimension."""
    if quantity.isscalar and quantity.unit.is_equivalent(""):
        return float(quantity)
    is_time = quantity.unit.is_equivalent("s")
    if metric not in ("haversine", None) and not is_time:
        raise TypeError(
            f"{name} is {quantity}, but only haversine takes a unit; "
            'give metric="haversine", or a number in the unit of the coordinates, as from .to_value()'
        )
    known, usual = (TimeUnit, ["s"]) if is_time and metric != "haversine" else (Unit, ["deg", "m"])
    own = [str(quantity.unit)] if str(quantity.unit) in get_args(known) else []
    for unit in own or usual:
        if quantity.isscalar and (own or quantity.unit.is_equivalent(unit)):
            return f"{float(quantity.value if own else quantity.to_value(unit))!r}{unit}"
    raise TypeError(f"{name} must be one angle or one length, not {quantity}")
