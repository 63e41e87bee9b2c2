"""nearjoin.spatial beside SciPy, and beside brute force where ties and radii leave SciPy a choice."""

import inspect
import pickle
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from bench.__main__ import main
from nearjoin.spatial import KDTree, cKDTree

spatial = pytest.importorskip("scipy.spatial")

RNG = np.random.default_rng(24)
POINTS, OTHERS = RNG.random((300, 3)), RNG.random((60, 3))
WEIGHTS, OTHER_WEIGHTS = RNG.normal(size=300), RNG.normal(size=60)
QUERIES = RNG.uniform(-0.2, 1.2, (4, 10, 3))
RADII = RNG.uniform(0, 0.4, (4, 10))
LATTICE = RNG.integers(0, 5, (80, 2))
NORMS = [1, 2, np.inf]


def assert_same(found, wanted):
    """In type, shape and value."""
    assert type(found) is type(wanted)
    if isinstance(wanted, tuple):
        for both in zip(found, wanted, strict=True):
            assert_same(*both)
    elif isinstance(wanted, np.ndarray | float):
        found, wanted = np.asarray(found), np.asarray(wanted)
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(found, wanted, rtol=1e-12, atol=1e-12)
        else:
            assert found.tolist() == wanted.tolist()
    else:
        assert found == wanted


@pytest.fixture(params=[None, 1, [1.5, 0, 1]], ids=["open", "box", "slab"])
def trees(request):
    """Ours and SciPy's, each as a tree and another."""
    return [
        SimpleNamespace(tree=kind(POINTS, boxsize=request.param), other=kind(OTHERS, boxsize=request.param))
        for kind in (KDTree, spatial.KDTree)
    ]


@pytest.mark.parametrize("p", NORMS)
def test_query(trees, p):
    for x in (QUERIES, QUERIES[0], QUERIES[0, 0].tolist(), QUERIES[:, :0], np.asfortranarray(OTHERS, "f4")):
        for k in (1, 3, np.int64(2), 2.0, 302, [1], [5, 2, 2, 400]):
            for bound in (np.inf, 0.15):
                assert_same(*(own.tree.query(x, k, 0, p, bound) for own in trees))


@pytest.mark.parametrize("p", NORMS)
def test_query_ball_point(trees, p):
    balls = [(QUERIES, r) for r in (0.2, 0, np.inf, RADII, RADII[0], RADII[:, :1], [np.inf, 0] * 5)]
    balls += [
        (OTHERS[0], 0.3),
        (OTHERS[:1], 0.3),
        (OTHERS[:2], [0.3, 0.2]),
        (OTHERS[:0], 1),
        (OTHERS[:0], []),
    ]
    for x, r in balls:
        for is_length in (False, True):
            assert_same(*(own.tree.query_ball_point(x, r, p, 0, 1, True, is_length) for own in trees))


@pytest.mark.parametrize("p", NORMS)
def test_pairs_of_trees(trees, p):
    ours, theirs = trees
    lists = theirs.tree.query_ball_tree(theirs.other, 0.2, p)
    assert_same(ours.tree.query_ball_tree(ours.other, 0.2, p), [sorted(rows) for rows in lists])
    pairs = theirs.tree.query_pairs(0.1, p)
    assert_same(ours.tree.query_pairs(0.1, p), pairs)
    assert_same(ours.tree.query_pairs(0.1, p, output_type="ndarray"), np.array(sorted(pairs)))


