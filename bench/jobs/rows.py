"""Runs benchmarks, checks each answer, and prints a table.

nearjoin is called with default options, once to warm up and then timed, from an array in ordinary memory to
the whole ordered result. A forced device, hints and thread counts are further contenders, each with a label.
S is the mean number of neighbours of a row, and "rechecked" is the number of pairs that needed the reference
distance, as a share of those that match. Each measurement also goes to standard error once it is made.

The rows of `real` and of the guards share a process, and so have no peak memory. Their time, and that of
their peers, is the median of up to seven calls within --brisk seconds, or else one call. `real` reads the
folder in NEARJOIN_TEST_DATA, and under --device gpu it also times `cpu`.

An equi-join's pairs are all compared with the true ones. Its share of the link is the bytes of the left keys
over the time of the whole call, against a copy from page-locked memory in the same process.
"""

import argparse
import math
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal, cast

import nearjoin as nj
from bench.checking import cache
from bench.jobs.arguments import (
    Parser,
    add_cache,
    add_count,
    add_seconds,
    add_variants,
    positive,
    row_or_group,
    share,
)
from bench.peers.libraries import PEERS
from bench.timing import measure, measure_keys, report
from bench.timing.measure import BRISK, Measurement, Pace, attempt
from bench.timing.report import Outcome
from bench.timing.workers import TaskFailed, Worker, run_apart
from bench.workloads import arrays, catalog
from bench.workloads.key_rows import KeyRow
from bench.workloads.rows import DEFAULT, Row

_OURS = "nearjoin"
_START = time.monotonic()


class _Run:
    """Measures rows in turn, and reports each measurement as soon as it is made.

    Each contender has a fresh process for each row that runs apart, so that no other's memory or threads
    disturb it. For the other rows, and for a peer on the GPU, it keeps one, which is idle in between.
    """

    def __init__(self, arguments: argparse.Namespace, devices: nj.Devices) -> None:
        self.arguments, self.devices = arguments, devices
        self.outcomes: list[Outcome] = []
        self.workers = {name: Worker() for name in [*PEERS, _OURS]}
        self.unusable = {name: "not installed" for name, peer in PEERS.items() if not peer.is_installed()}

    def prepare(self, rows: list[Row]) -> None:
        """Fills the caches and starts the peers on the GPU, all at once, and before anything is timed."""

        def start(name: str) -> None:
            theirs = [row for row in rows if name in row.peers]
            if theirs and PEERS[name].card and name not in self.unusable:
                try:
                    self.workers[name].run(
                        partial(measure.start_peer, name, theirs), self.arguments.peer_limit
                    )
                except TaskFailed as failure:
                    self.unusable[name] = "not run, since it failed to start"
                    _note(f"{name} failed to start: {failure}")

        # The first process fixes the environment of all later ones, so it cannot wait for the cache's.
        run_apart(int)
        with ThreadPoolExecutor(len(PEERS)) as pool:
            starting = pool.map(start, set(self.arguments.peers))
            if self.arguments.cache:
                on_gpu = self.arguments.device == "gpu"
                cache.fill(rows, self.arguments.cache, measure.compile_kernels if on_gpu else None)
            list(starting)

    def measure(self, row: Row | KeyRow) -> None:
        arguments, outcome = self.arguments, Outcome(row, ours=[], peers=[], has_gpu=self.devices.has_gpu)
        self.outcomes.append(outcome)
        worker = self.workers[_OURS]
        last_device = None
        for label, options in _variants(row, arguments, self.devices.has_gpu):
            # One device's runtime would count in another's peak memory, and spare it the first call's cost.
            device = options.get("device", "auto")
            if row.apart and device != last_device:
                worker.close()
            last_device = device
            task = self._our_task(row, label, options)
            self._record(outcome.ours, label, partial(worker.run, task, arguments.limit))
        if row.apart:
            worker.close()
        for name in (name for name in row.peers if name in arguments.peers):
            if name in self.unusable:
                if reason := self.unusable[name]:
                    _note(f"{name}: {reason}")
                self.unusable[name] = ""
                continue
            task = self._peer_task(row, name)
            self._record(outcome.peers, name, partial(self.workers[name].run, task, arguments.peer_limit))
            if row.apart and not PEERS[name].card:
                self.workers[name].close()

    def close(self) -> None:
        for worker in self.workers.values():
            worker.close()

    def _our_task(self, row: Row | KeyRow, label: str, options: nj.EquiOptions) -> Callable[[], Measurement]:
        arguments = self.arguments
        pace = Pace(arguments.runs, arguments.patience) if row.apart else self._brisk(row)
        if isinstance(row, KeyRow):
            return partial(measure_keys.measure_nearjoin, row, label, options, pace)
        return partial(measure.measure_nearjoin, row, label, cast(nj.Options, options), pace, arguments.cache)

    def _peer_task(self, row: Row | KeyRow, name: str) -> Callable[[], Measurement]:
        arguments = self.arguments
        pace = Pace(arguments.peer_runs, warm_up=arguments.peer_runs > 1) if row.apart else self._brisk(row)
        if isinstance(row, KeyRow):
            return partial(measure_keys.measure_peer, row, name, pace)
        return partial(measure.measure_peer, row, name, pace, arguments.peer_share, arguments.cache)

    def _brisk(self, row: Row | KeyRow) -> Pace:
        """A peer does not report its start-up, so beside one a first call must be longer to count."""
        seconds = self.arguments.brisk
        return replace(BRISK, patience=seconds, long=4 * seconds if row.peers else seconds)

    def _record(self, measurements: list[Measurement], label: str, task: Callable[[], Measurement]) -> None:
        measurements.append(attempt(label, task))
        _note(report.line(self.outcomes[-1].row, measurements[-1], brief=self.arguments.brief))
        if self.arguments.json:
            report.write_json(self.arguments.json, self.outcomes, self.devices.details)


