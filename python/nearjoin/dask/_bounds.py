"""Bounding boxes of runs of rows, and a distance that no pair from two boxes falls below.

Boxes are in the space in which the engine subtracts: wrapped in a periodic box, and on the unit sphere under
cosine and haversine. Leaving out columns only lowers the bound. Sums of up to 65,536 terms round by less than
1e-11, here and in the engine, which `_SLACK` covers.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearjoin import _native
from nearjoin._options import Settings

_COLUMNS = 16
_SLACK = 1e-9
_UNDERFLOW = 1e-150


def box_of(points: NDArray[Any], settings: Settings) -> NDArray[np.float64]:
    """The least and greatest values in the rows that may be valid. Without any, they are inf and -inf."""
    rows = points[np.isfinite(points).all(axis=1)].astype(np.float64, copy=False)
    unsure = False
    with np.errstate(all="ignore"):
        if settings.metric == "cosine":
            rows = rows[rows.any(axis=1)]
            norms = np.linalg.norm(rows, axis=1, keepdims=True)
            # Where squares underflow, a norm depends on how it was summed.
            unsure, rows = bool((norms < 1e-140).any()), rows[:, :_COLUMNS] / norms
        elif settings.metric == "haversine":
            # A longitude of many turns depends on how it was reduced.
            unsure, (north, east) = bool((np.abs(rows) > 1e4).any()), np.radians(rows.T)
            rows = np.column_stack(
                [np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]
            )
        rows = rows[:, :_COLUMNS]
        if (sides := _sides(settings, rows.shape[1])) is not None:
            rows = np.where(np.isfinite(sides), rows % sides, rows)
    if unsure:
        rows = np.repeat([[-np.inf], [np.inf]], rows.shape[1], axis=1)
    return np.array([rows.min(axis=0, initial=np.inf), rows.max(axis=0, initial=-np.inf)])


def gaps(left: NDArray[np.float64], right: NDArray[np.float64], settings: Settings) -> NDArray[np.float64]:
    """For each of the right boxes, a distance that none of its rows falls below to a row of any left box."""
    low, high = left[:, 0].min(axis=0), left[:, 1].max(axis=0)
    lows, highs = right[:, 0], right[:, 1]
    with np.errstate(all="ignore"):
        apart = np.maximum(lows - high, low - highs)
        if (sides := _sides(settings, len(low))) is not None:
            around = sides - (np.maximum(highs, high) - np.minimum(lows, low))
            apart = np.where(np.isfinite(sides), np.minimum(apart, around) - _SLACK * sides, apart)
        # This turns NaN, from an empty box against one without bounds, into 0.
        apart = np.fmax(apart, 0)
        order = {"manhattan": 1, "chebyshev": np.inf}.get(settings.metric, 2)
        least: NDArray[np.float64] = np.linalg.norm(apart, order, axis=1)
        if settings.metric == "cosine":
            least = np.maximum(least - _SLACK, 0) ** 2 / 2
        elif settings.metric == "haversine":
            radian, _ = _native.parse_distance("1rad", settings.unit or "km")
            least = 2 * radian * np.arcsin(np.clip((least - _SLACK) / 2, 0, 1))
    return least * (1 - _SLACK) - _UNDERFLOW


def _sides(settings: Settings, columns: int) -> NDArray[np.float64] | None:
    return None if settings.box is None else np.resize(settings.box, columns)
