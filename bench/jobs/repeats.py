"""Repeats one join of `unif3d10m` at 0.01 in a fresh process, and shows the time and device of each call.

By default a process should move to the GPU once its calls would have paid for the start. `graph` is
`range_graph` without distances, and `pairs` is `range_join` with them. Sampled rows of every answer are
checked by brute force.
"""

import argparse
from functools import partial
from typing import Any

import nearjoin as nj
from bench.checking import answers, oracle
from bench.jobs.arguments import Parser, add_count, add_device, add_rows, add_scale
from bench.timing.clock import timed
from bench.timing.workers import run_apart
from bench.workloads import arrays
from nearjoin._options import Device

_ROWS = 10_000_000
_EPS = 0.01
_FORMS: dict[str, tuple[Any, Any]] = {
    "graph": (partial(nj.range_graph, distances=False), answers.from_graph),
    "pairs": (nj.range_join, answers.from_pairs),
}


def _calls(
    form: str, workload: str, eps: float, truth: oracle.Truth, device: Device, count: int
) -> list[tuple[float, str, bool]]:
    """The seconds and the device of each call, and whether it was right."""
    join, read = _FORMS[form]
    call = partial(join, arrays.generate(workload), eps=eps, device=device)

    def once() -> tuple[float, str, bool]:
        seconds, found = timed(call)
        return seconds, found.stats["device"], read(found).agrees(truth)

    return [once() for _ in range(count)]


def add_arguments(parser: Parser) -> None:
    add_rows(parser, _FORMS, " ".join(_FORMS))
    add_device(parser)
    add_scale(parser)
    add_count(parser, "--calls", 8, "in each process")


def run(arguments: argparse.Namespace) -> bool:
    workload, eps = f"unif3d{max(1, round(_ROWS * arguments.scale))}", _EPS / arguments.scale ** (1 / 3)
    truth, passed = oracle.sampled_neighbours(arrays.generate(workload), eps), True
    for form in arguments.rows or _FORMS:
        calls = run_apart(partial(_calls, form, workload, eps, truth, arguments.device, arguments.calls))
        is_right = all(right for _, _, right in calls)
        times = ", ".join(f"{seconds:.3f} {device}" for seconds, device, _ in calls)
        print(f"{form}  {times}  {'right' if is_right else 'WRONG'}", flush=True)
        passed &= is_right
    return passed
