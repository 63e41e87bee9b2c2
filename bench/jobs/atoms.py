"""Times neighbour lists of warm copper within 5 Å, with default options and with shifts and vectors.

`sheared` is `copper` in another cell of the same lattice, and `batch` is 256 structures of 108 atoms. The
lists of sampled atoms are checked by brute force. `--peers` adds vesin, asked for the same five quantities.
"""

import argparse
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import nearjoin as nj
from bench.jobs.arguments import Parser, add_count, add_places, add_rows, add_scale, placed
from bench.timing.clock import repeated
from bench.timing.stats import brief, stages
from nearjoin._gpu_array import on_host

_SIDE = 3.61
_EPS = 5.0
_SITES = np.array([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]]) / 2


class Row(NamedTuple):
    """So many structures, each of so many cubic cells along a side."""

    repeats: int
    structures: int = 1
    shear: int = 0


ROWS = {"copper": Row(30), "sheared": Row(30, shear=50), "batch": Row(3, 256), "large": Row(51)}


def _is_right(found: nj.NeighborList, positions: NDArray[Any], side: float) -> bool:
    """Only the nearest image is in reach."""

    def agrees(row: int) -> bool:
        structure, atom = divmod(row, positions.shape[1])
        vectors = positions[structure] - positions[structure, atom]
        vectors -= side * np.round(vectors / side)
        near = np.setdiff1d(np.flatnonzero(np.linalg.norm(vectors, axis=1) <= _EPS), [atom])
        own = found.left == row
        return np.array_equal(found.right[own], near + row - atom) and np.allclose(
            found.vectors[own], vectors[near]
        )

    return all(map(agrees, range(0, positions.size // 3, positions.size // 30)))


def _vesin(positions: NDArray[Any], cell: NDArray[Any]) -> int:
    lists = import_module("vesin").NeighborList(cutoff=_EPS, full_list=True)
    return sum(len(lists.compute(own, cell, True, "ijSdD")[0]) for own in positions)


def _measure(name: str, place: str, arguments: argparse.Namespace) -> bool:
    row = ROWS[name]
    repeats = max(3, round(row.repeats * arguments.scale ** (1 / 3)))
    sites = (np.indices([repeats] * 3).reshape(3, -1, 1).transpose(1, 2, 0) + _SITES).reshape(-1, 3) * _SIDE
    positions = sites + np.random.default_rng(1).normal(0, 0.05, (row.structures, *sites.shape))
    cell = repeats * _SIDE * np.array([[1, 0, 0], [row.shear, 1, 0], [0, row.shear, 1]])
    by = np.repeat(np.arange(row.structures), len(sites)) if row.structures > 1 else None
    cells = np.broadcast_to(cell, (row.structures, 3, 3))
    source, options = placed(positions.reshape(-1, 3), place, arguments)
    by = by if by is None else placed(by, place, arguments)[0]
    call = partial(nj.neighbor_list, source, eps=_EPS, cell=cells, by=by, **options)
    _, seconds, found = repeated(call, arguments.runs)
    is_right = _is_right(on_host(found), positions, repeats * _SIDE)
    parts = [f"{name:8} {place} {seconds:.4f} s", f"{len(found):,} entries"]
    if arguments.peers and not row.shear:
        _, theirs, entries = repeated(partial(_vesin, positions, cell), arguments.runs)
        is_right &= entries == len(found)
        parts.append(f"vesin {theirs:.4f} s, {theirs / seconds:.1f} times as long")
    print("  ".join([*parts, "right" if is_right else "WRONG", brief(found.stats), stages(found.stats)]))
    return is_right


def add_arguments(parser: Parser) -> None:
    add_rows(parser, ROWS, "all")
    parser.add_argument("--peers", action="store_true", help="also time vesin")
    add_places(parser)
    add_scale(parser)
    add_count(parser, "--runs", 5, "timed calls")


def run(arguments: argparse.Namespace) -> bool:
    passed = [
        _measure(name, place, arguments) for name in arguments.rows or ROWS for place in arguments.places
    ]
    return all(passed)
