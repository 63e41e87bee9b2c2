"""Tables and columns of pandas, Polars and Arrow, in and out."""

import datetime as dt
import math
import subprocess
import sys

import numpy as np
import pytest

import nearjoin as nj

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")

BIG = 2**60 + 1
NOON = dt.datetime(2020, 1, 1, 12)


def nullable_pandas(table):
    types = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype(), pa.bool_(): pd.BooleanDtype()}
    return table.to_pandas(types_mapper={**types, pa.float64(): pd.Float64Dtype()}.get)


FRAMES = {
    "arrow": lambda table: table,
    "batch": lambda table: table.to_batches()[0] if len(table) else table,
    "chunks": lambda table: pa.concat_tables([table[:1], table[1:]]),
    "polars": pl.from_arrow,
    "pandas": nullable_pandas,
    "pandas on arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
}


@pytest.fixture(params=FRAMES)
def frame(request):
    return lambda **columns: FRAMES[request.param](pa.table(columns))


@pytest.fixture(params=["arrow", "pandas", "polars"])
def lists(request):
    def convert(result):
        table = getattr(result, f"to_{request.param}")()
        if request.param == "pandas":
            return {name: [None if pd.isna(v) else v for v in column] for name, column in table.items()}
        return table.to_pydict() if request.param == "arrow" else table.to_dict(as_series=False)

    return convert


def rows(pairs):
    return list(zip(pairs.left.tolist(), pairs.right.tolist(), strict=True))


@pytest.mark.parametrize(
    ("first", "second", "kind"),
    [
        (BIG, BIG - 1, pa.int64()),
        (2**64 - 1, 0, pa.uint64()),
        (0.5, 0.0, pa.float64()),
        (True, False, pa.bool_()),
        ("é", "", pa.string()),
        (b"a\0", b"a", pa.binary()),
        ("b", "a", pa.dictionary(pa.int32(), pa.string())),
        (NOON.date(), dt.date(1970, 1, 1), pa.date32()),
        (NOON, dt.datetime(1970, 1, 1), pa.timestamp("ms")),
        (NOON.replace(tzinfo=dt.UTC), dt.datetime.fromtimestamp(0, dt.UTC), pa.timestamp("ns", "Asia/Tokyo")),
    ],
)
def test_keys_keep_their_values_and_nulls(frame, first, second, kind):
    table, others = frame(key=pa.array([first, None, second], kind)), [second, first, None]
    for keys in (table, table["key"]):
        assert rows(nj.equi_join(keys, others)) == [(0, 1), (2, 0)]
        assert rows(nj.equi_join(keys, others, nulls_equal=True)) == [(0, 1), (1, 2), (2, 0)]
    for values in ([], [None]):
        assert nj.equi_count(frame(key=pa.array(values, kind)), others, nulls_equal=True) == len(values)


def test_columns_that_only_one_library_has():
    assert rows(nj.equi_join(pd.Categorical([BIG, None, 3]), [BIG - 1, BIG])) == [(0, 1)]
    assert rows(nj.equi_join(pd.Series(["a", pd.NA, pd.NaT], dtype=object), [None, "a"])) == [(0, 1)]
    assert rows(nj.equi_join(pd.MultiIndex.from_tuples([("a", 1), ("a", 2)]), [("a", 2)])) == [(1, 0)]
    assert rows(nj.equi_join(pl.Series([2**100, None, 1], dtype=pl.Int128), [2**100])) == [(0, 0)]
    assert nj.equi_count(pd.Series([math.nan]), pl.Series([math.nan, None])) == 0
    assert nj.equi_count(np.array([math.nan]), pl.Series([math.nan, None])) == 1


def test_lists_in_pandas_are_not_rounded():
    with pytest.raises(ValueError, match=r"column 'v' .*no exact f64"):
        nj.range_join(pd.Series([[BIG, 0], [0.5, 0]], name="v"), eps=1)


def test_an_empty_column_of_vectors_keeps_its_width():
    empty = pa.array([], pa.list_(pa.float32(), 3))
    assert [nj.range_count(each, [[0, 0, 0]], eps=1) for each in (empty, pl.from_arrow(empty))] == [0, 0]


def test_a_lazy_frame_is_refused():
    with pytest.raises(TypeError, match="lazy"):
        nj.equi_count(pl.LazyFrame({"id": [1]}), [1])


def test_a_table_is_several_keys(frame):
    keys = frame(id=[BIG, BIG - 1, BIG], weight=[0.5, 0.5, 0.5], day=["mon", "mon", "mon"])
    assert rows(nj.equi_join(keys, [(BIG, 0.5, "mon")])) == [(0, 0), (2, 0)]
    assert rows(nj.range_join([0, 0, 0], eps=1, by=keys)) == [(0, 2)]


def test_points(frame):
    vectors = [[0.0, 0.0], [3.0, 4.0], [9.0, 9.0]]
    for points in (
        frame(x=[0, 3, 9], y=pa.array([0, 4, 9], pa.float32())),
        frame(x=[0.0, 3.0, 9.0], y=[0.0, 4.0, 9.0]),
        frame(x=[0, 5, 11])["x"],
        frame(v=vectors)["v"],
        frame(v=pa.array(vectors, pa.list_(pa.float32(), 2)), flag=[True] * 3),
    ):
        pairs = nj.range_join(points, eps=5)
        assert (rows(pairs), pairs.distance.tolist()) == ([(0, 1)], [5])
    assert nj.range_count(frame(x=pa.array([], pa.int64()), y=pa.array([], pa.float64())), eps=1) == 0


