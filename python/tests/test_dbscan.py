"""DBSCAN, against known answers, a naive loop and scikit-learn."""

import numpy as np
import pytest
from groups import HINTS, SPACES, between, heaps, hint_name, keyed, sample, with_hints
from numpy.testing import assert_array_equal

import nearjoin as nj

SHAPES = ["uniform", "lattice", "crowds"]


def naive(near, min_samples):
    """Floods each cluster in turn. `near` has a true diagonal, except for rows that take no part."""
    core, labels = near.sum(axis=1) >= min_samples, np.full(len(near), -1)
    for first in np.flatnonzero(core):
        if labels[first] == -1:
            label, front = labels.max() + 1, [first]
            while len(front):
                reached = near[front].any(axis=0) & (labels == -1)
                labels[reached] = label
                front = np.flatnonzero(reached & core)
    return labels, core


def check(clusters, labels, core):
    assert_array_equal(clusters.core, core, strict=True)
    assert_array_equal(clusters.labels, labels.astype(np.int32), strict=True)
    assert clusters.count == labels.max(initial=-1) + 1


def test_a_border_row_joins_the_first_cluster(backend):
    clusters = nj.dbscan([0, 0.25, 0.5, 0.75, 1.75, 2.75, 3, 3.25, 3.5], eps=1, min_samples=4, **backend)
    assert clusters.labels.tolist() == [0, 0, 0, 0, 0, 1, 1, 1, 1]
    assert np.flatnonzero(~clusters.core).tolist() == [4]


def test_one_sample_gives_connected_groups(backend):
    assert nj.dbscan([0, 2, 4, 6, 20], eps=2, min_samples=1, **backend).labels.tolist() == [0, 0, 0, 0, 1]


@pytest.mark.parametrize("rows", [0, 1, 2, 40])
@pytest.mark.parametrize("eps", [0, 1, np.inf])
@pytest.mark.parametrize("min_samples", [1, 2, 10**30])
def test_few_equal_rows(device, rows, eps, min_samples):
    clusters = nj.dbscan(np.ones((rows, 3)), eps=eps, min_samples=min_samples, device=device)
    check(clusters, *naive(np.ones((rows, rows), dtype=bool), min(min_samples, 99)))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("space", SPACES)
def test_equals_a_naive_loop(device, space, shape):
    for seed in range(2):
        points, eps = sample(shape, space, seed)
        near = between(points, points, space) <= eps
        for min_samples in [1, 4, 40, 110]:
            clusters = nj.dbscan(points, eps=eps, min_samples=min_samples, device=device, **SPACES[space])
            check(clusters, *naive(near, min_samples))
            if min_samples == 4:
                assert 0 < clusters.core.sum() < len(points)
            for tune in [{"block-rows": 300}, {"share": True}]:
                options = {"device": device, "tune": tune, **SPACES[space]}
                other = nj.dbscan(points, eps=eps, min_samples=min_samples, **options)
                check(other, clusters.labels, clusters.core)
            assert shape != "crowds" or min_samples != 4 or other.stats["counters"]["crowds"] > 0


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("space", SPACES)
def test_equals_scikit_learn(device, space, shape):
    cluster = pytest.importorskip("sklearn.cluster")
    points, eps = sample(shape, space, 2)
    distances = between(points, points, space)
    for min_samples in [2, 5]:
        core, labels = cluster.dbscan(distances, eps=eps, min_samples=min_samples, metric="precomputed")
        clusters = nj.dbscan(points, eps=eps, min_samples=min_samples, device=device, **SPACES[space])
        check(clusters, labels, np.isin(np.arange(len(points)), core))


@pytest.mark.parametrize("hints", HINTS, ids=hint_name)
@pytest.mark.parametrize("shape", SHAPES)
def test_hints_change_nothing(device, shape, hints):
    points, eps = sample(shape, "euclidean", 3)
    distances = between(points, points, "euclidean")
    # In the second, the lists of the rows that are no core rows are too long to keep.
    for radius, min_samples in [(eps, 4), (3 * eps, 70)]:
        clusters = with_hints(nj.dbscan, points, hints, device, eps=radius, min_samples=min_samples)
        check(clusters, *naive(distances <= radius, min_samples))
        assert np.any(~clusters.core & (clusters.labels >= 0))


