"""Public data sets, with the answers that SciPy gives."""

import numpy as np
import pytest

import nearjoin as nj


@pytest.mark.parametrize(
    ("name", "eps", "expected", "exactly_at_eps"),
    [
        ("uci_letter", 3, 178_237, 32_771),
        ("uci_letter", 0, 2_596, 2_596),
        ("uci_shuttle", 5, 4_009_780, 226_483),
        ("lidar_autzen_xyz", 5, 1_000_439, None),
    ],
)
def test_known_answers(name, eps, expected, exactly_at_eps, backend, data_folder):
    points = np.load(data_folder / f"{name}.npy", mmap_mode="r")
    pairs = nj.range_join(points, eps=eps, **backend)
    assert len(pairs) == expected
    if exactly_at_eps is not None:
        assert np.count_nonzero(pairs.distance == eps) == exactly_at_eps
    assert np.all(pairs.left < pairs.right)
    assert np.all(np.diff(pairs.left.astype(np.int64) * len(points) + pairs.right) > 0)
    assert nj.range_count(points, eps=eps, **backend) == expected


@pytest.mark.parametrize(
    ("name", "metric", "eps", "expected"),
    [("siftsmall_base", "euclidean", 200, 19_042), ("minilm_tokens_384", "cosine", 0.3, 761)],
)
def test_wide_rows(name, metric, eps, expected, plan, data_folder):
    points = np.load(data_folder / f"{name}.npy", mmap_mode="r")
    assert len(nj.range_join(points, eps=eps, metric=metric, **plan)) == expected
    assert nj.range_count(points, eps=eps, metric=metric, **plan) == expected


def test_sift_queries_find_their_ground_truth(plan, data_folder):
    base = np.load(data_folder / "siftsmall_base.npy")
    queries = np.fromfile(data_folder / "siftsmall_query.fvecs", "<f4").reshape(100, -1)[:, 1:]
    truth = np.fromfile(data_folder / "siftsmall_groundtruth.ivecs", "<i4").reshape(100, -1)[:, 1:]
    distances = np.linalg.norm(queries[:, np.newaxis].astype(float) - base[truth], axis=2)
    # Below every query's hundredth distance, the ground truth lists all the neighbours.
    eps = distances[distances < distances[:, -1].min()].max()
    near = distances <= eps
    expected = sorted(zip(np.nonzero(near)[0], truth[near], distances[near], strict=True))
    pairs = nj.range_join(queries, base, eps=eps, **plan)
    assert len(expected) > 50
    assert list(zip(pairs.left, pairs.right, pairs.distance, strict=True)) == expected
