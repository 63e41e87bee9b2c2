"""Tasks for a worker that holds one build of nearjoin. Only they import it, so the caller needs none."""

import zlib
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench.checking import cache
from bench.timing import clock, link
from bench.workloads import key_arrays
from bench.workloads.key_rows import KeyRow
from bench.workloads.rows import Digest, Row

_ARRAYS = "left", "right", "offsets", "indices", "distances"
_SAMPLED_VALUES = 1 << 16


class Sample(NamedTuple):
    """One call. The checksum is of evenly spaced values from each array of its result."""

    seconds: float
    start_up: float
    device: str
    digest: Digest
    checksum: int


def has_gpu() -> bool:
    return bool(import_module("nearjoin").devices().has_gpu)


def save_input(row: Row | KeyRow, folder: Path) -> None:
    if isinstance(row, KeyRow):
        keys = key_arrays.generate(row)
        np.save(folder / "left.npy", keys.left)
        np.save(folder / "right.npy", keys.right)
    else:
        np.save(folder / "points.npy", cache.points(row.workload, None))


def sample(row: Row | KeyRow, folder: Path, options: Any) -> Sample:
    """Joins what `save_input` left. The result is freed before the other build needs the memory."""
    if isinstance(row, KeyRow):
        join, sides = import_module("nearjoin").equi_join, _load(folder, row.page_locked)
        seconds, result = clock.timed(lambda: join(*sides, **options))
        digest = Digest(len(result))
    else:
        from bench.timing import calls

        call = calls.call(_load(folder, False)[0], row, options)
        seconds, result = clock.timed(call.run)
        digest = call.read(result).digest
    checksum = 0
    for values in (getattr(result, name, None) for name in _ARRAYS):
        if values is not None:
            spaced = values.reshape(-1)[:: values.size // _SAMPLED_VALUES | 1]
            checksum = zlib.crc32(spaced.astype(np.float64).tobytes(), checksum)
    return Sample(seconds, clock.start_up(result.stats["stages"]), result.stats["device"], digest, checksum)


@lru_cache(maxsize=1)
def _load(folder: Path, page_locked: bool) -> list[Any]:
    sides = [np.load(path) for path in sorted(folder.glob("*.npy"))]
    if page_locked:
        for place, side in enumerate(sides):
            sides[place] = link.page_locked(len(side))
            sides[place][:] = side
    return sides
