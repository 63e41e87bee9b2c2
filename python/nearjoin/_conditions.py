"""What a pair must meet beside its distance: radii, keys that differ, and values within a width."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nearjoin import _native
from nearjoin._columns import Values
from nearjoin._foreign import unit_of, with_numpy_mask
from nearjoin._frames import as_arrow, has_columns
from nearjoin._limits import Limit, as_distance, as_width, is_single
from nearjoin._options import Settings
from nearjoin._sides import Further, Names, Read, as_names, key_names
from nearjoin._tensors import from_tensor

Eps: TypeAlias = Limit | Values
"""One distance, a radius for each row, or the name of a column of those."""
Within: TypeAlias = Mapping[str, Limit]
Radii: TypeAlias = tuple[_native.Values | float, _native.Values | float]
_RADII = "eps", "right_eps"


class Conditions(NamedTuple):
    """The arguments, as the caller gave them."""

    not_by: Any = None
    right_not_by: Any = None
    within: Within | None = None
    right_within: Names | None = None
    eps: Any = None
    right_eps: Any = None

    def are_given(self, sides: list[Any]) -> bool:
        return self.not_by is not None or bool(self.within) or self._has_radii(sides)

    def _has_radii(self, sides: list[Any]) -> bool:
        return self.right_eps is not None or _is_name(self.eps, sides[0]) or _is_each(self.eps)

    def limits(self, sides: list[Any]) -> list[tuple[str, Any]]:
        """Those that may have a unit, by their keywords."""
        given = zip(_RADII, (self.eps, self.right_eps), (sides[0], sides[-1]), strict=True)
        return [
            (name, _one_of(own)) for name, own, side in given if own is not None and not _is_name(own, side)
        ]

    def named(self, sides: list[Any], further: Further) -> Further:
        """Adds the columns that they name."""
        if len(sides) == 1 and not (self.right_not_by is None and self.right_within is None):
            raise ValueError("right_not_by and right_within need a right side; leave them out of a self-join")
        left = key_names(self.not_by, sides[0])
        right = left if self.right_not_by is None else key_names(self.right_not_by, sides[-1])
        if (left is None) != (right is None):
            raise TypeError("not_by and right_not_by must both be names of columns, or both be keys")
        if not isinstance(self.within, Mapping | None):
            raise TypeError(
                f'within must map columns to widths, as in {{"time": "10min"}}, not {self.within!r}'
            )
        own = as_names(list(self.within or ()), "each key of within") or []
        if len(others := as_names(self.right_within, "right_within") or own) != len(own):
            raise ValueError("give right_within as many names as within has")
        widths = [as_width(width, f"within[{name!r}]") for name, width in (self.within or {}).items()]
        return further._replace(
            not_by=None if left is None or right is None else (left, right),
            within=list(zip(zip(own, others, strict=True), widths, strict=True)),
            radii=(
                self.eps if _is_name(self.eps, sides[0]) else None,
                self.right_eps if _is_name(self.right_eps, sides[-1]) else None,
            ),
        )

    def radii(self, sides: list[Any], read: Read | None, settings: Settings) -> Radii | None:
        """Those of each side in the unit of the settings, if they take the place of one distance."""
        if not self._has_radii(sides):
            return None
        if settings.min_similarity is not None:
            raise TypeError("give either radii or min_similarity, not both")
        left, right = read.tables.radii() if read else (None, None)
        return (
            _as_radii(self.eps, "eps", settings) if left is None else left,
            _as_radii(self.right_eps, "right_eps", settings) if right is None else right,
        )


def as_amounts(values: Any, name: str) -> _native.Values:
    """A number for each row. The engine checks them."""
    return as_arrow(from_tensor(values, name), name).values(name)


def _is_name(value: Any, side: Any) -> bool:
    return isinstance(value, str) and not is_single(value) and has_columns(side)


def _is_each(value: Any) -> bool:
    return not isinstance(value, str) and not is_single(value)


def _has_spans(value: Any) -> bool:
    return getattr(getattr(value, "dtype", None), "kind", None) == "m"


def _one_of(value: Any) -> Any:
    """One distance in its unit."""
    if not _is_each(value):
        return value
    if _has_spans(value):
        return np.timedelta64(1, "s")
    return 1.0 if unit_of(value) is None else 1.0 * value.unit


def _as_radii(value: Any, name: str, settings: Settings) -> _native.Values | float:
    if value is None or not _is_each(value):
        return 0.0 if value is None else as_distance(settings, value, name)[1]
    if _has_spans(value):
        tick = {"min": "m", "d": "D"}.get(unit := str(settings.unit), unit)
        value = (value if isinstance(value, np.ndarray) else np.asarray(value)) / np.ones((), f"m8[{tick}]")
    elif unit_of(value) is not None:
        masked, factor = with_numpy_mask(value), as_distance(settings, _one_of(value), name)[1]
        value = np.ma.MaskedArray(np.asarray(masked) * factor, np.ma.getmask(masked))
    return as_amounts(value, name)
