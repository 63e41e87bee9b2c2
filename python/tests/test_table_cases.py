"""The same content gives the same answer, or the same refusal, in every form and by both front ends."""

import io
import re
import warnings
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import NamedTuple
from uuid import UUID

import numpy as np
import pytest
from tables import FRAMES, WRITERS, by_command, by_python, in_form, pa, pq, read_arrow

FORMS = [*WRITERS, *FRAMES]
TEXT = "csv", "jsonl", "xlsx"
ID = UUID("00112233-4455-6677-8899-aabbccddeeff")
WIDE = 2**53 + 1
NOON = datetime(2024, 1, 31, 12)
CITIES = {"lon": [-0.1278, 2.3522], "lat": [51.5074, 48.8566]}
LEVELS = pa.DictionaryArray.from_arrays(pa.array([1, 2, 0], pa.int8()), ["low", "mid", "high"], ordered=True)
NONE, ALL = {"select": "none"}, {"select": "all"}
ON_K = {"on": "k", **NONE}


class Case(NamedTuple):
    """`answer` has the columns of the result, or is a pattern for the refusal. Some forms cannot hold it."""

    join: str
    sides: list
    options: dict
    answer: dict | str
    but: tuple = ()
    warning: str | None = None


def pairs(*rows):
    return dict(zip(["left", "right", "distance"], map(list, zip(*rows, strict=True)), strict=False))


def keys(left, right, answer, **more):
    return Case("equi", [{"k": left, "a": ["a"] * len(left)}, {"k": right}], ON_K, answer, **more)


def ranks(values, winner, **more):
    rows = range(len(values))
    answer = winner
    table = {"x": [0] * len(rows), "rank": values, "name": [f"row {row}" for row in rows]}
    options = {"eps": 0, "columns": "x", "prefer": "rank", "select": "name"}
    if not isinstance(winner, str):
        answer = {
            "name": table["name"],
            "keep": [row == winner for row in rows],
            "duplicate_of": [None if row == winner else winner for row in rows],
        }
    return Case("dedup", [table], options, answer, **more)


def carried(but=(), **columns):
    """Two rows, on the right of a left join whose last row has no match."""
    sides = [{"k": [2, 1, 3]}, {"k": [1, 2], **columns}]
    answer = {"k": [2, 1, 3]} | {name: [second, first, None] for name, (first, second) in columns.items()}
    return Case("equi", sides, {"on": "k", "how": "left", **ALL}, answer, but)


def points(table, answer, but=(), **options):
    return Case("range", [table], {"eps": 5} | options, answer, but)


