"""Times `estimate` on the synthetic workloads, and compares it with their known numbers of pairs.

It prints a Markdown table, and fails if an estimate is more than 10% off or the count is outside its range.
"""

import argparse
import statistics
import sys
import time

import nearjoin as nj
from bench import workloads
from bench.arguments import positive
from bench.rows import GROUPS, ROWS, Exactly

_TOLERANCE = 0.1
_COUNTED = {
    "expo2d2m": 9_417_693_398,
    "expo8d2m": 156_624_382,
    "expo16d2m-0.03": 3_577_978,
    "expo16d2m-0.05": 1_225_103_777,
    "expo32d2m": 30_382_082,
    "expo64d2m": 132_772_785,
    "embed384d1m": 5_837_710,
}
"""The pairs that the whole join finds, for rows whose own check is a rounded figure."""
_LARGE = [row for group in ("cpu", "cpu-wide", "gpu") for row in GROUPS[group]]
_PAIRS = {row.name: row.expected.pairs for row in _LARGE if isinstance(row.expected, Exactly)} | _COUNTED


def _compare(name: str, arguments: argparse.Namespace) -> bool:
    row, pairs, seconds = ROWS[name], _PAIRS[name], []
    points = workloads.generate(row.workload)
    for _ in range(arguments.runs):
        start = time.perf_counter()
        forecast = nj.estimate(points, metric=row.metric, device=arguments.device).at(row.eps)
        seconds.append(time.perf_counter() - start)
    error, low, high = (count / pairs - 1 for count in (forecast.pairs, forecast.low, forecast.high))
    print(
        f"| `{row.workload}`, {row.eps} | {pairs:,} | {forecast.pairs:,} | {error:+.1%} "
        f"| {low:+.1%} to {high:+.1%} | {statistics.median(seconds):.2f} s |",
        flush=True,
    )
    return abs(error) <= _TOLERANCE and low <= 0 <= high


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.estimates", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"default: {' '.join(_PAIRS)}")
    parser.add_argument("--device", choices=["cpu", "gpu", "hybrid", "auto"], default="auto")
    parser.add_argument("--runs", type=positive, default=3, help="default: %(default)s")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.rows if name not in _PAIRS]:
        parser.error(f"no count is known for {', '.join(unknown)}; choose from {', '.join(_PAIRS)}")

    print("| Workload, eps | Pairs | Estimate | Error | Its range | Time |\n|---|---|---|---|---|---|")
    passed = [_compare(name, arguments) for name in arguments.rows or _PAIRS]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
