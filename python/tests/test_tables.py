"""Tables as only Python has them: frames with an index, units and masks, streams, and results as tables."""

import pickle
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import numpy as np
import pytest
from processes import run_script
from tables import FRAMES, Stream, pa, pq

import nearjoin as nj

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
duckdb = pytest.importorskip("duckdb")

WIDE = 2**53 + 1
SHOPS = pa.table({"name": ["a", "b", "c"], "x": [0, 0, 9], "y": [0, 1, 9], "quality": [1, 5, 2]})
XY = {"columns": ["x", "y"], "eps": 1}
frames = pytest.mark.parametrize("as_frame", FRAMES.values(), ids=FRAMES)


def columns(result):
    """As each library reads them, which must be alike."""
    found = result.to_arrow().to_pydict()
    frame = result.to_pandas()
    assert list(frame.columns) == list(found)
    assert frame.astype(object).where(frame.notna(), None).to_dict("list") == found
    assert result.to_polars().to_dict(as_series=False) == found
    assert duckdb.sql("SELECT * FROM result").fetchall() == list(zip(*found.values(), strict=True))
    return found


def rows(pairs):
    return list(zip(pairs.left.tolist(), pairs.right.tolist(), strict=True))


@frames
def test_a_joined_table_takes_one_call(as_frame, tmp_path):
    shops = pa.table({"shop": ["a", "b"], "lon": [10.0, 10.0], "lat": [60.0, 60.0], "day": [1, 2]})
    stations = {"station": ["s", "t"], "day": [2, 1], "lat": [60.001, 61.0], "lon": [10.0, 10.0]}
    pq.write_table(pa.table(stations), path := str(tmp_path / "stations.parquet"))
    near = nj.range_join(as_frame(shops), path, eps="500m", metric="haversine", by="day", select="all")
    assert columns(near) == {
        **{"shop": ["b"], "lon": [10], "lat": [60], "day": [2], "station": ["s"]},
        **{"lat_right": [60.001], "lon_right": [10], "distance": [pytest.approx(111.195, abs=1e-3)]},
    }

    table = as_frame(pa.table({"title": ["a", "b"], "embedding": [[1.0, 0], [0, 1.0]]}))
    nearest = nj.knn_join(table, k=5, columns="embedding", metric="cosine", select=["title", "title_right"])
    assert columns(nearest) == {"title": ["a", "b"], "title_right": ["b", "a"], "distance": [1, 1]}

    flights = as_frame(pa.table({"tailnum": ["N1", "N9"], "year": [2013, 2014]}))
    planes = as_frame(pa.table({"year": [WIDE], "tailnum": ["N1"], "jet": [True]}))
    assert columns(nj.equi_join(flights, planes, on="tailnum", how="left", select="all")) == {
        "tailnum": ["N1", "N9"],
        "year": [2013, 2014],
        "year_right": [WIDE, None],
        "jet": [True, None],
    }

    frame = as_frame(table := pa.table({"embedding": [[0.0], [0.01], [1.0]], "quality": [1, 5, 2]}))
    kept = nj.dedup(frame, eps=0.05, columns="embedding", prefer="quality").survivors
    assert type(kept) is (nj.Table if isinstance(frame, Stream | duckdb.DuckDBPyRelation) else type(frame))
    assert pa.table(kept).select(table.column_names).to_pydict() == table[1:].to_pydict()


