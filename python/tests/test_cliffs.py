"""Limits on the work that untidy inputs take."""

import numpy as np
import pytest
from checks import check_neighbors, nearest, reference
from processes import run_script
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

import nearjoin as nj
from bench.checking.shapes import OPERATIONS, Problem
from bench.workloads.mixtures import Mixture
from bench.workloads.shapes import SHAPES, halos


@pytest.mark.parametrize(("width", "k"), [(2, 1), (3, 16), (4, 5)])
def test_the_nearest_rows_in_a_small_region_are_not_found_by_a_scan(width, k):
    left, right = np.random.default_rng(width).random((2, 60_000, width))
    right = 0.4 + right / 20
    found = nj.knn_join(left, right, k=k, device="cpu")
    assert found.stats["counters"]["evaluated"] < len(left) * len(right) / 20
    expected = KDTree(right).query(left[:500], k=range(1, k + 1))[1]
    np.testing.assert_array_equal(found.indices[:500], expected)


# Each shape's share of its benchmark's rows, and the most pairs that a row may evaluate and re-check, on the
# CPU and on a GPU. A cliff would take many times as many. A GPU is done with so few rows in milliseconds, and
# so puts up with more re-checks than another plan would need.
LIMITS = {
    "globe": (0.5, {"cpu": (2000, 20), "gpu": (10_000, 200)}),
    "sites": (0.3, {"cpu": (1000, 20), "gpu": (3000, 500)}),
    "specks": (1, {"cpu": (1000, 20), "gpu": (6000, 5000)}),
    "sentinel": (0.5, {"cpu": (1000, 20), "gpu": (3000, 1000)}),
    "long_rows": (0.3, {"cpu": (12_000, 100), "gpu": (30_000, 200)}),
    "clump": (0.4, {"cpu": (10_000, 100), "gpu": (30_000, 1500)}),
}
# Many cores put up with more pairs too, sooner than wait for the serial steps of a tree.
THREADS = {"cpu": 2, "gpu": None}


@pytest.fixture(scope="module", params=SHAPES)
def shape(request):
    (scale, limits), own = LIMITS[request.param], SHAPES[request.param]
    return Problem(own.untidy(scale), own.k, own.metric), limits


@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_shape_takes_few_pairs(shape, operation, device):
    problem, limits = shape
    call, is_right = getattr(problem, operation)
    found = call(device=device, threads=THREADS[device])
    assert is_right(found)
    for name, most in zip(("evaluated", "rechecked"), limits[device], strict=True):
        assert found.stats["counters"][name] <= most * len(problem.sides.left), found.stats


def test_dbscan_passes_over_dense_regions(device):
    points, eps = halos(400_000), 0.2 / 74
    found = nj.dbscan(points, eps=eps, min_samples=5, device=device)
    np.testing.assert_array_equal(found.core, KDTree(points).query(points, k=[5])[0][:, 0] <= eps)
    # A GPU starts on all of a small halo at once, before much of it is connected.
    most = 600 * len(points) if device == "cpu" else 2 * nj.range_count(points, eps=eps, device=device)
    assert found.stats["counters"]["evaluated"] < most
    in_parts = nj.dbscan(points, eps=eps, min_samples=5, device="cpu", tune={"block-rows": 200_000})
    np.testing.assert_array_equal(found.labels, in_parts.labels)


def test_dbscan_of_many_halos_has_compact_cells(device):
    rows, eps = (10**7, 0.2 / 215) if device == "gpu" else (2 * 10**6, 0.2 / 126)
    found = nj.dbscan(halos(rows), eps=eps, min_samples=5, device=device)
    assert found.stats["counters"]["evaluated"] < 200 * rows


@pytest.mark.parametrize("size", [2, 50, 256, 300, 5000])
def test_groups_are_one_join(size, device):
    points = np.random.default_rng(size).random((60_000, 3))
    by = np.arange(len(points)) // size
    found = nj.knn_join(points, k=1, by=by, device=device, threads=THREADS[device])
    assert found.stats["device"] == device
    assert [worker["units"] for worker in found.stats["workers"].values()] == [1]
    assert found.stats["counters"]["evaluated"] < 2000 * len(points)
    own = points[size : 2 * size]
    np.testing.assert_array_equal(found.indices[size : 2 * size], size + KDTree(own).query(own, k=[2])[1])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_wide_rows_between_tight_clumps_are_not_left_to_a_tree(dtype):
    rng = np.random.default_rng(6)
    points = rng.random((16_000, 128))
    points[5000:] = points[rng.integers(20, size=11_000)] + 1e-6 * points[5000:]
    assert nj.knn_join(points.astype(dtype), k=8, device="cpu").stats["plan"]["kernel"] == "matrix"


def test_a_tiny_usual_radius_does_not_blur_the_long_ones():
    rng = np.random.default_rng(7)
    points = rng.random((8000, 256))
    points[2000:] = points[rng.integers(30, size=6000)] + 1e-6 * points[2000:]
    stats = nj.knn_join(points, k=4, device="cpu", tune={"index": "scan", "kernel": "matrix"}).stats
    assert stats["counters"]["rechecked"] < 500 * len(points)


