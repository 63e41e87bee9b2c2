"""Seeded inputs. The expected answers in `rows` depend on every draw made here, and on their order."""

import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.float32]

_SEED = 1
_ROWS_IN_A_BLOCK = 1024
_MULTIPLIERS = {"k": 1_000, "m": 1_000_000}


def _uniform(rng: np.random.Generator, rows: int, columns: int) -> Points:
    """Uniform in the unit cube."""
    return rng.random((rows, columns), dtype=np.float32)


def _exponential(rng: np.random.Generator, rows: int, columns: int) -> Points:
    """Exponential with rate 40 in each column, as in Gowanlock and Karsin's GPU-Join paper."""
    values = rng.standard_exponential((rows, columns), dtype=np.float32)
    values /= np.float32(40)
    return values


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
    "embed": _embeddings,
}


def generate(name: str) -> Points:
    """Makes the array that a name describes: `expo16d2m` is exponential, with 16 columns and 2M rows."""
    match = re.fullmatch(rf"({'|'.join(_DISTRIBUTIONS)})(\d+)d(\d+)([km])", name)
    if match is None:
        raise ValueError(f"{name!r} is not a workload name such as unif3d200k or expo16d2m")
    distribution, columns, count, unit = match.groups()
    rng = np.random.default_rng(_SEED)
    return _DISTRIBUTIONS[distribution](rng, int(count) * _MULTIPLIERS[unit], int(columns))
