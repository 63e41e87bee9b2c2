"""Times each shard of a range self-join in turn, to show how evenly the shards share the work.

The shards' pairs must add up to the count of the whole join, and to what is known of the row.
"""

import argparse
import statistics

import nearjoin as nj
from bench.jobs.arguments import Parser, add_count, add_device, positive
from bench.timing.clock import timed
from bench.workloads import arrays
from bench.workloads.rows import ROWS, Digest, Row

_ROWS = [name for name, row in ROWS.items() if row.k == 0]


def measure(row: Row, count: int, runs: int, options: nj.Options) -> bool:
    """Prints the row's figures. Returns whether its answer was right."""
    points = arrays.generate(row.workload)

    def shard(index: int) -> tuple[float, int]:
        seconds, pairs = timed(
            lambda: nj.range_join(points, eps=row.eps, distances=False, shard=(index, count), **options)
        )
        print(f"shard {index}: {seconds:.4f} s, {len(pairs):,} pairs")
        return seconds, len(pairs)

    shard(0)
    # A shard's runs lie apart, so that a slow spell of the machine does not hit them all.
    rounds = [[shard(index) for index in range(count)] for _ in range(runs)]
    seconds = [statistics.median(taken for taken, _ in calls) for calls in zip(*rounds, strict=True)]
    totals = sorted({sum(pairs for _, pairs in calls) for calls in rounds})
    whole = int(nj.range_count(points, eps=row.eps, **options))
    is_right = totals == [whole] and (
        row.expected is None or row.expected.accepts(Digest(whole), len(points))
    )
    verdict = "ok" if is_right else f"WRONG: the whole has {whole:,}, and the row expects {row.expected}"
    mean, slowest = statistics.fmean(seconds), max(seconds)
    print(
        f"{row.name} in {count} shards: mean {mean:.4f} s, slowest {slowest:.4f} s, "
        f"slowest/mean {slowest / mean:.3f}; {' or '.join(f'{total:,}' for total in totals)} pairs, {verdict}"
    )
    return is_right


def add_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add("row", nargs="?", choices=_ROWS, default="expo16d2m-0.05", metavar="ROW", help="default: %(default)s")
    add("--count", type=positive, default=32, help="the number of shards (default: %(default)s)")
    add_device(parser)
    add_count(parser, "--runs", 1, "calls of each shard")


def run(arguments: argparse.Namespace) -> bool:
    row = ROWS[arguments.row]
    options = nj.Options(metric=row.metric, device=arguments.device)
    return measure(row, arguments.count, arguments.runs, options)
