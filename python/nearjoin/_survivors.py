"""Some rows of an input, in the input's own type."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearjoin import _native
from nearjoin._columns import is_sequence
from nearjoin._foreign import is_a, is_arrow
from nearjoin._frames import is_path
from nearjoin._sides import Asked, Read
from nearjoin._tables import Table


def survivors_of(points: Any, read: Read | None) -> Callable[[NDArray[np.intp]], Any]:
    """What takes rows by their numbers. It keeps the input alive, and none of the join's copies."""
    if is_a(points, "pandas", "DataFrame", "Series"):
        # This is how the frame is now, even if the caller goes on to drop or sort its rows.
        return partial(_take, points.copy(deep=False))
    is_known = is_a(points, "pandas", "Index") or any(
        _is_from(points, each) for each in ("polars", "pyarrow")
    )
    if read and read.asked and (is_path(points) or (is_arrow(points) and not is_known)):
        return partial(_gather, read.asked._replace(inputs=read.asked.inputs[:1]), read.frames[0])
    return partial(_take, points)


def _is_from(values: Any, library: str) -> bool:
    return is_a(values, library, "DataFrame", "Series", "Table", "RecordBatch", "Array", "ChunkedArray")


def _take(values: Any, rows: NDArray[np.intp]) -> Any:
    if isinstance(values, Mapping):
        return {name: _take(column, rows) for name, column in values.items()}
    if is_sequence(values):
        return [values[row] for row in rows.tolist()]
    if is_a(values, "pandas", "DataFrame", "Series") or _is_from(values, "pyarrow"):
        return values.take(rows)
    return values[rows] if hasattr(values, "__getitem__") else np.asarray(values)[rows]


def _gather(asked: Asked, frame: Any, rows: NDArray[np.intp]) -> Table:
    tables = _native.Tables.of_points(asked._replace(form="rows", select=["all"]))
    return Read(tables, [frame], is_selected=True).gather({}, rows.astype(np.int32), None)
