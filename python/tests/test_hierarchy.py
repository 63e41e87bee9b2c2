"""Spanning trees against Kruskal's algorithm, and HDBSCAN and weighted DBSCAN against scikit-learn."""

import io
import itertools
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from groups import SPACES, between, sample
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import linkage, to_tree
from scores import distances, flags
from sklearn import cluster
from sklearn.cluster._hdbscan._tree import HIERARCHY_dtype, tree_to_labels

import nearjoin as nj
from nearjoin import sklearn as ours

# A batch makes the lists as short as they can be, so that most rows are searched for. An index rules out the
# tree that knows the components.
WAYS = [{}, {"batch": 200}, {"batch": 200, "index": "tree"}, {"index": "scan", "cuts": True}]


def kruskal(matrix, min_samples):
    cores = np.sort(matrix, axis=1)[:, min_samples - 1]
    left, right = np.triu_indices(len(matrix), 1)
    weights = np.maximum(matrix[left, right], np.maximum(cores[left], cores[right]))
    order, sets, taken = np.lexsort([right, left, weights]), np.arange(len(matrix)), []
    while len(order := order[sets[left[order]] != sets[right[order]]]):
        for edge in order[:200]:
            if sets[left[edge]] != sets[right[edge]]:
                sets[sets == sets[left[edge]]] = sets[right[edge]]
                taken.append(edge)
    return left[taken], right[taken], weights[taken]


def check_tree(points, matrix, ways, **options):
    for min_samples in 1, 4, 30:
        expected = kruskal(matrix, min_samples)
        for tune in ways:
            tree = nj.spanning_tree(points, min_samples=min_samples, tune=tune, **options)
            assert_array_equal([tree.left, tree.right, tree.distance], expected, f"{min_samples}, {tune}")


def by_first_rows(labels):
    """Numbers the clusters as nearjoin does."""
    numbers = {label: number for number, label in enumerate(dict.fromkeys(labels[labels >= 0].tolist()))}
    return np.array([numbers.get(label, label) for label in labels.tolist()])


def blobs(seed, rows=300, columns=2):
    rng = np.random.default_rng(seed)
    members = rng.integers(0, 7, rows)
    spreads = rng.uniform(0.1, 1.2, (7, 1))[members]
    return rng.uniform(0, 12, (7, columns))[members] + rng.normal(size=(rows, columns)) * spreads


@pytest.mark.parametrize("shape", ["uniform", "lattice", "crowds"])
@pytest.mark.parametrize("space", SPACES)
def test_the_tree_is_kruskals(device, space, shape):
    points, _ = sample(shape, space, 1, rows=280)
    check_tree(points, between(points, points, space), WAYS[:3], device=device, **SPACES[space])


@pytest.mark.parametrize("columns", [1, 3, 40])
def test_masses_of_equal_rows_and_far_clumps(device, columns):
    rng = np.random.default_rng(columns)
    places = rng.integers(0, 4, (60, columns)) + 1000.0 * rng.integers(0, 5, (60, 1))
    points = places[np.minimum(rng.integers(0, 60, 330), rng.integers(0, 60, 330))]
    check_tree(points, between(points, points, "euclidean"), WAYS, device=device)


@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
def test_bits(device, metric):
    points = flags(250, 40, 1)
    check_tree(points, distances(metric, points, points), WAYS[:2], metric=metric, device=device)


@pytest.mark.usefixtures("gpu")
@pytest.mark.filterwarnings("ignore:skipped")
@pytest.mark.parametrize("least", [2, 5, 300])
def test_the_cards_hierarchy_has_the_hosts_bits(least):
    rng = np.random.default_rng(least)
    holed = np.where(rng.random((3000, 1)) < 0.1, np.nan, rng.random((3000, 2)))
    chain, lattice = np.arange(40_000.0) ** 1.1, rng.integers(0, 60, (9000, 2))
    for points in rng.standard_t(2, (100_000, 3)), chain, lattice, holed, np.eye(2):
        own = {"min_cluster_size": least, "min_samples": 2, "allow_single_cluster": least > 5}
        expected, found = (nj.hdbscan(points, device=on, skip_invalid=True, **own) for on in ("cpu", "gpu"))
        assert_array_equal(found.labels, expected.labels)
        assert_array_equal(found.probabilities, expected.probabilities)


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("columns", [3, 40])
def test_a_tensor_and_its_tree_stay_on_the_card(columns):
    points = np.random.default_rng(1).normal(size=(3000, columns))
    tensor, own = pytest.importorskip("cupy").asarray(points), {"min_samples": 4, "on_gpu": True}
    expected = nj.spanning_tree(points, min_samples=4, device="cpu")
    for source in points, tensor:
        tree = nj.spanning_tree(source, **own)
        assert all(isinstance(column, nj.GpuArray) for column in (tree.left, tree.right, tree.distance))
        assert_array_equal(tree.to_linkage(), expected.to_linkage())
        assert_array_equal(
            nj.hdbscan(source, **own).labels, nj.hdbscan(points, min_samples=4, device="cpu").labels
        )
    assert tree.stats["counters"]["resident"] == 1


