"""Seeded equi-joins against a naive join and DuckDB, under hints that must not change the answer."""

import numpy as np
import pytest
from keys import (
    HINTS,
    HOWS,
    INTEGERS,
    TYPES,
    choose,
    column,
    listed,
    listed_groups,
    naive_groups,
    naive_join,
    plain,
    sides,
)

import nearjoin as nj
from nearjoin import _equi

# DuckDB compares an integer with a float through the float, so it gets only types that it compares exactly.
SQL_TYPES = {
    "integers": INTEGERS,
    "floats": ["f2", "f4", "f8"],
    "text": TYPES["text"],
    "times": TYPES["times"],
}
SQL_NAMES = {"i": "HUGEINT", "u": "HUGEINT", "f": "DOUBLE", "M": "TIMESTAMP"}

pytestmark = pytest.mark.filterwarnings("ignore:no keys are equal")


def cases(device, how, rounds, types=TYPES):
    """Each hint of the device in turn, with fresh keys. A failure shows the seed in its captured output."""
    hints = HINTS[device] * (rounds if device == "cpu" else 1)
    for place, tune in enumerate(hints):
        seed = [HOWS.index(how), rounds, place]
        rng = np.random.default_rng(seed)
        options = {"how": how, "nulls_equal": bool(rng.integers(2)), "device": device, "tune": tune}
        print(f"seed {seed}, {options}")
        yield rng, *sides(rng, types), options


@pytest.fixture(params=["whole", "parts"])
def split(request, monkeypatch):
    """Also takes the way of a left side with 2^31 rows or more."""
    if request.param == "parts":
        monkeypatch.setattr(_equi, "_MOST_ROWS", 37)


@pytest.mark.parametrize("how", HOWS)
def test_pairs_equal_a_naive_join(how, device, split):
    found = 0
    for _, left, right, options in cases(device, how, 8):
        expected = naive_join(left, right, how, options["nulls_equal"])
        pairs = nj.equi_join(left, right, **options)
        assert listed(pairs) == expected
        assert pairs.left.dtype == (np.int64 if len(left[0]) > _equi._MOST_ROWS else np.int32)
        assert pairs.stats["pairs"] == nj.equi_count(left, right, **options) == len(expected)
        assert sorted(listed(nj.equi_join(left, right, unordered=True, **options))) == expected
        found += len(expected)
    assert found > 0


@pytest.mark.parametrize("how", HOWS)
def test_shards_add_up_to_a_naive_join(how, device, split):
    found = 0
    for rng, left, right, options in cases(device, how, 2):
        count, union = choose(rng, [1, 2, 3, 7]), []
        for index in range(count):
            pairs = listed(nj.equi_join(left, right, shard=(index, count), **options))
            assert pairs == sorted(pairs)
            assert nj.equi_count(left, right, shard=(index, count), **options) == len(pairs)
            union += pairs
        assert sorted(union) == naive_join(left, right, how, options["nulls_equal"])
        found += len(union)
    assert found > 0


DAYS = np.arange(12).astype("M8[D]")


@pytest.mark.parametrize(
    ("left", "right", "rows"),
    [
        (np.arange(12), np.arange(12.0), [3, 5, 8, 10]),
        (list(map(str, range(12))), np.arange(12).astype("S2"), [1, 3, 8]),
        (DAYS, DAYS, [4, 9, 10]),
        (DAYS.astype("M8[h]"), DAYS.astype("M8[h]"), [4, 9, 10]),
        (DAYS.astype("M8[us]"), DAYS, [4, 9, 10]),
    ],
    ids=["numbers", "text", "days", "hours", "two units"],
)
def test_a_key_has_the_same_shard_as_in_the_command(left, right, rows, capsys):
    """The rows are from the xxhash package, and the command's tests have the same."""
    pairs = nj.equi_join(left, right, shard=(1, 3), explain=True)
    assert listed(pairs) == [(row, row) for row in rows]
    assert f"Shard 1 of 3: {len(rows)} left rows" in capsys.readouterr().err


@pytest.mark.parametrize(
    "keys", [[2**70, 1, -1, None, 2**70, 1], np.array([5, 1, 2, 3, 5, 1], "M8[ps]")], ids=["huge", "fine"]
)
def test_shards_of_keys_that_become_codes(keys):
    shards = [listed(nj.equi_join(keys, keys[::-1], how="full", shard=(index, 3))) for index in range(3)]
    assert sorted(pair for shard in shards for pair in shard) == listed(
        nj.equi_join(keys, keys[::-1], how="full")
    )