PAIR = {"left": [0], "right": [1], "distance": [1]}
NAMED = {"name": ["a"], "name_right": ["b"], "distance": [1]}
BOTH = {"select": ["name", "name_right"]}
RESULTS = {
    "pairs": (lambda table: nj.range_join(table, **XY), PAIR),
    "selected": (lambda table: nj.range_join(table, **XY, **BOTH), NAMED),
    "row numbers": (
        lambda table: nj.range_join(table, **XY, select="right"),
        {"right": [1], "distance": [1]},
    ),
    "no distances": (
        lambda table: nj.range_join(table, **XY, distances=False, select="name"),
        {"name": ["a"]},
    ),
    "anti": (lambda table: nj.range_join(table, **XY, how="anti", select="all"), SHOPS[2:].to_pydict()),
    "nothing": (lambda table: nj.range_join(table, **XY | {"eps": 0}, **BOTH), {name: [] for name in NAMED}),
    "graph": (
        lambda table: nj.range_graph(table, **XY),
        {"left": [0, 1], "right": [1, 0], "distance": [1, 1]},
    ),
    "counts": (lambda table: nj.range_count(table, **XY, per_row=True), {"count": [1, 1, 0]}),
    "shard": (
        lambda table: nj.knn_join(table, k=1, columns=["x", "y"], shard=(1, 2), **BOTH),
        {"name": ["b"], "name_right": ["a"], "distance": [1]},
    ),
    "clusters": (
        lambda table: nj.dbscan(table, **XY, min_samples=2, select=["row", "name"]),
        {"row": [0, 1, 2], "name": ["a", "b", "c"], "label": [0, 0, -1], "core": [True, True, False]},
    ),
    "verdicts": (
        lambda table: nj.dedup(table, **XY, prefer="quality"),
        {"keep": [False, True, True], "duplicate_of": [1, None, None]},
    ),
    "right columns": (
        lambda table: nj.range_join(
            {"p": [9], "q": [8]}, table, eps=1, columns=["p", "q"], right_columns=["x", "y"]
        ),
        PAIR | {"right": [2]},
    ),
    "right by": (
        lambda table: nj.range_join({"y": [0], "x": [0], "q": [5]}, table, **XY, by="q", right_by="quality"),
        PAIR,
    ),
    "right on": (
        lambda table: nj.equi_join(
            {"q": [5, 7]}, table, on="q", right_on="quality", how="left", select=["q", "name"]
        ),
        {"q": [5, 7], "name": ["b", None]},
    ),
    "shared key": (
        lambda table: nj.equi_join(table, {"name": ["z", "a"]}, on="name", how="full", select=["name", "y"]),
        {"name": ["a", "b", "c", "z"], "y": [0, 1, 9, None]},
    ),
    "groups": (
        lambda table: nj.equi_aggregate(
            table,
            {"x": [0, 0], "g": ["p", "p"]},
            on="x",
            by=[("right", "g")],
            measures=[("sum", "left", "quality")],
        ),
        {"g": ["p"], "count": [4], "sum_quality": [12]},
    ),
    "index": (
        lambda table: nj.Index(table, columns=["x", "y"]).range_join({"y": [2], "z": [7], "x": [0]}, eps=1),
        PAIR,
    ),
    "query": (
        lambda table: nj.Index({"y": [9, 2], "x": [5, 0]}).range_join(table, eps=1, columns=["x", "y"]),
        PAIR | {"left": [1]},
    ),
}


@frames
@pytest.mark.parametrize(("join", "expected"), RESULTS.values(), ids=RESULTS)
def test_every_result_is_a_table(join, expected, as_frame):
    result = join(as_frame(SHOPS))
    assert columns(result) == pickle.loads(pickle.dumps(result)).to_arrow().to_pydict() == expected


