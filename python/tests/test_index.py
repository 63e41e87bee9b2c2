"""An index that is built once and queried many times."""

import copy
import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from checks import check_neighbors, nearest, random_points, reference
from numpy.testing import assert_array_equal
from processes import posix_only, run_script

import nearjoin as nj

POINTS = random_points(1500, 3, "f4", seed=1)
QUERIES = random_points(60, 3, "f4", seed=2)


@pytest.fixture(params=["tree", "scan"])
def backend(request, device):
    """An index is never a grid."""
    return {"device": device, "tune": {"index": request.param}}


def check_queries(index, points, queries, metric="euclidean"):
    """Checks every method, with a distance that occurs as the limit."""
    distances = reference(queries, points, metric)
    eps = np.quantile(distances, 0.01, method="lower")
    near = distances <= eps

    neighbors = index.knn_join(queries, k=9)
    check_neighbors(neighbors, nearest(distances, 9))
    assert neighbors.stats["device"] == index.stats["device"]
    check_neighbors(index.knn_join(queries, k=9, max_distance=eps), nearest(distances, 9, max_distance=eps))

    pairs = index.range_join(queries, eps=eps)
    assert_array_equal([pairs.left, pairs.right], np.nonzero(near))
    assert pairs.distance.tobytes() == distances[near].tobytes()

    graph = index.range_graph(queries, eps=eps, distances=False)
    assert graph.distances is None
    assert_array_equal(graph.to_scipy().toarray(), near)

    assert index.range_count(queries, eps=eps) == near.sum()
    assert_array_equal(index.range_count(queries, eps=eps, per_row=True), near.sum(axis=1))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "chebyshev"])
def test_every_metric(metric, backend):
    index = nj.Index(POINTS, metric=metric, **backend)
    assert len(index) == 1500
    assert repr(index) == f"Index(1,500 x 3, metric={metric!r}, device={backend['device']!r})"
    for queries in (QUERIES, QUERIES[:1], POINTS[:40]):
        check_queries(index, POINTS, queries, metric)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_wide_rows(metric, plan):
    points = random_points(700, 65, "f4", seed=3)
    check_queries(
        nj.Index(points, metric=metric, **plan), points, random_points(60, 65, "f4", seed=4), metric
    )


def test_queries_far_outside_the_points(plan):
    index = nj.Index(POINTS, **plan)
    queries = QUERIES.astype(float)
    # Past the ranges of f16 and f32, and then so far that every point is at the same distance.
    for scale in (1e3, 1e7, 1e14, 1e40, 1e140):
        check_queries(index, POINTS, queries * scale)
    check_queries(index, POINTS, np.vstack([queries, queries + 1e6, queries * 1e100]))


def test_float64_queries_are_not_rounded_to_a_float32_index(plan):
    queries = POINTS[:60] + 1e-10 * QUERIES.astype(float)
    index = nj.Index(POINTS, **plan)
    check_queries(index, POINTS, queries)
    assert index.knn_join(queries, k=1).distances.all()
    assert index.range_count(queries, eps=0) == 0


@pytest.mark.parametrize(("points", "queries"), [("f8", "f4"), ("u1", "f8"), ("f2", "i1")])
def test_any_dtype_and_layout(points, queries):
    points, queries = random_points(300, 3, points, seed=5), random_points(60, 3, queries, seed=6)
    check_queries(nj.Index(np.asfortranarray(points)), points, queries[::2])


def test_the_index_owns_a_copy(backend):
    points = POINTS.copy()
    index, alive = nj.Index(points, **backend), weakref.ref(points)
    points[:] = np.nan
    check_queries(index, POINTS, QUERIES)
    del points
    assert alive() is None
    check_queries(index, POINTS, QUERIES)


def test_results_and_other_indexes_outlive_an_index(device):
    first, second = nj.Index(POINTS, device=device), nj.Index(POINTS[:900], device=device)
    neighbors = first.knn_join(QUERIES, k=9)
    del first
    gc.collect()
    check_queries(second, POINTS[:900], QUERIES)
    check_neighbors(neighbors, nearest(reference(QUERIES, POINTS, "euclidean"), 9))


