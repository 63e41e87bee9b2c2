"""Matching, against a walk through all sorted pairs and against STILTS."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from checks import reference
from conditions import HINTS, HOWS, SPACES, between, case, check_lines, lines, matched, points
from groups import hint_name
from numpy.testing import assert_array_equal

import nearjoin as nj

RULES = ["nearest", "mutual", "one-to-one"]


def check_rules(own, limits, reach, **options):
    """Returns the rounds that one-to-one took."""
    for keep in RULES:
        pairs, expected = own.run(nj.match, keep=keep, **limits, **options), matched(own.within(reach), keep)
        check_lines([pairs], lines(expected))
        assert len(pairs) > 0
    return pairs.stats["counters"].get("rounds", 0)


def check_points(left, right, eps, **options):
    left, right = (np.reshape(side, (len(side), -1)) for side in (left, right))
    distances = reference(left, right, "euclidean")
    for keep in RULES:
        expected = matched(np.where(distances <= eps, distances, np.nan), keep)
        check_lines([nj.match(left, right, eps=eps, keep=keep, **options)], lines(expected))


@pytest.mark.parametrize("eps", [3, np.inf])
def test_the_three_rules(device, eps):
    found = [nj.match([0, 1], [0.9, 2.5], eps=eps, keep=keep, device=device) for keep in RULES]
    assert [(own.left.tolist(), own.right.tolist()) for own in found] == [
        ([0, 1], [0, 0]),
        ([1], [0]),
        ([0, 1], [1, 0]),
    ]


@pytest.mark.parametrize("space", SPACES)
def test_few_pairs_are_sorted_and_many_go_by_rounds(device, space):
    own = case(space, "", 1, two_sets=True, rows=(150, 110))
    eps = own.limit(0.01)
    assert check_rules(own, {"eps": eps}, eps, device=device, tune={"batch": 100_000}) == 0
    assert check_rules(own, {"eps": eps}, eps, device=device, tune={"batch": 20}) > 0
    assert check_rules(own, {"eps": np.inf}, np.inf, device=device) > 0


@pytest.mark.parametrize("step", [1e-9, 0.02])
def test_a_crowd_is_settled_from_its_nearest_pairs_on(device, step):
    left, right = np.round(np.random.default_rng(1).random((2, 2500, 2)) / step) * step
    distances, eps = reference(left, right, "euclidean"), 0.07
    found = nj.match(left, right, eps=eps, keep="one-to-one", device=device)
    check_lines([found], lines(matched(np.where(distances <= eps, distances, np.nan), "one-to-one")))


@pytest.mark.parametrize("seed", range(4))
def test_the_nearest_pairs_go_first_in_every_part_of_a_cut(seed):
    rng = np.random.default_rng(seed)
    left, right = rng.random((2, 600, 2))
    keys, other_keys = np.minimum(rng.geometric(0.4, (2, 600)), 9)
    radii = np.where(keys == 1, rng.choice([0.05, 0.3], 600), 0.2)
    distances = reference(left, right, "euclidean")
    distances[(distances > radii[:, None]) | (keys[:, None] == other_keys)] = np.nan
    own = {"not_by": keys, "right_not_by": other_keys, "tune": {"cuts": True}}
    found = nj.match(left, right, eps=radii, keep="one-to-one", **own)
    check_lines([found], lines(matched(distances, "one-to-one")))


@pytest.mark.parametrize("rows", [(200, 40), (40, 200)])
def test_groups_of_unlike_sizes(device, rows):
    own = case("euclidean", "by", 2, two_sets=True, rows=rows)
    for eps in [own.limit(), np.inf]:
        for tune in [{}, {"batch": 40}]:
            check_rules(own, {"eps": eps}, eps, device=device, tune=tune)


@pytest.mark.parametrize("hints", HINTS, ids=hint_name)
def test_conditions_under_any_hints(way, hints):
    own = case("euclidean", "by label depth", 3, two_sets=True)
    check_rules(own, *own.radii(1), **way(hints))
    check_rules(own, {"eps": np.inf}, np.inf, **way(hints))


@pytest.mark.parametrize("sides", [["eps"], ["right_eps"], ["eps", "right_eps"]], ids="+".join)
def test_finite_radii(sides):
    own = case("manhattan", "time", 4, two_sets=True)
    limits = {name: np.minimum(radii, 9) for name, radii in own.radii(2, sides)[0].items()}
    reach = np.reshape(limits.get("eps", 0), (-1, 1)) + limits.get("right_eps", 0)
    assert check_rules(own, limits, reach, tune={"batch": 100_000}) == 0
    assert check_rules(own, limits, reach, tune={"batch": 20, "cuts": True}) > 0


@pytest.mark.parametrize(
    "tune", [{}, {"batch": 16}, {"index": "tree"}, {"index": "tree", "batch": 16}], ids=hint_name
)
def test_shapes_that_make_long_chains(device, tune):
    options = {"device": device, "tune": tune}
    gaps = np.cumsum(1.05 ** np.arange(120))
    square = np.indices((9, 9)).reshape(2, -1).T
    masses = np.repeat([0, 1, 5], [60, 30, 10])
    check_points(gaps[::2], gaps[1::2], np.inf, **options)
    check_points(gaps[::-2], gaps[-2::-2], 100, **options)
    check_points(square, square[::-1] + 0.5, 4, **options)
    check_points(masses, masses[::-1][:80], 4, **options)
    check_points(np.arange(70), 1000 + np.arange(90), np.inf, **options)


@pytest.mark.parametrize("space", ["euclidean", "manhattan", "cosine", "haversine", "box", "clumps"])
@pytest.mark.parametrize("groups", [1, 3])
def test_sides_that_lie_apart_are_settled_singly(space, groups):
    left, right = points(space, 900, 1), points(space, 700, 2)
    right = right[np.arange(700) % 90] / 16 + 1
    keys = {"by": np.arange(900) % groups, "right_by": np.arange(700) % (groups + 1) % 3 % groups}
    distances = np.where(keys["by"][:, None] == keys["right_by"], between(left, right, space), np.nan)
    for eps in np.inf, np.nanquantile(distances, 0.6, method="lower"):
        own = {"eps": eps, "threads": 1, "tune": {"batch": 4000}, **keys, **SPACES[space]}
        found = nj.match(left, right, keep="one-to-one", **own)
        check_lines([found], lines(matched(np.where(distances <= eps, distances, np.nan), "one-to-one")))
        assert found.stats["counters"]["settled-singly"] > 100


def test_far_sides_and_masses_take_no_long_lists():
    rows = np.arange(30_000)
    for left, right, partners in (rows, 1e6 + rows, rows[::-1]), (0 * rows, 0 * rows + 1, rows):
        found = nj.match(left, right, eps=np.inf, keep="one-to-one", threads=2, device="cpu")
        assert_array_equal([found.left, found.right], [rows, partners])
        assert found.stats["counters"]["rounds"] <= 2


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "haversine"])
def test_a_search_passes_over_the_later_rows_of_a_mass(metric):
    left, right = np.tile([48.85, 2.35], (20_000, 1)), np.tile([40.7, -74.0], (20_000, 1))
    found = nj.match(left, right, eps=np.inf, keep="one-to-one", metric=metric, threads=2, device="cpu")
    assert_array_equal(found.right, np.arange(20_000))
    assert found.stats["counters"]["evaluated"] < 500 * 20_000


def test_a_mass_of_equal_rows_needs_no_list_of_its_pairs(device):
    rows = np.arange(3000)
    pairs = nj.match(np.zeros(3000), np.zeros(3500), eps=1, keep="one-to-one", memory="8M", device=device)
    assert_array_equal([pairs.left, pairs.right], [rows, rows])


@pytest.mark.parametrize("rows", [(0, 3), (3, 0), (0, 0), (1, 1)])
@pytest.mark.parametrize("eps", [0, np.inf])
def test_few_rows(device, rows, eps):
    for keep in RULES:
        pairs = nj.match(*(np.zeros((own, 2)) for own in rows), eps=eps, keep=keep, how="full", device=device)
        check_lines([pairs], lines(np.zeros(rows), "full"))


@pytest.mark.parametrize("keep", RULES)
def test_each_kind_keeps_its_rows(device, keep):
    own = case("euclidean", "by", 5, two_sets=True)
    expected = matched(own.within(2), keep)
    for how in HOWS:
        check_lines([own.run(nj.match, eps=2, keep=keep, how=how, device=device)], lines(expected, how))


def test_shards_of_the_nearest():
    own = case("euclidean", "label", 6, two_sets=True)
    limits, reach = own.radii(1)
    expected = lines(matched(own.within(reach), "nearest"), "left")
    for index in range(2):
        pairs = own.run(nj.match, how="left", shard=(index, 2), **limits)
        check_lines([pairs], [column[index::2] for column in expected])


@pytest.mark.parametrize("table", [pa.table, pd.DataFrame])
def test_select_gives_the_joined_table(table):
    left, right = table({"x": [0, 1, 9], "name": list("abc")}), table({"x": [0.75, 20], "name": list("de")})
    select = ["name", "name_right", "distance"]
    pairs = nj.match(left, right, eps=3, columns="x", keep="one-to-one", how="full", select=select)
    assert pa.table(pairs).to_pydict() == {
        "name": ["a", "b", "c", None],
        "name_right": [None, "d", None, "e"],
        "distance": [None, 0.25, None, None],
    }


@pytest.mark.parametrize("eps", [2, np.inf])
def test_skipped_rows_match_nothing(device, eps):
    left, right = np.random.default_rng(7).integers(0, 30, (2, 60, 2)).astype(float)
    left[::10, 1] = right[3::20, 0] = np.nan
    with pytest.raises(ValueError, match="left input, row 0, column 1"):
        nj.match(left, right, eps=eps, keep="mutual", device=device)
    with pytest.warns(UserWarning, match="skipped (6 rows of the left|3 rows of the right)") as caught:
        check_points(left, right, eps, skip_invalid=True, device=device)
    assert [each.filename for each in caught] == [__file__] * 6


@pytest.mark.skipif(not shutil.which("stilts"), reason="STILTS is not installed")
def test_airports_and_cities_against_stilts(data_folder, tmp_path):
    """Its best match is each right row's nearest, and then the best of those for each left row.

    That lies between mutual and one-to-one: a right row that loses its nearest gets no second choice.
    """
    airports = pd.read_csv(data_folder / "airports_world.csv.gz", usecols=["lat", "lon"])
    cities = pd.read_csv(data_folder / "geonames_cities500.csv.gz", usecols=["latitude", "longitude"])
    sides = [own.set_axis(["lat", "lon"], axis=1) for own in (airports, cities)]
    # STILTS breaks ties in its own way, so no two rows are at one place.
    sides = [own.query("47 < lat < 55 and 6 < lon < 15").drop_duplicates(ignore_index=True) for own in sides]
    command = ["stilts", "tmatch2", "matcher=sky", "params=600", "find=best", "progress=none", "ofmt=csv"]
    for at, side in enumerate(sides, 1):
        side.to_csv(tmp_path / f"{at}.csv", index_label=f"row{at}")
        command += [f"in{at}={at}.csv", f"ifmt{at}=csv", f"values{at}=lon lat"]
    subprocess.run([*command, "out=best.csv"], cwd=tmp_path, check=True, timeout=120)
    best = pd.read_csv(tmp_path / "best.csv").sort_values("row1")

    options = {"eps": "600arcsec", "metric": "haversine"}
    nearest = nj.match(*sides[::-1], **options).to_pandas()
    nearest = nearest.sort_values("distance").drop_duplicates("right").sort_values("right")
    assert_array_equal([nearest.right, nearest.left], [best.row1, best.row2])
    assert nearest.distance.to_numpy() == pytest.approx(best.Separation.to_numpy(), abs=1e-6)

    theirs = set(zip(best.row1, best.row2, strict=True))
    found = [nj.match(*sides, keep=keep, **options) for keep in ["mutual", "one-to-one"]]
    mutual, single = (set(zip(own.left, own.right, strict=True)) for own in found)
    assert len(mutual) > 400
    assert mutual <= theirs & single
    assert len(single) >= len(theirs)
    # One-to-one leaves out a pair of theirs only for a nearer one with the same left row.
    distances = dict(zip(found[1].left, found[1].distance, strict=True))
    assert all(distances[row] <= own for row, own in zip(nearest.right, nearest.distance, strict=True))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"right": None}, TypeError, "two sets"),
        ({"keep": "best"}, ValueError, "nearest, mutual or one-to-one"),
        ({"keep": True}, TypeError, "keep"),
        ({"eps": None}, TypeError, "eps is missing"),
        ({"eps": -1}, ValueError, "eps"),
        ({"eps": [1, -1], "keep": "mutual"}, ValueError, "left input, row 1"),
        ({"keep": "one-to-one", "shard": (0, 2)}, ValueError, "shard"),
        ({"how": "full", "shard": (0, 2)}, ValueError, "shard"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        nj.match([0, 1], **{"right": [1], "eps": 1, **arguments})
