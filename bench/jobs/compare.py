"""Times two builds of nearjoin on the rows of the main table, and lists the rows that differ by over 5%.

Each build has one process, and they take turns call by call on the same input. A time is the median of five
calls after a warm-up, of more on a short row, and of three on a row of over 2 s. A warm-up of over 5 s that
started no card and compiled nothing is one of those three. All calls must give the same answer.
"""

import argparse
import math
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from bench.jobs.arguments import Parser, row_or_group
from bench.timing import builds, link
from bench.timing.builds import Sample
from bench.timing.workers import OutOfTime, TaskFailed, Worker
from bench.workloads import catalog
from bench.workloads.key_rows import KeyRow
from bench.workloads.rows import Row

_GROUPS = {
    "cpu": ["cpu", "equi-cpu", "cpu-wide", "knn-cpu"],
    "gpu": ["gpu", "gpu-wide", "knn-gpu", "equi-gpu", "knn-gpu-more", "papers"],
}
_TOLERANCE = 0.05
_SLOW_SECONDS = 2
_VERY_SLOW_SECONDS = 5
_FILLED_SECONDS = 0.75
"""A short row is repeated until each build's calls have taken about so long."""
_MOST_CALLS = 101


def _calls_wanted(seconds: float) -> int:
    return 3 if seconds > _SLOW_SECONDS else min(max(5, math.ceil(_FILLED_SECONDS / seconds)), _MOST_CALLS)


def _turns(take_turn: Callable[[], list[Sample]]) -> Iterator[list[Sample]]:
    """The turns that count, each a call of the old build and one of the new."""
    warm_up, seconds = take_turn(), []
    counts = all(call.seconds > max(_VERY_SLOW_SECONDS, 20 * call.start_up) for call in warm_up)
    turn = warm_up if counts else take_turn()
    while True:
        if len({(call.digest, call.checksum) for call in (*warm_up, *turn)}) > 1:
            found = dict.fromkeys(f"{call.digest}, sample {call.checksum:08x}" for call in (*warm_up, *turn))
            raise TaskFailed(f"the answers differ: {'; '.join(found)}")
        yield turn
        seconds.append(max(call.seconds for call in turn))
        if len(seconds) >= _calls_wanted(statistics.median(seconds)):
            return
        turn = take_turn()


class _Comparison:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.old, self.new, self.generator = Worker(arguments.old), Worker(arguments.new), Worker()
        self.options = {"device": arguments.device} if arguments.device else {}
        self.deadline = time.monotonic() + arguments.seconds
        self.ratios: dict[str, float] = {}
        self.failed: list[str] = []

    def ask(self, worker: Worker, task: Callable[[], Any]) -> Any:
        left = self.deadline - time.monotonic()
        return worker.run(task, max(left, 0) if math.isfinite(left) else None)

    def measure_all(self, rows: list[Row | KeyRow]) -> None:
        """The rows have the same input."""
        with tempfile.TemporaryDirectory() as folder:
            for row in rows:
                try:
                    if not any(Path(folder).iterdir()):
                        self.ask(self.generator, partial(builds.save_input, row, Path(folder)))
                    self._measure(row, Path(folder))
                except OutOfTime:
                    raise
                except TaskFailed as failure:
                    self.failed.append(row.name)
                    print(f"{row.name:22} FAILED: {failure}")

    def _measure(self, row: Row | KeyRow, folder: Path) -> None:
        task, turns = partial(builds.sample, row, folder, self.options), []
        try:
            for turn in _turns(lambda: [self.ask(worker, task) for worker in (self.old, self.new)]):
                turns.append(turn)
        except OutOfTime:
            if not turns:
                raise
        old, new = (statistics.median(call.seconds for call in own) for own in zip(*turns, strict=True))
        self.ratios[row.name] = new / old
        devices = " to ".join(dict.fromkeys(call.device for call in turns[-1]))
        print(f"{row.name:22} {old:9.4f} {new:9.4f} {new / old:8.3f} {len(turns):6}  {devices}")

    def close(self) -> None:
        for worker in self.old, self.new, self.generator:
            worker.close()


def _by_input(rows: list[Row | KeyRow]) -> list[list[Row | KeyRow]]:
    sharing: dict[object, list[Row | KeyRow]] = {}
    for row in rows:
        key = row.workload if isinstance(row, Row) else (row.probe, row.build, row.match, row.seed)
        if isinstance(row, Row) or not row.page_locked or link.library():
            sharing.setdefault(key, []).append(row)
        else:
            print(f"{row.name:22} needs CuPy or PyTorch, for page-locked memory")
    return list(sharing.values())


def _package(text: str) -> Path:
    if not Path(text, "nearjoin", "__init__.py").is_file():
        raise argparse.ArgumentTypeError(f"{text} holds no nearjoin/; try python -m zipfile -e WHEEL {text}")
    return Path(text).absolute()


def add_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add("old", type=_package, metavar="OLD", help="a folder with an unpacked wheel")
    add("new", type=_package, metavar="NEW", help="another")
    add("rows", nargs="*", type=row_or_group, metavar="ROW", help=f"or group; default, by device: {_GROUPS}")
    add("--device", choices=list(_GROUPS), help="force this device (default: default options)")
    add("--seconds", type=float, default=math.inf, help="stop after this long, and report what there is")


def run(arguments: argparse.Namespace) -> bool:
    rows: list[Row | KeyRow] = []
    with closing(_Comparison(arguments)) as both:
        print(f"{'row':22} {'old s':>9} {'new s':>9} {'new/old':>8} {'calls':>6}  device")
        try:
            device = arguments.device or ("gpu" if both.ask(both.old, builds.has_gpu) else "cpu")
            rows = catalog.select(arguments.rows or _GROUPS[device])
            for sharing in _by_input(rows):
                both.measure_all(sharing)
        except OutOfTime:
            print(f"stopped after {arguments.seconds:g} s")
    if missing := [row.name for row in rows if row.name not in (*both.ratios, *both.failed)]:
        print(f"not timed: {' '.join(missing)}")
    if both.failed:
        print(f"FAILED: {' '.join(both.failed)}")
    for word, sign in ("faster", -1), ("slower", 1):
        beyond = [
            f"{name} {ratio:.3f}" for name, ratio in both.ratios.items() if sign * (ratio - 1) > _TOLERANCE
        ]
        print(f"over {_TOLERANCE:.0%} {word}: {', '.join(beyond) or 'none'} (of {len(both.ratios)} rows)")
    return not both.failed