@pytest.mark.parametrize("kind", ["tiny", "one-hot"])
def test_values_that_resemble_bytes_are_told_apart(kind, device):
    values = np.random.default_rng(8).random((3000, 64))
    points, eps = (values * 1e-17, 2e-17) if kind == "tiny" else ((values < 0.1).astype("u1"), 1)
    tune = {"kernel": "matrix", "index": "scan", "bits": 8, "filter-dims": 64, "simd": "portable"}
    found = nj.range_count(points, eps=eps, device=device, tune=tune)
    assert found == (pdist(points.astype("f8")) <= eps).sum()
    assert found.stats["counters"]["rechecked"] < 5 * len(points)


def test_copies_do_not_shorten_the_filter_of_the_other_rows(device):
    rng = np.random.default_rng(1)
    points = rng.random((24_000, 128), dtype=np.float32)
    points[::3], points[1::3] = (points[rng.integers(300, size=8000) * 3 + 2] for _ in range(2))
    found = nj.knn_join(points, k=1, device=device)
    assert found.stats["counters"]["rechecked"] < 200 * len(points), found.stats
    for row in range(0, len(points), 1001):
        distances = np.linalg.norm(points.astype(float) - points[row], axis=1)
        distances[row] = np.inf
        assert found.indices[row, 0] == distances.argmin()


@pytest.mark.parametrize("side", [1e-1, 1e-2, 1e-3])
def test_far_rows_do_not_measure_all_of_a_tight_side(side, device):
    left, right = np.random.default_rng(2).random((2, 8000, 128))
    right *= side
    found = nj.knn_join(left, right, k=3, device=device)
    assert found.stats["counters"]["rechecked"] < 400 * len(left), found.stats
    for row in range(0, len(left), 501):
        assert list(found.indices[row]) == list(np.linalg.norm(right - left[row], axis=1).argsort()[:3])


def test_a_scan_is_not_slowed_by_sorted_rows(device):
    rng = np.random.default_rng(3)
    points = rng.random((20_000, 8), dtype=np.float32)
    points[::5] *= 60
    options = {"k": 8, "device": device, "tune": {"index": "scan", "kernel": "matrix"}}
    mixed, ordered = (nj.knn_join(own, **options) for own in (points, points[points[:, 0].argsort()]))
    np.testing.assert_array_equal(mixed.distances[points[:, 0].argsort()], ordered.distances)
    assert ordered.stats["counters"]["rechecked"] < 1.5 * mixed.stats["counters"]["rechecked"]


def test_a_missing_gpu_does_not_change_the_plan():
    if nj.devices().has_gpu:
        pytest.skip("there is a GPU")
    points = Mixture.draw(53, 300_000).untidy().left
    plans = [nj.knn_join(points, k=1, device=device).stats["plan"] for device in ("auto", "cpu")]
    assert plans[0] == plans[1]


def test_repeated_calls_start_the_gpu(gpu):
    run_script("""
        points = np.random.default_rng(0).random((1_000_000, 3), "f4")
        calls = [nj.knn_join(points, k=4, threads=4).stats for _ in range(30)]
        devices = [stats["device"] for stats in calls]
        assert devices[0] == "cpu" and devices[-1] == "gpu", devices
        assert sum(stats["seconds"] for stats in calls if stats["device"] == "cpu") < 1.5, calls
    """)


def test_calls_too_small_to_gain_never_start_the_gpu():
    run_script("""
        start = time.monotonic()
        while time.monotonic() - start < 1.5:
            assert nj.knn_join(points[:300], k=2).stats["device"] == "cpu"
    """)


@pytest.mark.parametrize(("dtype", "metric"), [("f4", "euclidean"), ("f8", "euclidean"), ("f4", "cosine")])
@pytest.mark.parametrize("groups", [1, 2])
def test_many_clumps_of_wide_rows_are_one_join(dtype, metric, groups, device):
    rows, rng = 20_000, np.random.default_rng(5)
    points = rng.standard_normal((rows, 96))
    points[::2] = rng.standard_normal((6, 96))[rng.integers(6, size=rows // 2)] + 1e-4 * points[::2]
    points, by = points.astype(dtype), rng.integers(groups, size=rows)
    options = {"metric": metric, "device": device, "by": by if groups > 1 else None}
    options["tune"] = {"islands": "on"} if device == "gpu" else {}
    distances = reference(points[:200], points, metric)
    distances[by[:200, None] != by] = np.inf
    found = nj.knn_join(points, k=4, **options)
    check_neighbors(found, nearest(distances, 4, own=np.arange(200)), slice(200))
    eps = np.median(found.distances[::2, 3])
    graph = nj.range_graph(points, eps=eps, **options)
    np.fill_diagonal(distances, np.inf)
    assert graph.distances[: graph.offsets[200]].tobytes() == distances[distances <= eps].tobytes()
    np.testing.assert_array_equal(graph.indices[: graph.offsets[200]], np.nonzero(distances <= eps)[1])
    assert 2 * nj.range_count(points, eps=eps, **options) == len(graph.indices)
    assert found.stats["counters"]["islands"] == 6
    assert found.stats["counters"]["rechecked"] < (150 if device == "cpu" else 500) * rows


@pytest.mark.parametrize("size", [3, 200, 9000])
def test_a_block_meets_only_its_own_groups(size, device):
    rng = np.random.default_rng(size)
    points, by = rng.random((40_000, 3)), rng.permutation(40_000) // size
    whole = nj.knn_join(points, k=4, by=by, device=device)
    found = nj.knn_join(points, k=4, by=by, device=device, tune={"block-rows": 2500})
    np.testing.assert_array_equal([found.indices, found.distances], [whole.indices, whole.distances])
    assert found.stats["counters"]["block-rows"] < 3 * len(points)
