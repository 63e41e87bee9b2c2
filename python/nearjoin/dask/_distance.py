"""One part of a join on distance: a run of left rows against the right cells that are in reach."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nearjoin import _native
from nearjoin._part import Job, Part
from nearjoin.dask._cluster import Share
from nearjoin.dask._folder import Output
from nearjoin.dask._points import Points


@dataclass(frozen=True)
class Plan:
    """What all parts have in common. In a self-join both sides are the same."""

    job: Job
    left: Points
    right: Points
    parts: int


@dataclass
class _Task:
    plan: Plan
    share: Share

    def slices(self, part: int) -> Iterator[pa.Table]:
        most = self.plan.left.rows_in(self.share.memory // 8)
        return self.share.in_slices(rows_of(self.plan, part), most, self._join)

    def _join(self, rows: range) -> pa.Table:
        job, right = self.plan.job, self.plan.right
        part = Part(
            job._replace(settings=self.share.settings), self.plan.left.read(rows, self.share), rows.start
        )
        for first, block in self._blocks(part, rows):
            part.add(block, first)
            del block
        self.share.warnings.update(part.warnings)
        if job.counting:
            return pa.table({"count": [part.count()]})
        lefts, rights, distances = part.rows(len(right))
        absent = rights == len(right) if job.how == "left" else None
        columns = {"right": rights, "distance": distances}
        if distances is not None and (metric := job.settings.similar_by):
            columns["similarity"] = _native.similarities(metric, distances)
        more = {name: pa.array(values, mask=absent) for name, values in columns.items() if values is not None}
        return pa.table({"left": lefts, **more})

    def _blocks(self, part: Part, rows: range) -> Iterator[tuple[int, NDArray[Any]]]:
        """The nearest first, since the neighbours that are found there put other blocks out of reach."""
        right, share = self.plan.right, self.share
        if right.width is None or not self.plan.left.boxes.size:
            return
        cuts, room = right.cuts.tolist(), right.rows_in(share.memory // 4)
        own = self.plan.left.box_of(rows).tolist()
        apart = np.array(_native.box_distances(own, right.boxes.ravel(), right.width, share.settings))
        wanted = np.array([part.wants(a, b - a) for a, b in itertools.pairwise(cuts)])
        while len(cells := np.flatnonzero(wanted := wanted & (apart <= part.reach))):
            if len(right) <= room:
                whole = share.once(lambda: right.read(range(len(right)), share))
                yield cuts[cells[0]], whole[cuts[cells[0]] : cuts[cells[-1] + 1]]
                return
            low = int(cells[apart[cells].argmin()])
            high = low + 1
            while high < len(wanted) and wanted[high] and cuts[high + 1] - cuts[low] <= room:
                high += 1
            while low > 0 and wanted[low - 1] and cuts[high] - cuts[low - 1] <= room:
                low -= 1
            wanted[low:high] = False
            for first in range(cuts[low], cuts[high], room):
                yield first, right.read(range(first, min(first + room, cuts[high])), share)


def rows_of(plan: Plan, part: int) -> range:
    return range(len(plan.left) * part // plan.parts, len(plan.left) * (part + 1) // plan.parts)


def slices_of(plan: Plan, part: int, share: Share) -> Iterator[pa.Table]:
    return _Task(plan, share).slices(part)


def write_part(plan: Plan, output: Output, part: int, share: Share) -> None:
    output.write(part, slices_of(plan, part, share))


def count_part(plan: Plan, part: int, share: Share) -> int:
    return sum(found["count"][0].as_py() for found in slices_of(plan, part, share))
