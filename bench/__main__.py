"""Runs benchmarks, checks each answer, and prints a table.

nearjoin is called once to warm up and then timed, from an array in ordinary memory to the whole ordered
result. S is the mean number of neighbours of a row, and "rechecked" is the number of pairs that needed the
reference distance, as a share of those that match. The exit status is 1 if an answer of nearjoin's is wrong
or missing; a missed target is only reported.
"""

import argparse
import multiprocessing
import sys
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Literal

import nearjoin as nj
from bench import report
from bench.arguments import positive, share
from bench.measure import Measurement, measure_nearjoin, measure_peer
from bench.peers import PEERS
from bench.report import DEFAULT, Outcome
from bench.rows import GROUPS, ROWS, Row


def main() -> int:
    arguments = _parse_arguments()
    devices = nj.devices()
    _note(str(devices))

    names = arguments.rows or [arguments.device or ("gpu" if devices.has_gpu else "cpu")]
    rows = dict.fromkeys(row for name in names for row in GROUPS.get(name) or [ROWS[name]])
    outcomes = []
    for row in rows:
        outcomes.append(_run_row(row, arguments))
        if arguments.json:
            report.write_json(arguments.json, outcomes, devices.details)
    print(report.table(outcomes))
    return int(any(ours.fault for outcome in outcomes for ours in outcome.ours))


def _run_row(row: Row, arguments: argparse.Namespace) -> Outcome:
    variants = {
        label: partial(measure_nearjoin, row, label, options, arguments.runs)
        for label, options in _variants(row, arguments)
    }
    outcome = Outcome(row, ours=_in_new_process(row, variants), peers=[])
    for name in row.peers:
        if name not in arguments.peers:
            continue
        if PEERS[name].is_installed():
            outcome.peers += _in_new_process(
                row, {name: partial(measure_peer, row, name, arguments.peer_runs, arguments.peer_share)}
            )
        else:
            _note(f"{row.name}: {name} is not installed")
    return outcome


def _variants(row: Row, arguments: argparse.Namespace) -> Iterator[tuple[str, nj.Options]]:
    device: Literal["auto", "cpu", "gpu"] = arguments.device or row.device
    for tune in arguments.variant or [{}]:
        for threads in arguments.threads or [None]:
            settings = tune if threads is None else {**tune, "threads": threads}
            label = ",".join(f"{key}={value}" for key, value in settings.items()) or DEFAULT
            yield label, nj.Options(device=device, threads=threads, tune=tune)


def _in_new_process(row: Row, tasks: Mapping[str, Callable[[], Measurement]]) -> list[Measurement]:
    """Runs tasks in turn in one fresh process, so that no other row's memory or threads disturb them."""
    measurements = []
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        for label, task in tasks.items():
            try:
                measurement = worker.submit(task).result()
            except Exception as error:
                measurement = Measurement(label, fault=f"{type(error).__name__}: {error}")
            seconds = None if measurement.seconds is None else f"{measurement.seconds:.3f} s"
            _note(f"{row.name}: {label}: {'; '.join(filter(None, [seconds, measurement.fault]))}")
            measurements.append(measurement)
    return measurements


def _note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _parse_arguments() -> argparse.Namespace:
    listing = "\n".join(f"  {name}: {' '.join(row.name for row in rows)}" for name, rows in GROUPS.items())
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description=__doc__,
        epilog=f"groups and their rows:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("rows", nargs="*", type=_row_name, metavar="ROW", help="rows or groups (default: the device's group)")
    add(
        "--device",
        choices=["cpu", "gpu"],
        help="default: cpu for the cpu groups, otherwise nearjoin's choice",
    )
    add("--peers", nargs="+", choices=PEERS, default=list(PEERS), help="run only these of each row's peers")
    add("--no-peers", dest="peers", action="store_const", const=[], help="run nearjoin alone")
    add(
        "--variant",
        nargs="+",
        action="extend",
        type=_hints,
        metavar="KEY=VALUE,...",
        help=f"sets of tuning hints to compare; {DEFAULT!r} stands for none",
    )
    add("--threads", nargs="+", action="extend", type=positive, metavar="N", help="nearjoin's thread counts")
    add("--runs", type=positive, default=3, metavar="N", help="timed calls of nearjoin (default: 3)")
    add("--peer-runs", type=positive, default=1, metavar="N", help="default: 1, with no warm-up")
    add(
        "--peer-share",
        type=share,
        default=1.0,
        metavar="F",
        help="time brute-force peers on this share of the queries and scale up (default: 1; torch: 0.1)",
    )
    add("--json", type=Path, metavar="FILE", help="also write every measurement here")
    return parser.parse_args()


def _row_name(text: str) -> str:
    if text not in ROWS and text not in GROUPS:
        raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join([*GROUPS, *ROWS])}")
    return text


def _hints(text: str) -> dict[str, str]:
    if text == DEFAULT:
        return {}
    hints = [hint.partition("=") for hint in text.split(",")]
    if not all(key and value for key, _, value in hints):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form KEY=VALUE,KEY=VALUE")
    return {key: value for key, _, value in hints}


if __name__ == "__main__":
    sys.exit(main())
