"""Joins on a Dask cluster, against the same joins on one machine."""

import itertools
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("distributed")

import dask.array as da
import pyarrow as pa
import pyarrow.parquet as pq
from checks import in_a_box, reference
from dask_cluster import check, lattice, npy, parquet_files, parts_of, scale

import nearjoin as nj
import nearjoin.dask as njd
from nearjoin import _native
from nearjoin._machine import Card
from nearjoin._options import as_settings
from nearjoin.dask import _cluster, _points

pytestmark = pytest.mark.usefixtures("dask_client")
# Under the least budget, neither side fits a worker.
LEFT, RIGHT, SMALL = lattice(7000, 1), lattice(6000, 2), "1M"


@pytest.fixture
def out(tmp_path):
    return (tmp_path / f"out{at}" for at in itertools.count())


@pytest.fixture
def sides(tmp_path):
    """The right side has uneven and empty files."""
    table = pa.table({"x": RIGHT[:, 0], "y": RIGHT[:, 1].astype(np.int32)})
    right = parquet_files(tmp_path / "right", table, [0, 1, 700, 700], row_group_size=1100)
    return npy(tmp_path / "left.npy", LEFT), right


def test_any_number_of_workers_and_parts(dask_client, sides, out):
    try:
        for workers, parts in [(1, 3), (2, None), (3, 1), (7, 10)]:
            scale(dask_client, workers)
            check(njd.range_join(sides[0], eps=1, output=next(out), parts=parts), nj.range_join(LEFT, eps=1))
            check(njd.knn_join(*sides, k=3, output=next(out), parts=parts), nj.knn_join(LEFT, RIGHT, k=3))
            assert njd.range_count(*sides, eps=1, parts=parts) == nj.range_count(LEFT, RIGHT, eps=1)
            keys = njd.equi_join(*sides, how="full", output=next(out), parts=parts)
            check(keys, nj.equi_join(LEFT, RIGHT, how="full"), in_order=False)
    finally:
        scale(dask_client, 2)


@pytest.mark.parametrize("count", [1, 2], ids=["self", "two"])
@pytest.mark.parametrize("how", ["inner", "left", "semi", "anti"])
def test_range_joins_replicated_and_in_blocks(sides, out, how, count):
    expected = nj.range_join(*[LEFT, RIGHT][:count], eps=2, how=how)
    assert len(expected) > 100
    for memory in None, SMALL:
        options = {"eps": 2, "how": how, "parts": 2, "memory": memory}
        check(njd.range_join(*sides[:count], output=next(out), **options), expected)
    assert njd.range_count(*sides[:count], **options) == len(expected)


@pytest.mark.parametrize("more", [{}, {"include_self": True}, {"max_distance": 1}], ids=list)
def test_nearest_rows_with_ties_across_blocks(sides, out, more):
    whole, blocks = (
        njd.knn_join(sides[0], k=12, output=next(out), parts=3, memory=memory, **more)
        for memory in (None, SMALL)
    )
    check(blocks, nj.knn_join(LEFT, k=12, **more))
    assert parts_of(whole) == parts_of(blocks)
    # The result of a part did not fit at once.
    assert pq.read_metadata(min(blocks.folder.glob("part-*"))).num_row_groups > 1


def test_unmatched_rows_of_a_search_and_pairs_without_distances(sides, out):
    found = njd.knn_join(*sides, k=2, max_distance=1, how="anti", output=next(out))
    check(found, nj.range_join(LEFT, RIGHT, eps=1, how="anti"))
    found = njd.range_join(*sides, eps=1, how="left", distances=False, output=next(out))
    check(found, nj.range_join(LEFT, RIGHT, eps=1, how="left", distances=False))


SPACES = [
    {"metric": "euclidean"},
    {"metric": "manhattan"},
    {"metric": "chebyshev"},
    {"metric": "cosine"},
    {"metric": "haversine", "unit": "mi"},
    {"metric": "euclidean", "box": [77, np.inf]},
    {"metric": "manhattan", "box": 30.1},
]


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_blocks_under_every_metric(tmp_path, out, space):
    points = np.random.default_rng(0).random((6000, 2)) * [77, 700] + [0, -350]
    points = points[np.argsort(points[:, 0] / points[:, 1] if space["metric"] == "cosine" else points[:, 0])]
    eps = float(np.median(nj.knn_join(points, k=2, **space).distances))
    options = {"output": next(out), "parts": 5, "memory": SMALL, **space}
    check(
        njd.range_join(npy(tmp_path / "a.npy", points), eps=eps, **options),
        nj.range_join(points, eps=eps, **space),
    )


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_a_gap_is_just_under_the_least_distance(space):
    rng, settings = np.random.default_rng(0), as_settings(space)
    for size, rows in itertools.product([1e-170, 1e-160, 1e-8, 1, 80], [1, 4] * 20):
        left, right = (rng.uniform(-1, 1, 2) * size + rng.random((rows, 2)) * size / 9 for _ in "lr")
        ours, theirs = (_native.box_of(side, settings) for side in (left, right))
        (gap,) = _native.box_distances(ours.reshape(-1, 2).tolist(), theirs, 2, settings)
        if "box" in space:
            least = in_a_box(left, right, space["box"], space["metric"]).min()
        elif space["metric"] == "haversine":
            least = nj.knn_join(left, right, k=1, **space).distances.min()
        else:
            with np.errstate(all="ignore"):
                least = reference(left, right, space["metric"]).min()
        assert not gap > least
        if rows == 1 and size >= 1:
            assert gap == pytest.approx(least, rel=1e-3)


