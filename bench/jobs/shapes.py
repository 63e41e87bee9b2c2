"""Times four operations on inputs in the shapes of real data, each beside a tidy input.

The tidy one has the same size, type, width and metric, and both have an eps that gives the mean row about k
neighbours. `globe` is joined with a region the size of Australia; `dedup` takes that as `against`, and
`dbscan` clusters both. Sampled rows of each answer are checked by brute force.

Where a line has two figures, the shape's comes before the tidy input's. Counters are for each row.
"""

import argparse
import math
from contextlib import closing
from functools import lru_cache, partial
from typing import Any, NamedTuple

from bench.checking.shapes import OPERATIONS, Checked, Problem
from bench.jobs.arguments import Parser, add_count, add_device, add_rows, add_scale, add_seconds
from bench.peers import nearest
from bench.timing.clock import repeated
from bench.timing.stats import brief
from bench.timing.workers import OutOfTime, TaskFailed, Worker
from bench.workloads.shapes import SHAPES
from nearjoin._options import Device

_TARGET = 3


class _Input(NamedTuple):
    name: str
    scale: float
    is_tidy: bool


class _Outcome(NamedTuple):
    seconds: float
    rows: int
    stats: dict[str, Any]

    def per_row(self, counter: str) -> str:
        count = (self.stats["counters"] | {"pairs": self.stats["pairs"]}).get(counter)
        return "-" if count is None else f"{count / self.rows:.1f}"


@lru_cache(maxsize=2)
def _problem(source: _Input) -> Problem:
    """The worker keeps a shape and its tidy input from one operation to the next."""
    shape = SHAPES[source.name]
    return Problem((shape.tidy if source.is_tidy else shape.untidy)(source.scale), shape.k, shape.metric)


def _prepare(source: _Input, operation: str) -> None:
    getattr(_problem(source), operation)


def _measure(source: _Input, operation: str, device: Device, runs: int) -> _Outcome:
    checked: Checked = getattr(_problem(source), operation)
    _, seconds, found = repeated(partial(checked.call, device=device), runs)
    if not checked.is_right(found):
        raise AssertionError("sampled rows differ from brute force")
    rows = len(found.labels if operation == "dbscan" else _problem(source).sides.left)
    return _Outcome(seconds, rows, found.stats)


def _measure_peer(source: _Input, ours: float, runs: int) -> str:
    problem = _problem(source)
    name, call = nearest.best(problem.sides, problem.k, problem.metric)
    if call is None:
        return f"{name} is not installed"
    seconds = repeated(call, runs).median
    return f"{name} {seconds:.3f} s, {seconds / ours:.1f} times as long"


def _compare(worker: Worker, name: str, operation: str, arguments: argparse.Namespace) -> float | None:
    """Prints one line. Returns the ratio, or `None` after a failure."""
    label, outcomes = f"{name:9} {operation:6}", []
    for is_tidy in (True, False):
        source = _Input(name, arguments.scale, is_tidy)
        try:
            worker.run(partial(_prepare, source, operation))
            task = partial(_measure, source, operation, arguments.device, arguments.runs)
            outcomes.append(worker.run(task, arguments.limit))
        except TaskFailed as failure:
            is_late = isinstance(failure, OutOfTime)
            where = "on the tidy input" if is_tidy else f"(tidy: {outcomes[0].seconds:.4f} s)"
            print(f"{label} {'' if is_late else 'FAILED: '}{failure} {where}", flush=True)
            return math.inf if is_late else None

    tidy, own = outcomes
    ratio: float = own.seconds / tidy.seconds
    parts = [f"{label} {own.seconds:8.4f} / {tidy.seconds:7.4f} s = {ratio:6.2f}"]
    parts += [
        f"{key} {own.per_row(key)} / {tidy.per_row(key)}" for key in ("pairs", "evaluated", "rechecked")
    ]
    parts.append(f"{brief(own.stats)} / {brief(tidy.stats)}")
    if arguments.peers and operation == "knn":
        try:
            parts.append(
                worker.run(partial(_measure_peer, source, own.seconds, arguments.runs), arguments.limit)
            )
        except TaskFailed as failure:
            parts.append(f"the peer: {failure}")
    print("  ".join(parts), flush=True)
    return ratio


def add_arguments(parser: Parser) -> None:
    add_rows(parser, SHAPES, " ".join(SHAPES))
    parser.add_argument(
        "--operations", nargs="+", choices=OPERATIONS, default=OPERATIONS, help="default: all"
    )
    add_device(parser)
    add_scale(parser)
    add_count(parser, "--runs", 3, "timed calls")
    add_seconds(parser, "--limit", 30, "give up on an input when an operation's calls have taken this long")
    parser.add_argument("--peers", action="store_true", help="also time kNN in SciPy, or FAISS for wide rows")


def run(arguments: argparse.Namespace) -> bool:
    with closing(Worker()) as worker:
        lines = {
            f"{name} {operation}": _compare(worker, name, operation, arguments)
            for name in arguments.rows or SHAPES
            for operation in arguments.operations
        }
    ratios = {line: ratio for line, ratio in lines.items() if ratio is not None}
    if ratios:
        worst, over = max(ratios, key=ratios.__getitem__), sum(own > _TARGET for own in ratios.values())
        print(f"{over} of {len(ratios)} are over {_TARGET}; the worst is {ratios[worst]:.2f}, for {worst}")
    return len(ratios) == len(lines)