CASES = {
    "column order": Case("range", [{"x": [1], "y": [5]}, {"y": [5], "x": [1]}], {"eps": 0}, pairs((0, 0, 0))),
    "longitude first": points(CITIES, pairs((0, 1, 343.5565)), eps=999, metric="haversine"),
    "right ascension first": points(
        {"ra": [10, 11], "dec": [80, 80]},
        pairs((0, 1, 0.1736)),
        metric="haversine",
        unit="deg",
        columns=["ra", "dec"],
    ),
    "no metric": points(CITIES, "haversine.*euclidean"),
    "ids": points({"uid": [7, 900], "zip": [10, 900], "x": [0, 3], "y": [0, 4]}, pairs((0, 1, 5))),
    "target": points({"a": [0, 3], "b": [0, 4], "target": [0, 1]}, '"target".*columns'),
    "numbers beside axes": points({"x": [0, 3], "y": [0, 4], "price": [2, 9]}, '"price".*columns'),
    "a count of rows": points({"n": [1, 2, 3, 4, 5], "a": [0, 0, 0, 0, 9]}, '"n" counts up.*columns'),
    "lists": points({"title": ["a", "b"], "v": [[0, 0.5], [3, 4.5]]}, pairs((0, 1, 5))),
    "decimal coordinates": points({"x": [Decimal("0.50"), Decimal("1.75")]}, pairs((0, 1, 1.25))),
    "wide coordinates": points({"x": [WIDE, 0]}, r"2\^53", but=("xlsx",)),
    "missing coordinate": points({"x": [0.5, None], "y": [0, 0]}, "row 1.*skip.invalid"),
    "lost rows": Case(
        "range",
        [{"name": ["a", "b"], "x": [None, 1.5]}, {"shop": ["s"], "x": [2]}],
        {"eps": 1, "columns": "x", "how": "left", "skip_invalid": True, "select": ["name", "shop"]},
        {"name": ["a", "b"], "shop": [None, "s"], "distance": [None, 0.5]},
        warning="skipped 1 ",
    ),
    "by": Case(
        "knn",
        [{"day": [1, 2], "x": [0, 0]}, {"x": [1, 2], "day": [2.0, 1.0]}],
        {"k": 1, "by": "day", "select": ["day", "x_right"]},
        {"day": [1, 2], "x_right": [2, 1], "distance": [2, 1]},
    ),
    "null in by": points({"x": [0, 1, 2, 3], "g": [0.5, None, None, 0.5]}, pairs((0, 3, 3)), by="g"),
    "against": Case(
        "dedup",
        [{"x": [1, 5], "y": [5, 1], "name": ["a", "b"]}, {"y": [5], "x": [1]}],
        {"eps": 0, "select": "name"},
        {"name": ["a", "b"], "keep": [False, True], "duplicate_of": [None, None], "against": [0, None]},
    ),
    "whole keys": keys([1, 2, None], [2.0, None, 1.0], pairs((0, 2), (1, 0))),
    "decimal keys": keys([Decimal("2.0"), Decimal("2.5")], [3, 2], pairs((0, 1))),
    "codes": keys(["007", "7", "1.10"], ["1.1", "7"], pairs((1, 1))),
    "wide keys": keys([WIDE, None, WIDE - 1], [WIDE - 1, WIDE], pairs((0, 1), (2, 0)), but=("xlsx",)),
    "spelling of times": keys(
        [NOON, datetime(2024, 2, 1)], [datetime(2024, 2, 1), NOON], pairs((0, 1), (1, 0))
    ),
    "dates and times": keys([NOON, datetime(2024, 2, 1)], [date(2024, 2, 1)], pairs((1, 0))),
    "times of day": keys([time(12), None, time(0)], [time(0), time(12)], pairs((0, 1), (2, 0))),
    "fractions": keys([2.0, 2.5], [3, 2], pairs((0, 1))),
    "two zones": keys(
        [NOON.replace(tzinfo=UTC)],
        [NOON.replace(hour=hour, tzinfo=timezone(timedelta(hours=2))) for hour in (12, 14)],
        pairs((0, 1)),
        but=("xlsx",),
    ),
    "a zone and none": keys([NOON], [NOON.replace(tzinfo=UTC)], "zone", but=("xlsx",)),
    # Polars turns a UUID into bytes.
    "uuid keys": keys([UUID(int=1), ID], [str(ID)], pairs((1, 0)), but=("xlsx", "polars")),
    "null keys": Case("equi", [{"k": [1, None, 2]}, {"k": [None, 2, 3]}], ON_K, pairs((2, 1))),
    "near miss": keys(["Oslo", "Rome"], ["OSLO"], {"left": [], "right": []}, warning="case"),
    "numbers rank": ranks([9, 100, None], 1),
    "digits rank": ranks(["9", "100", "20"], 1),
    "wide ranks": ranks([WIDE - 1, None, WIDE], 2, but=("xlsx",)),
    "dates rank": ranks([date(2023, 12, 31), date(2024, 1, 15)], 1),
    # Polars and DuckDB do not take the order of categories from Arrow.
    "categories rank": ranks(LEVELS, 1, but=(*TEXT, "polars", "duckdb")),
    "prices rank": ranks(["$9.00", "$100.00"], r'"rank".*\$'),
    "local dates rank": ranks(["12/31/2023", "01/15/2024"], '"rank".*/20'),
    "carried": carried(
        pop=[9, 100],
        share=[0.5, None],
        open=[True, False],
        zip=["007", "12"],
        version=["1.1", "1.10"],
        name=["=1+1", 'a "b", 東京'],
        v=[[0.5, 1.0], [2.0, 3.0]],
    ),
    # To JSON, a time is a string.
    "carried times": carried(("jsonl",), day=[date(9999, 12, 31), date(1970, 1, 1)], at=[NOON, None]),
    "carried nothing": carried(none=[None, None], lists=[[], []]),
    "carried wide": carried(("xlsx",), big=[WIDE, -WIDE]),
    "carried types": carried(TEXT, price=[Decimal("1.10"), None], zoned=[NOON.replace(tzinfo=UTC), None]),
}