def test_ties_few_rows_and_skipped_rows():
    tree = nj.spanning_tree([[0, 0], [0, 1], [1, 0], [1, 1]])
    assert (tree.left.tolist(), tree.right.tolist()) == ([0, 0, 1], [1, 2, 3])
    assert [len(nj.spanning_tree(np.ones((rows, 2)))) for rows in range(4)] == [0, 0, 1, 2]
    points = [0, 1, np.nan, 9, 10, 2, 11]
    with pytest.warns(UserWarning, match="skipped 1 row"):
        tree = nj.spanning_tree(points, skip_invalid=True)
    assert (tree.left.tolist(), tree.right.tolist()) == ([0, 1, 3, 4, 3], [1, 5, 4, 6, 5])
    with pytest.raises(ValueError, match="none skipped"):
        tree.to_linkage()
    with pytest.warns(UserWarning, match="skipped 1 row"):
        assert nj.hdbscan(points, min_cluster_size=2, skip_invalid=True).labels.tolist() == [
            0,
            0,
            -1,
            1,
            1,
            0,
            1,
        ]


@pytest.mark.parametrize(
    "shape", ["equal", "lattice", "clumps", "wide clumps", "far clumps", "sheets", "fills"]
)
def test_no_shape_is_quadratic(shape):
    rng, rows = np.random.default_rng(2), 27_000
    points = {
        "equal": rng.random((3, 3))[rng.integers(0, 3, rows)],
        "lattice": np.indices([30] * 3).reshape(3, -1).T,
        "clumps": rng.random((rows, 3)) + 1e4 * rng.integers(0, 2, (rows, 3)),
        "wide clumps": (rng.random((rows, 2)) + 30 * rng.integers(0, 2, (rows, 2))) @ np.eye(2, 12),
        "far clumps": rng.random((rows, 3)) + 1e12 * rng.integers(0, 2, (rows, 1)),
        "sheets": np.column_stack([rng.random((rows, 2)), 1e5 * rng.integers(0, 2, rows)]),
        "fills": np.where(rng.random((rows, 3)) < 0.1, 1e20, rng.random((rows, 3))),
    }[shape]
    tree = nj.spanning_tree(points, min_samples=5, device="cpu")
    assert len(tree) == rows - 1
    assert tree.stats["counters"]["evaluated"] < rows**2 / 10, tree.stats


@pytest.mark.filterwarnings("ignore:skipped 1 row")
def test_clusters_of_wide_rows_are_bridged_by_a_self_join():
    rng, rows = np.random.default_rng(3), 1500
    points = rng.normal(size=(rows, 64)) + 3 * rng.normal(size=(30, 64))[np.arange(rows) % 30]
    points[7] = np.nan
    tree, plain = (
        nj.spanning_tree(points, min_samples=5, device="cpu", skip_invalid=True, tune=tune)
        for tune in ({"index": "scan", "symmetry": symmetry} for symmetry in ("on", "off"))
    )
    assert np.array_equal([tree.left, tree.right, tree.distance], [plain.left, plain.right, plain.distance])
    assert tree.stats["counters"]["evaluated"] < 0.65 * plain.stats["counters"]["evaluated"]


