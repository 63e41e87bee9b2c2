"""Times each shard of a range self-join in turn, to show how evenly the shards share the work.

The shards' pairs must add up to the count of the whole join, and to what is known of the row. The exit status
is 1 if they do not.
"""

import argparse
import statistics
import sys
import time

import nearjoin as nj
from bench import workloads
from bench.arguments import positive
from bench.rows import ROWS, Digest, Row

_ROWS = [name for name, row in ROWS.items() if row.k == 0]


def measure(row: Row, count: int, runs: int, options: nj.Options) -> bool:
    """Prints the row's figures. Returns whether its answer was right."""
    points = workloads.generate(row.workload)

    def timed(index: int) -> tuple[float, int]:
        start = time.perf_counter()
        pairs = nj.range_join(points, eps=row.eps, distances=False, shard=(index, count), **options)
        seconds = time.perf_counter() - start
        print(f"shard {index}: {seconds:.4f} s, {len(pairs):,} pairs", flush=True)
        return seconds, len(pairs)

    timed(0)
    # A shard's runs lie apart, so that a slow spell of the machine does not hit them all.
    rounds = [[timed(index) for index in range(count)] for _ in range(runs)]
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


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.shards", description=__doc__)
    add = parser.add_argument
    add("row", nargs="?", choices=_ROWS, default="expo16d2m-0.05", metavar="ROW", help="default: %(default)s")
    add("--count", type=positive, default=32, help="the number of shards (default: %(default)s)")
    add("--device", choices=["cpu", "gpu", "hybrid", "auto"], default="auto")
    add(
        "--runs", type=positive, default=1, help="take the median of so many calls of each shard (default: 1)"
    )
    arguments = parser.parse_args()
    row = ROWS[arguments.row]
    options = nj.Options(metric=row.metric, device=arguments.device)
    return 0 if measure(row, arguments.count, arguments.runs, options) else 1


if __name__ == "__main__":
    sys.exit(main())
