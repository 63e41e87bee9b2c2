"""The estimators, against scikit-learn's checks and its own estimators."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

pytest.importorskip("sklearn")

from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn import cluster, manifold, neighbors
from sklearn.base import clone
from sklearn.metrics.pairwise import haversine_distances
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_limits

import nearjoin.sklearn as ours

POINTS = np.random.default_rng(0).uniform(-1, 1, (120, 2))
QUERIES = np.random.default_rng(1).uniform(-1.5, 1.5, (30, 2))
METRICS = [
    {"metric": "minkowski", "p": 1},
    {"metric": "minkowski", "p": 2},
    {"metric": "minkowski", "p": np.inf},
    {"metric": "cityblock", "n_jobs": -2},
    {"metric": "cosine", "n_jobs": 1},
    {"metric": "haversine"},
]


def both(name, points, **params):
    theirs = getattr(cluster if "DBSCAN" in name else neighbors, name)
    return getattr(ours, name)(**params).fit(points), theirs(**params).fit(points)


def check_graph(found, expected, *, ordered=True):
    assert (type(found), found.shape, found.dtype) == (type(expected), expected.shape, expected.dtype)
    if not ordered:
        found, expected = found.sorted_indices(), expected.sorted_indices()
    assert_array_equal(found.indptr, expected.indptr)
    assert_array_equal(found.indices, expected.indices)
    assert_allclose(found.data, expected.data, atol=1e-12)


@pytest.mark.parametrize("name", ours.__all__)
def test_check_estimator(name):
    results = check_estimator(getattr(ours, name)(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 30


@pytest.mark.filterwarnings("ignore:The default value of `copy`")
@pytest.mark.parametrize("name", ours.__all__)
def test_parameters_and_defaults(name):
    found, expected = both(name, POINTS)
    assert found.get_params() == {**expected.get_params(), "device": "auto"}


@pytest.mark.parametrize("metric", METRICS, ids=str)
@pytest.mark.parametrize("queries", [None, POINTS, QUERIES], ids=["none", "fitted", "new"])
def test_queries(metric, queries):
    found, expected = both("NearestNeighbors", POINTS, radius=0.2, **metric)
    for method, params in [("kneighbors", {}), ("radius_neighbors", {"sort_results": True})]:
        answers = (getattr(model, method)(queries, **params) for model in (found, expected))
        for rows, expected_rows in zip(*answers, strict=True):
            for row, expected_row in zip(rows, expected_rows, strict=True):
                assert_allclose(row, expected_row, atol=1e-12, strict=True)
    check_graph(found.kneighbors_graph(queries, 3), expected.kneighbors_graph(queries, 3))
    graphs = (model.radius_neighbors_graph(queries, 0.3) for model in (found, expected))
    check_graph(*graphs, ordered=False)


@pytest.mark.parametrize("name", ["KNeighborsTransformer", "RadiusNeighborsTransformer"])
@pytest.mark.parametrize("mode", ["distance", "connectivity"])
def test_transformers(name, mode):
    found, expected = both(name, POINTS, mode=mode)
    check_graph(found.fit_transform(POINTS), expected.fit_transform(POINTS), ordered=mode == "distance")
    check_graph(found.transform(QUERIES), expected.transform(QUERIES), ordered=mode == "distance")
    assert_array_equal(found.get_feature_names_out(), expected.get_feature_names_out())


@pytest.mark.parametrize(
    ("metric", "eps"),
    [("euclidean", 0.2), ("l1", 0.2), ("chebyshev", 0.15), ("cosine", 0.003), ("haversine", 0.2)],
)
def test_dbscan(metric, eps):
    found, expected = both("DBSCAN", POINTS, eps=eps, metric=metric)
    assert expected.labels_.min() == -1
    assert expected.labels_.max() > 0
    for name in ("labels_", "core_sample_indices_", "components_"):
        assert_array_equal(getattr(found, name), getattr(expected, name), strict=True)


def test_duplicates_are_stored_zeros():
    model = ours.NearestNeighbors(n_neighbors=1, radius=0).fit([[4], [4], [4], [9]])
    assert model.kneighbors(return_distance=False).tolist() == [[1], [0], [0], [0]]
    assert model.radius_neighbors_graph(mode="distance").data.tolist() == [0] * 6


def test_infinite_radius_and_float32_poles():
    poles = np.float32([[np.pi / 2, 0], [-np.pi / 2, 1]])
    graph = ours.RadiusNeighborsTransformer(radius=np.inf, metric="haversine").fit_transform(poles)
    assert_allclose(graph.toarray(), [[0, np.pi], [np.pi, 0]])


@pytest.mark.parametrize(
    "consumer",
    [
        manifold.Isomap(n_neighbors=15, metric="precomputed", eigen_solver="dense"),
        manifold.TSNE(perplexity=4, metric="precomputed", init="random", max_iter=250, random_state=0),
        cluster.SpectralClustering(
            3, n_neighbors=15, affinity="precomputed_nearest_neighbors", random_state=0
        ),
    ],
    ids=lambda consumer: type(consumer).__name__,
)
def test_precomputed_graphs(consumer):
    def run(module):
        last = make_pipeline(module.KNeighborsTransformer(n_neighbors=15), clone(consumer)).fit(POINTS)[-1]
        return last.labels_ if hasattr(last, "labels_") else last.embedding_

    # t-SNE magnifies any difference in the order of its sums.
    with threadpool_limits(1):
        assert_allclose(run(ours), run(neighbors), atol=1e-6)


def test_a_precomputed_graph_of_a_radius():
    def run(module):
        isomap = manifold.Isomap(n_neighbors=None, radius=0.5, metric="precomputed", eigen_solver="dense")
        return make_pipeline(module.RadiusNeighborsTransformer(radius=0.5), isomap).fit_transform(POINTS)

    assert_allclose(run(ours), run(neighbors), atol=1e-6)


def test_a_pickle_answers_as_the_original_did():
    points = POINTS.copy()
    model = ours.KNeighborsTransformer(metric="haversine").fit(points)
    plain = ours.KNeighborsTransformer().fit(points)
    points[:] = 0
    for original in (model, plain):
        for twin in (pickle.loads(pickle.dumps(original)), copy.deepcopy(original)):
            check_graph(twin.transform(QUERIES), original.transform(QUERIES))


@pytest.mark.parametrize("name", ours.__all__)
@pytest.mark.parametrize(
    ("params", "points", "error", "message"),
    [
        ({}, csr_array(POINTS), TypeError, "dense data is required"),
        ({"metric": "precomputed"}, POINTS, ValueError, "metric must be one of"),
        ({"metric": max}, POINTS, ValueError, "metric must be one of"),
        ({"metric": "minkowski", "p": 3}, POINTS, ValueError, "p must be one of"),
        ({"metric_params": {"w": [1, 2]}}, POINTS, ValueError, "only 'p', not 'w'"),
        ({"metric": "haversine"}, [[0, 0], [48, 2]], ValueError, "row 1.*numpy.radians"),
        ({"n_jobs": 0}, POINTS, ValueError, "n_jobs must be"),
    ],
)
def test_what_is_unsupported(name, params, points, error, message):
    if name == "HDBSCAN" and "p" in params:
        params = {"metric": "minkowski", "metric_params": {"p": params["p"]}}
    with pytest.raises(error, match=message):
        getattr(ours, name)(**params).fit(points)


def test_bad_arguments():
    with pytest.raises(ValueError, match="sample_weight"):
        ours.DBSCAN().fit_predict(POINTS, sample_weight=np.ones(119))
    with pytest.raises(ValueError, match="n_neighbors < n_samples_fit"):
        ours.NearestNeighbors(n_neighbors=120).fit(POINTS).kneighbors()
    with pytest.raises(ValueError, match="radius must be one number"):
        ours.NearestNeighbors().fit(POINTS).radius_neighbors(radius=np.ones(120))
    with pytest.raises(ValueError, match="mode must be one of"):
        ours.KNeighborsTransformer(mode="weights").fit(POINTS)


@pytest.mark.parametrize(
    ("name", "metric", "radius"),
    [
        ("uci_letter.npy", "euclidean", 4.5),
        ("uci_shuttle.npy", "cityblock", 10.5),
        ("siftsmall_base.npy", "euclidean", 250.5),
        ("lidar_autzen_xyz.npy", "euclidean", 5.0005),
        ("minilm_tokens_384.npy", "cosine", 0.6),
        ("airports_world.csv.gz", "haversine", 0.01),
        ("geonames_cities500.csv.gz", "haversine", 0.002),
    ],
)
def test_real_data(data_folder, name, metric, radius):
    if metric == "haversine":
        table = pytest.importorskip("pandas").read_csv(data_folder / name, nrows=2000)
        points = np.radians(table.filter(regex="^(lat|lon)").to_numpy())
    else:
        points = np.load(data_folder / name)[:2000].astype(np.float64)
    models = both("KNeighborsTransformer", points, metric=metric)
    found, expected = (model.transform(points) for model in models)
    assert_allclose(found.data, expected.data, atol=1e-9)
    # Where the indices differ there is a tie: our neighbour is truly at the same distance.
    true = haversine_distances(points) if metric == "haversine" else cdist(points, points, metric)
    assert_allclose(true[np.arange(len(points)).repeat(6), found.indices], expected.data, atol=1e-9)
    assert (np.diff(np.sort(found.indices.reshape(-1, 6))) > 0).all()

    models = both("RadiusNeighborsTransformer", points, metric=metric, radius=radius)
    found, expected = (model.transform(points) for model in models)
    assert found.nnz > 2 * len(points)
    assert_allclose(found.data, expected.data, atol=1e-9)
    check_graph(found, expected, ordered=False)

    found, expected = both("DBSCAN", points, metric=metric, eps=radius)
    assert expected.labels_.max() > 0
    assert_array_equal(found.labels_, expected.labels_)


def test_the_package_does_not_import_scikit_learn():
    code = "import sys, nearjoin; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
