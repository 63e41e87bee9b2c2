"""A carried column comes out as it went in, with its type and metadata, whatever that type is."""

import json
import random
import struct
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import pytest
from tables import by_command, by_python, pa, pq, read_arrow, write_arrow

duckdb = pytest.importorskip("duckdb")
pd = pytest.importorskip("pandas")

ROWS = 40
ADDED = {b"adjusted_to_utc", b"PARQUET:logical_type", b"unit", b"PARQUET:field_id"}
WORDS = ["", "007", "=1+1", "東京", "a text that is too long for a view to hold by itself"]
BYTES = [b"", b"\xff\x00", b"bytes that are too many for a view to hold by itself"]
TIMES = [datetime(1, 1, 2), datetime(1969, 12, 31, 23, 59, 59), datetime(9999, 12, 30)]
# Each type, with the values that are the hardest to keep.
LEAVES = [
    (pa.null(), [None]),
    (pa.bool_(), [False, True]),
    (pa.int8(), [-128, 127]),
    (pa.uint32(), [0, 2**32 - 1]),
    (pa.int64(), [-(2**63), 2**53 + 1]),
    (pa.uint64(), [1, 2**64 - 1]),
    (pa.float16(), [0.5, -65504.0]),
    (pa.float32(), [0.1, float("inf")]),
    (pa.float64(), [-0.0, 5e-324, float("nan")]),
    (pa.decimal32(5, 2), [Decimal("-999.99"), Decimal("1.10")]),
    (pa.decimal64(15, 0), [Decimal(10**15 - 1)]),
    (pa.decimal128(38, 9), [Decimal("-12345678901234567890123456789.123456789"), Decimal(0)]),
    (pa.decimal256(60, 1), [Decimal(10**58)]),
    *((kind, WORDS) for kind in (pa.string(), pa.large_string(), pa.string_view())),
    *((kind, BYTES) for kind in (pa.binary(), pa.large_binary(), pa.binary_view())),
    (pa.binary(3), [b"abc", b"\0\0\0"]),
    *((kind, [date(1, 1, 1), date(9999, 12, 31)]) for kind in (pa.date32(), pa.date64())),
    *((kind, [time(0), time(23, 59, 59)]) for kind in (pa.time32("s"), pa.time32("ms"), pa.time64("ns"))),
    *((pa.timestamp(unit, zone), TIMES) for unit in ("s", "us") for zone in (None, "UTC", "+05:30")),
    (pa.timestamp("ns", "Asia/Tokyo"), [-1, 2**62 + 1]),
    *((pa.duration(unit), [timedelta(0), timedelta(-9999, 1)]) for unit in ("s", "ns")),
    (pa.uuid(), [UUID(int=1).bytes, b"\xff" * 16]),
    (pa.json_(), ['{"a": [1, 2.50]}', "null"]),
    (pa.bool8(), [0, 1]),
    (pa.opaque(pa.int32(), "code", "a vendor"), [1, 2]),
    (pa.fixed_shape_tensor(pa.float32(), [2, 1]), [[1, 2], [3, 4]]),
]
INTERVALS = (pa.month_day_nano_interval(), [(14, 3, 5), (-1, 0, 10**15)])


def leaf(rng, rows, kind, values):
    stored = getattr(kind, "storage_type", kind)
    array = pa.array(rng.choices([*values, None], k=rows), stored)
    return array if stored is kind else pa.ExtensionArray.from_storage(kind, array)


def nulls(rng, rows):
    return pa.array([rng.random() < 0.2 for _ in range(rows)], pa.bool_())