def test_bad_shards():
    with pytest.raises(ValueError, match="no shard 2 of 2"):
        nj.equi_join([1], [1], shard=(2, 2))
    with pytest.raises(TypeError, match="shard"):
        nj.equi_aggregate([1], [1], shard=(0, 2))


def summands(rng, rows):
    """Floats of all sizes, so that the order of adding matters, or integers that f64 would round."""
    values = choose(
        rng,
        [
            rng.standard_normal(rows) * 10.0 ** rng.integers(-300, 300, rows),
            rng.choice([1e16, -1e16, 1, 0.1], rows),
            rng.standard_normal(rows).astype("f4"),
            rng.integers(-(2**48), 2**48, rows),
            rng.integers(0, 256, rows, dtype="u1"),
        ],
    )
    return np.ma.MaskedArray(values, rng.random(rows) < choose(rng, [0, 0.5]))


@pytest.mark.parametrize("how", HOWS)
def test_groups_equal_exact_arithmetic(how, device, split):
    found = 0
    every = [dtype for dtypes in TYPES.values() for dtype in dtypes]
    ordered = TYPES["numbers"] + TYPES["times"]
    for rng, left, right, options in cases(device, how, 4):
        usable = [("left", len(left[0])), ("right", len(right[0]))][: 1 if how in ("semi", "anti") else 2]
        picked = [choose(rng, usable) for _ in range(rng.integers(4))]
        by = [(side, column(rng, choose(rng, every), rows)) for side, rows in picked]
        measures = []
        for side, rows in usable:
            measures += [(name, side, summands(rng, rows)) for name in ("sum", "mean")]
            measures += [(name, side, column(rng, choose(rng, ordered), rows)) for name in ("min", "max")]
            measures += [("count", side, column(rng, choose(rng, every), rows))]
        expected = naive_groups(naive_join(left, right, how, options["nulls_equal"]), by, measures)
        assert listed_groups(nj.equi_aggregate(left, right, by=by, measures=measures, **options)) == expected
        found += len(expected)
    assert found > 0


@pytest.fixture(scope="module")
def database():
    with pytest.importorskip("duckdb", reason="DuckDB is not installed").connect() as connection:
        yield connection


def literal(value):
    if value is None:
        return "NULL"
    return f"'{value}'".replace("\0", "' || chr(0) || '")


def load(database, name, columns):
    """A table with the row number `i` and the columns `c0`, `c1` and so on."""
    types = [SQL_NAMES.get(values.dtype.kind, "VARCHAR") for values in columns]
    fields = "".join(f", c{place} {kind}" for place, kind in enumerate(types))
    database.execute(f"CREATE OR REPLACE TABLE {name} (i INTEGER{fields})")
    rows = zip(range(len(columns[0])), *map(plain, columns), strict=True)
    if values := ", ".join(f"({', '.join(map(literal, row))})" for row in rows):
        database.execute(f"INSERT INTO {name} VALUES {values}")


@pytest.mark.parametrize("how", HOWS)
def test_pairs_and_groups_equal_duckdb(how, device, database):
    found = 0
    for rng, left, right, options in cases(device, how, 2, SQL_TYPES):
        labels, amounts = column(rng, "U", len(left[0])), column(rng, "i4", len(left[0]))
        load(database, "l", [*left, labels, amounts])
        load(database, "r", right)
        equal = "IS NOT DISTINCT FROM" if options["nulls_equal"] else "="
        joined = f"l {how} JOIN r ON " + " AND ".join(f"l.c{c} {equal} r.c{c}" for c in range(len(left)))
        rows = f"coalesce(l.i, {len(left[0])})"
        rows += "" if how in ("semi", "anti") else f", coalesce(r.i, {len(right[0])})"
        expected = database.execute(f"SELECT {rows} FROM {joined} ORDER BY ALL").fetchall()
        assert listed(nj.equi_join(left, right, **options)) == expected
        found += len(expected)

        names = ["count", "sum", "min", "max"]
        results = ", ".join(f"{name}(l.c{len(left) + 1})" for name in names)
        query = f"SELECT l.c{len(left)}, count(*), {results} FROM {joined} GROUP BY 1"
        measures = [(name, "left", amounts) for name in names]
        groups = nj.equi_aggregate(left, right, by=[("left", labels)], measures=measures, **options)
        assert set(listed_groups(groups)) == set(database.execute(query).fetchall())
    assert found > 0