@pytest.mark.parametrize("memory", [None, SMALL])
def test_the_right_side_is_read_once_a_worker_or_only_where_it_is_near(dask_client, sides, memory):
    def watch():
        read = _points.Points.read

        def counted(self, rows, share):
            counted.rows.append(len(rows))
            return read(self, rows, share)

        counted.rows, counted.read, _points.Points.read = [], read, counted

    def stop():
        counted, _points.Points.read = _points.Points.read, _points.Points.read.read
        return counted.rows

    dask_client.run(watch)
    try:
        njd.range_count(*sides, eps=1, parts=10, memory=memory)
    finally:
        reads = dask_client.run(stop).values()
    assert {each.count(len(RIGHT)) for each in reads if each} == {int(memory is None)}
    assert len(LEFT) + len(RIGHT) <= sum(map(sum, reads)) < len(LEFT) + 3 * len(RIGHT)
    kept = dask_client.run(lambda: [len(seat.kept) for seat in _cluster._seats.values()])
    assert not any(map(any, kept.values()))


def test_lists_dask_arrays_and_empty_parts(tmp_path, out):
    points = np.random.default_rng(0).standard_normal((600, 20)).astype(np.float32)
    table = pa.table({"id": np.arange(600), "vector": [None] * 300 + list(points[300:])})
    lists = parquet_files(tmp_path / "lists", table, [590])
    array = da.from_array(points[:7], chunks=((3, 0, 4), 8)).persist()
    options = {"k": 2, "metric": "cosine", "skip_invalid": True}
    with pytest.warns(UserWarning, match="skipped 300 rows of the right input"):
        found = njd.knn_join(array, lists, right_columns="vector", output=next(out), parts=9, **options)
    with pytest.warns(UserWarning, match="skipped 300 rows"):
        check(found, nj.knn_join(points[:7], table["vector"], **options))
    assert [len(part) for part in parts_of(found)].count(0) == 2
    assert njd.range_count(array[array[:, 0] > -9] * 2, eps=13) == nj.range_count(points[:7] * 2, eps=13) > 0

    nothing, some = (
        npy(tmp_path / "0.npy", points[:0]),
        npy(tmp_path / "f.npy", np.asfortranarray(points[:5])),
    )
    check(njd.range_join(nothing, some, eps=1, output=next(out)), nj.range_join(points[:0], points, eps=1))
    found = njd.range_join([some, nothing], nothing, eps=1, how="left", output=next(out))
    check(found, nj.range_join(points[:5], points[:0], eps=1, how="left"))


def test_every_reader_sees_one_data_set(sides, out):
    duckdb, pl = map(pytest.importorskip, ["duckdb", "polars"])
    result = njd.range_join(*sides, eps=1, how="left", output=next(out), parts=4)
    table = pq.read_table(result.folder)
    assert table["right"].null_count == table["distance"].null_count > 0
    assert pl.read_parquet(result.folder).to_arrow() == table
    assert pa.table(duckdb.read_parquet(str(result.folder))) == table
    assert njd.range_count(result.folder, columns="left", eps=0) == (
        pairs := nj.range_count(table["left"], eps=0)
    )
    target = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).parents[2] / "target"))
    if not (command := shutil.which("nearjoin", path=target / "debug")):
        pytest.skip("the command has not been built")
    arguments = "range", result.folder, "--columns", "left", "--eps", "0", "--count"
    assert int(subprocess.check_output([command, *arguments])) == pairs


def keys(rows, seed, number, unit):
    """One key is far more common than the others."""
    rng = np.random.default_rng(seed)
    values = np.where(rng.random(rows) < 0.03, 0, rng.integers(0, 2000, rows))
    return pa.table(
        {
            "number": pa.array(values.astype(number), mask=rng.random(rows) < 0.01),
            "text": pa.array([["é", "", None, "a"][value % 4] for value in values]).dictionary_encode(),
            "time": values.astype("M8[D]").astype(f"M8[{unit}]"),
        }
    )