@frames
def test_batches_are_a_stream(as_frame):
    assert pa.table(nj.range_batches(as_frame(SHOPS), **XY, **BOTH)).to_pydict() == NAMED
    batches = nj.range_batches(as_frame(SHOPS), **XY | {"eps": 0}, **BOTH)
    assert pl.DataFrame(batches).to_dict(as_series=False) == {name: [] for name in NAMED}
    batches = nj.range_batches(as_frame(SHOPS), **XY)
    assert duckdb.sql("SELECT * FROM batches").fetchall() == [(0, 1, 1)]


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([10, 20, 30], name="id"),
        pd.Index(["p", "p", "q"]),
        pd.MultiIndex.from_arrays([[1, 1, 2]] * 2),
    ],
)
def test_the_index_is_kept(index):
    frame = SHOPS.to_pandas().set_axis(index)
    for result in (
        nj.dedup(frame, **XY),
        nj.dedup(frame["y"], eps=1),
        nj.dedup(frame[["x", "y"]], eps=1, select="all"),
        nj.dbscan(frame, **XY, min_samples=1, select="name"),
        nj.range_count(frame, **XY, per_row=True),
        nj.Index(frame, columns=["x", "y"]).range_count(frame, eps=1, per_row=True),
    ):
        pd.testing.assert_index_equal(result.to_pandas().index, index)
    pd.testing.assert_frame_equal(nj.dedup(frame, **XY).survivors, frame.iloc[[0, 2]])


@pytest.mark.parametrize("index", [pd.Index([10, 20, 30], name="n"), pd.RangeIndex(10, 40, 10, name="n")])
@pytest.mark.parametrize("is_stored", [False, True])
def test_a_named_index_is_a_key_and_no_coordinate(index, is_stored, tmp_path):
    table = pd.DataFrame({"a": [0, 0, 9], "b": [0, 1, 9]}, index)
    if is_stored:
        table.to_parquet(table := tmp_path / "a.parquet")
    assert columns(nj.range_join(table, eps=1)) == PAIR
    assert columns(nj.range_join(table, eps=1, select=["n", "n_right"]))["n_right"] == [20]
    assert columns(nj.equi_join({"n": [30]}, table, on="n", select="all")) == {"n": [30], "a": [9], "b": [9]}


@frames
def test_places_may_be_text(as_frame):
    places = pa.table({"name": ["a", "b", "c"], "lon": [None, "0", "0.5"], "lat": ["NA", "0", "0"]})
    with pytest.warns(UserWarning, match="skipped 1 row"):
        pairs = nj.range_join(as_frame(places), eps="1deg", metric="haversine", skip_invalid=True)
    assert rows(pairs) == [(1, 2)]
    assert pairs.distance == pytest.approx([0.5])


def test_units():
    units, table = pytest.importorskip("astropy.units"), pytest.importorskip("astropy.table")
    sky = {"metric": "haversine", "unit": "rad", "eps": 1}
    for places in (
        [[0, 0], [0, 0.5]] * units.rad,
        table.QTable({"ra": [0, 0.5] * units.rad, "dec": [0, 0] * units.deg}),
        table.Table({"ra": [0, 0.5] * units.rad, "dec": [0, 0] * units.arcsec}),
    ):
        assert nj.range_join(places, **sky).distance == pytest.approx([0.5])
    km, m = [1.0] * units.km, [1.0, 1000.0] * units.m
    for join in (
        lambda: nj.range_join(km, m, eps=0),
        lambda: nj.range_join(table.QTable({"x": km, "y": m[:1]}), eps=0),
        lambda: nj.Index(km).range_join(m, eps=0),
        lambda: nj.equi_join(km, m),
        lambda: nj.range_join([0], [0, 0], eps=0, by=km, right_by=m),
    ):
        with pytest.raises((TypeError, ValueError), match=r"km.* m\b"):
            join()
    with pytest.raises(ValueError, match="km"):
        nj.range_join([[0, 0]] * units.km, **sky)
    assert rows(nj.range_join(m, m[1:], eps=0)) == [(1, 0)]


