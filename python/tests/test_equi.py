"""The equi-join's known answers, its aggregates and its life in a process."""

import csv
import gzip
import math
import time
from fractions import Fraction

import numpy as np
import pytest
from keys import HINTS, listed, listed_groups
from processes import posix_only, run_script

import nearjoin as nj

CASES = {
    "order": ([30, 10, 20], [10, 30, 10], {"how": "left"}, [(0, 1), (1, 0), (1, 2), (2, 3)]),
    "unmatched right rows": ([2, 9], [7, 2, 8], {"how": "full"}, [(0, 1), (1, 3), (2, 0), (2, 2)]),
    "nulls": ([1, None, None], [None, 1, None], {}, [(0, 1)]),
    "equal nulls": (
        [1, None, None],
        [None, 1, None],
        {"nulls_equal": True},
        [(0, 1), (1, 0), (1, 2), (2, 0), (2, 2)],
    ),
    "signed zero": ([0.0, -0.0, 2.5], [-0.0, 2.5], {}, [(0, 0), (1, 0), (2, 1)]),
    "mixed types": (np.int64([2**60 + 1, -1, 5]), np.uint64([2**60 + 2, 2**64 - 1, 5]), {}, [(2, 2)]),
}


@pytest.mark.parametrize("name", CASES)
def test_known_answers(name, device):
    left, right, options, expected = CASES[name]
    for tune in HINTS[device]:
        assert listed(nj.equi_join(left, right, device=device, tune=tune, **options)) == expected


def test_a_count_past_32_bits_visits_no_pair(device):
    keys = np.full(70_000, 7)
    count = nj.equi_count(keys, keys, device=device)
    assert count == count.stats["pairs"] == 4_900_000_000
    assert count.stats["device"] == device


@pytest.mark.parametrize("build", ["left", "right"])
def test_one_heavy_key_is_about_as_fast_as_distinct_keys(build, device):
    distinct = np.arange(1_000_000)

    def timed(left):
        start = time.perf_counter()
        pairs = nj.equi_join(left, distinct, device=device, tune={"build": build})
        return time.perf_counter() - start, pairs

    usual = timed(distinct[::-1].copy())[0]
    seconds, pairs = timed(np.full(1_000_000, 7))
    assert np.array_equal(pairs.left, distinct)
    assert np.all(pairs.right == 7)
    assert seconds < 5 * usual + 1


def test_a_result_that_cannot_fit_is_refused(device):
    keys = np.zeros(1_000_000, dtype=np.int32)
    with pytest.raises(MemoryError, match="does not fit"):
        nj.equi_join(keys, keys, device=device)


def test_results_are_handed_over_without_a_copy():
    pairs = nj.equi_join([1, 2], [2])
    for rows in pairs.left, pairs.right:
        assert (rows.dtype, rows.flags.owndata, rows.flags.writeable) == (np.int32, False, True)
    assert repr(pairs) == "KeyPairs(1 pair, left=[1], right=[0])"
    assert repr(nj.equi_join([1, 2, 3], [2], how="anti")) == "KeyPairs(2 rows, left=[0 2])"


def measure(name, values, device, copies=1):
    keys, measures = np.zeros(len(values), dtype=int), [(name, "left", values)]
    return nj.equi_aggregate(keys, [0] * copies, measures=measures, device=device).measures[0]


def test_a_sum_is_exact_and_overflow_is_judged_on_the_total(device):
    floats = [1e308, 1e308, 0.1, -1e308, 1e-20, -1e308, 0.2]
    total = sum(map(Fraction, floats))
    assert measure("sum", floats, device, copies=3).tolist() == [float(3 * total)]
    assert measure("mean", floats, device).tolist() == [float(total / 7)]
    assert measure("sum", [2**63 - 1, 5, -6], device).tolist() == [2**63 - 2]
    assert measure("mean", [2**63 - 1] * 2, device).tolist() == [2.0**63]
    for values in [2**63 - 1, 1], np.uint64([2**64 - 1, 1]), [1e308, 1e308]:
        with pytest.raises(OverflowError):
            measure("sum", values, device)