def test_masses_of_ties_are_not_quadratic():
    rng, rows = np.random.default_rng(2), 27_000
    layers = np.column_stack([rng.random((rows, 2)), 3 * (np.arange(rows) % 2)])
    tree = nj.spanning_tree(layers, metric="chebyshev", device="cpu")
    assert (tree.left[-1], tree.right[-1], tree.distance[-1]) == (0, 1, 3)
    assert tree.stats["counters"]["evaluated"] < rows**2 / 10, tree.stats


def test_the_linkage_is_scipys():
    points = blobs(3)
    assert_array_equal(nj.spanning_tree(points).to_linkage(), linkage(points, "single"), strict=True)


CHOICES = [
    {"cluster_selection_method": method, "allow_single_cluster": single, "max_cluster_size": most}
    for method, single, most in itertools.product(["eom", "leaf"], [False, True], [None, 60])
]


def check_selection(points, size, min_samples, choice, **options):
    """scikit-learn chooses from our tree, so that no tie can decide otherwise."""
    merges = nj.spanning_tree(points, min_samples=min_samples, **options).to_linkage()
    labels, probabilities = tree_to_labels(
        np.array(list(map(tuple, merges)), HIERARCHY_dtype), size, **choice
    )
    found = nj.hdbscan(points, min_cluster_size=size, min_samples=min_samples, **choice, **options)
    assert_array_equal(found.labels, by_first_rows(labels), f"{size}, {choice}")
    assert_allclose(found.probabilities, probabilities, rtol=1e-15)
    assert found.count == labels.max() + 1
    return found.count


@pytest.mark.parametrize("seed", range(3))
def test_every_way_to_choose(seed):
    points = [blobs(0), blobs(1).round(), np.random.default_rng(2).normal(size=(120, 2))][seed]
    counts = {check_selection(points, size, 4, choice) for size in (2, 9, 200) for choice in CHOICES}
    assert {0, 1} < counts


@pytest.mark.parametrize("method", ["eom", "leaf"])
def test_clusters_that_split_below_epsilon_are_merged(method):
    """scikit-learn 1.9 raises a TypeError here with a recent NumPy, so the oracle walks down SciPy's tree."""
    points, own = blobs(7), {"min_cluster_size": 6, "min_samples": 1, "cluster_selection_method": method}
    plain, counts = nj.hdbscan(points, **own).labels, set()
    for epsilon in 0.3, 0.5, 0.8, 9:
        expected, chosen = (
            np.full(len(points), -1),
            {frozenset(np.flatnonzero(plain == label)) for label in plain},
        )

        def visit(node, ancestors, epsilon=epsilon, expected=expected, chosen=chosen):
            """Each ancestor is its rows and the weight at which it split off. The root is none of them."""
            if ancestors and ancestors[-1][0] in chosen:
                rows = next((rows for rows, weight in ancestors[::-1] if weight > epsilon), ancestors[0][0])
                expected[list(rows)] = min(rows)
                return
            while len(large := [child for child in (node.left, node.right) if child.count >= 6]) == 1:
                node = large[0]
            for child in large:
                visit(child, [*ancestors, (frozenset(child.pre_order()), node.dist)])

        visit(to_tree(linkage(points, "single")), [])
        found = nj.hdbscan(points, cluster_selection_epsilon=epsilon, **own)
        assert_array_equal(found.labels, by_first_rows(expected))
        counts.add(found.count)
    assert len(counts) > 1
    single = nj.hdbscan(points, cluster_selection_epsilon=9, allow_single_cluster=True, **own)
    assert_array_equal(single.labels, 0)


@pytest.mark.parametrize("columns", [2, 20])
def test_equals_scikit_learn_where_no_tie_decides(device, columns):
    points = blobs(4, columns=columns)
    for method in "eom", "leaf":
        own = {
            "min_cluster_size": 8,
            "min_samples": 2,
            "cluster_selection_method": method,
            "store_centers": "both",
        }
        expected = cluster.HDBSCAN(copy=True, **own).fit(points)
        found = ours.HDBSCAN(device=device, **own).fit(points)
        assert_array_equal(found.labels_, by_first_rows(expected.labels_))
        assert_allclose(found.probabilities_, expected.probabilities_)
        order = expected.labels_[np.unique(found.labels_, return_index=True)[1]][-len(found.medoids_) :]
        assert_allclose(found.centroids_, expected.centroids_[order])
        assert_array_equal(found.medoids_, expected.medoids_[order])
    cut = np.median(nj.spanning_tree(points).distance) * 1.5
    assert_array_equal(found.dbscan_clustering(cut, 4), by_first_rows(expected.dbscan_clustering(cut, 4)))
    points[3, 0], points[5, 1] = np.nan, np.inf
    assert ours.HDBSCAN().fit_predict(points)[[3, 5]].tolist() == [-3, -2]