def test_a_distance_may_be_a_quantity():
    units = pytest.importorskip("astropy.units")
    places = [[0, 0], [0, 0.5], [0, 9]]
    for eps, text in [
        (1 * units.deg, "1deg"),
        (60 * units.arcmin, "60arcmin"),
        (60 * units.km, "60km"),
        (0.125 * units.hourangle, "1.875deg"),
        (6e6 * units.cm, "60000m"),
    ]:
        found, expected = (nj.range_join(places, eps=own, metric="haversine") for own in (eps, text))
        assert rows(found) == [(0, 1)]
        assert found.distance == expected.distance
    for options, message in [
        ({"eps": 1 * units.km, "metric": "euclidean"}, "only haversine takes a unit"),
        ({"eps": 1 * units.s, "metric": "haversine"}, "one angle or one length"),
        ({"eps": 1, "box": 20 * units.km}, "box is in km"),
    ]:
        with pytest.raises(TypeError, match=message):
            nj.range_join(places, **options)


def test_masks():
    units, table = pytest.importorskip("astropy.units"), pytest.importorskip("astropy.table")
    masked = pytest.importorskip("astropy.utils.masked").Masked
    mask = [False, True, False]
    for values in (
        masked([5, 5, 5], mask),
        masked([5, 5, 5] * units.m, mask),
        table.MaskedColumn([5] * 3, mask=mask),
    ):
        for points in values, table.QTable({"x": values}):
            with pytest.raises(ValueError, match="row 1"):
                nj.range_join(points, eps=0)
            assert nj.equi_count(points, points) == 4
        whole = table.QTable({"x": [0, 0, 0], "m": values})
        assert rows(nj.range_join(whole, eps=0, by="m")) == [(0, 2)]
        assert nj.dedup([0, 0], eps=0, prefer=values[1:]).keep.tolist() == [False, True]
        verdicts = nj.dedup(whole, eps=0, columns="x", select="m")
        assert columns(verdicts)["m"] == [5, None, 5]
        assert isinstance(verdicts.survivors, table.QTable)


def test_nan_in_pandas_is_null():
    for dtype in "float64", "float32", "Float64", "double[pyarrow]", object:
        frame = pd.DataFrame({"x": 0, "v": pd.Series([np.nan, 1.5, np.nan, 1.5], dtype=dtype)})
        assert rows(nj.range_join(frame, eps=0, by="v")) == [(1, 3)]
        assert rows(nj.range_join(frame["x"], eps=0, by=frame["v"])) == [(1, 3)]
        for values in "v", frame["v"]:
            groups = nj.equi_aggregate(frame, {"x": [0]}, on="x", measures=[("sum", "left", values)])
            assert groups.measures[0].tolist() == [3]


@pytest.mark.parametrize(
    "keys",
    [
        pa.RunEndEncodedArray.from_arrays([1, 2, 3], [WIDE - 1, None, WIDE]),
        pa.ExtensionArray.from_storage(pa.opaque(pa.int64(), "id", "us"), pa.array([WIDE - 1, None, WIDE])),
        pa.array([WIDE - 1, None, WIDE]).dictionary_encode(),
        pd.Series([WIDE - 1, None, WIDE], dtype="Int64"),
        pd.Series([WIDE - 1, None, WIDE], dtype="Int64").astype("category"),
        pl.Series([WIDE - 1, None, WIDE]),
    ],
)
def test_wide_integers_stay_exact(keys):
    assert rows(nj.equi_join(keys, [WIDE])) == [(2, 0)]
    assert nj.dedup([0, 0, 0], eps=0, prefer=keys).keep.tolist() == [False, False, True]
    joined = nj.equi_join({"k": [1, 2, 3], "v": keys}, {"k": [3, 4]}, on="k", how="right", select="all")
    assert joined.to_arrow()["v"].to_pylist() == [WIDE, None]


NOON = datetime(2024, 1, 31, 12)
LEVELS = ["low", "mid", "high"]


@pytest.mark.parametrize("kind", [list, pa.array, pd.Series, pl.Series])
def test_a_time_with_a_zone_is_not_compared_with_one_without(kind):
    with pytest.raises(TypeError, match="zone"):
        nj.equi_join(np.array([NOON], "M8[s]"), kind([NOON.replace(tzinfo=UTC)]))


