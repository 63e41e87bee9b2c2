"""One table in every format and every library, and one join by the command or by Python."""

import csv
import json
import subprocess
import sys

import pytest

import nearjoin as nj

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

FUNCTIONS = {"range": nj.range_join, "knn": nj.knn_join, "equi": nj.equi_join, "dedup": nj.dedup}


class Stream:
    """A table that shows nothing but Arrow's C interface, and can be read once."""

    def __init__(self, table):
        self._reader = table.to_reader()

    def __arrow_c_stream__(self, requested_schema=None):
        return self._reader.__arrow_c_stream__(requested_schema)


def write_csv(table, path):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([table.column_names, *(row.values() for row in table.to_pylist())])


def write_jsonl(table, path):
    path.write_text("".join(json.dumps(row, default=str) + "\n" for row in table.to_pylist()))


def write_arrow(table, path):
    with pa.ipc.new_file(path, table.schema) as file:
        file.write_table(table)


def write_xlsx(table, path):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(table.column_names)
    for row in table.to_pylist():
        book.active.append([str(cell) if isinstance(cell, list) else cell for cell in row.values()])
    for cell in (cell for row in book.active for cell in row if cell.data_type == "f"):
        cell.data_type = "s"
    book.save(path)


def to_pandas(table):
    """With NumPy's types, but for integers with nulls, which those would round."""
    pandas = pytest.importorskip("pandas")
    has_gaps = any(column.type == pa.int64() and column.null_count for column in table.columns)
    return table.to_pandas(types_mapper={pa.int64(): pandas.Int64Dtype()}.get if has_gaps else None)


WRITERS = {
    "csv": write_csv,
    "jsonl": write_jsonl,
    "xlsx": write_xlsx,
    "parquet": pq.write_table,
    "arrow": write_arrow,
}
FRAMES = {
    "pandas": to_pandas,
    "pandas-arrow": lambda table: table.to_pandas(types_mapper=pytest.importorskip("pandas").ArrowDtype),
    "polars": lambda table: pytest.importorskip("polars").from_arrow(table),
    "pyarrow": lambda table: table,
    "duckdb": lambda table: pytest.importorskip("duckdb").from_arrow(table),
    "stream": Stream,
}


def in_form(table, form, stem):
    """A frame, or the path of a file."""
    if form in FRAMES:
        return FRAMES[form](table)
    WRITERS[form](table, path := stem.with_suffix(f".{form}"))
    return path


def by_python(join, sides, options):
    if join == "dedup" and len(sides) == 2:
        sides, options = sides[:1], options | {"against": sides[1]}
    return FUNCTIONS[join](*sides, device="cpu", **options)


def by_command(join, paths, options, output):
    """Returns what it said, or raises that as Python would."""
    arguments = [join, paths[0], *["--against"] * (join == "dedup" and len(paths) == 2), *paths[1:]]
    for key, value in ({"device": "cpu", "output": output} | options).items():
        value = ",".join(value) if isinstance(value, list) else value
        flag = "-k" if key == "k" else f"--{key.replace('_', '-')}"
        arguments += [flag] if value is True else [flag, str(value)]
    done = subprocess.run(
        [sys.executable, "-m", "nearjoin", *arguments, "--quiet"], capture_output=True, text=True, timeout=60
    )
    if done.returncode == 2 and not output.exists():
        raise ValueError(done.stderr)
    assert done.returncode == 0, done.stderr
    return done.stderr


def read_arrow(path):
    return pa.ipc.open_file(path.read_bytes()).read_all()