def outcome(join):
    """The columns of a result, with short distances, or else the message of its refusal."""
    try:
        columns = join().to_pydict()
    except (TypeError, ValueError) as error:
        return str(error)
    distances = columns.get("distance", [])
    distances[:] = [distance and round(distance, 4) for distance in distances]
    return columns


def check(case, inputs, folder):
    """Joins the sides of each form in `inputs` by Python, and those that are files by the command too."""
    said, found = {}, {}

    def command(form):
        output = folder / f"result of {form}.arrow"
        said["command", form] = by_command(case.join, inputs[form], case.options, output)
        return read_arrow(output)

    with ThreadPoolExecutor(2) as pool:
        files = [form for form in inputs if all(isinstance(side, type(folder)) for side in inputs[form])]
        running = {("command", form): pool.submit(outcome, lambda form=form: command(form)) for form in files}
        for form, sides in inputs.items():
            with warnings.catch_warnings(record=True, action="always") as caught:
                found["python", form] = outcome(
                    lambda sides=sides: by_python(case.join, sides, case.options).to_arrow()
                )
            said["python", form] = "".join(str(warning.message) for warning in caught)
    found |= {way: each.result() for way, each in running.items()}

    def is_right(result):
        if isinstance(case.answer, str):
            return isinstance(result, str) and re.search(case.answer, result, re.DOTALL)
        return isinstance(result, dict) and list(result.items()) == list(case.answer.items())

    wrong = [f"{way}: {result}" for way, result in found.items() if not is_right(result)]
    wrong += [
        f"{way} said {text!r}" for way, text in said.items() if not re.search(case.warning or "^$", text)
    ]
    assert not wrong, "\n".join([f"expected {case.answer}", *wrong])


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_every_form_agrees(case, tmp_path):
    inputs = {
        form: [in_form(pa.table(side), form, tmp_path / f"side{at}") for at, side in enumerate(case.sides)]
        for form in FORMS
        if form not in case.but
    }
    check(case, inputs, tmp_path)


@pytest.mark.parametrize("name", ["whole keys", "fractions", "spelling of times", "uuid keys"])
def test_the_sides_may_differ_in_form(name, tmp_path):
    case = CASES[name]
    forms = [form for form in FORMS if form not in case.but]
    left, right = map(pa.table, case.sides)
    inputs = {
        f"{first} and {second}": [
            in_form(left, first, tmp_path / "a"),
            in_form(right, second, tmp_path / "b"),
        ]
        for first, second in [*zip(forms, forms[1:] + forms[:1], strict=True), ("parquet", "csv")]
    }
    check(case, inputs, tmp_path)


def parquet(columns, **options):
    pq.write_table(pa.table(columns), data := io.BytesIO(), **options)
    return data.getvalue()


def zipped(name, text):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr(name, text)
    return data.getvalue()


def read_as(columns, warning=None):
    """Rows that are far apart in `x` all have no match, and so come out as they were read."""
    return Case("range", [], {"eps": 0, "columns": "x", "how": "anti", **ALL}, columns, warning=warning)


