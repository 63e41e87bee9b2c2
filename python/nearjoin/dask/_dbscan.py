"""DBSCAN in four passes over blocks, of which none lists the pairs of a dense region.

1. Each block finds its core rows, and connects them into *groups*. A group is known by its first row.
2. Each block links its groups with those of the later blocks.
3. One task follows the links, and numbers the clusters. It holds groups, and no points.
4. Each block gives every other row the lowest cluster within eps.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nearjoin import _native
from nearjoin.dask._blocks import NONE, Blocks, Numbers
from nearjoin.dask._cluster import Cluster, Share
from nearjoin.dask._distance import Plan, lines_of, merge_cells
from nearjoin.dask._folder import Output
from nearjoin.dask._passes import Passes, passes_in

SCHEMA_OF_CLUSTERS = pa.schema([("row", pa.int64()), ("label", pa.int64()), ("core", pa.bool_())])


def write_clusters(
    min_samples: int, cluster: Cluster, plan: Plan, output: Output, missing: list[int]
) -> None:
    if not missing:
        return
    # The first passes cover all rows, however few parts are missing.
    sides = plan.cells(cluster, plan.parts, passes_in(output, "places"))
    cells = sides[0] if sides else None
    passes = cells.passes if cells else passes_in(output, "dbscan")
    dbscan = _Dbscan(Blocks(plan, cells), min_samples, passes, output)
    dbscan.connect(cluster)
    if cells:
        cluster.map(dbscan.label, [cell for cell in range(len(cells)) if not passes.has(lines_of(cell))])
        cluster.map(merge_cells, missing, plan, cells, output)
    else:
        cluster.map(dbscan.label, missing)


@dataclass(frozen=True)
class _Dbscan:
    blocks: Blocks
    min_samples: int
    passes: Passes
    output: Output

    def connect(self, cluster: Cluster) -> None:
        self.passes.create()
        blocks = range(len(self.blocks))
        for find, items in (self._groups, blocks), (self._links, blocks), (self._clusters, range(1)):
            cluster.map(self._keep, [item for item in items if not self.passes.has(_name(find, item))], find)

    def _keep(self, find: Callable[[int, Share], Numbers], block: int, share: Share) -> None:
        self.passes.save(_name(find, block), find(block, share))

    def _kept(self, find: Callable[[int, Share], Numbers], block: int) -> Numbers:
        return self.passes.load(_name(find, block))

    def _core(self, block: int, beside: int, share: Share) -> tuple[NDArray[Any], Numbers]:
        """The core rows of a block that lie beside another, and the group of each."""
        points, groups = self.blocks.read(block, share), self._kept(self._groups, block)
        places = self.blocks.beside(points, beside, share)
        places = places[groups[places] != NONE]
        return points[places], groups[places]

    def _firsts(self, points: NDArray[Any], share: Share) -> Numbers:
        """For each of some valid rows: the place of the first one that it is connected to."""
        labels, *_ = self.blocks.join(_native.dbscan, [points], share, 1, None)
        firsts: Numbers = np.unique(labels, return_index=True)[1][labels]
        return firsts

    def _groups(self, block: int, share: Share) -> Numbers:
        points = self.blocks.read(block, share)
        counts = np.zeros(len(points), np.int64)
        for other in sorted(self.blocks.near(block, share), key=lambda other: abs(other - block)):
            unsure = np.flatnonzero(counts < self.min_samples)
            if len(unsure := unsure[self.blocks.beside(points[unsure], other, share)]):
                others = self.blocks.read(other, share)
                sides = [points[unsure], others[self.blocks.beside(others, block, share)]]
                counts[unsure] += self.blocks.join(_native.range_row_counts, sides, share)[0]
        core, groups = np.flatnonzero(counts >= self.min_samples), np.full(len(points), NONE)
        groups[core] = self.blocks.numbers(block)[core[self._firsts(points[core], share)]]
        return groups

    def _links(self, block: int, share: Share) -> Numbers:
        """Two rows of groups."""
        links = [np.empty((2, 0), np.int64)]
        for other in self.blocks.near(block, share):
            if other > block:
                both = self._core(block, other, share), self._core(other, block, share)
                points, groups = map(np.concatenate, zip(*both, strict=True))
                # A group's rows here need not be connected here, so each piece of it makes a link.
                firsts, ranks = self._firsts(points, share), np.unique(groups, return_inverse=True)[1]
                pieces = np.unique(ranks * len(groups) + firsts, return_index=True)[1]
                ends = np.array([groups[pieces], groups[firsts[pieces]]])
                links.append(ends[:, ends[0] != ends[1]])
        return np.concatenate(links, axis=1)

    def _clusters(self, _: int, share: Share) -> Numbers:
        """All groups, ascending, and below each its cluster."""
        blocks = range(len(self.blocks))
        groups = np.sort(
            np.concatenate([np.setdiff1d(self._kept(self._groups, own), NONE) for own in blocks])
        )
        roots = np.arange(len(groups))
        for block in blocks:
            roots = _united(roots, np.searchsorted(groups, self._kept(self._links, block)))
        return np.array([groups, (np.cumsum(roots == np.arange(len(groups))) - 1)[roots]])

    def label(self, block: int, share: Share) -> None:
        (known, clusters), groups = self._kept(self._clusters, 0), self._kept(self._groups, block)
        core, labels = groups != NONE, np.full(len(groups), NONE)
        labels[core] = clusters[np.searchsorted(known, groups[core])]
        rest = np.flatnonzero(~core)
        points = self.blocks.read(block, share)[rest]
        # None of these rows has `min_samples` matches.
        for other in self.blocks.near(block, share):
            if len(places := self.blocks.beside(points, other, share)):
                others, groups = self._core(other, block, share)
                found = self.blocks.least(
                    points[places], others, clusters[np.searchsorted(known, groups)], share
                )
                labels[rest[places]] = np.minimum(labels[rest[places]], found)
        columns = [self.blocks.numbers(block), np.where(labels == NONE, -1, labels), core]
        lines = [pa.table(columns, schema=SCHEMA_OF_CLUSTERS)]
        if self.blocks.cells:
            self.passes.save_lines(lines_of(block), SCHEMA_OF_CLUSTERS, lines)
        else:
            self.output.write(block, lines)


def _name(find: Callable[[int, Share], Numbers], block: int) -> str:
    return f"{find.__name__.strip('_')}-{block}.npy"


def _united(roots: Numbers, links: Numbers) -> Numbers:
    """Each item's least connected item, given that before two rows of links are added."""
    while (links := np.sort(roots[links], axis=0))[:, links[0] != links[1]].size:
        np.minimum.at(roots, links[1], links[0])
        while not np.array_equal(further := roots[roots], roots):
            roots = further
    return roots
