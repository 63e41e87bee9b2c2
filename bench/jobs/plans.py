"""Times the default plan beside each forced choice of index and kernel, and checks that their answers agree.

The choices are scan, tree and grid with each kernel, and for a range join the grid over one column fewer and
one more than the planner takes for that kernel. A choice is skipped if it is over 10 times slower than the
default on a tenth of the rows.
"""

import argparse
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, cast, get_args

import numpy as np
from numpy.typing import NDArray

import nearjoin as nj
from bench.checking import cache
from bench.jobs.arguments import Parser, add_cache, positive
from bench.timing import calls, report
from bench.timing.calls import Timing
from bench.workloads.arrays import SUFFIXES
from bench.workloads.rows import DEFAULT, GROUPS, ROWS, Digest, Metric, Row

TARGET = 1.3
_PILOT_STEP = 10
_PILOT_LIMIT = 10
_REPEAT_LIMIT = 3
"""A choice that is this many times slower than the default cannot win, so it runs only once."""
_COMPILE_SECONDS = 5
"""What a GPU run may spend on compiling kernels, which a second run would not."""

_Tune = dict[str, str | int]


class _Comparison:
    """The choices on one input, each printed as soon as it is timed."""

    def __init__(self, row: Row, points: NDArray[Any], arguments: argparse.Namespace) -> None:
        self.row = replace(row, job="count") if arguments.count and not row.k else row
        self.points = points
        self.pilot_points = np.ascontiguousarray(points[::_PILOT_STEP])
        self.device: Literal["auto", "cpu", "gpu"] = arguments.device or row.device
        self.runs: int = arguments.runs
        self.stages: bool = not arguments.quiet_stages
        self.faults: list[str] = []

    def run(self) -> bool:
        """Returns whether every choice gave the same, right answer."""
        row, (rows, columns) = self.row, self.points.shape
        reach = f"k {row.k}" if row.k else f"{row.eps:g}"
        print(f"{row.name}: {rows:,} x {columns}, {row.metric} {reach}, {row.job}")
        pilot = self._best(self.pilot_points, {}, 3, math.inf)
        default = self._best(self.points, {}, self.runs, math.inf)
        self._show({}, default)
        if row.expected and not row.expected.accepts(default.digest, rows):
            self.faults.append(f"expected {row.expected}")

        forced = {_label(tune): timing.seconds for tune, timing in self._forced(pilot, default)}
        if self.faults:
            print(f"  {default.digest} by default; FAILED: {'; '.join(self.faults)}")
        elif forced:
            best = min(forced, key=forced.__getitem__)
            ratio = default.seconds / forced[best]
            print(
                f"  {default.digest} from all; best {best}; default/best {ratio:.2f}, "
                f"target {TARGET} {'met' if ratio <= TARGET else 'MISSED'}"
            )
        return not self.faults

    def _forced(self, pilot: Timing, default: Timing) -> Iterator[tuple[_Tune, Timing]]:
        kernels = ["direct", "matrix"] if self.row.metric in ("euclidean", "cosine") else ["direct"]
        choices: list[_Tune] = [
            {"index": index, "kernel": kernel} for index in ("scan", "tree", "grid") for kernel in kernels
        ]
        if self.row.k and default.stats["device"] == "gpu":
            # It would run the direct kernel again.
            choices = [tune for tune in choices if tune != {"index": "tree", "kernel": "matrix"}]
        while choices:
            tune = choices.pop(0)
            try:
                timing = self._best(self.pilot_points, tune, 2, _PILOT_LIMIT * pilot.seconds)
                self._check(f"the pilot of {_label(tune)}", timing.digest, pilot.digest)
                if (ratio := timing.seconds / pilot.seconds) > _PILOT_LIMIT:
                    print(f"  {_label(tune):16} skipped: its pilot took {ratio:,.0f} times the default's")
                else:
                    timing = self._best(self.points, tune, self.runs, _REPEAT_LIMIT * default.seconds)
                    self._check(_label(tune), timing.digest, default.digest)
                    self._show(tune, timing)
                    yield tune, timing
            except (MemoryError, RuntimeError) as error:
                self.faults.append(f"{_label(tune)}: {error}")
                continue
            if tune["index"] == "grid" and "indexed-dims" not in tune and not self.row.k:
                planned = int(timing.stats["plan"].get("indexed-dims", 0))
                beside = (dims for dims in (planned - 1, planned + 1) if 0 <= dims <= self.points.shape[1])
                choices += [{**tune, "indexed-dims": dims} for dims in beside]

    def _best(self, points: NDArray[Any], tune: _Tune, runs: int, hopeless: float) -> Timing:
        """The fastest of `runs`, or of fewer if they take more than `hopeless` seconds."""
        call = calls.call(points, self.row, nj.Options(device=self.device, tune=tune))
        timings: list[Timing] = []
        for _ in range(runs):
            timings.append(calls.time_once(call)[0])
            self._check(f"a repeat of {_label(tune)}", timings[-1].digest, timings[0].digest)
            may_have_compiled = len(timings) == 1 and timings[0].stats["device"] == "gpu"
            if min(timing.seconds for timing in timings) > hopeless + may_have_compiled * _COMPILE_SECONDS:
                break
        return min(timings, key=lambda timing: timing.seconds)

    def _check(self, what: str, found: Digest, expected: Digest) -> None:
        if found != expected:
            self.faults.append(f"{what} found {found}, not {expected}")

    def _show(self, tune: _Tune, timing: Timing) -> None:
        work = report.counters(timing.stats)
        stages = f" | {report.stages(timing.stats)}" if self.stages else ""
        print(
            f"  {_label(tune):16}{timing.seconds * 1e3:9.1f} ms  {report.plan(timing.stats)} | {work}{stages}"
        )


