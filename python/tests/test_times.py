"""A column of times as the coordinate, against differences of integers."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from checks import check_neighbors, nearest
from conditions import check_lines, lines, matched

import nearjoin as nj
from nearjoin._part import as_job

NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "min": 60 * 10**9, "h": 3600 * 10**9}
TEXT = ["2024-03-31 00:59:59", "2024-03-31 01:00:00.500", "2024-03-31 01:00:02.500"]
TIMES = np.array(TEXT, "M8[ms]")


def times(tick, rows, seed):
    """They lie in a few seconds, at ticks that a float of the whole time could not tell apart."""
    rng = np.random.default_rng(seed)
    offsets = rng.integers(0, 40, rows) * 10**8 + rng.integers(0, 3, rows) * NANOSECONDS[tick]
    return (1_700_000_000 * 10**9 + offsets).view("M8[ns]").astype(f"M8[{tick}]")


def gaps(left, right, unit):
    """Python rounds the quotient of two integers once."""
    left, right = (side.astype("M8[ns]").view(np.int64).astype(object) for side in (left, right))
    return (abs(np.subtract.outer(left, right)) / NANOSECONDS[unit]).astype(float)


@pytest.mark.parametrize(
    ("ticks", "unit"), [("ns ns", "s"), ("ms us", "min"), ("s ns", "ms"), ("s s", "h"), ("ms ms", "ns")]
)
def test_a_distance_is_rounded_once(backend, ticks, unit):
    left, right = (times(tick, 90, seed) for seed, tick in enumerate(ticks.split()))
    distances = gaps(left, right, unit)
    edges = np.unique(np.quantile(distances[distances > 0], [0.02, 0.1, 0.6], method="lower")).tolist()
    for eps in edges:
        matches = np.where(distances <= eps, distances, np.nan)
        check_lines([nj.range_join(left, right, eps=f"{eps!r}{unit}", **backend)], lines(matches))
    options = {"unit": unit, **backend}
    check_neighbors(nj.knn_join(left, right, k=5, **options), nearest(distances, 5))
    pairs = nj.match(left, right, eps=eps, keep="one-to-one", **options)
    check_lines([pairs], lines(matched(matches, "one-to-one")))
    counts = nj.range_histogram(left, right, bins=[-1, *edges], **options).counts
    assert counts.cumsum().tolist() == [(distances <= edge).sum() for edge in edges]


@pytest.mark.parametrize(
    "eps", ["2s", datetime.timedelta(seconds=2), np.timedelta64(2000, "ms"), pd.Timedelta("2s")], ids=repr
)
def test_a_span_in_any_form(eps):
    assert nj.range_join(TIMES, eps=eps).distance.tolist() == [1.5, 2]
    assert nj.range_join(TIMES, eps=eps, unit="ms").distance.tolist() == [1500, 2000]
    assert nj.knn_join(TIMES, k=2, max_distance=eps).distances[0].tolist() == [1.5, np.inf]


def test_a_decimal_time_keeps_its_edge_in_another_unit():
    assert nj.range_count(np.array([0, 1001], "M8[ms]"), eps="1.001s", unit="ms") == 1
    assert nj.range_count(np.array([0, 246], "M8[s]"), eps="4.1min", unit="s") == 1


def test_times_in_any_form(tmp_path):
    (path := tmp_path / "times.csv").write_text("id,when\n" + "".join(f"a,{text}\n" for text in TEXT))
    zoned = pd.Series(TIMES).dt.tz_localize("UTC").dt.tz_convert("Europe/Paris")
    columns = [TIMES.tolist(), pd.Series(TIMES), pd.DatetimeIndex(TIMES), pa.array(TIMES), zoned]
    for given in [*columns, pd.DataFrame({"price": [1.5, 2, 3], "when": zoned}), TIMES - TIMES[0]]:
        assert nj.range_join(given, eps="2s").distance.tolist() == [1.5, 2]
    assert nj.range_join(path, eps="2s", columns="when").distance.tolist() == [1.5, 2]
    assert nj.match(zoned, zoned.dt.tz_convert("Asia/Tokyo"), eps="0s").right.tolist() == [0, 1, 2]
    days = np.array(["1600-01-01", "2400-02-28", "2400-03-01"], "M8[D]")
    assert nj.range_join(days, eps="2d").distance.tolist() == [2]


def test_times_with_keys_radii_and_groups():
    table = {"time": TIMES, "symbol": ["a", "b", "a"], "slack": [4, 0, 2]}
    assert nj.range_join(table, eps="1min", by="symbol").distance.tolist() == [3.5 / 60]
    assert nj.range_count(table, eps="slack", unit="s", per_row=True).tolist() == [2, 0, 1]
    for spans in [np.array([3500, 0, 2000], "m8[ms]"), pd.to_timedelta([3.5, 0, 2], unit="s")]:
        for unit in [None, "min", "d"]:
            assert nj.range_count(TIMES, eps=spans, unit=unit, per_row=True).tolist() == [2, 0, 1]
    assert nj.estimate(TIMES, unit="s").at(2).pairs == 2
    assert nj.dbscan(TIMES, eps="1500ms", min_samples=2).labels.tolist() == [0, 0, -1]
    assert nj.dedup(TIMES, eps="1.5s").distance.tolist() == [np.inf, 1.5, np.inf]
    assert nj.range_aggregate(table, eps="2s", measures=[("sum", "slack")]).measures[0].tolist() == [0, 6, 0]


def test_an_index_and_a_cluster_take_no_times():
    with pytest.raises(ValueError, match="an Index takes no times"):
        nj.Index(TIMES, unit="s")
    with pytest.raises(ValueError, match="cluster takes no times"):
        as_job("2s", {}, same=True)


def test_a_missing_time_is_an_invalid_row():
    values = np.array([TEXT[0], "NaT", TEXT[1]], "M8[ms]")
    with pytest.raises(ValueError, match="row 1"):
        nj.range_join(values, eps="2s")
    with pytest.warns(UserWarning, match="skipped 1 row"):
        assert nj.range_join(values, eps="2s", how="anti", skip_invalid=True).left.tolist() == [1]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"eps": 2}, TypeError, "unit of time"),
        ({"eps": "2km"}, TypeError, "unit of time"),
        ({"eps": "-2s"}, ValueError, "-2"),
        ({"eps": np.timedelta64(1, "M")}, ValueError, "eps is 1 month"),
        ({"left": [1.0, 2.0]}, ValueError, "times"),
        ({"left": {"a": TIMES, "b": TIMES}}, ValueError, "one column of times"),
        ({"left": np.array([0, 1, 2**54], "M8[ns]")}, ValueError, r"2\^53"),
        ({"right": pd.Series(TIMES).dt.tz_localize("UTC")}, TypeError, "zone"),
        ({"metric": "cosine"}, ValueError, "leave out the metric"),
        ({"box": 10}, ValueError, "box"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        nj.range_join(**{"left": TIMES, "eps": "2s", **arguments})
