"""Seeded keys with the pairs that they have by construction, and real ones."""

import csv
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.workloads.arrays import data_file
from bench.workloads.key_rows import KeyRow

Keys = NDArray[np.uint32]

_ROWS_IN_A_BLOCK = 1 << 20


@dataclass(frozen=True)
class Workload:
    """The keys of both sides, and the left and right rows of the true pairs, in consecutive blocks."""

    left: Keys
    right: Keys
    truth: list[tuple[Keys, Keys]]

    def pairs(self) -> int:
        return sum(len(left) for left, _ in self.truth)

    def is_answered_by(self, left: NDArray[Any], right: NDArray[Any]) -> bool:
        """Compares every pair, and so their order."""
        ends = list(accumulate((len(block) for block, _ in self.truth), initial=0))

        def agrees(block: tuple[Keys, Keys], start: int, end: int) -> bool:
            return np.array_equal(left[start:end], block[0]) and np.array_equal(right[start:end], block[1])

        with ThreadPoolExecutor() as pool:
            return len(left) == len(right) == ends[-1] and all(pool.map(agrees, self.truth, ends, ends[1:]))


def _ordinary(keys: int) -> Keys:
    return np.empty(keys, dtype=np.uint32)


def generate(row: KeyRow, allocate: Callable[[int], Keys] = _ordinary) -> Workload:
    """Right key `i` is `i` scrambled. Each left row draws a right row, and then whether to miss it.

    The draws are those of one generator that picks all the rows and then decides all the misses. Each draw
    takes exactly half of a 64-bit word, so every block can jump to its own place in that stream.
    """
    if row.tables:
        return _read(*row.tables)
    if row.probe % 2 or row.build.bit_count() != 1 or not 2 <= row.build < 2**31:
        raise ValueError("the left rows must be even in number, and the right rows a power of two")
    left, right = allocate(row.probe), allocate(row.build)

    def fill_right(start: int) -> None:
        block = right[start : start + _ROWS_IN_A_BLOCK]
        block[:] = _scramble(np.arange(start, start + len(block), dtype=np.uint32))

    def fill_left(start: int) -> tuple[Keys, Keys]:
        block = left[start : start + _ROWS_IN_A_BLOCK]
        picked = _draws_from(row, start).integers(0, row.build, len(block), dtype=np.uint32)
        hit = _draws_from(row, row.probe + start).random(len(block), dtype=np.float32) < row.match
        block[:] = _scramble(np.where(hit, picked, picked + np.uint32(row.build)))
        return (np.flatnonzero(hit) + start).astype(np.uint32), picked[hit]

    with ThreadPoolExecutor() as pool:
        list(pool.map(fill_right, range(0, row.build, _ROWS_IN_A_BLOCK)))
        return Workload(left, right, list(pool.map(fill_left, range(0, row.probe, _ROWS_IN_A_BLOCK))))


def _read(probe: str, build: str, column: str) -> Workload:
    """A Parquet file's text column and a CSV file's distinct one, coded as integers. Null is a key too."""
    import pyarrow.parquet

    with data_file(build).open(newline="") as file:
        codes = {line[column]: number for number, line in enumerate(csv.DictReader(file))}
    rows, texts = len(codes), pyarrow.parquet.read_table(data_file(probe), columns=[column])[column]
    picked = np.array([codes.setdefault(text, len(codes)) for text in texts.to_pylist()], dtype=np.uint32)
    hit = picked < rows
    truth = np.flatnonzero(hit).astype(np.uint32), picked[hit]
    return Workload(_scramble(picked), _scramble(np.arange(rows, dtype=np.uint32)), [truth])


def _draws_from(row: KeyRow, draw: int) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64(row.seed).advance(draw // 2))


def _scramble(values: Keys) -> Keys:
    """One to one, so distinct values stay distinct."""
    mixed = values * np.uint32(0x9E3779B1)
    mixed ^= mixed >> np.uint32(15)
    mixed *= np.uint32(0x85EBCA6B)
    return mixed
