"""Great circles and periodic boxes."""

import csv
import gzip

import numpy as np
import pytest
from checks import check_against, check_neighbors, in_a_box, nearest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import cKDTree

import nearjoin as nj

RADIUS = 6371.0088
PER_RADIAN = {"km": RADIUS, "m": RADIUS * 1000, "mi": RADIUS / 1.609344, "nmi": RADIUS / 1.852, "rad": 1}
PER_RADIAN |= {
    name: np.degrees(n) for name, n in [("deg", 1), ("arcmin", 60), ("arcsec", 3600), ("mas", 3.6e6)]
}


def angles(left, right):
    (a, x), (b, y) = np.radians(left).T[:, :, None], np.radians(right).T
    share = np.sin((a - b) / 2) ** 2 + np.cos(a) * np.cos(b) * np.sin((x - y) / 2) ** 2
    return 2 * np.arcsin(np.sqrt(np.minimum(share, 1)))


def places(rows, seed):
    """Crowds at the poles and on both seams of longitude, among rows that lie anywhere."""
    rng = np.random.default_rng(seed)
    centres = np.array([[90, 0], [-90, 0], [10, 180], [10, -180], [-30, 0], [-30, 360]])
    points = centres[rng.integers(6, size=rows)] + rng.normal(size=(rows, 2)) * [1, 2]
    points[::3] = rng.uniform([-90, -360], [90, 360], (len(points[::3]), 2))
    points[:, 0] = points[:, 0].clip(-90, 90)
    return points


def test_longitudes_wrap(backend):
    pairs = nj.range_join([[0, 359.9999], [0, 0.0001]], eps="1arcsec", metric="haversine", **backend)
    assert pairs.distance.tolist() == [pytest.approx(0.72)]


def test_latitude_comes_first(backend):
    points, options = np.array([[60, 100], [60, 101]]), {"eps": "60km", "metric": "haversine", **backend}
    assert nj.range_join(points, **options).distance.tolist() == [pytest.approx(55.597, abs=1e-3)]
    with pytest.raises(ValueError, match=r"latitude.*100|100.*latitude"):
        nj.range_join(points[:, ::-1], skip_invalid=True, **options)


def test_box_walls(backend):
    pairs = nj.range_join([0.5, 7.5, 8, -1e-20], eps=0.75, box=8, **backend)
    assert_array_equal([pairs.left, pairs.right], [[0, 0, 1, 1, 2], [2, 3, 2, 3, 3]])
    assert nj.range_join([1, 4], eps=10, box=6, **backend).distance.tolist() == [3]


@pytest.mark.parametrize("two_sets", [False, True])
def test_haversine_follows_the_formula(plan, two_sets):
    left, right = places(300, 1), places(200, 2) if two_sets else None
    other = right if two_sets else left
    options = {"metric": "haversine", **plan}
    # The plainest plan gives every distance. The others must then agree with it bit for bit.
    everything = nj.range_join(
        left, other, eps=np.inf, metric="haversine", device="cpu", tune={"index": "scan"}
    )
    distances = everything.distance.reshape(len(left), -1)
    expected = angles(left, other) * RADIUS
    assert_allclose(distances, expected, rtol=1e-7, atol=1e-9)
    assert_allclose(distances[expected < 15_000], expected[expected < 15_000], rtol=1e-13, atol=1e-10)
    check_against(distances, left, right, options, every_form=True)
    own = None if two_sets else np.arange(len(left))
    check_neighbors(nj.knn_join(left, right, k=7, **options), nearest(distances, 7, own=own))


@pytest.mark.parametrize("unit", PER_RADIAN)
def test_units(unit):
    left, right = places(40, 3), places(50, 4)
    expected, eps = angles(left, right) * PER_RADIAN[unit], float(0.1 * PER_RADIAN[unit])
    index = nj.Index(right, metric="haversine", unit=unit)
    for pairs in [
        nj.range_join(left, right, metric="haversine", eps=f"{eps}{unit}"),
        nj.range_join(left, right, metric="haversine", eps=eps, unit=unit),
        nj.range_join(left, right, metric="haversine", eps="0.1rad", unit=unit),
        index.range_join(left, eps=f"{eps}{unit}"),
        index.range_join(left, eps="0.1rad"),
        *nj.range_batches(left, right, metric="haversine", eps=f"{eps}{unit}"),
    ]:
        assert_array_equal([pairs.left, pairs.right], np.nonzero(expected <= eps))
        assert_allclose(pairs.distance, expected[expected <= eps], atol=eps * 1e-12)
    for found in [
        nj.knn_join(left, right, metric="haversine", k=2, max_distance=f"{eps}{unit}"),
        index.knn_join(left, k=2, max_distance=eps),
    ]:
        assert_allclose(found.distances, nearest(expected, 2, max_distance=eps)[1], atol=eps * 1e-12)