def column(rng, rows, is_parquet, depth=0):
    """Of a random type that the format can hold."""
    layouts = ["list", "large list", "fixed list", "struct", "map", "dictionary"]
    layouts += [] if is_parquet else ["list view", "run-end", "dense union", "sparse union"]
    if depth == 2 or (depth and rng.random() < 0.6):
        # pyarrow writes no nested view to Parquet.
        leaves = (
            [each for each in LEAVES if "view" not in str(each[0])] if is_parquet else [*LEAVES, INTERVALS]
        )
        return leaf(rng, rows, *rng.choice(leaves))

    def inner(rows):
        return column(rng, rows, is_parquet, depth + 1)

    ends = [0, *sorted(rng.choices(range(2 * rows + 1), k=rows))]
    offsets, mask = pa.array(ends, pa.int32()), nulls(rng, rows)
    gaps = pa.array(rng.choices([0, 1], k=rows), pa.int8())
    match rng.choice(layouts):
        case "list":
            return pa.ListArray.from_arrays(offsets, inner(ends[-1]))
        case "large list":
            lists = pa.LargeListArray.from_arrays(offsets, inner(ends[-1]))
            return lists if is_parquet else pa.LargeListArray.from_arrays(offsets, lists.values, mask=mask)
        case "fixed list":
            return pa.FixedSizeListArray.from_arrays(inner(2 * rows), 2, mask=None if is_parquet else mask)
        case "struct":
            return pa.StructArray.from_arrays([inner(rows), inner(rows)], ["a", "b c"], mask=mask)
        case "map":
            return pa.MapArray.from_arrays(
                offsets, pa.array(map(str, range(ends[-1])), "str"), inner(ends[-1])
            )
        case "dictionary":
            codes = pa.array(rng.choices([0, 1, 3, None], k=rows), rng.choice([pa.int8(), pa.uint32()]))
            return pa.DictionaryArray.from_arrays(codes, rng.sample(WORDS, 4), ordered=rng.random() < 0.5)
        case "list view":
            sizes = pa.array(rng.choices([0, 1, 2], k=rows), pa.int32())
            return pa.ListViewArray.from_arrays(
                pa.array(ends[1:], "int32"), sizes, inner(ends[-1] + 2), mask=mask
            )
        case "run-end":
            runs = sorted({*rng.choices(range(1, rows + 1), k=rows // 3), rows} - {0})
            values = leaf(rng, len(runs), *rng.choice([LEAVES[4], (pa.string(), WORDS)]))
            return pa.RunEndEncodedArray.from_arrays(pa.array(runs, pa.int32()), values)
        case "dense union":
            return pa.UnionArray.from_dense(gaps, pa.array(range(rows), "int32"), [inner(rows), inner(rows)])
        case "sparse union":
            return pa.UnionArray.from_sparse(gaps, [inner(rows), inner(rows)])


def random_table(seed, is_parquet):
    """Every plain type and some nested ones, in chunks that do not start with their buffers."""
    rng = random.Random(seed)
    arrays = [leaf(rng, ROWS + 3, *each) for each in LEAVES + [INTERVALS] * (not is_parquet)]
    arrays += [column(rng, ROWS + 3, is_parquet) for _ in range(40)]
    fields = [pa.field(f"c{at}", array.type, metadata={"about": f"c{at}"}) for at, array in enumerate(arrays)]
    table = pa.table(arrays, pa.schema(fields, {"source": "a test"})).slice(3)
    table = table.add_column(0, "k", pa.array(range(ROWS), pa.int32()))
    return pa.concat_tables([table[:17], table[17:]])


def results(right, how, folder, outputs, frame=None):
    """Its join with some keys, by each way. Also gives the row of `right` that each row must have."""
    rng = random.Random(0)
    wanted = [*rng.choices(range(ROWS), k=ROWS), -1, 0]
    rng.shuffle(wanted)
    pq.write_table(pa.table({"k": pa.array(wanted, pa.int32())}), left := folder / "keys.parquet")
    options = {"on": "k", "how": how, "select": "all"}
    found = {"path": by_python("equi", [left, right], options).to_arrow()}
    if frame is not None:
        found["frame"] = by_python("equi", [left, frame], options).to_arrow()
    for suffix in outputs:
        output = folder / f"out.{suffix}"
        assert by_command("equi", [left, right], options, output) == ""
        found[suffix] = (pq.read_table if suffix == "parquet" else read_arrow)(output)
    return found, [row if row >= 0 else None for row in wanted if row >= 0 or how == "left"]


def plain(values):
    """NaN equals itself here, and -0.0 differs from 0.0."""
    return list(map(repr, values))


def own_metadata(field):
    return {key: value for key, value in (field.metadata or {}).items() if key not in ADDED}


def check(found, table, rows, where):
    faults = []
    for field, column in list(zip(table.schema, table.columns, strict=True))[1:]:
        values = column.to_pylist()
        # Runs are unpacked, since the rows come in another order.
        kind = field.type.value_type if pa.types.is_run_end_encoded(field.type) else field.type
        expected = plain(None if row is None else values[row] for row in rows)
        for way, result in found.items():
            try:
                result[field.name].validate(full=True)
            except pa.ArrowInvalid as error:
                faults.append(f"{way}, {field}: {error}")
                continue
            own = result.schema.field(field.name)
            if own.type != kind or own_metadata(own) != own_metadata(field):
                faults.append(f"{way}, {field}: became {own} with {own.metadata}")
            elif plain(result[field.name].to_pylist()) != expected:
                faults.append(f"{way}, {field}: other values")
            elif pa.types.is_dictionary(own.type) and result[own.name].chunk(0).dictionary != (
                column.chunk(0).dictionary
            ):
                faults.append(f"{way}, {field}: other categories")
    assert not faults, "\n".join([where, *faults])


def check_by_duckdb(source, output, rows):
    """It reads Parquet's own annotations, and not the schema that Arrow stores beside them."""
    before, after = (duckdb.read_parquet(str(path)) for path in (source, output))
    assert dict(zip(after.columns, after.types, strict=True)) == dict(
        zip(before.columns, before.types, strict=True)
    )
    before, after = (each.select("COLUMNS(* EXCLUDE k)::VARCHAR").fetchall() for each in (before, after))
    assert after == [(None,) * len(before[0]) if row is None else before[row] for row in rows]


SEEDS = pytest.mark.parametrize(("seed", "how"), list(enumerate(["inner", "left"] * 3)))


@SEEDS
def test_arrow_types(seed, how, tmp_path):
    write_arrow(table := random_table(seed, is_parquet=False), source := tmp_path / "in.arrow")
    found, rows = results(source, how, tmp_path, ["arrow"], table)
    check(found, table, rows, f"seed {seed}")
    assert [result.schema.metadata for result in found.values()] == [{b"source": b"a test"}] * 3


@SEEDS
def test_parquet_types(seed, how, tmp_path):
    pq.write_table(random_table(seed, is_parquet=True), source := tmp_path / "in.parquet", row_group_size=25)
    found, rows = results(source, how, tmp_path, ["arrow", "parquet"], table := pq.read_table(source))
    check(found, table, rows, f"seed {seed}")
    check_by_duckdb(source, tmp_path / "out.parquet", rows)
    assert [result.schema.metadata for result in found.values()] == [{b"source": b"a test"}] * 4


def test_nested_categories_outlast_parts_and_batches(tmp_path):
    def part(words):
        levels = pa.DictionaryArray.from_arrays(pa.array([1, 0], pa.int8()), words, ordered=True)
        return pa.table({"k": [0, 1], "v": pa.StructArray.from_arrays([levels], ["level"])})

    table = pa.concat_tables([part(["low", "mid"]), part(["mid", "high"])])
    with pa.ipc.new_stream(source := tmp_path / "in.arrows", table.schema) as stream:
        stream.write_table(table)
    pq.write_table(pa.table({"k": [0] * 20_000 + [1] * 20_000}), keys := tmp_path / "keys.parquet")
    for output, read in (tmp_path / "out.arrow", read_arrow), (tmp_path / "out.parquet", pq.read_table):
        by_command("equi", [keys, source], {"on": "k"}, output)
        levels = read(output).flatten()["v.level"].combine_chunks()
        assert levels.dictionary.to_pylist() == ["low", "mid", "high"]
        assert levels.indices.to_pylist() == [1, 2] * 20_000 + [0, 1] * 20_000


@pytest.mark.parametrize("how", ["inner", "left"])
def test_the_types_of_duckdb(how, tmp_path):
    relation = duckdb.sql(f"""
        SELECT k::INTEGER AS k, md5(k::VARCHAR)::UUID AS id, json_object('k', k) AS doc,
            INTERVAL 14 MONTH + INTERVAL (k) DAY + INTERVAL 5250 MILLISECOND AS span,
            '12:00:00+00'::TIMETZ AS noon,
            (k / 8)::DECIMAL(30, 3) AS price, (['low', 'high'])[k % 2 + 1]::ENUM('low', 'high') AS level,
            {{'ids': [id, NULL], 'span': span, 'doc': doc}} AS nested, MAP {{k: noon}} AS times
        FROM range({ROWS}) AS numbers(k)""")
    relation.write_parquet(str(source := tmp_path / "in.parquet"))
    found, rows = results(source, how, tmp_path, ["arrow", "parquet"], relation)
    check_by_duckdb(source, tmp_path / "out.parquet", rows)
    check({"frame": found["frame"]}, pa.table(relation).drop_columns("level"), rows, "a relation")
    levels = found["frame"]["level"].combine_chunks()
    assert (levels.type.ordered, levels.dictionary.to_pylist()) == (True, ["low", "high"])
    spans = [None if row is None else pa.MonthDayNano([14, row, 5_250_000_000]) for row in rows]
    assert found["path"]["span"].to_pylist() == found["arrow"]["span"].to_pylist() == spans


@pytest.mark.parametrize("how", ["inner", "left"])
@pytest.mark.parametrize(("unit", "values"), [("us", TIMES), ("ns", [-1, 2**62 + 1])])
def test_int96(unit, values, how, tmp_path):
    times = leaf(random.Random(0), ROWS, pa.timestamp(unit), values)
    table = pa.table({"k": range(ROWS), "at": times, "nested": pa.StructArray.from_arrays([times], ["at"])})
    pq.write_table(
        table, source := tmp_path / "in.parquet", use_deprecated_int96_timestamps=True, store_schema=False
    )
    found, rows = results(source, how, tmp_path, ["arrow", "parquet"])
    check(found, table, rows, "INT96")


@pytest.mark.parametrize("how", ["inner", "left"])
def test_geoparquet_and_hugging_face(how, tmp_path):
    geo = {
        "version": "1.1.0",
        "primary_column": "shape",
        "columns": {"shape": {"encoding": "WKB", "geometry_types": ["Point"]}},
    }
    hub = {"info": {"features": {"label": {"names": ["cat", "dog"], "_type": "ClassLabel"}}}}
    shapes = [struct.pack("<BIdd", 1, 1, row, 0.5) for row in range(ROWS)]
    table = pa.table({"k": pa.array(range(ROWS), pa.int32()), "shape": shapes, "label": [0, 1] * (ROWS // 2)})
    table = table.replace_schema_metadata({"geo": json.dumps(geo), "huggingface": json.dumps(hub)})
    pq.write_table(table, source := tmp_path / "in.parquet")
    found, rows = results(source, how, tmp_path, ["arrow", "parquet"], table)
    check(found, table, rows, "metadata")
    check_by_duckdb(source, tmp_path / "out.parquet", rows)
    for result in found.values():
        assert [json.loads(result.schema.metadata[key]) for key in (b"geo", b"huggingface")] == [geo, hub]


@pytest.mark.parametrize("how", ["inner", "left"])
def test_the_types_of_pandas(how, tmp_path):
    frame = pd.DataFrame(
        {
            "k": pd.array(range(ROWS), "int32"),
            "level": pd.Categorical(["mid", "low", None, "mid"] * 10, ["low", "mid", "high"], ordered=True),
            "count": pd.array([2**53 + 1, None] * 20, "Int64"),
            "full": pd.array(range(ROWS), "UInt8"),
            "flag": pd.array([True, None] * 20, "boolean"),
            "share": pd.array([0.5, None] * 20, "Float32"),
            "name": pd.array(["a", None] * 20, "string"),
            "month": pd.period_range("2024-01", periods=ROWS, freq="M"),
            "bin": pd.interval_range(0.0, ROWS),
            "at": pd.date_range("2024-03-30", periods=ROWS, tz="Europe/Oslo", unit="ns"),
            "span": pd.to_timedelta(range(ROWS), unit="s"),
        }
    )
    frame.to_parquet(source := tmp_path / "in.parquet")
    found, rows = results(source, how, tmp_path, ["arrow", "parquet"], frame)
    expected = frame.drop(columns="k").reindex([-1 if row is None else row for row in rows])
    frames = {way: result.to_pandas() for way, result in found.items()}
    for name, right in {"path": source, "frame": frame}.items():
        options = {"on": "k", "how": how, "select": "all"}
        frames[f"{name} to pandas"] = by_python(
            "equi", [tmp_path / "keys.parquet", right], options
        ).to_pandas()
    for way, result in frames.items():
        pd.testing.assert_frame_equal(result.drop(columns="k"), expected.reset_index(drop=True), obj=way)
