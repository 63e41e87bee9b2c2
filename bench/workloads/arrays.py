"""Seeded inputs and files. The expected answers in `rows` depend on every draw here, and on their order."""

import csv
import gzip
import os
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Points = NDArray[Any]

SUFFIXES = (".npy", ".csv", ".csv.gz")
WIDE = "-f64"
"""After a workload's name: the same rows as 64-bit floats."""

_COORDINATES = (("lat", "lon"), ("latitude", "longitude"))
_ROWS_IN_A_BLOCK = 1024
_MULTIPLIERS = {"": 1, "k": 1_000, "m": 1_000_000}


def _uniform(rng: np.random.Generator, rows: int, columns: int) -> Points:
    """Uniform in the unit cube."""
    return rng.random((rows, columns), dtype=np.float32)


def _exponential(rng: np.random.Generator, rows: int, columns: int) -> Points:
    """Exponential with rate 40 in each column, as in Gowanlock and Karsin's GPU-Join paper."""
    values = rng.standard_exponential((rows, columns), dtype=np.float32)
    values /= np.float32(40)
    return values


def _ramp(rng: np.random.Generator, rows: int, columns: int) -> Points:
    """Uniform, in columns that widen from 0.01 to 1, so that the last tell the most."""
    return _uniform(rng, rows, columns) * np.geomspace(0.01, 1, columns, dtype=np.float32)


def _embeddings(rng: np.random.Generator, rows: int, columns: int) -> Points:
    """Unit vectors in clusters of about 100, each row at its own spread from its centre."""
    centres = rng.standard_normal((rows // 100, columns), dtype=np.float32)
    values = rng.standard_normal((rows, columns), dtype=np.float32)
    spreads = rng.uniform(0.1, 1.0, (rows, 1)).astype(np.float32)
    clusters = rng.integers(0, len(centres), rows)

    def place(start: int) -> None:
        span = slice(start, start + _ROWS_IN_A_BLOCK)
        block = values[span]
        block *= spreads[span]
        block += centres[clusters[span]]
        block /= np.linalg.norm(block, axis=1, keepdims=True)

    with ThreadPoolExecutor() as pool:
        list(pool.map(place, range(0, rows, _ROWS_IN_A_BLOCK)))
    return values


_DISTRIBUTIONS: dict[str, Callable[[np.random.Generator, int, int], Points]] = {
    "unif": _uniform,
    "expo": _exponential,
    "ramp": _ramp,
    "embed": _embeddings,
}


def generate(name: str) -> Points:
    """Makes the array that a name describes: `expo16d2m` is exponential, with 16 columns and 2M rows.

    `expo16d2m-seed2` is another draw. The name of a file stands for its contents.
    """
    if name.endswith(".npy"):
        points: Points = np.load(data_file(name))
        return points.reshape(len(points), -1)
    if name.endswith(SUFFIXES):
        return _read_places(data_file(name))
    distribution, columns, rows, seed = parse(name)
    return _DISTRIBUTIONS[distribution](np.random.default_rng(seed), rows, columns)


def parse(name: str) -> tuple[str, int, int, int]:
    """The distribution, the columns, the rows and the seed."""
    match = re.fullmatch(rf"({'|'.join(_DISTRIBUTIONS)})(\d+)d(\d+)([km]?)(?:-seed(\d+))?", name)
    if match is None:
        raise ValueError(f"{name!r} is not a workload name such as unif3d200k or expo16d2m")
    distribution, columns, count, unit, seed = match.groups("1")
    return distribution, int(columns), int(count) * _MULTIPLIERS[unit], int(seed)


def named(distribution: str, columns: int, rows: int) -> str:
    unit = next(unit for unit in ("m", "k", "") if rows % _MULTIPLIERS[unit] == 0)
    return f"{distribution}{columns}d{rows // _MULTIPLIERS[unit]}{unit}"


def data_file(name: str) -> Path:
    """A file among the real data sets, unless its path is absolute."""
    path = Path(os.environ.get("NEARJOIN_TEST_DATA", "")) / name
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {path}; set NEARJOIN_TEST_DATA to the real data's folder")
    return path


def _read_places(path: Path) -> NDArray[np.float64]:
    """Latitude and longitude, as plain coordinates in degrees."""
    opener = gzip.open if path.suffix == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
        lines = csv.reader(file)
        header = [name.strip().lower() for name in next(lines, [])]
        for names in _COORDINATES:
            if set(names) <= set(header):
                first, second = map(header.index, names)
                return np.array([(float(line[first]), float(line[second])) for line in lines if line])
    raise ValueError(f"{path} has neither the columns lat and lon nor latitude and longitude")