@pytest.mark.parametrize("how", ["inner", "left", "right", "full", "semi", "anti"])
def test_equi_joins_in_any_memory(tmp_path, out, how):
    left, right = keys(3000, 1, np.int16, "D"), keys(7000, 2, np.float64, "us")
    paths = parquet_files(tmp_path / "l", left, [0, 99]), parquet_files(tmp_path / "r", right, [2000])
    options = {"how": how, "nulls_equal": how in ("left", "right", "anti")}
    whole, blocks = (
        njd.equi_join(*paths, output=next(out), parts=3, memory=memory, **options) for memory in (None, SMALL)
    )
    check(whole, nj.equi_join(left, right, **options), in_order=False)
    assert parts_of(whole) == parts_of(blocks)


def test_keys_from_arrays_and_files_of_several_types(tmp_path, out):
    names = np.array(["b", "a", "", "b", "c"])
    pq.write_table(
        pa.table({"other": [1, 2, 3], "name": ["b", None, ""]}), path := tmp_path / "names.parquet"
    )
    for left in npy(tmp_path / "names.npy", names), da.from_array(names.astype(object), chunks=((2, 0, 3),)):
        found = njd.equi_join(left, path, right_on="name", output=next(out), parts=7)
        check(found, nj.equi_join(names, ["b", None, ""]), in_order=False)
    narrow, wide = npy(tmp_path / "a.npy", np.int8([1, 2])), npy(tmp_path / "b.npy", [2, 2**60 + 1])
    masked = da.from_array(np.ma.array([2.0**60, 2, 1], mask=[0, 0, 1]), chunks=2)
    found = njd.equi_join([narrow, wide], masked, how="full", output=next(out), parts=3)
    check(found, nj.equi_join([1, 2, 2, 2**60 + 1], [2.0**60, 2, None], how="full"), in_order=False)


def test_columns_are_chosen_as_on_one_machine(tmp_path, out):
    def saved(name, **columns):
        pq.write_table(pa.table(columns), tmp_path / name)
        return tmp_path / name

    x, y = LEFT[:99].T
    left, right = saved("l", uid=np.arange(99), x=x, y=y), saved("r", y=y + 1, x=x)
    check(
        njd.range_join(left, right, eps=1, output=next(out)),
        nj.range_join(LEFT[:99], np.c_[x, y + 1], eps=1),
    )
    found = njd.equi_join(saved("k", x=x, y=y), right, output=next(out))
    check(found, nj.equi_join((x, y), (x, y + 1)), in_order=False)

    cities = saved("cities", lon=[-0.1278, 2.3522], lat=[51.5074, 48.8566])
    found = njd.range_join(cities, eps="350km", metric="haversine", output=next(out))
    assert pq.read_table(found.folder)["distance"].to_pylist() == [pytest.approx(343.56, abs=0.01)]
    with pytest.raises(ValueError, match=r"haversine.*euclidean"):
        njd.range_count(cities, eps=10)
    with pytest.raises(ValueError, match="counts up"):
        njd.range_count(saved("counted", a=np.arange(99), b=y), eps=1)


def test_a_folder_is_a_data_set(tmp_path, out):
    for day, part, values in (10, 0, [5]), (2, 10, [3, 4]), (2, 2, [1, 2]), (2, 3, []):
        (folder := tmp_path / "days" / f"day={day}").mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"v": values} if values else {}), folder / f"part.{part}.parquet")
    (tmp_path / "days" / "_SUCCESS").touch()
    check(njd.knn_join(tmp_path / "days", k=1, output=next(out)), nj.knn_join([1, 2, 3, 4, 5], k=1))
    found = njd.equi_join(
        tmp_path / "days", npy(tmp_path / "d.npy", [10, 2]), on="day", output=next(out), parts=2
    )
    check(found, nj.equi_join([2, 2, 2, 2, 10], [10, 2]), in_order=False)


@pytest.mark.parametrize("valid", [0, 5])
def test_a_skipped_left_row_has_no_match(tmp_path, out, valid):
    points = np.concatenate([np.full((300, 2), np.nan), LEFT[:valid]])
    options = {"eps": 1, "how": "left", "skip_invalid": True}
    paths = npy(tmp_path / "l.npy", points), npy(tmp_path / "r.npy", RIGHT)
    with pytest.warns(UserWarning, match="skipped 300 rows"):
        check(
            njd.range_join(*paths, output=next(out), parts=3, **options),
            nj.range_join(points, RIGHT, **options),
        )


