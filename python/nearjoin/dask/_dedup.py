"""Deduplication, part by part.

A row is dropped for the first kept row before it that is within eps. So a part is screened against the kept
rows of the earlier parts, and then the engine walks through what is left. No pair of dropped rows is listed.

Parts go in waves, one to a worker. A wave is screened against all finished parts at once. Then its parts
finish in turn, and each screens the rest.
"""

import os
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from nearjoin import _native
from nearjoin.dask._blocks import NONE, Blocks, Numbers
from nearjoin.dask._cluster import Cluster, Share
from nearjoin.dask._distance import Plan, slices_of
from nearjoin.dask._folder import Output


def schema_of_verdicts(*, has_against: bool) -> pa.Schema:
    fields = [
        ("row", pa.int64()),
        ("keep", pa.bool_()),
        ("duplicate_of", pa.int64()),
        ("against", pa.int64()),
    ]
    return pa.schema(fields[: 4 if has_against else 3])


@dataclass(frozen=True)
class Dedup:
    """`against` is the search for each row's nearest in another set, if there is one."""

    blocks: Blocks
    against: Plan | None
    output: Output

    def run(self, cluster: Cluster, missing: list[int]) -> None:
        size = max(1, len(cluster.client.nthreads()))
        for start in range(0, len(missing), size):
            wave = missing[start : start + size]
            states: list[str | None] = [None] * len(wave)
            finished = set(range(self.output.parts)) - set(missing[start:])
            while wave:
                _, *later = cluster.map(self._step, zip(wave, states, strict=True), finished, wave[0])
                for path in filter(None, states):
                    os.unlink(path)
                finished, wave, states = {wave[0]}, wave[1:], later

    def _step(self, finished: set[int], due: int, item: tuple[int, str | None], share: Share) -> str | None:
        """Screens a part against some finished ones. Unless it is due, returns the file with its state."""
        part, state = item
        points = self.blocks.read(part, share)
        duplicate_of, against = self._begin(part, share) if state is None else np.load(state)
        for other in self.blocks.near(part, share):
            first = self.blocks.plan.rows(other).start
            if other < part and other in finished:
                places = np.flatnonzero((duplicate_of > first) & (against == NONE))
                path = self.output.folder / self.output.name(other)
                kept = np.flatnonzero(pq.read_table(path, columns=["keep"])["keep"].to_numpy())
                others = self.blocks.read(other, share)[kept]
                found = self.blocks.least(points[places], others, first + kept, share)
                duplicate_of[places] = np.minimum(duplicate_of[places], found)
        if part != due:
            with open(state := self.output.scratch.new_file(), "wb") as file:
                np.save(file, [duplicate_of, against])
            return state

        rows, places = (
            self.blocks.plan.rows(part),
            np.flatnonzero((duplicate_of == NONE) & (against == NONE)),
        )
        keep = np.zeros(len(rows), bool)
        keep[places], own, *_ = self.blocks.join(_native.dedup, [points[places]], share, None)
        duplicate_of[places] = np.append(rows.start + places, NONE)[own]
        nullable = [pa.array(values, mask=values == NONE) for values in (duplicate_of, against)]
        columns = [np.arange(rows.start, rows.stop), keep, *nullable][: len(self.output.schema)]
        self.output.write(part, [pa.table(columns, schema=self.output.schema)])
        return None

    def _begin(self, part: int, share: Share) -> Numbers:
        """For each row: the earliest kept row found so far, and its nearest in the other set."""
        rows = self.blocks.plan.rows(part)
        state = np.full((2, len(rows)), NONE)
        for found in slices_of(self.against, part, share) if self.against else ():
            state[1, found["left"].to_numpy() - rows.start] = found["right"].to_numpy()
        return state