def _input(text: str) -> list[Row]:
    """The rows that one argument stands for. A file becomes a row whose workload is its path."""
    if text in GROUPS or text in ROWS:
        return GROUPS.get(text) or [ROWS[text]]
    metrics = "|".join(get_args(Metric))
    match = re.fullmatch(rf"(.+):(k[1-9]\d*|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)(?::({metrics}))?", text)
    if match is None or not match[1].endswith(SUFFIXES):
        raise argparse.ArgumentTypeError(
            f"{text!r} is neither FILE:EPS or FILE:k10, with an optional :{metrics} and a file that ends in "
            f"{', '.join(SUFFIXES)}, nor one of {', '.join([*GROUPS, *ROWS])}"
        )
    path, reach, metric = match.groups("euclidean")
    if not Path(path).is_file():
        raise argparse.ArgumentTypeError(f"there is no file {path}")
    job, eps, k = ("knn", math.inf, int(reach[1:])) if reach.startswith("k") else ("pairs", float(reach), 0)
    return [
        Row(Path(path).name, str(Path(path).absolute()), job, eps, None, metric=cast(Metric, metric), k=k)
    ]


def _label(tune: _Tune) -> str:
    return "/".join(map(str, tune.values())) or DEFAULT


def run(arguments: argparse.Namespace) -> bool:
    device = arguments.device or ("gpu" if nj.devices().has_gpu else "cpu")
    groups = arguments.inputs or [GROUPS[device], GROUPS[f"{device}-wide"]]
    passed = True
    for row in dict.fromkeys(row for group in groups for row in group):
        try:
            passed &= _Comparison(row, cache.points(row.workload, arguments.cache), arguments).run()
        except (MemoryError, RuntimeError, ValueError) as error:
            print(f"{row.name}: FAILED: {error}")
            passed = False
    return passed


def add_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add(
        "inputs",
        nargs="*",
        type=_input,
        metavar="ROW|FILE:EPS[:METRIC]|FILE:kK[:METRIC]",
        help="rows or groups of `python -m bench`, .npy files, or .csv and .csv.gz files with the columns "
        "lat and lon or latitude and longitude (default: the device's groups)",
    )
    add("--device", choices=["cpu", "gpu"], help="default: cpu for CPU rows, otherwise nearjoin's choice")
    add("--count", action="store_true", help="time counting, instead of a range row's job or a file's pairs")
    add_cache(parser)
    add("--runs", type=positive, default=3, metavar="N", help="take the best of this many (default: 3)")
    add("--quiet-stages", action="store_true", help="leave out the time of each stage")
