"""Times joins of whole tables. A time is the median of several after a warm-up, and each result is checked.

files   The command's equi-join from file to file, in CPU seconds, beside Polars and DuckDB.
budget  The command's range join with all columns of a CSV file, with a small budget and with none.
text    `equi_join` on two columns of text keys, in each of several forms.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

import nearjoin as nj
from bench.jobs.arguments import Parser, add_count, positive
from bench.timing.clock import repeated


def _cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def _run(command: str, *arguments: str | Path) -> None:
    subprocess.run([command, *arguments, "--quiet"], check=True)


def _digest(path: Path) -> Any:
    """The same for the same rows in any order."""
    return import_module("duckdb").sql(f"select count(*), sum(hash(t)) from '{path}' t").fetchall()[0]


def _orders(rows: int, key: str) -> list[Any]:
    """Orders, and a tenth as many customers. Each order has one."""
    pl, rng, customers = import_module("polars"), np.random.default_rng(0), max(rows // 10, 1)
    as_key = pl.col("key") if key == "integer" else pl.format("C{}", pl.col("key") + 10**8)
    left = pl.DataFrame(
        {
            "key": rng.integers(0, customers, rows),
            "amount": rng.integers(0, 10**6, rows) / 100,
            "quantity": rng.integers(1, 50, rows),
            "status": pl.Series(["open", "paid", "shipped", "returned"]).gather(rng.integers(0, 4, rows)),
        }
    )
    right = pl.DataFrame({"key": rng.permutation(customers), "score": rng.random(customers)})
    right = right.with_columns(name=pl.format("customer {}", pl.col("key") * 7))
    return [side.with_columns(key=as_key) for side in (left, right)]


def _polars(left: Path, right: Path, output: Path) -> None:
    form = output.suffix[1:]
    scan = getattr(import_module("polars"), f"scan_{form}")
    getattr(scan(left).join(scan(right), on="key"), f"sink_{form}")(output)


def _duckdb(left: Path, right: Path, output: Path) -> None:
    import_module("duckdb").sql(f"copy (from '{left}' join '{right}' using (key)) to '{output}'")


def files(command: str, folder: Path, rows: int, runs: int) -> None:
    def ours(left: Path, right: Path, output: Path) -> None:
        _run(command, "equi", left, right, "--on", "key", "--select", "all", "-o", output)

    for key in "integer", "text":
        tables = _orders(rows, key)
        for form in "parquet", "csv":
            left, right, output = (folder / f"{name}.{form}" for name in ("left", "right", "joined"))
            for table, path in zip(tables, (left, right), strict=True):
                getattr(table, f"write_{form}")(path)
            times, digests = {}, set()
            for name, join in {"nearjoin": ours, "Polars": _polars, "DuckDB": _duckdb}.items():
                times[name] = repeated(partial(join, left, right, output), runs, _cpu_seconds).median
                digests.add(_digest(output))
            if len(digests) > 1:
                sys.exit("WRONG: the joined tables differ")
            each = ", ".join(f"{name} {seconds:.2f}" for name, seconds in times.items())
            ratio = min(times["Polars"], times["DuckDB"]) / times["nearjoin"]
            print(f"{form}, {key} keys, CPU seconds: {each}; {ratio:.2f}x the faster peer")


def budget(command: str, folder: Path, rows: int, runs: int) -> None:
    pl, rng, rows = import_module("polars"), np.random.default_rng(0), rows * 15 // 100
    table = pl.DataFrame(rng.random((rows, 2)), schema=["x", "y"]).with_row_index("id")
    table.with_columns(name=pl.format("place {} of the survey", "id")).write_csv(folder / "places.csv")
    join = "range", folder / "places.csv", "--eps", str(rows**-0.5), "--select", "all", "-o"
    free = repeated(partial(_run, command, *join, folder / "free.csv"), runs).median
    bound = repeated(partial(_run, command, *join, folder / "bound.csv", "--memory", "50M"), runs).median
    if (folder / "free.csv").read_bytes() != (folder / "bound.csv").read_bytes():
        sys.exit("WRONG: the budget changed the result")
    print(f"{rows:,} rows: {free:.2f} s with no budget, {bound:.2f} s in 50 MB; {bound / free:.2f}x")


def text(_command: str, _folder: Path, rows: int, runs: int) -> None:
    rng = np.random.default_rng(0)
    numbers = rng.integers(0, rows, rows), rng.permutation(rows)
    texts = [np.char.add("key-", own.astype(f"U{len(str(rows))}")) for own in numbers]
    forms: dict[str, Callable[[Any], Any]] = {
        "NumPy str": lambda own: own,
        "NumPy object": lambda own: own.astype(object),
        "list": lambda own: own.tolist(),
        "Arrow": lambda own: import_module("pyarrow").array(own),
    }
    for name, convert in forms.items():
        try:
            left, right = map(convert, texts)
        except ImportError:
            continue
        _, seconds, pairs = repeated(partial(nj.equi_join, left, right), runs)
        if (pairs.left != np.arange(rows)).any() or (numbers[1][pairs.right] != numbers[0]).any():
            sys.exit("WRONG: the pairs are not those of equal keys")
        stats = pairs.stats
        print(f"{name}: {seconds:.3f} s, of which the engine {stats['seconds']:.3f} on the {stats['device']}")


_CASES = {case.__name__: case for case in (files, budget, text)}


def add_arguments(parser: Parser) -> None:
    parser.add_argument("cases", nargs="+", choices=_CASES)
    parser.add_argument("--command", default="nearjoin", help="default: the one on PATH")
    parser.add_argument("--rows", type=positive, default=10_000_000, help="default: %(default)s")
    add_count(parser, "--runs", 3, "timed calls")


def run(arguments: argparse.Namespace) -> bool:
    for case in arguments.cases:
        with tempfile.TemporaryDirectory() as folder:
            _CASES[case](arguments.command, Path(folder), arguments.rows, arguments.runs)
    return True
