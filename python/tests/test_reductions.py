"""Histograms and aggregates over the pairs of a range join, against brute force and SciPy."""

import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from checks import reference
from conditions import HINTS, SPACES, case
from groups import hint_name
from numpy.testing import assert_array_equal
from scipy.spatial import cKDTree

import nearjoin as nj

both_joins = pytest.mark.parametrize("two_sets", [False, True], ids=["self", "two"])


def wide_floats(rows, seed):
    """Their sum in floating point depends on the order."""
    rng = np.random.default_rng(seed)
    return rng.normal(size=rows) * 10.0 ** rng.integers(-8, 9, rows)


def check_bins(histogram, distances, edges, products=None):
    members = [(edges[at] < distances) & (distances <= edges[at + 1]) for at in range(len(edges) - 1)]
    assert_array_equal(histogram.bins, edges)
    assert_array_equal(histogram.counts, [own.sum() for own in members], strict=True)
    assert histogram.stats["pairs"] == histogram.counts.sum() > 0
    if products is None:
        assert histogram.sums is None
    else:
        assert histogram.sums.tolist() == [math.fsum(products[own]) for own in members]


def check_histograms(own, **options):
    """Most edges are distances that occur."""
    distances = own.once(own.distances)
    edges = np.unique([own.limit(share) for share in [0.001, 0.01, 0.03, 0.1, 0.3]])
    for bins in [edges, [-1, 0, *edges, np.inf]]:
        check_bins(own.run(nj.range_histogram, bins=bins, **options), distances, bins)
    weights = {"weights": wide_floats(len(distances), 1)}
    if own.right is not None:
        weights["right_weights"] = wide_floats(len(own.right), 2)
    products = np.outer(weights["weights"], weights.get("right_weights", weights["weights"]))
    check_bins(own.run(nj.range_histogram, bins=edges, **weights, **options), distances, edges, products)


def test_a_bin_has_its_upper_edge(device):
    assert nj.range_histogram([0, 1, 2], bins=[0, 1, 2], device=device).counts.tolist() == [2, 1]
    assert nj.range_histogram([5, 5, 6], bins=[0, 1], device=device).counts.tolist() == [2]
    assert nj.range_histogram([5, 5, 6], bins=[-2, -1, 0], device=device).counts.tolist() == [0, 1]
    assert nj.range_histogram([], [1], bins=[0, 1], weights=[], device=device).sums.tolist() == [0]


@both_joins
@pytest.mark.parametrize("space", SPACES)
def test_histograms_in_every_space(device, two_sets, space):
    for conditions in ["", "by"]:
        check_histograms(case(space, conditions, 1, two_sets=two_sets), device=device)


@both_joins
@pytest.mark.parametrize("hints", HINTS, ids=hint_name)
def test_hints_change_no_histogram(way, two_sets, hints):
    for conditions in ["", "by label time"]:
        check_histograms(case("euclidean", conditions, 2, two_sets=two_sets), **way(hints))


@pytest.mark.parametrize("shape", ["lattice", "far", "outliers", "heaps"])
def test_pairs_on_edges_wherever_the_rows_lie(plan, shape):
    rng = np.random.default_rng(3)
    points = rng.integers(0, 12, (400, 3)) * 0.1
    if shape == "far":
        points += 1e7
    elif shape == "outliers":
        points[::100] *= 1e9
    elif shape == "heaps":
        points = points[rng.integers(0, 5, 400)] + rng.integers(0, 2, (400, 3)) * 1e-3
    distances = reference(points, points, "euclidean")[np.triu_indices(400, 1)]
    for bins in [np.linspace(0, 1, 11), np.geomspace(1e-3, 1e9, 25), np.unique(distances)[:150]]:
        check_bins(nj.range_histogram(points, bins=bins, **plan), distances, bins)


@pytest.mark.parametrize("box", [None, 1])
def test_equals_scipy(device, box):
    rng, bins = np.random.default_rng(4), np.geomspace(0.003, 0.3, 13)
    left, right, weights = rng.random((2500, 3)), rng.random((2000, 3)), rng.integers(1, 9, 2000)
    own, other = (cKDTree(side, boxsize=box) for side in (left, right))
    options = {"bins": bins, "box": box, "device": device}
    assert_array_equal(
        2 * nj.range_histogram(left, **options).counts, np.diff(own.count_neighbors(own, bins))
    )
    found = nj.range_histogram(left, right, right_weights=weights, **options)
    assert_array_equal(found.counts, np.diff(own.count_neighbors(other, bins)))
    assert_array_equal(found.sums, np.diff(own.count_neighbors(other, bins, weights=(None, weights))))


