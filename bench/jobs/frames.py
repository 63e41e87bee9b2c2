"""Times `range_join` on frames of atoms in a periodic box, with the frame as `by` and an eps of 5.

Atoms are uniform in the box. Sampled rows of each answer are checked by brute force.
"""

import argparse
from functools import partial
from typing import NamedTuple

import numpy as np

import nearjoin as nj
from bench.checking import answers, oracle
from bench.jobs.arguments import Parser, add_count, add_device, add_rows, add_scale
from bench.timing.clock import repeated
from bench.timing.stats import brief, stages
from bench.workloads import arrays

_EPS = 5


class Row(NamedTuple):
    frames: int
    atoms: int
    box: float


ROWS = {"atoms200": Row(10_000, 200, 13), "atoms10k": Row(200, 10_000, 46)}


def _measure(name: str, arguments: argparse.Namespace) -> bool:
    row = ROWS[name]
    by = np.arange(max(1, round(row.frames * arguments.scale))).repeat(row.atoms)
    points = arrays.generate(f"unif3d{len(by)}") * np.float32(row.box)
    groups = oracle.sampled_groups(points, by, row.box)
    join = partial(nj.range_join, points, eps=_EPS, by=by, box=row.box, device=arguments.device)
    first, seconds, pairs = repeated(join, arguments.runs)
    is_right = answers.from_pairs(pairs).agrees(
        {own: rows[far <= _EPS] for own, (rows, far) in groups.items()}
    )
    print(
        f"{name} {seconds:8.4f} s  first {first:.3f} s  {len(pairs):,} pairs  "
        f"{'right' if is_right else 'WRONG'}  {brief(pairs.stats)}  {stages(pairs.stats)}",
        flush=True,
    )
    return is_right


def add_arguments(parser: Parser) -> None:
    add_rows(parser, ROWS, " ".join(ROWS))
    add_device(parser)
    add_scale(parser)
    add_count(parser, "--runs", 3, "timed calls")


def run(arguments: argparse.Namespace) -> bool:
    passed = [_measure(name, arguments) for name in arguments.rows or ROWS]
    return all(passed)