@pytest.mark.parametrize("name", ["lidar_autzen_xyz", "uci_letter", "uci_shuttle", "minilm_tokens_384"])
def test_real_data(device, data_folder, name):
    points = np.load(data_folder / f"{name}.npy")[:2000].astype(np.float64)
    assert check_selection(points, 5, 5, {}, device=device) > 1
    expected = cluster.HDBSCAN(copy=True, algorithm="brute").fit(points)._single_linkage_tree_["value"]
    assert_allclose(nj.spanning_tree(points, min_samples=5, device=device).distance, expected, atol=1e-2)


@pytest.mark.parametrize("shape", ["uniform", "lattice", "crowds"])
def test_weighted_dbscan(device, shape):
    points, eps = sample(shape, "euclidean", 5)
    matrix, weights = between(points, points, "euclidean"), np.random.default_rng(5).integers(-2, 9, 500) / 4
    for min_samples, tune in (1, {}), (4, {}), (4, {"block-rows": 150}), (10**4, {}):
        core, labels = cluster.dbscan(
            matrix, eps, min_samples=min_samples, metric="precomputed", sample_weight=weights
        )
        found = nj.dbscan(
            points, eps=eps, min_samples=min_samples, sample_weight=weights, device=device, tune=tune
        )
        assert_array_equal(found.labels, labels)
        assert_array_equal(np.flatnonzero(found.core), core)


def test_the_commands_agree(tmp_path):
    points = blobs(6, rows=80)
    table = pd.DataFrame(
        {"x": points[:, 0], "y": points[:, 1], "mass": np.arange(80) % 4, "name": map(hex, range(80))}
    )
    table.to_parquet(tmp_path / "rows.parquet")
    own = {"columns": ["x", "y"]}
    for line, expected in [
        (
            "hdbscan --min-samples 3 --cluster-selection-method leaf --select x",
            nj.hdbscan(table, min_samples=3, cluster_selection_method="leaf", select="x", **own),
        ),
        (
            "spanning-tree --min-samples 3 --select x,y_right",
            nj.spanning_tree(table, min_samples=3, select=["x", "y_right"], **own),
        ),
        (
            "dbscan --eps 1 --min-samples 9 --sample-weight mass --select x",
            nj.dbscan(table, eps=1, min_samples=9, sample_weight="mass", select="x", **own),
        ),
    ]:
        command = [
            sys.executable,
            "-m",
            "nearjoin",
            *line.split(),
            "--columns",
            "x,y",
            tmp_path / "rows.parquet",
        ]
        text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(text)), expected.to_pandas(), check_dtype=False)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: nj.spanning_tree([1, 2], min_samples=3), ValueError, "from 1 to the 2 rows"),
        (lambda: nj.spanning_tree([1, 2], metric="dot"), ValueError, "true distance"),
        (lambda: nj.spanning_tree(np.arange(10**5), memory="2M"), ValueError, "memory"),
        (lambda: nj.hdbscan([1, 2], min_cluster_size=1), ValueError, "2 or more"),
        (lambda: nj.hdbscan([1, 2], min_cluster_size=2.5), TypeError, "integer"),
        (lambda: nj.hdbscan([1, 2], cluster_selection_method="best"), ValueError, "eom or leaf"),
        (lambda: nj.hdbscan([1, 2], cluster_selection_epsilon=-1), ValueError, "0 or more"),
        (lambda: nj.range_join([0, 1, 2, 9], eps=2).to_linkage(), ValueError, "spanning tree"),
        (lambda: nj.dbscan([1, 2], eps=1, min_samples=1, sample_weight=[1, np.nan]), ValueError, "row 1"),
        (lambda: ours.HDBSCAN(alpha=2.0).fit([[1], [2]]), ValueError, "alpha"),
    ],
)
def test_what_cannot_be_done_is_explained(call, error, words):
    with pytest.raises(error, match=words):
        call()
