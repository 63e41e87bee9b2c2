"""Times the unit of work that shards, Dask and MPI repeat, and models large joins on many GPUs from it.

The table is a model, not a measurement. It assumes that work is dealt evenly, and that a block crosses the
network while the last is joined. Reading the inputs and writing the result are left out.
"""

import argparse
from collections.abc import Callable
from typing import Any

import nearjoin as nj
from bench.checking import cache
from bench.jobs.arguments import Parser, add_cache
from bench.timing import report
from bench.timing.clock import repeated
from bench.workloads import arrays
from nearjoin._part import Job, Part, as_job

_GPUS = 8, 64, 512
_WIDE_ROWS, _WIDE_COLUMNS, _NARROW_ROWS = 10**8, 768, 10**9
_NEIGHBOURS = 40


def _seconds(name: str, call: Callable[[], Any]) -> float:
    seconds = repeated(call, 2).median
    print(f"{name}: {seconds:.3f} s")
    return seconds


def _whole_part(job: Job, left: arrays.Points, right: arrays.Points) -> object:
    part = Part(job, left, 0)
    part.add(right, 0)
    return part.rows(len(right))


def _unit(points: arrays.Points, radius: float | None, k: int | None, options: nj.Options) -> float:
    """The seconds for one half of the points against the other."""
    half, job = len(points) // 2, as_job(radius, options, same=False, k=k)
    name = f"{half:,} x {half:,} x {points.shape[1]}, {f'k {k}' if k else f'eps {radius:.3g}'}"
    return _seconds(name, lambda: Part(job, points[:half], 0).add(points[half:], 0))


def _row(name: str, seconds: Callable[[int], float]) -> None:
    print(report.markdown_line(name, *(f"{seconds(gpus):,.1f} s" for gpus in _GPUS)))


def add_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add("--device", choices=["cpu", "gpu"], default="gpu")
    add("--wide", default="embed768d600k", metavar="WORKLOAD", help="default: %(default)s")
    add("--narrow", default="unif3d10m", metavar="WORKLOAD", help="default: %(default)s")
    add("--network", type=float, default=12.5, metavar="GB/S", help="of each GPU (default: %(default)s)")
    add_cache(parser)


def run(arguments: argparse.Namespace) -> bool:
    wide, narrow = (cache.points(name, arguments.cache) for name in (arguments.wide, arguments.narrow))
    options, network = nj.Options(device=arguments.device), arguments.network * 1e9

    def eps(rows: int) -> float:
        return float((_NEIGHBOURS / rows / 4.18879) ** (1 / 3))

    cosine: nj.Options = {**options, "metric": "cosine"}
    searches = (0.1, None), (None, 10)
    each_pair = [_unit(wide, radius, k, cosine) / (len(wide) // 2) ** 2 for radius, k in searches]
    each_row = _unit(narrow, eps(_NARROW_ROWS), None, options) / (len(narrow) // 2)
    compact = as_job(eps(len(narrow)), options, same=True)
    each_compact = _seconds("the narrow rows with themselves", lambda: _whole_part(compact, narrow, narrow))
    each_compact /= len(narrow)

    print(report.markdown_head("Join", *(f"{gpus} GPUs" for gpus in _GPUS)))
    carried = _WIDE_ROWS * _WIDE_COLUMNS * 4 / network
    for name, seconds in zip(("within 0.1", "10 nearest"), each_pair, strict=True):
        _row(f"100M x 768, {name}", lambda gpus, each=seconds: max(each * _WIDE_ROWS**2 / gpus, carried))  # type: ignore[misc]
    writing = each_compact * _NARROW_ROWS
    _row("1B x 3, in any order", lambda gpus: max(each_row, 12 / network) * _NARROW_ROWS + writing / gpus)
    _row("1B x 3, sorted by place, on Dask", lambda gpus: writing / gpus)
    return True
