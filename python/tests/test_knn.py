"""The kNN join against a stable sort of `cdist`, bit for bit, and the cases that break other tools."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from checks import check_neighbors, nearest, random_points, reference
from numpy.testing import assert_array_equal
from processes import posix_only, run_script

import nearjoin as nj

INF = np.inf


def check_join(left, right, k, options, metric="euclidean", **wanted):
    distances = reference(left, left if right is None else right, metric)
    expected = nearest(distances, k, own=np.arange(len(left)) if right is None else None, **wanted)
    neighbors = nj.knn_join(left, right, k=k, metric=metric, **wanted, **options)
    check_neighbors(neighbors, expected)
    assert neighbors.stats["pairs"] == np.isfinite(expected[1]).sum()
    assert neighbors.stats["device"] == options["device"]
    return neighbors


def lattice(rows, seed):
    """Rows with many ties and duplicates."""
    return np.random.default_rng(seed).integers(0, 6, (rows, 3)).astype("f4")


@pytest.fixture(params=[0, 2000], ids=["alone", "buried"])
def bury(request):
    """Appends far-away rows, so that a small case reaches the fast kernels."""
    return lambda rows: np.vstack(
        [rows, 1000 + 50 * random_points(request.param, len(rows[0]), "f8", seed=0)]
    )


@pytest.mark.parametrize("columns", [3, 65])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_metrics_with_both_kernels(metric, columns, plan):
    left = random_points(300, columns, "f4", seed=columns)
    check_join(left, None, 7, plan, metric)
    check_join(left, random_points(170, columns, "f4", seed=0), 7, plan, metric)


@pytest.mark.parametrize("metric", ["manhattan", "chebyshev"])
def test_metrics_with_the_direct_kernel(metric, backend):
    check_join(lattice(300, seed=1), None, 7, backend, metric)
    check_join(random_points(90, 3, "f4", seed=1), random_points(300, 3, "f4", seed=2), 7, backend, metric)


@pytest.mark.parametrize(("left", "right"), [("f4", "f8"), ("f8", "f2"), ("i1", "f4"), ("u1", "i8")])
def test_sides_of_any_dtype_and_layout(left, right):
    left, right = random_points(90, 3, left, seed=1), random_points(300, 3, right, seed=2)
    check_join(np.asfortranarray(left), right[::2], 5, {"device": "cpu"})


@pytest.mark.parametrize("include_self", [False, True])
@pytest.mark.parametrize(("k", "max_distance"), [(1, INF), (20, INF), (20, 1), (3, 0), (405, INF)])
def test_ties_and_limits(k, max_distance, include_self, plan):
    check_join(lattice(400, seed=2), None, k, plan, max_distance=max_distance, include_self=include_self)


def test_self_and_duplicates(bury, plan):
    points = bury([[2, 2], [2, 2], [2, 2], [9, 9]])
    assert nj.knn_join(points, k=2, **plan).indices[:4].tolist() == [[1, 2], [0, 2], [0, 1], [0, 1]]
    with_self = nj.knn_join(points, k=2, include_self=True, **plan)
    assert with_self.indices[:4].tolist() == [[0, 1], [1, 0], [2, 0], [3, 0]]


def test_a_tie_goes_to_the_lower_row(bury, plan):
    right = bury([[1, 0], [0, 1], [-1, 0], [0, -1]])
    assert nj.knn_join([[0, 0]], right, k=2, **plan).indices.tolist() == [[0, 1]]


def test_a_reported_distance_finds_its_pair(bury, plan):
    points = bury([[0, 0, 0], [1, 1, 1]])
    distance = nj.knn_join(points, k=1, **plan).distances[0, 0]
    pairs = nj.range_join(points, eps=distance, **plan)
    assert (pairs.left[0], pairs.right[0], pairs.distance[0]) == (0, 1, distance)
    assert nj.knn_join(points, k=1, max_distance=distance, **plan).indices[0, 0] == 1
    assert nj.knn_join(points, k=1, max_distance=np.nextafter(distance, 0), **plan).indices[0, 0] == len(
        points
    )


@pytest.mark.parametrize("k", [101, 2049, 5000])
def test_a_large_k_is_not_cut(k, plan):
    neighbors = nj.knn_join([0], np.arange(1, 6001), k=k, **plan)
    assert_array_equal(neighbors.indices, [np.arange(k)])
    assert_array_equal(neighbors.distances, [np.arange(1, k + 1)])


def test_k_past_the_number_of_rows(plan):
    neighbors = nj.knn_join([1], [0, 3], k=3, **plan)
    assert (neighbors.indices.tolist(), neighbors.distances.tolist()) == ([[0, 1, 2]], [[1, 2, INF]])


def test_a_million_equal_rows(backend):
    neighbors = nj.knn_join(np.full((1_000_000, 2), 3.0), k=1, **backend)
    assert neighbors.indices[0, 0] == 1
    assert not neighbors.indices[1:].any()
    assert not neighbors.distances.any()


@pytest.mark.parametrize(("left", "right"), [([], None), ([], [1]), ([1], []), ([], []), ([1], None)])
def test_no_neighbours_at_all(left, right, backend):
    shape, absent = (len(left), 2), len(left if right is None else right)
    neighbors = nj.knn_join(left, right, k=2, **backend)
    check_neighbors(neighbors, (np.full(shape, absent, dtype="i4"), np.full(shape, INF)))
    assert neighbors.stats["pairs"] == 0


def test_a_bad_row_is_named_or_skipped(backend):
    points = [[0, 0], [np.nan, 0], [0.5, 0], [INF, 0]]
    with pytest.raises(ValueError, match=r"left input, row 1, column 0: .*skip_invalid"):
        nj.knn_join(points, k=1, **backend)
    with pytest.warns(UserWarning, match="skipped 2 rows of the left input") as caught:
        neighbors = nj.knn_join(points, k=3, include_self=True, skip_invalid=True, **backend)
    assert [warning.filename for warning in caught] == [__file__]
    assert neighbors.indices.tolist() == [[0, 2, 4], [4, 4, 4], [2, 0, 4], [4, 4, 4]]
    assert neighbors.distances.tolist() == [[0, 0.5, INF], [INF] * 3, [0, 0.5, INF], [INF] * 3]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"k": 0}, ValueError, "1 or more, not 0"),
        ({"k": -1}, ValueError, "1 or more, not -1"),
        ({"k": 2.0}, TypeError, "k must be an integer"),
        ({"k": np.float32(2)}, TypeError, "k must be an integer"),
        ({"k": np.array([1, 2])}, TypeError, "k must be an integer"),
        ({"k": True}, TypeError, "k must be an integer"),
        ({"k": np.True_}, TypeError, "k must be an integer"),
        ({"k": None}, TypeError, "k must be an integer"),
        ({"k": 10**14}, MemoryError, "does not fit"),
        ({"k": 2**63 - 1}, MemoryError, "does not fit"),
        ({"k": 10**30}, ValueError, "more columns"),
        ({"max_distance": -1}, ValueError, "max_distance"),
        ({"max_distance": np.nan}, ValueError, "max_distance"),
        ({"max_distance": 1e-200}, ValueError, "max_distance.*1e-150"),
        ({"max_distance": "1"}, TypeError, "max_distance"),
        ({"right": [0], "include_self": True}, ValueError, "include_self"),
        ({"right": [[0, 0, 0]]}, ValueError, "1 column.* 3"),
        ({"eps": 1}, TypeError, "'eps'"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        nj.knn_join([0, 1], **{"k": 1, **arguments})


def test_k_may_be_a_numpy_integer():
    assert nj.knn_join([0, 1, 3], k=np.uint8(200)).indices.shape == (3, 200)


def test_the_result_is_plain_data():
    neighbors = nj.knn_join(random_points(500, 2, "f8", seed=0), k=50)
    for array in (neighbors.indices, neighbors.distances):
        assert array.flags.c_contiguous
        assert array.flags.writeable
        # The memory is still the engine's.
        assert not array.flags.owndata
        assert not array.base.flags.owndata
    assert json.loads(json.dumps(neighbors.stats)) == neighbors.stats
    check_neighbors(pickle.loads(pickle.dumps(neighbors)), (neighbors.indices, neighbors.distances))
    assert repr(neighbors).startswith("Neighbors(500 x 50, indices=[[")
    assert len(repr(neighbors).splitlines()) == 1
    assert len(repr(neighbors)) < 350


def test_explaining_prints_the_plan_and_then_joins(capsys):
    neighbors = check_join(lattice(400, seed=3), None, 5, {"device": "cpu", "explain": True})
    stdout, stderr = capsys.readouterr()
    assert stdout == ""
    assert neighbors.stats["plan"]["index"] in stderr
    assert neighbors.stats["plan"]["kernel"] in stderr


def test_calls_from_several_threads(device):
    points = random_points(5000, 3, "f4", seed=4)

    def join(k):
        return nj.knn_join(points, k=k, device=device).indices.tobytes()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(join, range(1, 9))) == list(map(join, range(1, 9)))


@posix_only
def test_ctrl_c_stops_a_long_join_within_a_second(device):
    rows = 4_000_000 if device == "gpu" else 500_000
    run_script(f"""
        options = dict(k=2, device={device!r}, tune=dict(index="scan", kernel="direct"))
        wide = np.random.default_rng(1).random(({rows}, 24), dtype="f4")
        expected = nj.knn_join(wide[:5000], **options).indices
        interrupt(lambda: nj.knn_join(wide, **options), 0.7)
        assert np.array_equal(nj.knn_join(wide[:5000], **options).indices, expected)
    """)
