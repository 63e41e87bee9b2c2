"""The command gives what Python gives for matches, conditions and reductions."""

import subprocess
import sys
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conditions import case
from pyarrow import csv

import nearjoin as nj

COLUMNS = ["x0", "x1", "x2"]
CALLS = {
    "match L R --eps 3": partial(nj.match, eps=3),
    "match L R --eps inf --keep mutual --by day --how full": partial(
        nj.match, eps=float("inf"), keep="mutual", by="day", how="full"
    ),
    "match L R --eps-column error --right-eps 1 --keep one-to-one --how left --select x0,x1_right": partial(
        nj.match, eps="error", right_eps=1, keep="one-to-one", how="left", select=["x0", "x1_right"]
    ),
    "range L --eps-column error": partial(nj.range_join, eps="error"),
    "range L R --right-eps-column error --not-by label,chain --how right": partial(
        nj.range_join, right_eps="error", not_by=["label", "chain"], how="right"
    ),
    "range L R --eps 6 --within time=10min,depth=0.7 --how full --select label,label_right": partial(
        nj.range_join,
        eps=6,
        within={"time": "10min", "depth": 0.7},
        how="full",
        select=["label", "label_right"],
    ),
    "range L R --eps 3 --not-by label --agg count,mean:error,max:label,min:time --select x0": partial(
        nj.range_aggregate,
        eps=3,
        not_by="label",
        select="x0",
        measures=[("mean", "error"), ("max", "label"), ("min", "time")],
    ),
    "histogram L --bins -1,0,2,5 --by day": partial(nj.range_histogram, bins=[-1, 0, 2, 5], by="day"),
    "histogram L R --bins 0,2,inf --weights error --right-weights x0 --within count=4": partial(
        nj.range_histogram,
        bins=[0, 2, float("inf")],
        weights="error",
        right_weights="x0",
        within={"count": 4},
    ),
    "dbscan L --eps 3 --min-samples 3 --by day --select x0": partial(
        nj.dbscan, eps=3, min_samples=3, by="day", select="x0"
    ),
    "dedup L --against R --eps 2 --by day --distances --select x0": lambda left, right, **options: nj.dedup(
        left, against=right, eps=2, by="day", distances=True, select="x0", **options
    ),
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, own = tmp_path_factory.mktemp("tables"), case("euclidean", "", 1, two_sets=True)
    paths = {"L": folder / "left.csv", "R": folder / "right.parquet"}
    left, right = (side.append_column("error", [side["x2"].to_numpy() / 8]) for side in own[:2])
    csv.write_csv(left, paths["L"])
    pq.write_table(right, paths["R"])
    return paths


def run(line, files, *more):
    arguments = [files.get(word, word) for word in line.split()]
    return subprocess.run(
        [sys.executable, "-m", "nearjoin", *arguments, *more], capture_output=True, timeout=60
    )


@pytest.mark.parametrize("line", CALLS)
def test_equals_python(files, tmp_path, line):
    sides = [files[word] for word in line.split() if word in files]
    expected = pa.table(CALLS[line](*sides, columns=COLUMNS))
    assert len(expected) > 1
    done = run(line, files, "--columns", ",".join(COLUMNS), "-o", tmp_path / "out.parquet")
    assert done.returncode == 0, done.stderr
    assert pq.read_table(tmp_path / "out.parquet").to_pydict() == expected.to_pydict()
    text = run(line, files, "--columns", ",".join(COLUMNS)).stdout
    types = csv.ConvertOptions(column_types=expected.schema)
    assert csv.read_csv(pa.BufferReader(text), convert_options=types).to_pydict() == expected.to_pydict()


def test_times_as_the_coordinate(tmp_path):
    (path := tmp_path / "a.csv").write_text("when\n2024-01-31T12:00:00Z\n2024-01-31T13:00:01.5+01:00\n")
    assert run("range L --eps 2s", {"L": path}).stdout == b"left,right,distance\n0,1,1.5\n"
    assert run("histogram L --bins 0,1500ms,1min", {"L": path}).stdout.split()[1] == b"0.0,1500.0,1"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("range L --eps-column depth", ["left.csv", "line", '"depth"', "radius"]),
        ("range L --eps 1 --within time=10", ['"time"', "unit"]),
        ("range L --eps 1 --within depth=10s", ['"depth"', "unit"]),
        ("range L --eps 1 --how full --shard 0/2", ["shard"]),
        ("histogram L --bins 0,2,1", ["edge 2"]),
        ("match L R --eps 1 --keep best", ["one-to-one"]),
    ],
)
def test_errors_name_the_place(files, line, words):
    done = run(line, files, "--columns", ",".join(COLUMNS))
    assert (done.returncode, done.stdout) == (2, b"")
    assert [word for word in words if word not in done.stderr.decode()] == []


@pytest.mark.parametrize("job", ["dbscan --min-samples 2", "dedup"])
def test_the_plan_of_a_clustering_keeps_to_its_groups(tmp_path, job):
    pq.write_table(pa.table({"x": [0.0] * 40, "day": list(range(20)) * 2}), path := tmp_path / "rows.parquet")
    flags = ["--columns", "x", "--eps", "1", "--by", "day", "--explain"]
    done = subprocess.run([sys.executable, "-m", "nearjoin", *job.split(), path, *flags], capture_output=True)
    assert b"about 20 pairs" in done.stderr