@pytest.mark.parametrize("p", NORMS)
def test_count_neighbors(trees, p):
    ours, theirs = trees
    asked = [("tree", weights) for weights in (None, WEIGHTS, (WEIGHTS, None), (WEIGHTS, WEIGHTS[::-1]))]
    asked += [("other", weights) for weights in (None, (WEIGHTS, OTHER_WEIGHTS), (None, OTHER_WEIGHTS))]
    radii = [(0.2, True), ([], True), ([0.2, 0, np.inf, 0.1, 0.2], True), ([0, 0.1, 0.1, 0.2], False)]
    for name, weights in asked:
        for r, cumulative in radii:
            found = ours.tree.count_neighbors(getattr(ours, name), r, p, weights, cumulative)
            wanted = theirs.tree.count_neighbors(getattr(theirs, name), r, p, weights, cumulative)
            assert (type(found), np.shape(found)) == (type(wanted), np.shape(wanted))
            assert np.asarray(found).dtype == np.asarray(wanted).dtype
            np.testing.assert_allclose(found, wanted, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("name", ["tree", "other"])
@pytest.mark.parametrize("output_type", ["dok_matrix", "coo_matrix", "dict", "ndarray"])
def test_sparse_distance_matrix(trees, name, output_type):
    found, wanted = (
        own.tree.sparse_distance_matrix(getattr(own, name), 0.15, 1, output_type) for own in trees
    )
    assert type(found) is type(wanted)
    if output_type != "dict":
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
    if output_type == "ndarray":
        found, wanted = ({(i, j): v for i, j, v in entries.tolist()} for entries in (found, wanted))
    elif output_type != "dict":
        found, wanted = (dict(matrix.todok().items()) for matrix in (found, wanted))
    assert len(found) > 20
    assert found == pytest.approx(wanted)


@pytest.mark.parametrize("p", NORMS)
@pytest.mark.parametrize("side", [0, 5])
def test_ties_and_points_on_the_radius(p, side, device):
    apart = np.abs(LATTICE[:, None] - LATTICE)
    distances = np.linalg.norm(np.minimum(apart, side - apart) if side else apart, p, axis=2)
    tree, order = KDTree(LATTICE, boxsize=side, device=device), distances.argsort(kind="stable")[:, :30]
    nearest, radii = np.take_along_axis(distances, order, 1), np.unique(distances)[:4]
    for r in radii:
        wanted = np.where(nearest < r, nearest, np.inf), np.where(nearest < r, order, 80)
        assert_same(tree.query(LATTICE, 30, eps=9, p=p, distance_upper_bound=r), wanted)
        lists = [np.flatnonzero(row <= r).tolist() for row in distances]
        assert tree.query_ball_tree(tree, r, p, eps=9) == lists
        assert tree.query_ball_point(LATTICE, np.full(80, r), p, eps=9).tolist() == lists
        assert tree.query_pairs(r, p, eps=9) == {(i, j) for i in range(80) for j in lists[i] if i < j}
    edges = [-np.inf, -2, *radii]
    counts = np.array([(distances <= r).sum() for r in edges])
    assert_same(tree.count_neighbors(tree, edges, p), counts)
    assert_same(tree.count_neighbors(tree, edges, p, cumulative=False), np.diff(counts, prepend=0))
    assert tree.count_neighbors(tree, -1, p) == 0


def test_the_box_of_the_first_tree_decides():
    periodic, plain = KDTree([[0.5]], boxsize=1), KDTree([[1.5]])
    assert (periodic.query_ball_tree(plain, 0.1), plain.query_ball_tree(periodic, 0.1)) == ([[0]], [[]])
    assert (periodic.count_neighbors(plain, 0.1), plain.count_neighbors(periodic, 0.1)) == (1, 0)


@pytest.mark.parametrize("boxsize", [None, 1])
def test_no_points(boxsize):
    for call in (
        lambda empty, full: (empty.maxes, empty.mins, *empty.query(OTHERS, [1, 2]), *empty.query(OTHERS[0])),
        lambda empty, full: (empty.query_ball_point(OTHERS, 1), empty.query_ball_point(QUERIES, RADII)),
        lambda empty, full: (empty.query_ball_tree(full, 1), full.query_ball_tree(empty, 1)),
        lambda empty, full: (empty.query_pairs(1), empty.query_pairs(1, output_type="ndarray")),
        lambda empty, full: (empty.count_neighbors(empty, [0, 1]), full.count_neighbors(empty, 1)),
        lambda empty, full: full.sparse_distance_matrix(empty, 1).toarray(),
    ):
        kinds = KDTree, spatial.KDTree
        assert_same(
            *(call(kind(POINTS[:0], boxsize=boxsize), kind(OTHERS, boxsize=boxsize)) for kind in kinds)
        )


@pytest.mark.parametrize("kind", [KDTree, cKDTree])
def test_attributes_and_pickles(kind):
    tree, wanted = kind(POINTS, boxsize=[1, 0, 2]), getattr(spatial, kind.__name__)(POINTS, boxsize=[1, 0, 2])
    assert isinstance(tree, cKDTree)
    assert tree.data is POINTS
    assert not np.shares_memory(kind(POINTS, copy_data=True).data, POINTS)
    tree.query(OTHERS)
    stored = pickle.dumps(tree)
    assert len(stored) < 1.2 * POINTS.nbytes
    for own in (tree, pickle.loads(stored)):
        for name in ("data", "n", "m", "leafsize", "maxes", "mins", "boxsize"):
            assert_same(getattr(own, name), getattr(wanted, name))
        for workers in (1, -1, 2, None):
            assert_same(own.query(QUERIES[0, 0], workers=workers), wanted.query(QUERIES[0, 0]))


def test_signatures():
    methods = [name for name, _ in inspect.getmembers(KDTree, inspect.isfunction) if name[0] != "_"]
    assert len(methods) == 6
    for name in ["__init__", *methods]:
        ours, theirs = (
            {own.name: own.default for own in inspect.signature(getattr(kind, name)).parameters.values()}
            for kind in (KDTree, spatial.KDTree)
        )
        assert [own for own in ours if own != "device"] == list(theirs)
        assert {own for own in theirs if ours[own] != theirs[own]} <= {"workers"}


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda _: KDTree([1, 2]), ValueError, r"shape \(rows, columns\)"),
        (lambda _: KDTree([[0, np.nan]]), ValueError, r"data\[0, 1\] is nan"),
        (lambda _: KDTree([[1j]]), TypeError, "complex data"),
        (lambda _: KDTree(POINTS, 0), ValueError, "leafsize"),
        (lambda _: KDTree([[0], [1]], boxsize=1), ValueError, r"data\[1, 0\] is 1.0, outside"),
        (lambda _: KDTree([[-1]], boxsize=1), ValueError, "outside"),
        (lambda _: KDTree(POINTS, boxsize=[1, 1]), ValueError, "one side or 3"),
        (lambda _: KDTree(POINTS, boxsize=-1), ValueError, "boxsize"),
        (lambda _: KDTree.node, AttributeError, "'node' describes the nodes"),
        (lambda tree: tree.tree, AttributeError, "'tree' describes the nodes"),
        (lambda tree: tree.query(OTHERS, p=3), ValueError, "p must be 1, 2 or infinity"),
        (lambda tree: tree.query([0, 0]), ValueError, "length 3"),
        (lambda tree: tree.query([0, 0, np.inf]), ValueError, r"x\[2\] is inf"),
        (lambda tree: tree.query(OTHERS, 0), ValueError, "k must be"),
        (lambda tree: tree.query(OTHERS, [1, 1.5]), ValueError, "k must be"),
        (lambda tree: tree.query(OTHERS, None), ValueError, "k must be"),
        (lambda tree: tree.query(OTHERS, workers=0), ValueError, "workers"),
        (lambda tree: tree.query(OTHERS, distance_upper_bound=-1), ValueError, "distance_upper_bound"),
        (lambda tree: tree.query_ball_point(OTHERS, [1, 2]), ValueError, "does not broadcast"),
        (lambda tree: tree.query_ball_point(OTHERS[:2], [1, np.nan]), ValueError, "each r .* not nan"),
        (lambda tree: tree.query_pairs(1e-200), ValueError, "r must be 0, or"),
        (lambda tree: tree.query_pairs(1, output_type="list"), ValueError, "'set', 'ndarray'"),
        (lambda tree: tree.query_ball_tree(spatial.KDTree(OTHERS), 1), TypeError, "not a scipy"),
        (lambda tree: tree.query_ball_tree(KDTree(LATTICE), 1), ValueError, "3 columns"),
        (lambda tree: tree.count_neighbors(tree, [[1]]), ValueError, "list of numbers"),
        (lambda tree: tree.count_neighbors(tree, [np.nan]), ValueError, "not nan"),
        (lambda tree: tree.count_neighbors(tree, [2, 1], cumulative=False), ValueError, "not decrease"),
        (lambda tree: tree.count_neighbors(tree, 1, weights=[1]), ValueError, "300 points"),
        (lambda tree: tree.count_neighbors(tree, 1, weights=(1, 2, 3)), ValueError, "3 items"),
        (lambda tree: tree.count_neighbors(KDTree(POINTS), 1, weights=WEIGHTS), ValueError, "two trees"),
        (lambda tree: tree.sparse_distance_matrix(tree, 1, output_type="csr"), ValueError, "output_type"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call(KDTree(POINTS))


def test_only_sparse_results_need_scipy():
    code = """
import sys
sys.modules["scipy"] = None
from nearjoin.spatial import KDTree
tree = KDTree([[0]])
print(tree.sparse_distance_matrix(tree, 1, output_type="dict"))
tree.sparse_distance_matrix(tree, 1)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    assert done.stdout == "{(0, 0): 0.0}\n"
    assert "ImportError: output_type='dok_matrix' needs SciPy" in done.stderr


def test_the_benchmark_passes_right_answers_and_catches_a_wrong_one(monkeypatch, capsys):
    command = ["--sizes", "50", "--runs", "1"]
    assert main(["kdtree", *command]) == 0
    assert capsys.readouterr().out.count("right") == 15
    monkeypatch.setattr(KDTree, "query_pairs", lambda *_: {(0, 1)})
    assert main(["kdtree", "pairs_set", *command]) == 1
