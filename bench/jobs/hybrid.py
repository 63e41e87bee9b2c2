"""The CPU, the GPU and both together, side by side, with each worker's share and finishing time.

A time is the best of up to three calls. "shared" is hybrid with `share=on`. It and the CPU alone are stopped
once they have taken twice as long as the GPU, unless --limit allows more. Without a GPU, two workers on the
CPU share.

--slowed finds the `gpu-share` at which the GPU alone is about as fast as the CPU alone, on as many of a row's
points as take the CPU a few seconds, and gives hybrid's throughput as a share of their sum.
"""

import argparse
import dataclasses
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import nearjoin as nj
from bench.checking import cache
from bench.jobs.arguments import Parser, add_cache, add_rows, hints
from bench.timing import calls
from bench.timing.calls import Timing
from bench.workloads.arrays import Points
from bench.workloads.rows import GROUPS, ROWS, Digest, Row

_ROWS = ["expo2d2m", "expo8d2m", "unif3d10m", *(row.name for row in GROUPS["knn-gpu"])]
_SLOWED_ROW = "expo16d2m-0.03"
_REPEAT_SECONDS = 1.0
"""A call is repeated only until so much time has gone."""


class _OverLimit(Exception):
    pass


class _Trial:
    """One input, and the answers so far, which must agree with brute force and with each other."""

    def __init__(self, row: Row, points: Points, folder: Path | None, tune: dict[str, str]) -> None:
        self.row, self.points, self.tune = row, points, tune
        self.truth = cache.truth(row, points, folder)
        self.digests: set[Digest] = set()
        self.wrong = False

    def warm_up(self) -> None:
        """Starts the card and loads the kernels, without the cost of a large result."""
        row = self.row if self.row.k else dataclasses.replace(self.row, job="count")
        calls.call(self.points, row, {"device": "gpu", "tune": self.tune}).run()

    def time(self, options: nj.Options, limit: float = 0) -> Timing:
        """Raises `_OverLimit` after `limit` seconds, unless that is 0."""
        call = calls.call(
            self.points, self.row, {**options, "tune": {**self.tune, **(options.get("tune") or {})}}
        )
        runs: list[Timing] = []
        while len(runs) < 3 and sum(run.seconds for run in runs) < _REPEAT_SECONDS:
            # Two results may not fit at once.
            answer = None
            with _at_most(0 if runs else limit):
                timing, answer = calls.time_once(call)
            runs.append(timing)
            self.digests.add(answer.digest)
            expected = self.row.expected is None or self.row.expected.accepts(answer.digest, len(self.points))
            self.wrong |= not (expected and len(self.digests) == 1 and answer.agrees(self.truth))
        return min(runs, key=lambda run: run.seconds)

    def show(self, label: str, timing: Timing) -> None:
        workers = timing.stats["workers"]
        parts = (f"{name} {own['share']:.0%} to {own['finished']:.3f}" for name, own in workers.items())
        ends = [own["finished"] for own in workers.values()]
        gap = f"; {1 - min(ends) / max(ends):.1%} apart" if len(ends) > 1 else ""
        _line(self.row, label, f"{timing.seconds:7.3f} s  {', '.join(parts)}{gap}{'  WRONG' * self.wrong}")


@contextmanager
def _at_most(seconds: float) -> Iterator[None]:
    """An exception from a signal handler cancels a join."""

    def expire(*_: object) -> None:
        raise _OverLimit

    before = signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def _line(row: Row, label: str, text: str) -> None:
    print(f"{row.name:16} {label:12} {text}")


def _side_by_side(row: Row, arguments: argparse.Namespace) -> bool:
    trial = _Trial(row, cache.points(row.workload, arguments.cache), arguments.cache, arguments.tune)
    contenders: dict[str, nj.Options] = {
        "cpu": {"device": "cpu"},
        "shared": {"device": "cpu", "tune": {"share": "on", "cpu-workers": 2}},
    }
    if nj.devices().has_gpu:
        trial.warm_up()
        contenders = {"gpu": {"device": "gpu"}, "hybrid": {"device": "hybrid"}, **contenders}
        contenders["shared"] = {"device": "hybrid", "tune": {"share": "on"}}
    seconds: dict[str, float] = {}
    for label, options in contenders.items():
        limit = max(arguments.limit, 2 * seconds["gpu"]) if "hybrid" in seconds else 0
        try:
            timing = trial.time(options, limit)
        except _OverLimit:
            _line(row, label, f"{f'>{limit:.1f}':>7} s")
            continue
        trial.show(label, timing)
        seconds[label] = timing.seconds
    if "hybrid" in seconds:
        best = min(seconds[device] for device in ("cpu", "gpu") if device in seconds)
        _line(row, "hybrid/best", f"{seconds['hybrid'] / best:7.3f}")
    return not trial.wrong


def _slowed(row: Row, arguments: argparse.Namespace) -> bool:
    points = cache.points(row.workload, arguments.cache)
    rows = len(points) // 8
    while True:
        trial = _Trial(dataclasses.replace(row, expected=None), points[:rows], None, arguments.tune)
        cpu = trial.time({"device": "cpu"})
        if cpu.seconds >= arguments.seconds * 0.7 or rows == len(points) or trial.wrong:
            break
        # The time grows at most with the square of the rows.
        rows = min(len(points), int(rows * (arguments.seconds / cpu.seconds) ** 0.5) + 1)
    _line(row, "rows", f"{rows:,}")
    trial.show("cpu", cpu)
    trial.warm_up()
    share, gpu = 1.0, trial.time({"device": "gpu"})
    trial.show("gpu", gpu)
    for _ in range(4):
        if 0.8 < gpu.seconds / cpu.seconds < 1.25 or (share == 1 and gpu.seconds > cpu.seconds):
            break
        share = min(1, max(1e-6, share * gpu.seconds / cpu.seconds))
        gpu = trial.time({"device": "gpu", "tune": {"gpu-share": str(share)}})
        trial.show(f"gpu {share:.4f}", gpu)
    for label, forced in ("hybrid", {}), ("shared", {"share": "on"}):
        both = trial.time({"device": "hybrid", "tune": {"gpu-share": str(share), **forced}})
        trial.show(label, both)
        _line(row, f"{label}/sum", f"{1 / both.seconds / (1 / cpu.seconds + 1 / gpu.seconds):7.1%}")
    return not trial.wrong


def add_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add_rows(parser, ROWS, f"{' '.join(_ROWS)}; with --slowed, {_SLOWED_ROW}")
    add("--slowed", action="store_true", help="slow the GPU to the pace of the CPU")
    add("--seconds", type=float, default=2, help="the CPU's time to aim for under --slowed (default: 2)")
    add("--limit", type=float, default=1, metavar="SECONDS", help="stop no call before this (default: 1)")
    add("--tune", type=hints, default={}, metavar="KEY=VALUE,...", help="hints for every call")
    add_cache(parser)


def run(arguments: argparse.Namespace) -> bool:
    if arguments.slowed and not nj.devices().has_gpu:
        sys.exit(f"error: --slowed needs a GPU:\n{nj.devices()}")
    measure, names = (_slowed, [_SLOWED_ROW]) if arguments.slowed else (_side_by_side, _ROWS)
    right = [measure(ROWS[name], arguments) for name in arguments.rows or names]
    return all(right)