def run(arguments: argparse.Namespace) -> bool:
    devices = nj.devices()
    _note(str(devices))

    names = arguments.rows or [arguments.device or ("gpu" if devices.has_gpu else "cpu")]
    rows = catalog.select(names)
    try:
        for row in rows:
            for name in (row.tables or ())[:2] if isinstance(row, KeyRow) else [row.workload]:
                if "." in name:
                    arrays.data_file(name)
    except FileNotFoundError as error:
        sys.exit(f"error: {error}")
    with closing(_Run(arguments, devices)) as session:
        session.prepare([row for row in rows if isinstance(row, Row)])
        _note("prepared")
        if arguments.prepare:
            return True
        for row in rows:
            session.measure(row)
    if not arguments.brief:
        print(report.table(session.outcomes))
    return not any(ours.fault for outcome in session.outcomes for ours in outcome.ours)


def _variants(
    row: Row | KeyRow, arguments: argparse.Namespace, has_gpu: bool
) -> Iterator[tuple[str, nj.EquiOptions]]:
    """Default options, and then each other set that was asked for, by its label."""
    yield DEFAULT, {}
    device: Literal["auto", "cpu", "gpu"] = arguments.device or row.device
    if device == "cpu" and not has_gpu:
        device = "auto"
    for tune in arguments.variant or [{}]:
        for threads in arguments.threads or [None]:
            settings = {"device": device, **tune, "threads": threads}.items()
            changed = [
                f"{key}={value}" for key, value in settings if value and (key, value) != ("device", "auto")
            ]
            if changed:
                yield ",".join(changed), nj.EquiOptions(device=device, threads=threads, tune=tune)
    if row.peer_speedup and device == "gpu":
        yield "device=cpu", {"device": "cpu"}


def _note(message: str) -> None:
    print(f"[{time.monotonic() - _START:5.1f} s] {message}", file=sys.stderr)


def add_arguments(parser: Parser) -> None:
    listing = (f"  {name}: {' '.join(row.name for row in rows)}" for name, rows in catalog.GROUPS.items())
    parser.epilog = "\n".join(["groups and their rows:", *listing])
    add = parser.add_argument
    add("rows", nargs="*", type=row_or_group, metavar="ROW", help="or group (default: the device's group)")
    add("--device", choices=["cpu", "gpu"], help="also force this device (default: cpu for the cpu groups)")
    add("--peers", nargs="+", choices=PEERS, default=list(PEERS), help="run only these of each row's peers")
    add("--no-peers", dest="peers", action="store_const", const=[], help="run nearjoin alone")
    add_variants(parser, "sets of tuning hints to time beside the default")
    add("--threads", nargs="+", action="extend", type=positive, metavar="N", help="nearjoin's thread counts")
    add_count(parser, "--runs", 3, "timed calls of nearjoin")
    add_seconds(parser, "--patience", math.inf, "stop repeating them after this long, the warm-up included")
    add_seconds(parser, "--brisk", BRISK.patience, "the same for all contenders on rows that share a process")
    add_count(parser, "--peer-runs", 1, "timed calls of a peer; a single one has no warm-up")
    add("--peer-share", type=share, default=1.0, metavar="F", help="of the queries, to time a slow peer on")
    add_seconds(parser, "--limit", None, "give up on a variant of nearjoin's after this long")
    add_seconds(parser, "--peer-limit", None, "give up on a peer's start or row after this long")
    add_cache(parser)
    add("--prepare", action="store_true", help="only fill that folder, and compile kernels")
    add("--json", type=Path, metavar="FILE", help="also write every measurement here")
    add("--brief", action="store_true", help="print only each time and verdict, and no table")