def test_a_histogram_stores_no_pairs(device):
    rows = 6000
    found = nj.range_histogram(np.arange(rows), bins=[0, 10, rows], memory="2M", device=device)
    assert found.counts.tolist() == [10 * rows - 55, (rows - 10) * (rows - 11) // 2]


def test_a_histogram_of_a_table_with_units():
    places = pd.DataFrame({"lat": [0, 0, 0], "lon": [0, 1, 3], "mass": [1, 2, 4]})
    found = nj.range_histogram(places, bins=["0km", "150km", "400km"], metric="haversine", weights="mass")
    assert pa.table(found).to_pydict() == {
        "low": [0, 150],
        "high": [150, 400],
        "count": [1, 2],
        "sum": [2, 12],
    }
    mixed = nj.range_histogram(places, bins=[0, "500m", "150km"], metric="haversine")
    assert (mixed.bins.tolist(), mixed.counts.tolist()) == ([0, 500, 150_000], [0, 1])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"bins": [0, 2, 1]}, ValueError, "edge 2"),
        ({"bins": [0, 1, 1]}, ValueError, "edge 2"),
        ({"bins": [0, np.nan, 2]}, ValueError, "edge 1"),
        ({"bins": [-2, -1]}, ValueError, "last edge"),
        ({"bins": [1]}, ValueError, "edges"),
        ({"bins": []}, ValueError, "edges"),
        ({"bins": 10}, TypeError, "linspace"),
        ({"bins": [0, None]}, TypeError, "edge of bins"),
        ({"weights": [1, np.inf]}, ValueError, "left input, row 1: its weight"),
        ({"right": [0], "right_weights": [None]}, ValueError, "right input, row 0: its weight"),
        ({"weights": [1]}, ValueError, "weights"),
        ({"weights": [1e200, 1e200]}, ValueError, "bin 0 overflows"),
        ({"right_weights": [1, 1]}, ValueError, "self-join"),
    ],
)
def test_bad_histograms(arguments, error, message):
    with pytest.raises(error, match=message):
        nj.range_histogram([0, 1], **{"bins": [0, 1], **arguments})


def exact(aggregate, values):
    if aggregate == "count" or not values:
        return len(values) if aggregate == "count" else None
    if aggregate in ("min", "max"):
        return min(values) if aggregate == "min" else max(values)
    total = sum(map(Fraction, values))
    return type(values[0])(total) if aggregate == "sum" else float(total / len(values))


def check_aggregates(own, limits, reach, **options):
    near = own.within(reach) >= 0
    rng, rows = np.random.default_rng(6), near.shape[1]
    floats, integers, times = (
        np.ma.MaskedArray(values, rng.random(rows) < 0.3)
        for values in [
            wide_floats(rows, 3),
            rng.integers(-(2**54), 2**54, rows),
            np.arange(rows).view("M8[s]"),
        ]
    )
    measures = [(kind, values) for values in (floats, integers) for kind in ["count", "sum", "min", "mean"]]
    measures += [("max", floats), ("min", times), ("max", times)]
    found = own.run(nj.range_aggregate, measures=measures, **limits, **options)
    assert_array_equal(found.counts, near.sum(axis=1), strict=True)
    assert found.counts.max() > 1
    matches = [np.flatnonzero(row).tolist() for row in near]
    for (kind, values), measured in zip(measures, found.measures, strict=True):
        column = values.tolist()
        present = [[column[at] for at in row if column[at] is not None] for row in matches]
        assert measured.tolist() == [exact(kind, row) for row in present], (kind, values.dtype)


@both_joins
@pytest.mark.parametrize("space", ["euclidean", "haversine", "box", "jaccard"])
def test_aggregates_are_exact(device, two_sets, space):
    own = case(space, "by" if two_sets else "", 3, two_sets=two_sets, rows=(120, 100))
    check_aggregates(own, {"eps": own.limit()}, own.limit(), device=device)


@pytest.mark.parametrize("hints", HINTS[::2], ids=hint_name)
def test_aggregates_with_conditions_under_any_hints(way, hints):
    for two_sets in [False, True]:
        own = case("euclidean", "label depth", 4, two_sets=two_sets)
        check_aggregates(own, *own.radii(1), **way(hints))