def test_an_index_may_end_on_another_thread_or_with_the_process(device):
    run_script(f"""
        indexes = [nj.Index(points, device={device!r}) for _ in range(2)]
        thread = threading.Thread(target=lambda: indexes.pop().knn_join(points[:9], k=1))
        thread.start()
        thread.join()
        assert indexes[0].knn_join(points[:3], k=1).indices.tolist() == [[0], [1], [2]]
    """)


def test_queries_from_several_threads(backend):
    index = nj.Index(POINTS, **backend)
    with ThreadPoolExecutor(4) as pool:
        batches = [random_points(rows, 3, "f4", seed=rows) for rows in range(1, 200, 17)]
        list(pool.map(lambda queries: check_queries(index, POINTS, queries), batches))


def test_empty_sides(backend):
    empty = nj.Index(POINTS[:0], **backend)
    assert len(empty) == 0
    check_neighbors(empty.knn_join(QUERIES, k=2), (np.zeros((60, 2), dtype="i4"), np.full((60, 2), np.inf)))
    assert empty.range_graph(QUERIES, eps=1).shape == (60, 0)
    index = nj.Index(POINTS, **backend)
    assert index.knn_join(QUERIES[:0], k=2).indices.shape == (0, 2)
    assert len(index.range_join(QUERIES[:0], eps=1)) == 0


def test_bad_rows_are_named_or_skipped_and_the_build_warns_once(backend):
    points = [[0, 0], [np.nan, 0], [0.5, 0]]
    with pytest.raises(ValueError, match=r"right input, row 1, column 0: .*skip_invalid"):
        nj.Index(points, **backend)
    with pytest.warns(UserWarning, match="skipped 1 row of the right input") as at_build:
        index = nj.Index(points, skip_invalid=True, **backend)
    assert (len(index), index.stats["skipped_right"]) == (3, 1)
    assert index.knn_join([[1, 0]], k=3).indices.tolist() == [[2, 0, 3]]

    with pytest.warns(UserWarning, match="skipped 1 row of the left input") as at_query:
        assert index.knn_join(points, k=1).indices.tolist() == [[0], [3], [2]]
    assert [warning.filename for warning in [*at_build, *at_query]] == [__file__] * 2
    with pytest.raises(ValueError, match="left input, row 1, column 0"):
        index.range_count(points, eps=1, skip_invalid=False)


def test_an_unknown_hint_warns_only_at_the_build():
    with pytest.warns(UserWarning, match="turbo"):
        index = nj.Index(POINTS, tune={"turbo": True})
    check_queries(index, POINTS, QUERIES)


def test_the_options_of_a_query(capsys):
    index = nj.Index(POINTS, threads=2)
    assert index.knn_join(QUERIES, k=1).stats["threads"] == 2
    assert index.knn_join(QUERIES, k=1, threads=1).stats["threads"] == 1
    ordered, unordered = (index.range_join(QUERIES, eps=0.5, unordered=flag) for flag in (False, True))
    assert_array_equal(unordered.right[np.lexsort([unordered.right, unordered.left])], ordered.right)
    assert capsys.readouterr() == ("", "")
    index.knn_join(QUERIES, k=1, explain=True)
    index.range_count(QUERIES, eps=1, explain=True)
    assert capsys.readouterr().err.count("Plan:") == 2


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda index: nj.Index(POINTS, metric="minkowski"), ValueError, "chebyshev"),
        (lambda index: nj.Index(POINTS, threads=0), ValueError, "threads"),
        (lambda index: nj.Index(["a"]), TypeError, "dtype"),
        (lambda index: index.knn_join(QUERIES, k=0), ValueError, "1 or more"),
        (lambda index: index.knn_join(QUERIES, k=1, max_distance=-1), ValueError, "max_distance"),
        (lambda index: index.knn_join(QUERIES[:, :2], k=1), ValueError, "2 columns .* 3"),
        (lambda index: index.knn_join(QUERIES[0], k=1), ValueError, r"shape \(3,\).*\(1, 3\)"),
        (lambda index: index.knn_join(QUERIES, k=1, metric="cosine"), TypeError, "'metric'.*of a query"),
        (lambda index: index.range_join(QUERIES, eps=-1), ValueError, "eps"),
        (lambda index: index.range_graph(QUERIES[:, :2], eps=1), ValueError, "2 columns .* 3"),
        (lambda index: index.range_count(QUERIES, eps=1, threads=0), ValueError, "threads"),
        (lambda index: nj.knn_join(QUERIES, index, k=1), TypeError, "Index"),
    ],
)
def test_bad_arguments(call, error, message):
    index = nj.Index(POINTS)
    with pytest.raises(error, match=message):
        call(index)
    assert index.knn_join(POINTS[:1], k=1).indices.tolist() == [[0]]