@pytest.mark.parametrize("hints", [{}, *HINTS[4:7]], ids=hint_name)
@pytest.mark.parametrize("shape", SHAPES)
def test_each_key_is_clustered_apart(device, shape, hints):
    points, eps = sample(shape, "euclidean", 5)
    by, equal = keyed(len(points), 1)
    near = (between(points, points, "euclidean") <= 2 * eps) & equal | np.eye(len(points), dtype=bool)
    for min_samples in [1, 4, 30]:
        clusters = nj.dbscan(points, eps=2 * eps, min_samples=min_samples, by=by, tune=hints, device=device)
        check(clusters, *naive(near, min_samples))


def test_a_named_key_is_no_coordinate():
    table = {"x": [0, 1, 0, 1, 0], "day": [1, 1, 2, 2, None]}
    assert nj.dbscan(table, eps=1, min_samples=2, by="day").labels.tolist() == [0, 0, 1, 1, -1]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("scale", "min_samples"), [(1, 1), (1, 4), (3, 60)])
def test_skipped_rows_are_noise(device, shape, scale, min_samples):
    points, eps = sample(shape, "euclidean", 4)
    points[::10, 1] = np.nan
    options = {"eps": scale * eps, "min_samples": min_samples, "device": device}
    with pytest.raises(ValueError, match="row 0, column 1"):
        nj.dbscan(points, **options)
    with pytest.warns(UserWarning, match="skipped 50 rows") as caught:
        clusters = nj.dbscan(points, skip_invalid=True, **options)
    assert caught[0].filename == __file__
    check(clusters, *naive(between(points, points, "euclidean") <= scale * eps, min_samples))


@pytest.mark.parametrize(("rows", "side", "eps"), [(200_000, 1, 2), (200_000, 1, 0.3), (1_000_000, 0, 0)])
def test_dense_rows_need_no_lists(device, rows, side, eps):
    points = np.random.default_rng(5).random((rows, 2)) * side
    clusters = nj.dbscan(points, eps=eps, min_samples=5, device=device, memory="200M")
    check(clusters, np.zeros(rows), np.ones(rows, dtype=bool))
    assert clusters.stats["pairs"] < 50 * rows


@pytest.mark.parametrize("order", ["sorted", "shuffled"])
def test_heaps_take_linear_work(device, order):
    points, members = heaps(400_000, order)
    clusters = nj.dbscan(points, eps=2, min_samples=5, device=device)
    firsts = np.unique(members, return_index=True)[1]
    check(clusters, firsts.argsort().argsort()[members], np.ones(len(points), dtype=bool))
    assert clusters.stats["pairs"] < 50 * len(points)


def test_real_data(device, data_folder):
    lidar = nj.dbscan(np.load(data_folder / "lidar_autzen_xyz.npy"), eps=3, min_samples=8, device=device)
    assert (lidar.count, lidar.core.sum(), np.sum(lidar.labels == -1)) == (707, 40_987, 46_396)
    letters = nj.dbscan(np.load(data_folder / "uci_letter.npy"), eps=2, min_samples=1, device=device)
    assert letters.count == 8_690


def test_units_and_the_plan(capsys):
    clusters = nj.dbscan(
        [[0, 0], [0, 1], [0, 3]], eps="70mi", min_samples=2, metric="haversine", explain=True
    )
    assert clusters.labels.tolist() == [0, 0, -1]
    assert capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "error"),
    [({"min_samples": 0}, ValueError), ({"min_samples": 2.0}, TypeError), ({"eps": -1}, ValueError)],
)
def test_bad_arguments(arguments, error):
    with pytest.raises(error, match=next(iter(arguments))):
        nj.dbscan([1, 2], **{"eps": 1, "min_samples": 1, **arguments})