def test_an_aggregate_stores_no_pairs(device):
    rows = np.arange(2500)
    found = nj.range_aggregate(rows, eps=np.inf, measures=[("sum", rows)], memory="2M", device=device)
    assert_array_equal(found.measures[0], rows.sum() - rows)


def test_only_the_total_of_a_sum_must_fit(device):
    options = {"left": [0], "right": [0, 0, 0], "eps": 0, "device": device}
    assert nj.range_aggregate(measures=[("sum", [2**62, 2**62, -1])], **options).measures[0][0] == 2**63 - 1
    with pytest.raises(OverflowError, match=r"measures\[1\]|measure 1"):
        nj.range_aggregate(measures=[("max", [1, 2, 3]), ("sum", [2**62, 2**62, 0])], **options)


@pytest.mark.parametrize("kind", ["subnormal", "huge", "halves", "special", "unsigned", "signed"])
def test_measures_at_the_ends_of_their_types(device, kind):
    rng = np.random.default_rng(7)
    values = {
        "subnormal": rng.integers(-9, 9, 400) * 2.0 ** rng.integers(-1074, -1010, 400),
        "huge": rng.normal(size=400) * 10.0 ** rng.integers(-320, 307, 400),
        "halves": rng.choice([1, -1, 2.0**-53, -(2.0**-54), 2.0**-200, 1 + 2.0**-52], 400),
        "special": rng.choice([np.inf, -np.inf, 0.5, -2, 7], 400, p=[0.05, 0.05, 0.3, 0.3, 0.3]),
        "unsigned": rng.integers(0, 2**61, 400, np.uint64),
        "signed": rng.integers(-(2**60), 2**60, 400),
    }[kind]
    kinds, places = ["sum", "mean", "min", "max"], np.arange(400)
    measures = [(own, values) for own in kinds]
    found = nj.range_aggregate(places, places, eps=2, measures=measures, device=device)
    for own, measured in zip(kinds, found.measures, strict=True):
        lists = [values[max(row - 2, 0) : row + 3].tolist() for row in places]
        is_special = own in ("sum", "mean")
        expected = [sum(row) if is_special and np.isinf(row).any() else exact(own, row) for row in lists]
        assert_array_equal(measured.data, np.array(expected, measured.dtype), own)


def test_aggregates_as_a_table():
    houses = pd.DataFrame({"x": [0.0, 10], "name": ["a", "b"]}, index=[7, 5])
    sold = pd.to_datetime(["2024-01-01", "2024-03-01", "2024-02-01"], utc=True)
    sales = pd.DataFrame({"x": [1.0, -1, 5], "price": [100, 300, 900], "sold": sold})
    measures = [("mean", "price"), ("max", "sold"), ("sum", sales.price), ("min", [3, 2, 1])]
    found = nj.range_aggregate(houses, sales, eps=1, columns="x", measures=measures, select="name")
    assert pa.table(found).select(range(6)).to_pydict() == {
        "name": ["a", "b"],
        "count": [2, 0],
        "mean_price": [200, None],
        "max_sold": [sold[1], None],
        "sum_price": [400, None],
        "min_3": [2, None],
    }
    plain = nj.range_aggregate(houses[["x"]], sales[["x", "price"]], eps=1, measures=iter([("min", "price")]))
    assert plain.to_pandas()["count"].to_dict() == {7: 2, 5: 0}
    assert plain.measures[0].tolist() == [100, None]


@pytest.mark.parametrize(
    ("measures", "error", "message"),
    [
        (("mean", "price"), TypeError, r"measures\[0\] must be"),
        ([("median", [1, 2])], ValueError, r"measures\[0\].*median"),
        ([("sum", [1, 2]), ("sum", [1])], ValueError, r"measures\[1\] has length 1"),
        ([("mean", ["a", "b"])], TypeError, r"measures\[0\] holds text"),
        ([("mean", "price")], ValueError, "price"),
    ],
)
def test_bad_measures(measures, error, message):
    with pytest.raises(error, match=message):
        nj.range_aggregate({"x": [0, 1]}, eps=1, measures=measures)


def test_each_threads_bins_are_in_the_budget():
    points, bins = np.zeros((9, 1)), np.linspace(0, 2, 65_537)
    with pytest.raises(ValueError, match="each thread's bins would take"):
        nj.range_histogram(points, bins=bins, weights=np.ones(9), memory="32MB", threads=8)
