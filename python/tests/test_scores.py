"""The metrics dot, hamming and jaccard, against brute force."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scores import distances, flags, nearest, vectors, walk
from sklearn.cluster import DBSCAN

import nearjoin as nj

pytestmark = pytest.mark.filterwarnings("ignore:ignored the hint simd")
WAYS = [
    {},
    {"block-rows": 130, "batch": 600},
    {"symmetry": False, "shortc": False},
    {"cpu-workers": 2, "share": True},
]
OWN_WAYS = {
    "cpu": [{"simd": level} for level in ("portable", "avx2", "avx512")],
    "gpu": [{"wgmma": False}, {"shared-memory": 101376, "wgmma": False}],
}


def same_bits(found, expected):
    assert_array_equal(np.asarray(found).view(np.int64), np.ascontiguousarray(expected).view(np.int64))


def check(way, metric, left, right, eps, ways, **options):
    matrix = distances(metric, left, left if right is None else right)
    if "by" in options:
        matrix[options["by"][:, None] != options.get("right_by", options["by"])] = np.nan
    if right is None:
        np.fill_diagonal(matrix, np.nan)
    near = matrix <= eps
    rows = np.nonzero(np.triu(near) if right is None else near)
    assert near.any()
    for tune in ways:
        own = {"metric": metric, **way(tune), **options}
        pairs = nj.range_join(left, right, eps=eps, **own)
        assert_array_equal([pairs.left, pairs.right], rows, tune)
        same_bits(pairs.distance, matrix[rows])
        assert nj.range_count(left, right, eps=eps, **own) == len(pairs), tune
        assert_array_equal(nj.range_count(left, right, eps=eps, per_row=True, **own), near.sum(axis=1), tune)
        assert_array_equal(nj.range_graph(left, right, eps=eps, **own).indices, np.nonzero(near)[1], tune)
        alone = nj.range_join(left, right, eps=eps, how="anti", **own).left
        assert_array_equal(alone, np.flatnonzero(~near.any(axis=1)), tune)
        for k, limit in (1, np.inf), (20, np.inf), (7, eps):
            found, expected = (
                nj.knn_join(left, right, k=k, max_distance=limit, **own),
                nearest(matrix, k, limit),
            )
            assert_array_equal(found.indices, expected[0], tune)
            same_bits(found.distances, expected[1])


@pytest.mark.parametrize("bits", [1, 7, 33, 64, 1000, 4097])
@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
def test_bits_of_every_width(device, way, metric, bits):
    left, right = flags(290, bits, 1), flags(170, bits, 2)
    hashed = [{"index": "hashed"} | way for way in WAYS[:2] if metric == "hamming"]
    eps = min(bits // 7, 4) if metric == "hamming" else 0.25
    check(way, metric, left, None, eps, WAYS + OWN_WAYS[device] + hashed)
    check(way, metric, left, right, eps, WAYS[:2] + hashed)
    check(way, metric, left, right, bits / 2 if metric == "hamming" else 1, WAYS[:1])


@pytest.mark.parametrize("columns", [1, 3, 40, 130])
@pytest.mark.parametrize("kind", ["normal", "lattice", "lengths", "offset", "extremes"])
def test_inner_products(device, way, kind, columns):
    left, right = vectors(290, columns, 1, kind), vectors(170, columns, 2, kind)
    scores = np.sort(distances("dot", left, right), axis=None)
    coarse = [{"bits": 8}, {"rotate": True}, {"filter-dims": 8}]
    check(way, "dot", left, None, scores[len(scores) // 50], WAYS + OWN_WAYS[device] + coarse)
    check(way, "dot", left, right.astype(np.float64), scores[len(scores) // 50], WAYS[:2] + coarse)
    for eps in 0, scores[-len(scores) // 5]:
        check(way, "dot", left, right, eps, WAYS[:2])


@pytest.mark.parametrize("columns", [1, 2, 5, 8])
@pytest.mark.parametrize("kind", ["normal", "lattice", "lengths", "offset", "extremes"])
def test_the_largest_products_in_a_tree(kind, columns):
    left, right = vectors(300, columns, 1, kind), vectors(700, columns, 2, kind)
    keys = np.arange(700) % 7 // 2
    for sides, options in (
        ((left, right), {}),
        ((right,), {}),
        ((right,), {"by": keys}),
        ((right,), {"not_by": keys}),
    ):
        matrix = distances("dot", sides[0], right)
        if len(sides) == 1:
            np.fill_diagonal(matrix, np.nan)
        for name in options:
            matrix[(keys[:, None] == keys) != (name == "by")] = np.nan
        for k, limit, tune in (
            (1, np.inf, {}),
            (20, np.inf, {"block-rows": 130}),
            (7, np.nanmedian(matrix), {}),
        ):
            own = {"metric": "dot", "device": "cpu", "tune": tune, **options}
            found, expected = nj.knn_join(*sides, k=k, max_distance=limit, **own), nearest(matrix, k, limit)
            assert found.stats["plan"]["index"] == "tree"
            assert_array_equal(found.indices, expected[0])
            same_bits(found.distances, expected[1])


@pytest.mark.parametrize("offset", [0, 1e5])
def test_narrow_rows_that_are_nearly_parallel_or_empty_are_not_scanned(offset):
    points = np.random.default_rng(1).random((50_000, 3)) + offset
    points[::5] = 0
    found = nj.knn_join(points, points.copy(), k=5, metric="dot", device="cpu")
    assert found.stats["counters"]["evaluated"] < len(points) ** 2 / 100
    assert_array_equal(found.indices[:50], nearest(distances("dot", points[:50], points), 5)[0])


CASES = {
    "hamming": (flags(900, 64, 3), flags(200, 64, 4), 3),
    "jaccard": (flags(900, 300, 3, 0.1), flags(200, 300, 4, 0.1), 0.2),
    "dot": (vectors(900, 24, 3, "lengths"), vectors(200, 24, 4, "lengths"), -500),
}


@pytest.mark.parametrize("metric", CASES)
def test_every_job_takes_them(device, way, metric):
    left, right, eps = CASES[metric]
    ways = WAYS[:2] + [{"index": "hashed"}] * (metric == "hamming")
    keys = np.random.default_rng(0).integers(0, 4, len(left))
    check(way, metric, left, None, eps, ways, by=keys)
    check(way, metric, left, right, eps, ways, by=keys, right_by=keys[: len(right)])

    matrix, whole = distances(metric, left, left), nj.range_join(left, eps=eps, metric=metric)
    for tune in ways:
        own = {"eps": eps, "metric": metric, **way(tune)}
        assert_array_equal(nj.dedup(left, **own).keep, walk(matrix, eps))
        assert_array_equal(
            nj.dedup(left, prefer=np.arange(900), **own).keep[::-1], walk(matrix[::-1, ::-1], eps)
        )
        assert_array_equal(nj.range_join(left, shard=(1, 3), **own).right, whole.right[whole.left % 3 == 1])
        if metric != "dot":
            expected = DBSCAN(eps=eps, min_samples=12, metric="precomputed").fit(matrix).labels_
            assert expected.max() > 1
            assert_array_equal(nj.dbscan(left, min_samples=12, **own).labels, expected)

    index, across = nj.Index(right, metric=metric, device=device), distances(metric, left, right)
    for rows in 1, 900:
        assert_array_equal(index.knn_join(left[:rows], k=5).indices, nearest(across[:rows], 5)[0])
        assert index.range_count(left[:rows], eps=eps) == np.count_nonzero(across[:rows] <= eps)

    forecasts = nj.estimate(left[:400], metric=metric, neighbors=10, plot=True, device=device)
    assert forecasts.at(eps).pairs == np.count_nonzero(np.triu(matrix[:400, :400] <= eps, 1))
    assert (
        forecasts.at(forecasts.eps_for(10)).neighbors
        >= 10
        > forecasts.at(forecasts.table[0].eps).neighbors / 2
    )
    assert (forecasts.eps_for(10) < 0) == (metric == "dot")
    assert "NaN" not in forecasts.svg + str(forecasts)


def test_the_known_answers():
    found = nj.knn_join([[1, 0]], [[1, 0], [3, 0], [-2, 0]], k=3, metric="dot")
    assert (found.indices.tolist(), found.distances.tolist()) == ([[1, 0, 2]], [[-3, -1, 2]])
    pairs = nj.range_join([0b11_1111_1111], [0b1_1111_1111], metric="jaccard", min_similarity=0.9)
    assert (pairs.distance.tolist(), pairs.similarity.tolist()) == ([0.1], [0.9])
    assert nj.range_join([-1, 9223372036854775807], eps=1, metric="hamming").distance.tolist() == [1]


@pytest.mark.parametrize("metric", ["cosine", "dot", "jaccard"])
def test_a_pair_matches_at_its_own_similarity_and_not_above(metric):
    points = flags(60, 45, 5) if metric == "jaccard" else np.random.default_rng(5).normal(size=(60, 5))
    everything = nj.range_join(points, eps=np.inf, metric=metric)
    assert everything.similarity is None
    if metric == "jaccard":
        a, b = points[everything.left], points[everything.right]
        either = (a | b).sum(axis=1)
        expected = np.where(either, (a & b).sum(axis=1) / np.maximum(either, 1), 1)
    else:
        expected = (metric == "cosine") - everything.distance
    for own in expected[::60]:
        for least in own, np.nextafter(own, 1):
            pairs = nj.range_join(points, min_similarity=least, metric=metric)
            assert_array_equal(pairs.similarity, expected[expected >= least])
    options = {"min_similarity": 0.5, "metric": metric}
    found = nj.knn_join(points, k=59, **options)
    assert np.count_nonzero(found.similarity >= 0.5) == 2 * np.count_nonzero(expected >= 0.5) > 0
    for result in found, nj.range_graph(points, **options), nj.range_join(points, how="left", **options):
        table = result.to_arrow()
        assert table["similarity"].null_count == table["right"].null_count
    index = nj.Index(points, metric=metric)
    assert index.range_join(points, min_similarity=0.5).similarity.min() >= 0.5


def test_skew_and_sizes_spare_most_pairs():
    rng = np.random.default_rng(6)
    hashes = rng.integers(0, 2**32, 60_000, np.uint64) << np.uint64(16)
    hashes[::2] = 0
    options = {"eps": 2, "metric": "hamming"}
    for found in (
        nj.range_count(hashes, **options),
        nj.dedup(hashes, **options),
        nj.dbscan(hashes, min_samples=3, **options),
    ):
        assert found.stats["counters"]["evaluated"] < len(hashes) ** 2 / 50, found.stats
    assert nj.knn_join(hashes, k=1, max_distance=2, metric="hamming").stats["plan"]["index"] == "hashed"

    prints = rng.random((8000, 256)) < rng.uniform(0.02, 0.6, (8000, 1))
    lengths = rng.normal(size=(8000, 16)) * rng.lognormal(0, 1, (8000, 1))
    for points, options in (
        (prints, {"metric": "jaccard", "min_similarity": 0.95}),
        (lengths, {"metric": "dot", "eps": -300}),
    ):
        assert nj.range_count(points, **options).stats["counters"]["evaluated"] < 8000**2 / 8


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: nj.range_join([0.5, 1], eps=1, metric="hamming"), ValueError, "floats from row 0.*integers"),
        (
            lambda: nj.knn_join(np.ones(2, "u1"), np.ones(2, "u8"), k=1, metric="jaccard"),
            ValueError,
            "8 bits.*64",
        ),
        (lambda: nj.knn_join([[True] * 9], [[True] * 10], k=1, metric="hamming"), ValueError, "9 bits.*10"),
        (lambda: nj.range_join([1], eps=-1, metric="hamming"), ValueError, "0 or more"),
        (lambda: nj.range_join([1], eps=np.nan, metric="dot"), ValueError, "NaN"),
        (lambda: nj.range_join([1], eps=1, metric="dot", box=3), ValueError, "box"),
        (lambda: nj.dbscan([1], eps=1, min_samples=1, metric="dot"), ValueError, "true distance"),
        (lambda: nj.knn_join([1], k=1, include_self=True, metric="dot"), ValueError, "right side too"),
        (lambda: nj.range_join([1], min_similarity=0.5), ValueError, "euclidean has no similarity"),
        (lambda: nj.range_join([1], min_similarity=90, metric="jaccard"), ValueError, "from 0 to 1"),
        (lambda: nj.range_join([1], eps=1, min_similarity=0.5, metric="cosine"), TypeError, "not both"),
        (lambda: nj.range_join([1]), TypeError, "eps is missing"),
        (lambda: nj.estimate([1], min_similarity=0.5, metric="cosine"), TypeError, "every eps"),
    ],
)
def test_what_cannot_be_done_is_explained(call, error, words):
    with pytest.raises(error, match=words):
        call()
