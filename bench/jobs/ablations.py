"""Times each of the papers' techniques off and on, under hints that put it in play, as a Markdown table.

Joins on distance only count their pairs, so that filling memory hides nothing. A time is the median of up to
seven calls within a quarter of a second, or else one call. "Evaluated" is the pairs that the kernel compared,
off over on. The exit status is 1 if an answer is wrong, or changes with the technique.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from bench.checking import cache
from bench.jobs.arguments import Parser, add_cache, hints, share
from bench.timing import measure_keys, report
from bench.timing.measure import BRISK, Measurement, attempt, measure_nearjoin
from bench.workloads import arrays
from bench.workloads.key_rows import KEY_GROUPS, KeyRow
from bench.workloads.rows import Row

_GRID = "index=grid,kernel=direct"
_SHOWN = ("index", "indexed-dims", "kernel", "filter-dims")


class _Case(NamedTuple):
    """The last three are hints, or `device=hybrid`."""

    technique: str
    row: Row | KeyRow
    both: str
    off: str
    on: str


def _cases(gpu: bool, scale: float) -> Iterator[_Case]:
    def row(distribution: str, columns: int, cpu_rows: int, gpu_rows: int, eps: float) -> Row:
        workload = arrays.named(
            distribution, columns, max(1000, int(scale * (gpu_rows if gpu else cpu_rows)))
        )
        counted = Row(f"`{workload}`, {eps}", workload, "count", eps, None, apart=False)
        return replace(counted, metric="cosine") if distribution == "embed" else counted

    def switch(technique: str, row: Row | KeyRow, both: str, hint: str) -> _Case:
        return _Case(technique, row, both, f"{hint}=off", f"{hint}=on")

    yield switch("REORDER", row("ramp", 16, 50_000, 500_000, 0.12), f"{_GRID},indexed-dims=4", "reorder")
    yield switch("SORTIDU", row("expo", 4, 200_000, 2_000_000, 0.01), f"{_GRID},indexed-dims=3", "sortidu")
    yield switch("SHORTC", row("expo", 64, 30_000, 300_000, 0.12), "index=scan,kernel=direct", "shortc")
    yield switch(
        "SHORTC in a product", row("embed", 384, 20_000, 1_000_000, 0.1), "index=scan,kernel=matrix", "shortc"
    )
    skewed = row("expo", 8, 100_000, 1_000_000, 0.015)
    for columns in 1, 8:
        yield _Case(
            f"Indexed columns, against {columns}", skewed, _GRID, f"indexed-dims={columns}", "default"
        )
    if gpu:
        yield switch("Workload order", skewed, _GRID, "work-order")
        yield _Case("Hybrid", skewed, "default", "default", "device=hybrid")
        yield _Case("Hybrid, forced", skewed, "default", "default", "device=hybrid,share=on")
        keys = KEY_GROUPS["equi-sweep"][-1] if scale == 1 else KEY_GROUPS["equi-smoke"][0]
        yield switch(
            "Result cache", replace(keys, name=f"`{keys.name}`", apart=False), "default", "result-cache"
        )


def _measure(case: _Case, setting: str, device: str, folder: Path | None) -> Measurement:
    tune = hints(case.both) | hints(setting)
    options: Any = {"device": tune.pop("device", device), "tune": tune}
    if isinstance(case.row, KeyRow):
        return attempt(setting, partial(measure_keys.measure_nearjoin, case.row, setting, options, BRISK))
    return attempt(setting, partial(measure_nearjoin, case.row, setting, options, BRISK, folder))


def _compare(case: _Case, device: str, folder: Path | None) -> bool:
    off, on = (_measure(case, setting, device, folder) for setting in (case.off, case.on))
    if off.pairs != on.pairs and not (off.fault or on.fault):
        on.fault = f"{on.pairs:,} pairs, and {off.pairs:,} without"
    gain = work = plan = ""
    if off.seconds and on.seconds and off.stats and on.stats and not (off.fault or on.fault):
        before, after = (stats["counters"].get("evaluated") for stats in (off.stats, on.stats))
        gain, work = f"{off.seconds / on.seconds:.2f}", f"{before / after:.2f}" if before and after else ""
        chosen = (f"{key}={value}" for key, value in on.stats["plan"].items() if key in _SHOWN)
        plan = f"{on.stats['device']}: {' '.join(chosen)}"
    cells = case.technique, case.row.name, plan, report.timing(off), report.timing(on), gain, work
    print(report.markdown_line(*cells))
    return bool(gain)


def add_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add("--device", choices=["cpu", "gpu"], default="cpu", help="three techniques need gpu (default: cpu)")
    add("--scale", type=share, default=1, metavar="F", help="shrink every input, to test the job")
    add_cache(parser)


def run(arguments: argparse.Namespace) -> bool:

    cases = list(_cases(arguments.device == "gpu", arguments.scale))
    if arguments.cache:
        cache.fill({case.row for case in cases if isinstance(case.row, Row)}, arguments.cache)
    print(report.markdown_head("Technique", "Workload", "Plan when on", "Off", "On", "Gain", "Evaluated"))
    right = [_compare(case, arguments.device, arguments.cache) for case in cases]
    return all(right)