@pytest.mark.parametrize(
    "levels",
    [
        pd.Series(pd.Categorical(["mid", "high", "low"], LEVELS, ordered=True)),
        pl.Series(["mid", "high", "low"], dtype=pl.Enum(LEVELS)),
    ],
)
def test_categories_rank_in_their_order(levels):
    frame = (pd if isinstance(levels, pd.Series) else pl).DataFrame({"x": [0, 0, 0], "level": levels})
    for prefer in "level", levels:
        assert nj.dedup(frame, eps=0, columns="x", prefer=prefer).keep.tolist() == [False, True, False]
    carried = nj.dedup(frame, eps=0, columns="x", select="all")
    result = carried.to_pandas() if isinstance(levels, pd.Series) else carried.to_polars()
    assert result["level"].dtype == levels.dtype


def test_an_enum_of_duckdb_ranks_in_its_order():
    relation = duckdb.sql(
        "SELECT 0 AS x, unnest(['mid', 'high', 'low'])::ENUM('low', 'mid', 'high') AS level"
    )
    assert nj.dedup(relation, eps=0, columns="x", prefer="level").keep.tolist() == [False, True, False]


GRID = np.array([[9, 9], [0, 0], [3, 4]], np.float32)
TENSORS = pa.FixedShapeTensorArray.from_numpy_ndarray(GRID)
DECIMALS = [[Decimal(0), Decimal("0.0")], [Decimal(3), Decimal("4.00")]]
POINTS = {
    "tensors": TENSORS[1:],
    "tensors in chunks": pa.table({"name": ["a", "b"], "v": pa.chunked_array([TENSORS[1:2], TENSORS[2:]])}),
    "tensors of matrices": pa.FixedShapeTensorArray.from_numpy_ndarray(GRID.reshape(3, 2, 1))[1:],
    "tensors in pandas": pd.Series(pd.arrays.ArrowExtensionArray(TENSORS))[1:],
    "arrays in pandas": pd.DataFrame({"name": ["a", "b"], "v": list(GRID[1:])}),
    "arrays in polars": pl.DataFrame({"v": GRID})[1:],
    "decimals": DECIMALS,
    "decimals in pandas": pd.DataFrame(DECIMALS, columns=["x", "y"]),
    "lists of decimals": pa.array(DECIMALS),
    "lists of decimals in pandas": pd.Series(DECIMALS),
    "structured": np.array([(7, 0, 0), (8, 3, 4)], [("id", "i4"), ("x", ">f8"), ("y", "u1")]),
    "structured with rows": np.array([("a", (0, 0)), ("b", (3, 4))], [("name", "U1"), ("v", "f4", 2)]),
    "structs": pa.array([{"x": 9, "y": 9}, {"x": 0, "y": 0}, {"x": 3, "y": 4}])[1:],
    "mapping": {"name": ["a", "b"], "v": GRID[1:]},
    "reader": pa.table({"x": [0, 3], "y": [0, 4]}).to_reader(1),
}


@pytest.mark.parametrize("points", POINTS.values(), ids=POINTS)
def test_points_in_other_forms(points):
    assert nj.range_join(points, eps=5).distance.tolist() == [5]


EMPTY = pa.array([], pa.list_(pa.float32()))


@pytest.mark.parametrize(
    "empty",
    [
        EMPTY,
        pa.table({"v": EMPTY}),
        pl.Series(EMPTY),
        pd.Series([], dtype=object),
        pa.table({"v": EMPTY}).to_pandas(),
    ],
)
def test_an_empty_column_of_lists(empty):
    assert nj.range_count(empty, eps=1) == nj.range_count(empty, GRID, eps=1) == 0
    assert nj.range_join(GRID, empty, eps=1, how="anti").left.tolist() == [0, 1, 2]
    assert nj.Index(GRID).knn_join(empty, k=1).indices.shape == (0, 1)
    assert len(nj.dedup(empty, eps=1).survivors) == 0


