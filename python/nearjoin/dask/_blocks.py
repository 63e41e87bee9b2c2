"""The parts of one input as blocks, for the clusterings, which join one block with another."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearjoin import _native
from nearjoin._request import Request
from nearjoin.dask._cluster import Share
from nearjoin.dask._distance import Plan, rows_of

Numbers = NDArray[np.int64]


@dataclass(frozen=True)
class Blocks:
    """`plan` is that of a self-join."""

    plan: Plan

    def rows(self, part: int) -> range:
        return rows_of(self.plan, part)

    def read(self, part: int, share: Share) -> NDArray[Any]:
        """A task holds two blocks, and copies of some of their rows."""
        rows = self.rows(part)
        if len(rows) > self.plan.left.rows_in(share.memory // 8):
            raise MemoryError(
                f"a part of {len(rows):,} rows is too large for the {share.memory:,} bytes that a worker may "
                "use; allow more memory, or choose more parts and another output"
            )
        return self.plan.left.read(rows, share)

    def near(self, part: int, share: Share) -> list[int]:
        """The parts that may have a row within eps of one of its own, ascending."""
        points = self.plan.left
        if not points.boxes.size or not self.rows(part):
            return []
        own = points.box_of(self.rows(part)).tolist()
        apart = np.array(_native.box_distances(own, points.boxes.ravel(), points.width or 1, share.settings))
        before = np.cumsum([0, *(apart <= self.plan.job.radius)])

        def is_near(rows: range) -> bool:
            first, last = np.searchsorted(points.cuts, [rows.start, rows.stop - 1], side="right")
            return bool(rows and before[last] > before[first - 1])

        return [other for other in range(self.plan.parts) if is_near(self.rows(other))]

    def matches(self, left: NDArray[Any], right: NDArray[Any], share: Share) -> tuple[Numbers, Numbers]:
        """The places of the rows of each pair within eps."""
        request = Request(left, right, share.settings)
        lefts, rights, *_ = _native.range_pairs(request, self.plan.job.radius, False)
        return lefts.astype(np.int64), rights.astype(np.int64)