def copies(index):
    return pickle.loads(pickle.dumps(index)), copy.deepcopy(index)


@pytest.mark.parametrize(
    ("points", "options"),
    [
        (POINTS, {"metric": "cosine"}),
        (POINTS.astype("f2"), {}),
        (POINTS.astype("f8") + 1e9, {"tune": {"index": "scan"}}),
        (POINTS, {"box": np.array([2, 2, np.inf]), "metric": "manhattan"}),
        (POINTS[:, :2] * 10, {"metric": "haversine", "unit": "mi"}),
        (random_points(300, 13, "f4", seed=3) > 0, {"metric": "jaccard"}),
        (random_points(300, 2, "i8", seed=3), {"metric": "hamming"}),
        (POINTS[:0], {}),
    ],
    ids=["cosine", "float16", "far", "box", "haversine", "flags", "hashes", "empty"],
)
def test_a_pickle_gives_the_same_answers(device, points, options):
    index = nj.Index(points, device=device, **options)
    expected = nj.knn_join(points[:40], points, k=4, device=device, **options)
    for other in copies(copies(index)[0]):
        assert repr(other) == repr(index)
        check_neighbors(other.knn_join(points[:40], k=4), (expected.indices, expected.distances))


def test_a_pickle_keeps_names_and_skipped_rows():
    table = pd.DataFrame({"x": [0, np.nan, 3], "y": [9.0, 0, 4], "price": [1.5, 2, 3]})
    with pytest.warns(UserWarning, match="skipped 1 row"):
        index = nj.Index(table, columns=["x", "y"], skip_invalid=True)
    for other in copies(index):
        assert other.knn_join({"y": [9], "z": [1], "x": [0]}, k=3).indices.tolist() == [[0, 2, 3]]
    with pytest.raises(ValueError, match="12 bits"):
        copies(nj.Index(np.ones((1, 13), bool), metric="hamming"))[0].knn_join(np.ones((1, 12), bool), k=1)


def test_a_stored_pickle_loads():
    """It is of `Index({"x": [0.5, 3, 9], "y": [9, 4, 1.5]}, columns=["x", "y"], metric="manhattan")`."""
    index = pickle.loads((Path(__file__).parent / "stored" / "index-1.pickle").read_bytes())
    found = index.knn_join({"y": [9], "x": [0]}, k=2)
    assert (found.indices.tolist(), found.distances.tolist()) == ([[0, 1]], [[0.5, 8]])
    with pytest.raises(ValueError, match="version 2; upgrade"):
        index.__setstate__({"version": 2})


@posix_only
def test_a_forked_child_uses_an_index_on_the_cpu_and_never_hangs(device):
    run_script(f"""
        index = nj.Index(points, device={device!r})
        before = index.knn_join(points, k=3).indices
        if os.fork() == 0:
            signal.alarm(20)
            try:
                assert np.array_equal(index.knn_join(points, k=3).indices, before)
            except RuntimeError:
                # A CUDA context does not survive a fork.
                assert {device!r} == "gpu"
            del index
            os._exit(0)
        assert os.wait()[1] == 0
        assert np.array_equal(index.knn_join(points, k=3).indices, before)
    """)