def test_an_index_changes_no_unit_unasked():
    index = nj.Index([[0, 0]], metric="haversine")
    assert index.range_count([[0, 1]], eps="112km") == 1
    with pytest.raises(ValueError, match='unit="arcsec"'):
        index.range_count([[0, 1]], eps="2arcsec")


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
@pytest.mark.parametrize("sides", [8, (3, 0.7, 50), (2.5, np.inf), (1, 2, 3, 4, np.inf, 6)], ids=str)
def test_a_box_equals_brute_force(backend, metric, sides):
    rng = np.random.default_rng(5)
    points = rng.uniform(-9, 18, (330, np.size(sides) if np.ndim(sides) else 3))
    # A lattice gives ties, and rows on the walls.
    points[::2] = points[::2].round()
    left, right, options = points[:200], points[200:], {"metric": metric, "box": sides, **backend}
    own, both = in_a_box(left, left, sides, metric), in_a_box(left, right, sides, metric)
    check_against(own, left, None, options, every_form=True)
    check_against(both, left, right, options, every_form=False)
    check_neighbors(nj.knn_join(left, k=5, **options), nearest(own, 5, own=np.arange(200)))
    check_neighbors(nj.knn_join(left, right, k=140, **options), nearest(both, 140))


def test_a_box_agrees_with_scipy(backend):
    sides, rng = [1, 2, 0.5], np.random.default_rng(6)
    points, queries = rng.random((3000, 3)) * sides, rng.random((200, 3)) * sides
    tree = cKDTree(points, boxsize=sides)
    pairs = nj.range_join(points, eps=0.08, box=sides, **backend)
    assert set(zip(pairs.left, pairs.right, strict=True)) == tree.query_pairs(0.08)
    distances, indices = tree.query(queries, k=6)
    index = nj.Index(points, box=sides, device=backend["device"])
    for found in [nj.knn_join(queries, points, k=6, box=sides, **backend), index.knn_join(queries, k=6)]:
        assert_array_equal(found.indices, indices)
        assert_allclose(found.distances, distances, rtol=1e-12)
    expected = tree.query_ball_point(queries, 0.08, return_length=True)
    assert_array_equal(index.range_count(queries, eps=0.08, per_row=True), expected)


def test_airports_find_their_cities(data_folder, device):
    def read(name, *columns):
        with gzip.open(data_folder / name, "rt", encoding="utf-8", newline="") as file:
            return np.array([[float(row[column]) for column in columns] for row in csv.DictReader(file)])

    sides = (
        read("airports_world.csv.gz", "lat", "lon"),
        read("geonames_cities500.csv.gz", "latitude", "longitude"),
    )
    options = {"eps": "10km", "metric": "haversine", "device": device}
    assert len(nj.range_join(*sides, **options)) == 70_904
    assert len(nj.range_join(*sides, how="anti", **options)) == 9_298


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"eps": "1km"}, ValueError, "haversine"),
        ({"unit": "km"}, ValueError, "haversine"),
        ({"metric": "haversine", "eps": "1ly"}, ValueError, "arcsec"),
        ({"metric": "haversine", "eps": "-1km"}, ValueError, "eps"),
        ({"metric": "haversine", "unit": "ly"}, ValueError, "arcsec"),
        ({"metric": "haversine", "unit": 1}, TypeError, "unit"),
        ({"metric": "haversine", "box": 360}, ValueError, "box"),
        ({"metric": "cosine", "box": 1}, ValueError, "box"),
        ({"box": 0}, ValueError, "box"),
        ({"box": [1, np.nan]}, ValueError, "box"),
        ({"box": [1, 2, 3]}, ValueError, "box"),
        ({"box": []}, ValueError, "box"),
        ({"box": "8"}, TypeError, "box"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        nj.range_join([[1, 2], [3, 4]], **{"eps": 1, **arguments})