def test_what_is_not_ready_names_the_next_step():
    sparse = pytest.importorskip("scipy.sparse").csr_array(GRID)
    for values, step in (sparse, "toarray"), (pl.from_arrow(SHOPS).lazy(), "collect"):
        for join in (
            lambda values: nj.range_join(values, eps=1),
            lambda values: nj.range_join(values, **XY, by=["name"]),
            lambda values: nj.equi_join([1], values),
            nj.Index,
        ):
            with pytest.raises(TypeError, match=step):
                join(values)


@pytest.mark.parametrize("as_frame", [FRAMES["pyarrow"], FRAMES["pandas"]])
def test_polars_gets_times_in_seconds(as_frame):
    table = as_frame(pa.table({"k": [1], "at": pa.array([NOON], pa.timestamp("s"))}))
    assert columns(nj.equi_join(table, {"k": [1]}, on="k", select="at")) == {"at": [NOON]}
    assert columns(nj.equi_aggregate(table, {"k": [1]}, on="k", by=[("left", "at")]))["at"] == [NOON]


@pytest.mark.parametrize(
    "value", [Decimal("1.50"), UUID(int=1), date(2024, 1, 31), time(12, 30), NOON.replace(tzinfo=UTC)]
)
@pytest.mark.parametrize("kind", [dict, pd.DataFrame, pa.table])
def test_objects_are_carried_and_grouped(value, kind):
    table = kind({"k": [1], "v": [value]})
    for result in (
        nj.equi_join(table, table, on="k", select="v"),
        nj.equi_join(table, table, on="v", how="full", select="v"),
        nj.equi_aggregate(table, table, on="k", by=[("left", "v")]),
    ):
        assert result.to_arrow()["v"].to_pylist() == [value]
        assert result.to_pandas()["v"].tolist() in ([value], [pd.Timestamp(date(2024, 1, 31))])


@pytest.mark.parametrize(
    "kind",
    [
        lambda values: pl.Series(values, dtype=pl.Enum(values)),
        lambda values: pl.Series(values, dtype=pl.Categorical),
        pl.Series,
    ],
)
def test_a_shared_key_has_values_beyond_one_enum(kind):
    left = pl.DataFrame({"k": pl.Series(["a"], dtype=pl.Enum(["a"]))})
    joined = nj.equi_join(left, pl.DataFrame({"k": kind(["b"])}), on="k", how="full", select="all")
    assert columns(joined) == {"k": ["a", "b"]}


@frames
def test_decimals_are_measured_exactly(as_frame):
    table = as_frame(pa.table({"k": [1, 1, 1], "p": [Decimal("0.10"), None, Decimal("0.20")]}))
    measures = [(each, "left", "p") for each in ("sum", "max", "mean")]
    assert columns(nj.equi_aggregate(table, {"k": [1]}, on="k", measures=measures)) == {
        "count": [3],
        "sum_p": [Decimal("0.30")],
        "max_p": [Decimal("0.20")],
        "mean_p": [0.15],
    }


def test_a_shared_key_of_decimals():
    left, right = (pd.DataFrame({"k": [Decimal(each)]}) for each in ("1.5", "-20.25"))
    joined = nj.equi_join(left, right, on="k", how="full", select="all")
    assert columns(joined) == {"k": [Decimal("1.5"), Decimal("-20.25")]}


def test_columns_of_polars_that_arrow_lacks():
    frame = pl.DataFrame({"x": [0, 1], "wide": pl.Series([2**70, 2**70], dtype=pl.Int128)})
    frame = frame.with_columns(thing=pl.Series([object(), object()], dtype=pl.Object))
    assert rows(nj.range_join(frame, eps=1, columns="x", by="wide")) == [(0, 1)]
    with pytest.raises(TypeError, match="'thing'"):
        nj.range_join(frame, eps=1, columns="x", select="all")


