"""The kNN join on public data sets, against brute force and a published ground truth."""

import numpy as np
import pytest
from checks import check_neighbors, nearest, reference
from numpy.testing import assert_array_equal

import nearjoin as nj

K = 10


@pytest.fixture(scope="module", params=[("uci_letter", 1), ("uci_shuttle", 100)], ids=lambda param: param[0])
def solved(request, data_folder):
    """A data set, the rows that brute force has answered, and its answer."""
    name, step = request.param
    points = np.load(data_folder / f"{name}.npy")
    # The outliers are the rows that a sampled radius serves worst.
    outliers = np.argsort(np.abs(points.astype(float)).max(axis=1))[-100:]
    rows = np.union1d(np.arange(0, len(points), step), outliers)
    blocks = np.array_split(rows, len(rows) // 32)
    parts = [nearest(reference(points[block], points, "euclidean"), K, own=block) for block in blocks]
    return points, rows, tuple(map(np.concatenate, zip(*parts, strict=True)))


@pytest.fixture(scope="module")
def sift(data_folder):
    """The queries, the base, and the answer of brute force, which is checked against the ground truth."""
    base = np.load(data_folder / "siftsmall_base.npy")
    queries = np.fromfile(data_folder / "siftsmall_query.fvecs", "<f4").reshape(100, -1)[:, 1:]
    truth = np.fromfile(data_folder / "siftsmall_groundtruth.ivecs", "<i4").reshape(100, -1)[:, 1:]
    distances = reference(queries, base, "euclidean")
    expected = nearest(distances, 100)
    # The ground truth has the same sets and distances, and orders ties in its own way.
    assert_array_equal(np.sort(expected[0]), np.sort(truth))
    assert_array_equal(expected[1], np.take_along_axis(distances, truth, axis=1))
    return queries, base, expected


def test_many_ties_and_far_outliers(solved, backend):
    points, rows, expected = solved
    check_neighbors(nj.knn_join(points, k=K, **backend), expected, rows)


def test_sift_queries_find_their_ground_truth(sift, plan):
    queries, base, expected = sift
    check_neighbors(nj.knn_join(queries, base, k=100, **plan), expected)


def test_sift_queries_find_their_ground_truth_in_an_index(sift, device):
    queries, base, expected = sift
    check_neighbors(nj.Index(base, device=device).knn_join(queries, k=100), expected)
