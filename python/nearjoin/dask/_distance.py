"""The tasks of a join on distance: some left rows against the right rows that are in reach.

A task has a run of left rows, which is a part of the result. Or else both sides are cut by place, a task has
a cell, and the parts are merged from what all cells have found.
"""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nearjoin import _native
from nearjoin._part import Job, Part
from nearjoin.dask._cells import Cells, place
from nearjoin.dask._cluster import Cluster, Share
from nearjoin.dask._folder import Output
from nearjoin.dask._passes import Passes, passes_in
from nearjoin.dask._points import Points, gaps, in_reach

_Blocks: TypeAlias = Iterator[tuple[NDArray[Any], int | NDArray[np.int64]]]


@dataclass(frozen=True)
class Plan:
    """What all parts have in common. In a self-join both sides are the same."""

    job: Job
    left: Points
    right: Points
    parts: int

    def rows(self, part: int) -> range:
        return range(len(self.left) * part // self.parts, len(self.left) * (part + 1) // self.parts)

    def cells(self, cluster: Cluster, due: int, passes: Passes) -> list[Cells] | None:
        """Those of one side or two, if they would make so many parts quicker."""
        sides = [self.left] if self.job.same else [self.left, self.right]
        return place(cluster, self.job, sides, self.parts, due, passes)


def write_pairs(cluster: Cluster, plan: Plan, output: Output, missing: list[int]) -> None:
    passes = passes_in(output, "places")
    if not missing or (cells := plan.cells(cluster, len(missing), passes)) is None:
        cluster.map(_write_run, missing, plan, output)
        return
    due = [cell for cell in range(len(cells[0])) if not passes.has(lines_of(cell))]
    cluster.map(_keep_cell, due, plan, cells, output.schema)
    cluster.map(merge_cells, missing, plan, cells[0], output)


def count_pairs(cluster: Cluster, plan: Plan, passes: Passes) -> int:
    # Runs need no folder, so a count does not depend on one that has room, and that all workers find.
    with suppress(OSError):
        if cells := plan.cells(cluster, plan.parts, passes):
            return sum(cluster.map(_count, range(len(cells[0])), plan, cells))
    return sum(cluster.map(_count, range(plan.parts), plan, None))


def lines_of(cell: int) -> str:
    """The file of a cell's lines of the result."""
    return f"lines-{cell}.arrow"


def merge_cells(plan: Plan, cells: Cells, output: Output, part: int, share: Share) -> None:
    output.write(
        part, cells.passes.merge_lines(list(map(lines_of, range(len(cells)))), plan.rows(part), share)
    )


def _write_run(plan: Plan, output: Output, part: int, share: Share) -> None:
    output.write(part, slices_of(plan, part, share))


def _keep_cell(plan: Plan, cells: list[Cells], schema: pa.Schema, cell: int, share: Share) -> None:
    cells[0].passes.save_lines(lines_of(cell), schema, _slices_of_cell(plan, cells, cell, share))


def _count(plan: Plan, cells: list[Cells] | None, task: int, share: Share) -> int:
    slices = _slices_of_cell(plan, cells, task, share) if cells else slices_of(plan, task, share)
    return sum(found["count"][0].as_py() for found in slices)


def slices_of(plan: Plan, part: int, share: Share) -> Iterator[pa.Table]:
    def join(rows: range) -> pa.Table:
        own = Part(plan.job._replace(settings=share.settings), plan.left.read(rows, share), rows.start)
        return _joined(plan, own, _runs_in_reach(plan, own, rows, share), share)

    return share.in_slices(plan.rows(part), plan.left.rows_in(share.memory // 8), join)


def _slices_of_cell(plan: Plan, cells: list[Cells], cell: int, share: Share) -> Iterator[pa.Table]:
    points, numbers = cells[0].read(cell)

    def join(rows: range) -> pa.Table:
        places = slice(rows.start, rows.stop)
        own = Part(plan.job._replace(settings=share.settings), points[places], numbers[places])
        return _joined(plan, own, _cells_in_reach(plan, own, cells, cell, share), share)

    return share.in_slices(range(len(points)), plan.left.rows_in(share.memory // 8), join)


def _joined(plan: Plan, part: Part, blocks: _Blocks, share: Share) -> pa.Table:
    for block, numbers in blocks:
        part.add(block, numbers)
        del block, numbers
    share.warnings.update(part.warnings)
    if plan.job.counting:
        return pa.table({"count": [part.count()]})
    lefts, rights, distances = part.rows(len(plan.right))
    absent = rights == len(plan.right) if plan.job.how == "left" else None
    columns = {"right": rights, "distance": distances}
    if distances is not None and (metric := plan.job.settings.similar_by):
        columns["similarity"] = _native.similarities(metric, distances)
    more = {name: pa.array(values, mask=absent) for name, values in columns.items() if values is not None}
    return pa.table({"left": lefts, **more})


def _runs_in_reach(plan: Plan, part: Part, rows: range, share: Share) -> _Blocks:
    """The nearest first, since the neighbours that are found there put other blocks out of reach."""
    right = plan.right
    if right.width is None or not plan.left.boxes.size:
        return
    cuts, room = right.cuts.tolist(), right.rows_in(share.memory // 4)
    apart = gaps(plan.left.box_of(rows), right.boxes, right.width, share.settings)
    wanted = np.array([part.wants(a, b - a) for a, b in itertools.pairwise(cuts)])
    while len(runs := np.flatnonzero(wanted := wanted & (apart <= part.reach))):
        if len(right) <= room:
            whole = share.once(lambda: right.read(range(len(right)), share))
            yield whole[cuts[runs[0]] : cuts[runs[-1] + 1]], cuts[runs[0]]
            return
        low = int(runs[apart[runs].argmin()])
        high = low + 1
        while high < len(wanted) and wanted[high] and cuts[high + 1] - cuts[low] <= room:
            high += 1
        while low > 0 and wanted[low - 1] and cuts[high] - cuts[low - 1] <= room:
            low -= 1
        wanted[low:high] = False
        for first in range(cuts[low], cuts[high], room):
            yield right.read(range(first, min(first + room, cuts[high])), share), first


def _cells_in_reach(plan: Plan, part: Part, cells: list[Cells], cell: int, share: Share) -> _Blocks:
    """The nearest cell as it is, and then the rows of the others that are in reach, many at a time."""
    right, box, room = cells[-1], cells[0].boxes[cell], plan.right.rows_in(share.memory // 16)
    apart = gaps(box, right.boxes, plan.right.width or 1, share.settings)
    is_beside = np.array([other.leaf != cells[0].cells[cell].leaf for other in right.cells])
    home, *others = np.lexsort([is_beside, apart]).tolist()
    points, numbers = right.read(home)
    for start in range(0, len(points), 4 * room):
        yield points[start : start + 4 * room], numbers[start : start + 4 * room]

    held: list[tuple[NDArray[Any], NDArray[np.int64]]] = []
    reach = part.reach
    for other in others:
        if apart[other] > reach:
            break
        points, numbers = right.read(other)
        for start in range(0, len(points), room):
            places = start + in_reach(points[start : start + room], box, reach, share.settings).astype(
                np.int64
            )
            held.append((points[places], numbers[places]))
            if sum(len(own) for own, _ in held) >= room:
                yield _in_order(held)
                reach = part.reach
    if held:
        yield _in_order(held)


def _in_order(held: list[tuple[NDArray[Any], NDArray[np.int64]]]) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """Takes all rows out of the list, as one block whose numbers ascend."""
    points, numbers = map(np.concatenate, zip(*held, strict=True))
    held.clear()
    order = np.argsort(numbers, kind="stable")
    return points[order], numbers[order]