def test_lists_of_any_length_in_a_mapping():
    table = {"k": [1, 2, 3], "v": [None, [1], np.array([2, 3])]}
    assert nj.equi_join(table, table, on="k", select="v").to_arrow()["v"].to_pylist() == [None, [1], [2, 3]]


def test_pandas_needs_no_pyarrow(tmp_path):
    (path := tmp_path / "a.csv").write_text("k,day,note,v\na,2024-01-31,n,[1.5]\n")
    run_script(f"""
        sys.modules["pyarrow"] = None
        import pandas as pd, polars as pl
        level = pd.Categorical(["low", "high"], ["low", "high"], ordered=True)
        frame = pd.DataFrame({{"k": ["a", "b"], "x": [0, 1], "level": level}}, [10, 20])
        assert nj.dedup(frame, eps=1, columns="x", prefer="level").survivors.equals(frame[1:])
        joined = nj.equi_join(frame, {str(path)!r}, on="k", how="left", select="all")
        table = joined.to_pandas()
        assert table["level"].dtype == level.dtype
        assert table.loc[0, "day":"note"].tolist() == [pd.Timestamp("2024-01-31"), "n"]
        assert list(table.loc[0, "v"]) == [1.5] and table.loc[1, "day":].isna().all()
        assert pl.DataFrame(joined)["level"].to_list() == ["low", "high"]
    """)


def test_a_workbook_with_notes(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["Measured in May"])
    sheet = book.create_sheet("Data")
    for row in ["x", "y"], [0, 0], [0, 1]:
        sheet.append(row)
    book.save(path := tmp_path / "a.xlsx")
    assert columns(nj.range_join(path, eps=1)) == PAIR
    assert columns(nj.dedup(nj.File(path, sheet="Data"), eps=1).survivors) == {"x": [0], "y": [0]}


def test_a_file_says_how_it_is_read(tmp_path):
    (path := tmp_path / "a.txt").write_bytes("å!1,5!NA\nø!2,5!7\n".encode("utf-16le"))
    file = nj.File(path, delimiter="!", decimal="comma", header="none", encoding="utf-16le", null="NA")
    kept = nj.dedup(file, eps=0, columns=1).survivors
    assert list(columns(kept).values()) == [["å", "ø"], [1.5, 2.5], [None, 7]]
    with pytest.raises(ValueError, match=r"nearjoin\.File\(path, format="):
        nj.range_join(path, eps=1)
    with pytest.raises(FileNotFoundError, match=r"absent\.csv"):
        nj.range_join(tmp_path / "absent.csv", eps=1)


@pytest.mark.parametrize(
    ("name", "text"), [("a.csv", "x,name\n1,{}\n"), ("a.jsonl", '{{"x":1,"name":"{}"}}')]
)
def test_a_guessed_encoding_is_a_warning(name, text, tmp_path):
    (path := tmp_path / name).write_bytes(text.format("おおさかの鈴木さくら").encode("shift_jis"))
    options = {"eps": 0, "columns": "x", "select": "name"}
    with pytest.warns(UserWarning, match=r"Shift_JIS; nearjoin\.File\(path, encoding=\.\.\.\)") as caught:
        guessed = columns(nj.dedup(path, **options))
    assert len(caught) == 1
    assert guessed["name"] == ["おおさかの鈴木さくら"]
    assert columns(nj.dedup(nj.File(path, encoding="shift_jis"), **options)) == guessed


def test_a_path_may_start_at_home(tmp_path, monkeypatch):
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(tmp_path))
    (tmp_path / "a.csv").write_text("x\n0\n1\n")
    assert rows(nj.range_join("~/a.csv", eps=1)) == [(0, 1)]


def test_a_list_of_ranks_has_no_column_to_name():
    with pytest.raises(ValueError, match=r'^prefer: row 0: "\$9.00"'):
        nj.dedup([0, 0], eps=0, prefer=["$9.00", "$100.00"])
