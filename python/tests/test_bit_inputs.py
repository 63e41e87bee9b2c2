"""Rows of bits in tables and files, and the scored metrics in the command, scikit-learn and Dask."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from scores import distances, flags, vectors
from sklearn import cluster, neighbors

import nearjoin as nj
import nearjoin.sklearn as ours

FLAGS = flags(150, 64, 1)
BYTES = np.packbits(FLAGS, axis=1)
NUMBERS = BYTES.view(">u8").ravel().astype(np.uint64)
HEX = [f"{number:016x}" for number in NUMBERS]
COLUMNS = {
    "unsigned": pa.array(NUMBERS),
    "signed": pa.array(NUMBERS.view(np.int64)),
    "hexadecimal": pa.array(HEX),
    "prefixed": pa.array([f"0x{own.upper()}" for own in HEX]),
    "digits": pa.array(["0" + "".join(map(str, row.astype(int))) for row in FLAGS]),
    "binary": pa.array([row.tobytes() for row in BYTES]),
    "fixed": pa.array([row.tobytes() for row in BYTES], pa.binary(8)),
    "bytes": pa.array(BYTES.tolist(), pa.list_(pa.uint8())),
    "flags": pa.array(FLAGS.tolist(), pa.list_(pa.bool_(), 64)),
}
MATRIX = distances("jaccard", FLAGS, FLAGS)


def check(*sides, **options):
    pairs = nj.range_join(*sides, eps=0.3, metric="jaccard", **options)
    rows = np.nonzero(np.triu(MATRIX <= 0.3, 1) if len(sides) == 1 else MATRIX <= 0.3)
    assert_array_equal([pairs.left, pairs.right, pairs.distance], [*rows, MATRIX[rows]])


@pytest.mark.parametrize("form", COLUMNS)
def test_every_form_gives_the_same_pairs(form, tmp_path):
    table = pa.table({"path": [f"{row}.jpg" for row in range(150)], "phash": COLUMNS[form]})
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=40)
    inputs = [table, table.to_pandas(), pl.from_arrow(table), tmp_path / "a.parquet", COLUMNS[form]]
    if form not in ("binary", "fixed"):
        frame = pd.DataFrame(table.to_pydict())
        frame.to_csv(tmp_path / "a.csv", index=False)
        frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
        inputs += [tmp_path / "a.csv", tmp_path / "a.jsonl"]
    for own in inputs:
        check(own)
    check(pa.concat_tables([table, table])[150:], table, columns="phash")
    assert nj.Index(table, metric="hamming").knn_join(table[:1], k=1).distances.tolist() == [[0]]


def test_arrays_and_tables_pair_up(tmp_path):
    np.save(tmp_path / "flags.npy", FLAGS)
    pd.DataFrame(FLAGS.astype(int)).add_prefix("bit").to_csv(tmp_path / "wide.csv", index=False)
    for left, right in [
        (HEX, NUMBERS),
        (np.array(HEX), COLUMNS["signed"]),
        (FLAGS, COLUMNS["fixed"]),
        (BYTES, tmp_path / "flags.npy"),
        (np.asfortranarray(BYTES), pd.DataFrame(FLAGS)),
        (tmp_path / "wide.csv", FLAGS),
        (HEX, BYTES),
        (FLAGS, HEX),
        (NUMBERS.tolist(), COLUMNS["fixed"]),
        (["".join(map(str, row.astype(int))) for row in FLAGS], HEX),
        (
            {"hash": pa.array(NUMBERS).cast(pa.decimal128(20))},
            [f"{number:+}" for number in NUMBERS.view(np.int64)],
        ),
    ]:
        check(left, right)
    assert nj.Index(BYTES, metric="hamming").knn_join(HEX[:1], k=1).distances.tolist() == [[0]]


@pytest.mark.parametrize(
    ("left", "right", "distance"),
    [("1,200,7", "200,1,7", 8), ("1,200,0", "3,200,5", 3), ("1,0,1", "3,2,1", 2)],
)
def test_numbers_that_are_zero_or_one_are_numbers(left, right, distance, tmp_path):
    for name, row in ("a.csv", left), ("b.csv", right):
        (tmp_path / name).write_text(f"b0,b1,b2\n{row}\n")
    sides = tmp_path / "a.csv", tmp_path / "b.csv"
    assert nj.knn_join(*sides, k=1, metric="hamming").distances.tolist() == [[distance]]
    assert nj.Index(sides[1], metric="hamming").knn_join(sides[0], k=1).distances.tolist() == [[distance]]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("ffd8e0c0c0e0f0f8\nffd8e0c0c0e0f0f9\n", "may be a header or a row"),
        ("fingerprint_id,b0,b1\n1,0,1\n2,0,1\n", "may be an id"),
        ("file_hash,ecfp\nabcd,0f0f\n", "choose the coordinates"),
        ("".join(f"{row},1,1\n" for row in range(6)), "counts up"),
    ],
)
def test_a_doubtful_choice_is_refused(text, words, tmp_path):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises((ValueError, TypeError), match=words):
        nj.range_join(tmp_path / "a.csv", eps=1, metric="hamming")


def test_a_side_without_rows_may_have_any_type():
    sides = [np.empty((0, 8), int), np.ones((5, 8), "u1")]
    for left, right in sides, sides[::-1]:
        assert nj.range_count(left, right, eps=1e4, metric="hamming") == 0
        assert np.isinf(nj.Index(right, metric="jaccard").knn_join(left, k=1).distances).all()


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (["ab", "abc"], r"row 1 \(line 3\), column \"hash\": \"abc\" has an odd number.*leading zeros"),
        (["ab", "cd", "xy"], r"row 2 .*\"xy\" is not hexadecimal"),
        (["ab", "abcd"], r"row 1 .*16 bits and row 0 has 8"),
        (["ab", "", "cd"], r"row 1 .*missing.*remove the row"),
        (["12", "1.5"], r"row 1 .*is a float"),
        (["abcd", "1.23457E+15"], r"row 1 .*spreadsheet"),
        (["1234567890123456"], r"row 0 .*decimal or hexadecimal.*0x"),
        (["00000000000000000015"], r"row 0 .*decimal or hexadecimal"),
        (["123", "\\N"], r"row 1 .*no 64-bit integer"),
        (["5", "99999999999999999999"], r"row 1 .*no 64-bit integer"),
    ],
)
def test_a_bad_cell_is_named(cells, words, tmp_path):
    (tmp_path / "a.csv").write_text("name,hash\n" + "".join(f"x,{cell}\n" for cell in cells))
    with pytest.raises(ValueError, match=f"a.csv: {words}"):
        nj.range_join(tmp_path / "a.csv", eps=1, metric="hamming")


def test_unlike_columns_are_refused():
    for sides, words in [
        ([{"x": [0.5]}], "row 0.*is a float"),
        ([["abcd"], ["ab"]], "has 16 bits.*has 8"),
        ([["0" + "10" * 83], np.ones((1, 166), bool)], "has 167 bits.*has 166"),
        ([{"phash": ["ab"], "dhash": ["cd"]}], "several columns are named like hashes"),
    ]:
        with pytest.raises(ValueError, match=words):
            nj.range_join(*sides, eps=1, metric="hamming")
    for rows in ["1" * 167], np.ones((1, 167), bool):
        with pytest.raises(ValueError, match=r"has 166 bits.*has 167"):
            nj.Index(rows, metric="jaccard").knn_join(["1" * 166], k=1)


def test_the_command_has_them(tmp_path):
    def run(line, status=0):
        command = [sys.executable, "-m", "nearjoin", *line.split()]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout.split()

    (tmp_path / "a.csv").write_text("name,hash\na,03ff\nb,01ff\nc,0001\n")
    (tmp_path / "b.csv").write_text("x,y\n1,0\n3,0\n-2,0\n")
    similar = "a.csv --metric jaccard --min-similarity 0.9"
    assert run(f"range {similar}") == ["left,right,distance,similarity", "0,1,0.1,0.9"]
    assert run(f"knn {similar} -k 1 --how left --select name,similarity")[1:] == [
        "a,0.9,0.1",
        "b,0.9,0.1",
        "c,,",
    ]
    assert run(f"dedup {similar} --survivors") == ["name,hash", "a,03ff", "c,0001"]
    assert run("dbscan a.csv --metric hamming --eps 1 --min-samples 2")[1:] == [
        "0,0,true",
        "1,0,true",
        "2,-1,false",
    ]
    assert run("range b.csv --metric dot --eps -3")[1:] == ["0,1,-3.0"]
    assert "0 or more" in run("range b.csv --eps -3", 2)
    assert "cannot be used with" in run(f"range {similar} --eps 1", 2)
    assert "no similarity" in run("range b.csv --min-similarity 0.5", 2)


@pytest.mark.filterwarnings("ignore:Data was converted to boolean")
@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
def test_scikit_learn_has_its_own_scale(metric):
    points = flags(200, 49, 2).astype(float)
    own, theirs = (
        kind(n_neighbors=4, radius=3 / 49, metric=metric).fit(points)
        for kind in (ours.NearestNeighbors, neighbors.NearestNeighbors)
    )
    assert_array_equal(own.kneighbors(points[:50])[0], theirs.kneighbors(points[:50])[0])
    graphs = [model.radius_neighbors_graph(points[:50], mode="distance") for model in (own, theirs)]
    assert graphs[0].nnz == graphs[1].nnz > 50
    assert_array_equal(*(graph.toarray() for graph in graphs))
    assert_array_equal(
        *(kind(eps=4 / 49, metric=metric).fit_predict(points) for kind in (ours.DBSCAN, cluster.DBSCAN))
    )
    if metric == "hamming":
        with pytest.raises(ValueError, match="neither 0 nor 1"):
            own.fit(2 * points)


@pytest.mark.usefixtures("dask_client")
def test_a_cluster_has_them(tmp_path):
    from dask_cluster import check_rows, npy

    import nearjoin.dask as njd

    pq.write_table(pa.table({"hash": HEX}), hashes := tmp_path / "hashes.parquet")
    for at, (path, options) in enumerate(
        [
            (hashes, {"metric": "hamming", "eps": 4}),
            (npy(tmp_path / "flags.npy", FLAGS), {"metric": "jaccard", "min_similarity": 0.9}),
            (
                npy(tmp_path / "vectors.npy", vectors(150, 5, 1, "lattice")),
                {"metric": "dot", "min_similarity": 9},
            ),
        ]
    ):
        for name, more in ("range_join", {}), ("knn_join", {"k": 3}):
            own = {
                ("max_distance" if more and key == "eps" else key): value for key, value in options.items()
            } | more
            found = pq.read_table(
                getattr(njd, name)(path, output=tmp_path / f"{name}{at}", parts=3, **own).folder
            )
            expected = getattr(nj, name)(path, **own).to_arrow().drop_null().to_pydict()
            expected.pop("rank", None)
            assert found.to_pydict() == expected
        assert njd.range_count(path, parts=3, **options) == nj.range_count(path, **options) > 0
        check_rows(
            njd.dedup(path, output=tmp_path / f"dedup{at}", parts=3, **options), nj.dedup(path, **options)
        )
    options = {"metric": "hamming", "eps": 3, "min_samples": 4}
    check_rows(
        njd.dbscan(hashes, output=tmp_path / "clusters", parts=3, **options), nj.dbscan(hashes, **options)
    )
