"""DBSCAN in four passes, of which none lists the pairs of a dense region.

1. Each part finds its core rows, and connects them into *groups*. A group is known by its first row.
2. Each part links its groups with those of the later parts.
3. One task follows the links, and numbers the clusters. It holds groups, and no points.
4. Each part gives every other row the lowest cluster within eps.

The first three keep what they find in files, so that a rerun goes on from there.
"""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nearjoin import _native
from nearjoin.dask._blocks import NONE, Blocks, Numbers
from nearjoin.dask._cluster import Cluster, Share
from nearjoin.dask._folder import Output

SCHEMA_OF_CLUSTERS = pa.schema([("row", pa.int64()), ("label", pa.int64()), ("core", pa.bool_())])


@dataclass(frozen=True)
class Dbscan:
    blocks: Blocks
    min_samples: int
    output: Output

    def run(self, cluster: Cluster, missing: list[int]) -> None:
        if missing:
            self._passes.mkdir(exist_ok=True)
            parts = range(self.output.parts)
            for find, items in (self._groups, parts), (self._links, parts), (self._clusters, range(1)):
                cluster.map(self._keep, [item for item in items if not self._path(find, item).exists()], find)
            cluster.map(self._label, missing)
        shutil.rmtree(self._passes, ignore_errors=True)

    @cached_property
    def _passes(self) -> Path:
        """No other join can take its files for its own. A new form of them needs only a new name."""
        return self.output.folder / f".dbscan-1-{self.output.digest()}"

    def _path(self, find: Callable[[int, Share], Numbers], part: int) -> Path:
        return self._passes / f"{find.__name__.strip('_')}-{part}.npy"

    def _keep(self, find: Callable[[int, Share], Numbers], part: int, share: Share) -> None:
        with open(path := self.output.scratch.new_file(), "wb") as file:
            np.save(file, find(part, share))
            file.flush()
            os.fsync(file.fileno())
        os.replace(path, self._path(find, part))

    def _kept(self, find: Callable[[int, Share], Numbers], part: int) -> Numbers:
        values: Numbers = np.load(self._path(find, part), mmap_mode="r")
        return values

    def _core(self, part: int, share: Share) -> tuple[NDArray[Any], Numbers]:
        """The core rows of a part, and the group of each."""
        groups = self._kept(self._groups, part)
        return self.blocks.read(part, share)[groups != NONE], groups[groups != NONE]

    def _firsts(self, points: NDArray[Any], share: Share) -> Numbers:
        """For each of some valid rows: the place of the first one that it is connected to."""
        labels, *_ = self.blocks.join(_native.dbscan, [points], share, 1, None)
        firsts: Numbers = np.unique(labels, return_index=True)[1][labels]
        return firsts

    def _groups(self, part: int, share: Share) -> Numbers:
        points = self.blocks.read(part, share)
        counts = np.zeros(len(points), np.int64)
        for other in sorted(self.blocks.near(part, share), key=lambda other: abs(other - part)):
            if len(unsure := np.flatnonzero(counts < self.min_samples)):
                sides = [points[unsure], self.blocks.read(other, share)]
                counts[unsure] += self.blocks.join(_native.range_row_counts, sides, share)[0]
        core, groups = np.flatnonzero(counts >= self.min_samples), np.full(len(points), NONE)
        groups[core] = self.blocks.rows(part).start + core[self._firsts(points[core], share)]
        return groups

    def _links(self, part: int, share: Share) -> Numbers:
        """Two rows of groups."""
        (points, own), links = self._core(part, share), [np.empty((2, 0), np.int64)]
        for other in self.blocks.near(part, share):
            if other > part and len(own):
                more, others = self._core(other, share)
                groups = np.concatenate([own, others])
                firsts = groups[self._firsts(np.concatenate([points, more]), share)]
                linked, places = np.unique(groups, return_index=True)
                links.append(np.array([linked, firsts[places]])[:, linked != firsts[places]])
        return np.concatenate(links, axis=1)

    def _clusters(self, _: int, share: Share) -> Numbers:
        """All groups, ascending, and below each its cluster."""
        parts = range(self.output.parts)
        groups = np.concatenate([np.setdiff1d(self._kept(self._groups, part), NONE) for part in parts])
        roots = np.arange(len(groups))
        for part in parts:
            roots = _united(roots, np.searchsorted(groups, self._kept(self._links, part)))
        return np.array([groups, (np.cumsum(roots == np.arange(len(groups))) - 1)[roots]])

    def _label(self, part: int, share: Share) -> None:
        known, clusters = self._kept(self._clusters, 0)
        rows, groups = self.blocks.rows(part), self._kept(self._groups, part)
        core, labels = np.asarray(groups != NONE), np.full(len(rows), NONE)
        labels[core] = clusters[np.searchsorted(known, groups[core])]
        places = np.flatnonzero(~core)
        points = self.blocks.read(part, share)[places]
        # None of these rows has `min_samples` matches.
        for other in self.blocks.near(part, share) if len(places) else ():
            others, groups = self._core(other, share)
            found = self.blocks.least(points, others, clusters[np.searchsorted(known, groups)], share)
            labels[places] = np.minimum(labels[places], found)
        columns = [np.arange(rows.start, rows.stop), np.where(labels == NONE, -1, labels), core]
        self.output.write(part, [pa.table(columns, schema=SCHEMA_OF_CLUSTERS)])


def _united(roots: Numbers, links: Numbers) -> Numbers:
    """Each item's least connected item, given that before two rows of links are added."""
    while (links := np.sort(roots[links], axis=0))[:, links[0] != links[1]].size:
        np.minimum.at(roots, links[1], links[0])
        while not np.array_equal(further := roots[roots], roots):
            roots = further
    return roots
