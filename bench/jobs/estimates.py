"""Times `estimate` on the synthetic workloads, and compares it with their known numbers of pairs.

It prints a Markdown table, and fails if an estimate is more than 10% off or the count is outside its range.
"""

import argparse

import nearjoin as nj
from bench.jobs.arguments import Parser, add_count, add_device, add_rows
from bench.timing.clock import repeated
from bench.workloads import arrays
from bench.workloads.rows import GROUPS, ROWS, Exactly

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
    row, pairs = ROWS[name], _PAIRS[name]
    points = arrays.generate(row.workload)
    _, seconds, forecast = repeated(
        lambda: nj.estimate(points, metric=row.metric, device=arguments.device).at(row.eps), arguments.runs
    )
    error, low, high = (count / pairs - 1 for count in (forecast.pairs, forecast.low, forecast.high))
    print(
        f"| `{row.workload}`, {row.eps} | {pairs:,} | {forecast.pairs:,} | {error:+.1%} "
        f"| {low:+.1%} to {high:+.1%} | {seconds:.2f} s |"
    )
    return abs(error) <= _TOLERANCE and low <= 0 <= high


def add_arguments(parser: Parser) -> None:
    add_rows(parser, _PAIRS, " ".join(_PAIRS))
    add_device(parser)
    add_count(parser, "--runs", 3, "timed calls")


def run(arguments: argparse.Namespace) -> bool:
    print("| Workload, eps | Pairs | Estimate | Error | Its range | Time |\n|---|---|---|---|---|---|")
    passed = [_compare(name, arguments) for name in arguments.rows or _PAIRS]
    return all(passed)
