"""One input in blocks, for the clusterings, which join one block with another."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nearjoin import _native
from nearjoin._options import LEAST_MEMORY
from nearjoin._request import Request
from nearjoin.dask._cells import Cells
from nearjoin.dask._cluster import Share
from nearjoin.dask._distance import Plan
from nearjoin.dask._points import gaps, in_reach

Numbers = NDArray[np.int64]
# In place of a row or a cluster. It is above all of them.
NONE = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Blocks:
    """`plan` is that of a self-join. A block is one of its parts, unless there are `cells`."""

    plan: Plan
    cells: Cells | None = None

    def __len__(self) -> int:
        return len(self.cells) if self.cells else self.plan.parts

    def numbers(self, block: int) -> Numbers:
        """Those of its rows, ascending."""
        if self.cells:
            return self.cells.read(block)[1]
        return np.arange(self.plan.rows(block).start, self.plan.rows(block).stop)

    def read(self, block: int, share: Share) -> NDArray[Any]:
        """A task holds two blocks, and copies of some of their rows."""
        rows = len(self.numbers(block) if self.cells else self.plan.rows(block))
        if rows > self.plan.left.rows_in(share.memory // 8):
            raise MemoryError(
                f"a part of {rows:,} rows is too large for the {share.memory:,} bytes that a worker may "
                "use; allow more memory, or choose more parts and another output"
            )
        return self.cells.read(block)[0] if self.cells else self.plan.left.read(self.plan.rows(block), share)

    def near(self, block: int, share: Share) -> list[int]:
        """The blocks that may have a row within eps of one of its own, ascending."""
        points, radius = self.plan.left, self.plan.job.radius
        if self.cells:
            apart = gaps(self._box(block), self.cells.boxes, points.width or 1, share.settings)
            return np.flatnonzero(apart <= radius).tolist()
        if not points.boxes.size or not self.plan.rows(block):
            return []
        apart = gaps(self._box(block), points.boxes, points.width or 1, share.settings)
        before = np.cumsum([0, *(apart <= radius)])

        def is_near(rows: range) -> bool:
            first, last = np.searchsorted(points.cuts, [rows.start, rows.stop - 1], side="right")
            return bool(rows and before[last] > before[first - 1])

        return [other for other in range(self.plan.parts) if is_near(self.plan.rows(other))]

    def beside(self, points: NDArray[Any], block: int, share: Share) -> NDArray[Any]:
        """The places of those of some rows that may be within eps of a row of a block."""
        return in_reach(points, self._box(block), self.plan.job.radius, share.settings)

    def _box(self, block: int) -> NDArray[np.float64]:
        return self.cells.boxes[block] if self.cells else self.plan.left.box_of(self.plan.rows(block))

    def join(
        self, join: Callable[..., Any], sides: list[NDArray[Any]], share: Share, *more: Any
    ) -> list[Any]:
        """What a function of the engine finds within eps, for one side or two."""
        request = Request(sides[0], sides[1] if sides[1:] else None, share.settings)
        *found, stats = join(request, self.plan.job.radius, *more)
        share.warnings.update(stats["warnings"])
        return list(found)

    def least(self, left: NDArray[Any], right: NDArray[Any], numbers: Numbers, share: Share) -> Numbers:
        """For each left row: the least of the `numbers` of the right rows within eps, or `NONE`."""
        # The numbers of the pairs take twice the room of the pairs.
        third = max((share.settings.memory or 0) // 3, LEAST_MEMORY)
        within = replace(share, settings=share.settings._replace(memory=third))

        def of_run(run: range) -> pa.Table:
            offsets, others, _ = self.join(
                _native.range_graph, [left[run.start : run.stop], right], within, False
            )
            least, has_any = np.full(len(run), NONE), offsets[:-1] < offsets[1:]
            least[has_any] = np.minimum.reduceat(numbers[others], offsets[:-1][has_any])
            return pa.table({"least": least})

        runs = share.in_slices(range(len(left)), len(left), of_run)
        return np.concatenate([np.empty(0, np.int64), *(run["least"].to_numpy() for run in runs)])