@pytest.mark.parametrize("column", [[1, None, 1], [1.5, None, 1.5], [[1, 2], None, [1, 2]]])
def test_null_points_are_named_or_skipped(frame, column):
    points = frame(x=[0, 0, 0], y=column)
    with pytest.raises(ValueError, match=r'left input: row 1, column "y.*skip_invalid'):
        nj.range_join(points, eps=9)
    with pytest.warns(UserWarning, match="skipped 1 row"):
        assert rows(nj.range_join(points, eps=9, skip_invalid=True)) == [(0, 2)]


def test_errors_name_the_column(frame):
    with pytest.raises(TypeError, match='right input: column "city" does not hold numbers'):
        nj.range_join([[0, 0]], frame(x=[1], city=["Oslo"]), eps=1)
    with pytest.raises(ValueError, match=f'row 1, column "y": "{BIG}" is an integer beyond'):
        nj.range_join(frame(x=[0.5, 1], y=[0, BIG]), eps=1)
    with pytest.raises(ValueError, match=r'row 2, column "v".* 1 '):
        nj.range_join(frame(v=[[1, 2], None, [3]]), eps=1)
    with pytest.raises(TypeError, match=r'cannot compare "wait" of left input'):
        nj.equi_join(frame(id=[1], wait=[dt.timedelta(1)]), ([1], [1]))
    with pytest.raises(TypeError, match=r'"id" .*Int64.* "code" .*text'):
        nj.equi_join(frame(id=[1]), frame(code=["1"]))


def test_absent_rows_become_nulls(lists):
    pairs = nj.range_join([0, 9], [1], eps=1, how="left")
    assert lists(pairs) == {"left": [0, 1], "right": [0, None], "distance": [1, None]}
    assert (pairs.right.tolist(), pairs.distance.tolist()) == ([0, 1], [1, math.inf])
    assert lists(nj.equi_join([1, 2], [2, 3, 4], how="full")) == {
        "left": [0, 1, None, None],
        "right": [None, 0, 1, 2],
    }
    assert lists(nj.Index([1, 7, 8]).knn_join([0, 7], k=2, max_distance=1)) == {
        "left": [0, 0, 1, 1],
        "right": [0, None, 1, 2],
        "distance": [1, None, 0, 1],
        "rank": [1, 2, 1, 2],
    }
    assert lists(nj.dedup([0, 1, 9], eps=1, against=[9])) == {
        "keep": [True, False, False],
        "duplicate_of": [None, 0, None],
        "against": [None, None, 0],
    }


def test_other_results_as_tables(lists):
    assert lists(nj.range_count([0, 1, 2], eps=1, per_row=True)) == {"count": [1, 2, 1]}
    assert lists(nj.range_join([0, 9], eps=1)) == {"left": [], "right": [], "distance": []}
    assert lists(nj.range_join([0, 9], [1], eps=1, how="anti")) == {"left": [1]}
    assert lists(nj.range_graph([0, 9, 1], eps=1, distances=False)) == {"left": [0, 2], "right": [2, 0]}
    assert lists(nj.dbscan([0, 9, 1], eps=1, min_samples=2)) == {"label": [0, -1, 0], "core": [1, 0, 1]}
    forecasts = nj.estimate([0, 1, 2, 3, 10])
    assert lists(forecasts)["pairs"] == [row.pairs for row in forecasts.table]


@pytest.mark.parametrize(
    ("column", "value"),
    [
        (["a"], "a"),
        (np.array(["a"]), "a"),
        (np.array([b"a"]), b"a"),
        ([True], True),
        (np.array([BIG], ">i8"), BIG),
        (np.array([0.5], "f2"), 0.5),
        (np.array([NOON], "M8[h]"), NOON),
    ],
)
def test_groups_as_tables(lists, column, value):
    miles = pl.Series("miles", [5, None])
    measures = [("sum", "left", miles)] * 2
    groups = nj.equi_aggregate([1, 2], [1], how="left", by=[("right", column)], measures=measures)
    expected = {"by_0": [value, None], "count": [1, 1], "sum_miles": [5, None], "sum_miles_": [5, None]}
    assert lists(groups) == expected


def test_sparse_matrices_keep_zeros_and_leave_out_absent_rows():
    for result in (
        nj.range_join([4, 20], [5, 4, 9], eps=1, how="left"),
        nj.knn_join([4, 20], [5, 4, 9], k=3, max_distance=1),
    ):
        matrix = result.to_scipy()
        assert (matrix.format, matrix.nnz, matrix.toarray().tolist()) == ("csr", 2, [[1, 0, 0], [0, 0, 0]])
    assert nj.equi_join([1, 2], [2, 3], how="full").to_scipy().toarray().tolist() == [[0, 0], [1, 0]]
    with pytest.raises(ValueError, match="no matrix"):
        nj.equi_join([1], [1], how="semi").to_scipy()


def test_no_optional_library_is_imported():
    code = (
        "import sys, nearjoin as nj; nj.equi_join([1], [1]); nj.range_join([1], eps=1); print(*sys.modules)"
    )
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert {"nearjoin", "pandas", "polars", "pyarrow", "scipy"} & set(modules.split()) == {"nearjoin"}
