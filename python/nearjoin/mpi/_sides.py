"""A rank's rows of one input, and what the other ranks need to know of them."""

import math
import os
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nearjoin._frames import Input, is_path
from nearjoin._options import Settings
from nearjoin._request import as_side
from nearjoin._sides import Choice, read_points

Rows: TypeAlias = Input


class Layout(NamedTuple):
    """A block without its values. Blocks travel as they are stored, so the ranks may differ in this."""

    rows: int
    columns: int
    dtype: np.dtype[Any]
    order: Literal["C", "F"]

    @classmethod
    def of(cls, block: NDArray[Any]) -> "Layout":
        return cls(len(block), block.shape[1], block.dtype, "C" if block.flags.c_contiguous else "F")

    @property
    def nbytes(self) -> int:
        return self.rows * self.columns * self.dtype.itemsize

    def view(self, data: NDArray[np.uint8]) -> NDArray[Any]:
        return data.view(self.dtype).reshape((self.rows, self.columns), order=self.order)


def own_rows(
    given: dict[str, Any], choice: Choice, settings: Settings, rank: int, size: int
) -> tuple[list[NDArray[Any]], dict[str, str]]:
    """Those of each side. Also says what they are, in words that must be the same on every rank."""
    terms = {"the left input": "an array", "the right input": "an array" if "right" in given else "absent"}
    for side, values in given.items():
        if is_path(values):
            share, shape = _read_share(getattr(values, "path", values), rank, size)
            given, terms[f"the {side} input"] = given | {side: share}, f"a file of shape {shape}"
    points, read, settled = read_points(given, choice, settings)
    if (settled.metric, settled.unit) != (settings.metric, settings.unit):
        unit = f' and unit="{settled.unit}"' if settled.unit else ""
        raise ValueError(f'the points lie on a sphere; give every rank metric="{settled.metric}"{unit}')
    for side, frame in zip(given, read.frames if read else (), strict=False):
        if read and frame.is_table and len(points[side]):
            terms[f"the order of the {side} columns"] = str(read.tables.names(side == "right"))
    return [np.asarray(as_side(values, side, settings)[0]) for side, values in points.items()], terms


def _read_share(path: str | os.PathLike[str], rank: int, size: int) -> tuple[NDArray[Any], tuple[int, ...]]:
    try:
        whole: np.memmap[Any, Any] = np.lib.format.open_memmap(path, mode="r")
        start, end = (len(whole) * each // size for each in (rank, rank + 1))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{os.fspath(path)} is not a whole .npy file of rows of numbers: {error}") from None
    if not whole.flags.c_contiguous:
        return np.array(whole[start:end]), whole.shape
    # Cluster file systems serve one long read far better than the faults of a map.
    width = math.prod(whole.shape[1:])
    offset = whole.offset + start * width * whole.itemsize
    values = np.fromfile(path, whole.dtype, (end - start) * width, offset=offset)
    return values.reshape(end - start, *whole.shape[1:]), whole.shape


def common_width(sides: dict[str, list[Layout]]) -> int:
    """A block without rows, such as ``[]``, fits any width."""
    blocks = [(side, rank, block) for side, each in sides.items() for rank, block in enumerate(each)]
    widths: dict[int, str] = {}
    for side, rank, block in blocks:
        if block.rows:
            widths.setdefault(block.columns, f"{block.columns} in the {side} input of rank {rank}")
    if len(widths) > 1:
        raise ValueError(f"all rows need the same number of columns, not {' and '.join(widths.values())}")
    return max(widths or (block.columns for *_, block in blocks))