CLEAN = {"x": [1, 2], "name": ["a", "b"]}
NAMES = ["東京都の山田太郎です", "おおさかの鈴木さくら"]
FILES = {
    "numbers.csv": ("0,1\n1,2\n3,4\n", points({}, "header")),
    "spaces.csv": ("x, name\n1, a\n2, b\n", read_as(CLEAN)),
    "stray quotes.tsv": (
        'x\tname\n1\t"a\n2\tb\n3\t"c\n',
        read_as({"x": [1, 2, 3], "name": ['"a', "b", '"c']}),
    ),
    "row of nan.csv": ("x,y\n0,0\n,\n3,4\n", points({}, pairs((0, 1, 5)))._replace(warning="row")),
    "shift-jis.csv": (
        "x,name\n1,{}\n2,{}\n".format(*NAMES).encode("shift_jis"),
        read_as({"x": [1, 2], "name": NAMES}, warning="^$|Shift_JIS"),
    ),
    "backslash.csv": ('x,name\n1,"a \\"b\\" c"\n2,b\n', read_as({"x": [1, 2], "name": ['a "b" c', "b"]})),
    "row names.txt": ('"x" "name"\n"p" 1 "a"\n"q" 2 "b"\n', read_as({"": ["p", "q"], **CLEAN})),
    "short rows.csv": ("x,name,note\n1,a,n\n2,b\n", read_as({**CLEAN, "note": ["n", None]})),
    "array.json": ('[\n{"x": 1, "name": "a"},\n{"name": "b", "x": 2}\n]', read_as(CLEAN)),
    "nan.jsonl": (
        '{"x": NaN}\n{"x": 1}\n{"x": 2}\n',
        points({}, pairs((1, 2, 1)), skip_invalid=True)._replace(warning="skipped 1 "),
    ),
    "numpy.csv": ("name,v\na,[0.   0.25]\nb,[3.   4.25]\n", points({}, pairs((0, 1, 5)))),
    "cut numpy.csv": ("name,v\na,[0. ... 0.25]\nb,[3. ... 4.25]\n", points({}, r"\.\.\.", columns="v")),
    "units.ecsv": (
        "# %ECSV 1.0\n# ---\n# datatype:\n# - {name: ra, unit: rad, datatype: float64}\n"
        "# - {name: dec, unit: rad, datatype: float64}\nra dec\n0.0 0.0\n0.5 0.0\n",
        points({}, pairs((0, 1, 0.5)), metric="haversine", unit="rad"),
    ),
    "packed.csv.zip": (zipped("a.csv", "x,name\n1,a\n2,b\n"), read_as(CLEAN)),
    "brotli.parquet": (parquet(CLEAN, compression="brotli"), read_as(CLEAN)),
    "int96.parquet": (
        parquet({"x": [1], "end": [datetime(9999, 12, 31)]}, use_deprecated_int96_timestamps=True),
        read_as({"x": [1], "end": [datetime(9999, 12, 31)]}),
    ),
    "picture.png": (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), points({}, "(?i)^(?!.*1252).*(binary|png)")),
    "order": ({f"part.{x}.parquet": parquet({"x": [x]}) for x in (10, 2)}, read_as({"x": [2, 10]})),
    "days": (
        {f"day={day}/a.parquet": parquet({"x": [day + 4]}) for day in (1, 2)},
        read_as({"x": [5, 6], "day": [1, 2]}),
    ),
    "spark": ({"_SUCCESS": "", "part-0.parquet": "", "part-1.parquet": parquet(CLEAN)}, read_as(CLEAN)),
    "delta": ({"_delta_log/0.json": "{}", "part-0.parquet": parquet(CLEAN)}, points({}, "Delta")),
}


def save(content, path):
    if isinstance(content, dict):
        for name, part in content.items():
            save(part, path / name)
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


@pytest.mark.parametrize("name", FILES)
def test_files_as_others_save_them(name, tmp_path):
    content, case = FILES[name]
    save(content, tmp_path / name)
    check(case, {"file": [tmp_path / name]}, tmp_path)


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_survivors_of_several_types_make_a_matrix_of_floats(form, tmp_path):
    def survivors(x, output):
        table = {"x": [x, x, 7], "y": pa.array([1.5, 1.5, -2], pa.float32()), "z": [0, 0, 1]}
        save(parquet(table) if form == "parquet" else f"x,y,z\n{x},1.5,0\n{x},1.5,0\n7,-2,1\n", path)
        by_command("dedup", [path], {"eps": 0, "columns": "y", "survivors": True}, output)
        return np.load(output).tolist()

    path = tmp_path / f"a.{form}"
    assert survivors(2**53, tmp_path / "kept.npy") == [[2**53, 1.5, 0], [7, -2, 1]]
    with pytest.raises((ValueError, AssertionError), match=f'"x" has {WIDE}'):
        survivors(WIDE, tmp_path / "rounded.npy")
    assert not (tmp_path / "rounded.npy").exists()