@posix_only
def test_ctrl_c_stops_a_long_query_and_leaves_the_index_usable(device):
    rows = 4_000_000 if device == "gpu" else 500_000
    run_script(f"""
        wide = np.random.default_rng(1).random(({rows}, 24), dtype="f4")
        index = nj.Index(wide, device={device!r}, tune=dict(index="scan"))
        expected = index.knn_join(wide[:9], k=2).indices
        interrupt(lambda: index.knn_join(wide, k=2), 0.5)
        assert np.array_equal(index.knn_join(wide[:9], k=2).indices, expected)
    """)


@posix_only
def test_ctrl_c_stops_a_build():
    run_script("""
        many = np.random.default_rng(1).random((6_000_000, 3), dtype="f4")
        interrupt(lambda: nj.Index(many, device="cpu", threads=1, tune=dict(index="tree")), 0.1)
        assert len(nj.Index(points)) == len(points)
    """)


def is_looked_up(result):
    return not result.stats["stages"]


@pytest.mark.filterwarnings("ignore:skipped")
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "options",
    [{"metric": metric} for metric in ("euclidean", "cosine", "manhattan", "chebyshev", "haversine")]
    + [{"box": [8, np.inf]}],
)
def test_a_few_queries_are_looked_up_with_the_answer_of_a_join(options, dtype):
    rng = np.random.default_rng(3)
    points = np.concatenate([rng.integers(1, 30, (1000, 2)), 30 * rng.random((1000, 2))]).astype(dtype)
    points[7, 1] = np.nan
    index = nj.Index(points, device="cpu", skip_invalid=True, **options)
    whole = {"device": "cpu", "skip_invalid": True, **options}
    for queries in points[:1], points[1500:1516], np.array([[3.000000001, 7], [-20, 85.5]]):
        for k in 1, 9:
            found, expected = index.knn_join(queries, k=k), nj.knn_join(queries, points, k=k, **whole)
            assert is_looked_up(found)
            check_neighbors(found, (expected.indices, expected.distances))
        eps = float(expected.distances[0, 4])
        expected = nj.knn_join(queries, points, k=30, max_distance=eps, **whole)
        found = index.knn_join(queries, k=30, max_distance=eps)
        check_neighbors(found, (expected.indices, expected.distances))
        assert found.stats["pairs"] == expected.stats["pairs"]
        for method, names in (
            ("range_join", ("left", "right", "distance")),
            ("range_graph", ("offsets", "indices", "distances")),
        ):
            found = getattr(index, method)(queries, eps=eps)
            expected = getattr(nj, method)(queries, points, eps=eps, **whole)
            assert is_looked_up(found)
            assert (found.to_scipy() != expected.to_scipy()).nnz == 0
            for name in names:
                assert_array_equal(getattr(found, name), getattr(expected, name), strict=True)


def test_a_few_queries_in_specks_are_looked_up():
    rng = np.random.default_rng(4)
    points = rng.random((20_000, 3)) * 1e-9 + rng.random((2, 3))[rng.integers(2, size=20_000)]
    found = nj.Index(points, device="cpu").knn_join(points[:5], k=4)
    assert is_looked_up(found)
    check_neighbors(found, nearest(reference(points[:5], points, "euclidean"), 4))


def test_one_query_that_is_out_of_the_ordinary_is_joined():
    points = random_points(9000, 3, "f4", seed=5)
    index = nj.Index(points, device="cpu")
    assert len(index.range_join(QUERIES[:1], eps=np.inf)) == len(points)
    assert index.range_join(QUERIES[:1], eps=1, distances=False).distance is None
    for queries, k, error in [
        (np.array([[0, np.nan, 0]]), 1, "NaN"),
        (np.ma.masked_array(QUERIES[:1], [[0, 1, 0]]), 1, "row 0"),
        (QUERIES[:1, :2], 1, "columns"),
        (QUERIES[:1], 0, "1 or more"),
        (QUERIES[:1], True, "integer"),
    ]:
        with pytest.raises((ValueError, TypeError), match=error):
            index.knn_join(queries, k=k)
    with pytest.raises(ValueError, match="eps is -1"):
        index.range_join(QUERIES[:1], eps=-1)
