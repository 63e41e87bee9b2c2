"""Radii for each row, `not_by` and `within`, against brute force."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from checks import check_neighbors, nearest
from conditions import HINTS, HOWS, SPACES, case, check_lines, lines
from groups import hint_name
from numpy.testing import assert_array_equal
from scipy.spatial import cKDTree

import nearjoin as nj

both_joins = pytest.mark.parametrize("two_sets", [False, True], ids=["self", "two"])


def check_range(own, limits, reach, *, hows=("inner",), every_form=False, **options):
    """`reach` is that of each pair. Returns the counters of the last join."""
    matches, options = own.within(reach), limits | options
    assert 0 < np.count_nonzero(matches >= 0) < np.count_nonzero(own.distances >= 0)
    is_once = list(limits) == ["eps"] and isinstance(limits["eps"], float)
    for how in hows:
        expected = lines(own.once(matches) if how == "inner" and is_once else matches, how)
        pairs = own.run(nj.range_join, how=how, **options)
        check_lines([pairs], expected)
        assert own.run(nj.range_count, how=how, **options) == len(expected[0])
        if every_form:
            check_lines(list(own.run(nj.range_batches, how=how, **options)), expected)
    if every_form:
        graph, (left, right, distance) = own.run(nj.range_graph, **options), lines(matches)
        counts = np.bincount(left, minlength=len(matches))
        assert_array_equal(graph.offsets, [0, *counts.cumsum()])
        assert_array_equal([graph.indices, graph.distances], [right, distance])
        assert_array_equal(own.run(nj.range_count, per_row=True, **options), counts)
    return pairs.stats["counters"]


def check_both_limits(own, **options):
    eps = own.limit(0.1)
    check_range(own, {"eps": eps}, eps, **options)
    return check_range(own, *own.radii(1), **options)


def check_nearest(own, **options):
    for k, limit in [(3, np.inf), (40, np.inf), (4, own.limit())]:
        found = own.run(nj.knn_join, k=k, max_distance=limit, **options)
        check_neighbors(found, nearest(own.distances, k, max_distance=limit))


def listed(pairs):
    return list(zip(pairs.left.tolist(), pairs.right.tolist(), strict=True))


def test_a_row_reaches_as_far_as_its_own_radius():
    assert listed(nj.range_join([0, 1, 5], eps=[0.5, 1, 4])) == [(1, 0), (2, 1)]
    assert listed(nj.range_join([0, 1, 5], right_eps=[0.5, 1, 4])) == [(0, 1), (1, 2)]
    assert listed(nj.range_join([0, 1, 5], eps=0.25, right_eps=0.75)) == [(0, 1), (1, 0)]
    assert listed(nj.range_join([7, 7, 8], eps=[0, 0, 0])) == [(0, 1), (1, 0)]


@both_joins
@pytest.mark.parametrize("sides", [["eps"], ["right_eps"], ["eps", "right_eps"]], ids="+".join)
def test_radii_on_either_side(way, two_sets, sides):
    own = case("euclidean", "", 1, two_sets=two_sets)
    limits, reach = own.radii(2, sides)
    assert (own.distances == reach).any()
    for cuts in [False, True]:
        counters = check_range(own, limits, reach, hows=HOWS, every_form=True, **way({"cuts": cuts}))
        assert (counters.get("parts", 0) > 1) == cuts
    if len(sides) == 1:
        check_range(own, {"eps": 0.5, "right_eps": 0.5} | limits, reach + 0.5, **way({"cuts": True}))


@both_joins
@pytest.mark.parametrize("conditions", ["label", "labels", "depth", "count", "time", "by label depth time"])
def test_each_condition(way, two_sets, conditions):
    own = case("euclidean", conditions, 2, two_sets=two_sets)
    eps = own.limit(0.03)
    for cuts in [False, True]:
        counters = check_range(own, {"eps": eps}, eps, hows=HOWS, every_form=True, **way({"cuts": cuts}))
        assert (counters.get("parts", 0) > 1) == cuts
        check_range(own, *own.radii(3), **way({"cuts": cuts}))
        check_nearest(own, **way({"cuts": cuts}))


@both_joins
@pytest.mark.parametrize("space", SPACES)
def test_every_space(way, two_sets, space):
    for conditions, cuts in [("by label", True), ("depth", True), ("labels time", False)]:
        own = case(space, conditions, 3, two_sets=two_sets)
        tune = {"cuts": cuts} | ({"islands": True} if space == "clumps" else {})
        check_both_limits(own, **way(tune))
        check_nearest(own, **way(tune))


@both_joins
@pytest.mark.parametrize("hints", HINTS, ids=hint_name)
def test_hints_change_nothing(way, two_sets, hints):
    own = case("euclidean", "label count", 4, two_sets=two_sets, rows=(170, 140))
    check_both_limits(own, hows=["full" if two_sets else "inner"], **way(hints))
    check_nearest(own, **way(hints))


def test_a_few_rows_that_reach_all_others_have_sorted_lists(device):
    right = np.random.default_rng(1).random((70_000, 2))
    radii = np.array([0, 2, 0.3, 2, 0.01])
    pairs = nj.range_join(right[:5], right, eps=radii, device=device)
    near = np.sqrt(np.square(right[:5, None] - right).sum(axis=2)) <= radii[:, None]
    np.testing.assert_array_equal([pairs.left, pairs.right], np.nonzero(near))


@both_joins
def test_a_small_budget(two_sets):
    own = case("euclidean", "by label depth", 5, two_sets=two_sets, rows=(900, 800))
    limits, reach = own.radii(1)
    for tune in [{}, {"cuts": True}]:
        options = {"memory": "1M", "tune": tune}
        check_lines(list(own.run(nj.range_batches, **limits, **options)), lines(own.within(reach)))
        check_neighbors(own.run(nj.knn_join, k=2, **options), nearest(own.distances, 2))


@both_joins
@pytest.mark.parametrize("cuts", [False, True])
def test_shards(way, two_sets, cuts):
    own = case("euclidean", "by label time", 6, two_sets=two_sets)
    eps, (limits, reach) = own.limit(0.2), own.radii(1)
    joins = [
        ({"eps": eps}, lines(own.once(own.within(eps)))),
        (limits, lines(own.within(reach))),
        (limits | {"how": "left"}, lines(own.within(reach), "left")),
    ]
    for index in range(3):
        options = {"shard": (index, 3), **way({"cuts": cuts})}
        for more, expected in joins:
            share = [column[expected[0] % 3 == index] for column in expected]
            check_lines([own.run(nj.range_join, **more, **options)], share)
        check_neighbors(own.run(nj.knn_join, k=3, **options), nearest(own.distances[index::3], 3))


def test_a_row_is_its_own_first_neighbour_if_asked():
    table, options = {"x": [0, 1, 5], "depth": [0, 2, 1]}, {"k": 2, "include_self": True}
    for cuts in [False, True]:
        found = nj.knn_join(table, within={"depth": 1}, tune={"cuts": cuts}, **options)
        assert found.indices.tolist() == [[0, 2], [1, 2], [2, 1]]
    with pytest.raises(ValueError, match="include_self does not go with not_by"):
        nj.knn_join(table, not_by="depth", **options)


@pytest.mark.parametrize("hints", [{"cuts": True}, {"block-rows": 1}, {"share": True}], ids=hint_name)
def test_a_row_with_a_null_key_takes_nothing_from_a_count(hints):
    assert nj.range_count([0, 0, 0], eps=[0, 1, 9], by=["a", "a", None], tune={"cpu-workers": 2} | hints) == 2


def test_an_index_takes_one_distance():
    with pytest.raises(TypeError, match="eps must be one distance"):
        nj.Index([0, 1]).range_join(np.zeros((2, 1)), eps=np.ones(2))


@pytest.mark.parametrize("rows", [(0, 5), (5, 0), (0, 0)])
def test_empty_sides(rows):
    left, right = ({"x": np.zeros(own), "r": np.ones(own), "key": np.arange(own)} for own in rows)
    options = {"columns": "x", "not_by": "key", "within": {"r": 1}, "tune": {"cuts": True}}
    pairs = nj.range_join(left, right, eps="r", right_eps="r", how="full", **options)
    check_lines([pairs], lines(np.empty(rows), "full"))
    assert nj.knn_join(left, right, k=1, **options).indices.tolist() == [[0]] * rows[0]


@pytest.mark.parametrize("table", [dict, pa.table, pd.DataFrame])
def test_columns_of_conditions_are_no_coordinates(table):
    left = table({"x": [0.0, 1, 5], "error": [0.5, 1, 4], "key": [1, 2, 3], "depth": [7.0, 7, 9]})
    right = table({"x": [2.0, 4.5], "2mass_error": [1, 0], "other": [1, 3], "z": [8, 10]})
    assert listed(nj.range_join(left, eps="error", not_by="key", within={"depth": 2})) == [(1, 0), (2, 1)]
    names = {"not_by": "key", "right_not_by": "other", "within": {"depth": 1}, "right_within": "z"}
    pairs = nj.range_join(left, right, eps="error", right_eps="2mass_error", select=["key", "other"], **names)
    assert pa.table(pairs).to_pydict() == {"key": [2, 3], "other": [1, 1], "distance": [1, 3]}


def test_keys_and_radii_in_any_form():
    for radii in [np.array([0, 1, 4], "u1"), pd.Series([0, 1, 4]), pa.chunked_array([[0.0], [1.0, 4.0]])]:
        assert listed(nj.range_join([0, 1, 5], eps=radii)) == [(1, 0), (2, 1)]
    assert listed(nj.range_join([0, 0, 0, 0], eps=0, not_by=["a", None, "a", "b"])) == [(0, 3), (2, 3)]
    keys = {"not_by": ([1, 1], ["a", "b"]), "right_not_by": ([1.0, 2.0], ["a", "b"])}
    assert listed(nj.range_join([0, 0], [0, 0], eps=0, **keys)) == [(0, 1), (1, 0), (1, 1)]


def test_radii_with_units():
    units, tables = pytest.importorskip("astropy.units"), pytest.importorskip("astropy.table")
    stars = tables.QTable({"ra": [10, 10, 10] * units.deg, "dec": [0, 1 / 3600, 5 / 3600] * units.deg})
    stars["error"] = [500, 1100, 4100] * units.mas
    for eps in ["error", stars["error"], stars["error"].to(units.arcsec)]:
        pairs = nj.range_join(stars, eps=eps, metric="haversine", unit="arcsec")
        assert listed(pairs) == [(1, 0), (2, 1)]
        assert pairs.distance == pytest.approx([1, 4])
    pairs = nj.range_join(stars, eps="error", right_eps="0.6arcsec", metric="haversine")
    assert listed(pairs) == [(0, 1), (1, 0), (2, 1)]


def test_widths_in_any_form():
    table = {"x": [0, 0, 0], "time": np.array([0, 600_000, 1_200_001], "M8[ms]")}
    spans = [datetime.timedelta(minutes=10), np.timedelta64(10, "m"), pd.Timedelta("10min")]
    for width in ["10min", "600s", "600.0005s", *spans]:
        assert listed(nj.range_join(table, eps=0, within={"time": width})) == [(0, 1)]
    ends = {"x": [0, 0, 0], "id": np.array([-(2**63), 0, 2**63 - 1])}
    assert listed(nj.range_join(ends, eps=0, within={"id": 2**62})) == []
    assert nj.range_count(ends, eps=0, within={"id": np.inf}) == 3


def test_a_few_huge_radii_do_not_slow_the_rest():
    points = np.random.default_rng(1).random((40_000, 2))
    radii = np.where(np.arange(len(points)) % 10_000 == 77, 2.0, 0.004)
    expected = cKDTree(points).query_ball_point(points, radii, return_length=True).sum() - len(points)
    for name in ["eps", "right_eps"]:
        count = nj.range_count(points, device="cpu", **{name: radii})
        assert count == expected
        assert count.stats["counters"]["evaluated"] < 1000 * len(points)


def test_a_narrow_window_spares_the_pairs_of_a_wide_radius():
    rng, rows = np.random.default_rng(2), 40_000
    table = {"x": rng.random(rows), "y": rng.random(rows), "step": rng.permutation(rows)}
    options = {"columns": ["x", "y"], "within": {"step": 3}, "device": "cpu"}
    count, found = nj.range_count(table, eps=2, **options), nj.knn_join(table, k=1, **options)
    assert count == 3 * rows - 6
    assert np.abs(table["step"][found.indices[:, 0]] - table["step"]).max() == 3
    assert max(own.stats["counters"]["evaluated"] for own in (count, found)) < 1000 * rows


def test_the_nearest_of_another_label_is_found_without_passing_over_its_own():
    rng, labels = np.random.default_rng(3), np.arange(45_000) % 3
    points = rng.random((len(labels), 2)) + 3 * labels[:, None]
    found = nj.knn_join(points, k=1, not_by=labels)
    for label in range(3):
        others, rows = np.flatnonzero(labels != label), np.flatnonzero(labels == label)[::50]
        assert_array_equal(found.indices[rows, 0], others[cKDTree(points[others]).query(points[rows])[1]])
    assert found.stats["counters"]["evaluated"] < 2000 * len(points)


TABLE = {
    "x": [0.0, 1.0, 2.0],
    "bad": [1.0, 1.0, -2.0],
    "gap": [1.0, None, 1.0],
    "name": ["a", "b", "c"],
    "time": np.array([0, 1, 2], "M8[s]"),
}


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"eps": [1, -1, 1]}, ValueError, "left input, row 1: its radius is -1"),
        ({"eps": [1, 1, np.nan]}, ValueError, "left input, row 2: its radius is (NaN|missing)"),
        (
            {"right": TABLE, "right_eps": [None, 1, 1]},
            ValueError,
            "right input, row 0: its radius is missing",
        ),
        ({"eps": "bad"}, ValueError, r'row 2.*"bad".*radius is -2'),
        ({"right_eps": "gap"}, ValueError, r'row 1.*"gap".*radius is missing'),
        ({"eps": "time"}, TypeError, '"time".*holds times'),
        ({"eps": "10parsecs"}, ValueError, "unit"),
        ({"eps": "radius"}, ValueError, "radius"),
        ({"eps": [1, 1]}, ValueError, "3 points and 2 radii"),
        ({"right_eps": -1}, ValueError, "right radius is -1"),
        ({"eps": [1, 1, 1], "metric": "dot"}, ValueError, "dot"),
        ({"eps": [1, 1, 1], "metric": "cosine", "min_similarity": 0.5}, TypeError, "min_similarity"),
        ({"not_by": [1, 2]}, ValueError, "2 left keys for 3 rows"),
        ({"not_by": "label"}, ValueError, "label"),
        ({"right_not_by": "name"}, ValueError, "self-join"),
        ({"right": TABLE, "not_by": [1, 2, 3]}, ValueError, "right_not_by"),
        ({"right": TABLE, "right_not_by": "name"}, TypeError, "not_by"),
        ({"within": {"time": 5}}, ValueError, '"time".*unit'),
        ({"within": {"bad": "5s"}}, ValueError, '"bad".*unit'),
        ({"within": {"bad": "5km"}}, ValueError, r"within\['bad'\].*5km"),
        ({"within": {"bad": -1}}, ValueError, r"within\['bad'\].*-1"),
        ({"within": {"bad": None}}, TypeError, r"within\['bad'\]"),
        ({"within": {"name": 1}}, ValueError, '"name"'),
        ({"within": "time"}, TypeError, "within must map"),
        ({"right": TABLE, "within": {"bad": 1}, "right_within": "time"}, TypeError, '"bad".*"time"'),
        ({"right": TABLE, "within": {"bad": 1}, "right_within": ["x", "gap"]}, ValueError, "right_within"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        nj.range_count(TABLE, **{"eps": 1, "columns": "x", **arguments})