def test_nan_and_infinity_are_values(device):
    assert measure("sum", [1, math.inf], device).tolist() == [math.inf]
    assert math.isnan(measure("sum", [-math.inf, math.inf], device)[0])
    assert measure("min", [math.nan, 2], device).tolist() == [2]
    assert math.isnan(measure("max", [math.nan, math.inf], device)[0])


@pytest.mark.parametrize(
    ("name", "dtype", "expected"),
    [
        ("count", "U1", "i8"),
        ("sum", "i1", "i8"),
        ("sum", "?", "u8"),
        ("sum", "f2", "f8"),
        ("mean", "u1", "f8"),
        *(("max", dtype, dtype) for dtype in ("?", "i2", "f4", "M8[Y]", "M8[ps]")),
    ],
)
def test_the_type_of_a_measure(name, dtype, expected):
    assert measure(name, np.array([0, 1]).astype(dtype), "cpu").dtype == expected


def test_an_empty_join_has_no_group():
    groups = nj.equi_aggregate([1], [2], measures=[("sum", "left", [5])])
    assert repr(groups) == "Groups(0 groups, by=(), counts=[], measures=([]))"


def test_groups_of_integers_beyond_64_bits():
    groups = nj.equi_aggregate([1, 1, 1], [1], by=[("left", [2**70, 2**70 + 1, 2**70])])
    assert listed_groups(groups) == [(2**70, 2), (2**70 + 1, 1)]


@pytest.mark.parametrize("join", [nj.equi_join, nj.equi_count, nj.equi_aggregate])
def test_the_plan_is_printed_and_a_warning_blames_the_caller(join, capsys):
    with pytest.warns(UserWarning, match="colour") as caught:
        join([1, 2], [2], explain=True, tune={"colour": "red"})
    assert [warning.filename for warning in caught] == [__file__]
    assert capsys.readouterr().err.startswith("Plan: ")


@posix_only
@pytest.mark.parametrize("join", ["equi_join", "equi_count"])
def test_ctrl_c_stops_a_long_join_within_a_second(join, device):
    run_script(f"""
        options = dict(device={device!r}, threads=1, tune=dict(batch=64))
        nj.{join}(np.zeros(100, dtype="u1"), [1], **options)
        interrupt(lambda: nj.{join}(np.zeros(2**30, dtype="u1"), [1], **options), 0.3)
        assert nj.equi_count([1, 2, 1], [1], **options) == 2
    """)


def read_csv(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", newline="") as file:
        rows = list(csv.DictReader(file))
    return {name: [None if row[name] == "NA" else row[name] for row in rows] for name in rows[0]}


def test_the_flights_from_new_york(device, data_folder):
    folder = data_folder / "nycflights13"
    if not folder.is_dir():
        pytest.skip("no nycflights13 among the data sets")
    duckdb = pytest.importorskip("duckdb", reason="DuckDB, which reads the flights, is not installed")
    flights = duckdb.read_parquet(str(folder / "flights.parquet")).fetchnumpy()
    planes, airports, weather = (
        read_csv(folder / name) for name in ("planes.csv", "airports.csv", "weather.csv.gz")
    )

    tails = flights["tailnum"], planes["tailnum"]
    assert len(nj.equi_join(*tails, device=device)) == 284_170
    assert len(nj.equi_join(*tails, how="anti", device=device)) == 52_606
    assert nj.equi_count(flights["dest"], airports["faa"], device=device) == 329_174
    keys = [(table["origin"], table["time_hour"]) for table in (flights, weather)]
    assert nj.equi_count(*keys, device=device) == 335_220
    by, measures = [("right", planes["manufacturer"])], [("sum", "left", flights["distance"])]
    groups = nj.equi_aggregate(*tails, by=by, measures=measures, device=device)
    assert ("BOEING", 82_912, 129_780_208) in listed_groups(groups)