def test_a_bad_value_is_named_even_where_no_row_is_near(tmp_path, out):
    near, far = npy(tmp_path / "near.npy", LEFT[:9]), RIGHT + 1e6
    far[5000, 1] = np.nan
    folder = parquet_files(tmp_path / "far", pa.table({"x": far[:, 0], "y": far[:, 1]}), [1000])
    place = r'1\.parquet: right input: row 5000 \(row 4000 of the file\), column "y"'
    with pytest.raises(ValueError, match=place):
        njd.range_join(near, folder, eps=1, output=(output := next(out)))
    assert not output.exists()
    with pytest.warns(UserWarning, match="skipped 1 row of the right input"):
        assert njd.range_count(near, folder, eps=1, skip_invalid=True, memory=SMALL) == 0
    with pytest.raises(
        ValueError, match=r"chunk 1 of the left Dask array: left input, row 5000 .*, column 1"
    ):
        njd.range_count(da.from_array(far, chunks=3000), eps=1)
    pq.write_table(
        pa.table({"a": [0] * 300, "b": [0] * 299 + [2**60 + 1]}), path := tmp_path / "large.parquet"
    )
    with pytest.raises(ValueError, match=r'row 299, column "b": .* is an integer'):
        njd.range_count(path, eps=1, skip_invalid=True)


def test_bad_arguments_and_files(tmp_path, sides):
    (text := tmp_path / "a.csv").write_text("1,2\n")
    (cut := tmp_path / "cut.npy").write_bytes(sides[0].read_bytes()[:999])
    line, names = npy(tmp_path / "line.npy", np.zeros(40_000)), npy(tmp_path / "names.npy", ["a"])
    for inputs, options, error, message in [
        ([LEFT], {}, TypeError, "a path, a list of paths or a Dask array"),
        ([tmp_path / "none.npy"], {}, FileNotFoundError, "does not exist"),
        ([text], {}, ValueError, "neither a .npy nor a Parquet"),
        ([cut], {}, ValueError, "cut.npy cannot be read"),
        ([names], {}, TypeError, "names.npy: the left input"),
        ([list(sides)], {}, ValueError, "differ in format"),
        ([[line, sides[0]]], {}, ValueError, "give all rows the same columns"),
        ([line, sides[0]], {}, ValueError, "1 columns and the right input has 2"),
        (sides[:1], {"columns": "x"}, ValueError, "no names"),
        (sides[1:], {"columns": "z"}, ValueError, 'no column "z" among "x", "y"'),
        (sides, {"parts": 0}, ValueError, "parts must be from 1"),
        (sides, {"eps": -1}, ValueError, "eps"),
        (sides, {"how": "full"}, ValueError, "inner, left, semi or anti"),
        (sides, {"client": "elsewhere"}, TypeError, "distributed.Client"),
    ]:
        with pytest.raises(error, match=message):
            njd.range_join(*inputs, output=tmp_path / "out", **{"eps": 1, **options})
    with pytest.raises(TypeError, match=r"Float64.* of right input .text"):
        njd.equi_join(line, names, output=tmp_path / "out")
    with pytest.raises(ValueError, match="outer"):
        njd.equi_join(line, line, how="outer", output=tmp_path / "out")
    assert not (tmp_path / "out").exists()
    with pytest.raises(MemoryError, match="one left row"):
        njd.range_join(line, eps=1, output=tmp_path / "out", parts=1, memory=SMALL)


def test_a_task_has_its_workers_threads_and_part_of_its_memory(dask_client):
    def share_of(settings):
        with _cluster.cluster_of(None, as_settings(settings)) as cluster:
            return set(cluster.map(lambda _, s: (s.settings.threads, s.memory, s.settings.memory), range(4)))

    assert share_of({}) == {(2, 375_000_000, 187_500_000)}
    assert share_of({"threads": 3, "memory": "8M"}) == {(3, 8_000_000, 4_000_000)}


def test_workers_on_a_host_take_different_cards(monkeypatch, tmp_path):
    monkeypatch.setattr(_cluster, "visible_cards", lambda: [Card(name, 8000) for name in "012"])
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    seats = [_cluster._Seat() for _ in range(6)]
    assert [_cluster._own_card(seat, None) for seat in seats[:4] * 2] == [[0], [1], [2], [0]] * 2
    seats[1].place[1].release()
    assert _cluster._own_card(seats[4], [5, 7]) == [7]
    # A launcher such as dask-cuda puts each worker's card first.
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,0,1")
    assert _cluster._own_card(seats[5], None) == [0]
    for seat in seats[0], *seats[2:]:
        seat.place[1].release()


def test_on_the_gpu(gpu, sides, out):
    check(njd.knn_join(*sides, k=3, device="gpu", output=next(out), parts=3), nj.knn_join(LEFT, RIGHT, k=3))
