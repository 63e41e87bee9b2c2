"""The GPU gives the CPU's bytes on inputs that are too large for brute force.

Only those have deep trees, rounds that nominate and many blocks. Other tests tie the CPU to the oracles.
"""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scores import flags, vectors

import nearjoin as nj
from bench.workloads import arrays
from bench.workloads.shapes import halos

pytestmark = pytest.mark.usefixtures("gpu")
FIELDS = "left", "right", "distance", "offsets", "indices", "distances", "counts", "sums", "labels", "core"


def check(join, *sides, **options):
    """Returns the GPU's statistics."""
    expected = join(
        *sides, device="cpu", **{name: own for name, own in options.items() if name != "gpu_memory"}
    )
    found = join(*sides, device="gpu", **options)
    fields = [name for name in FIELDS if getattr(expected, name, None) is not None]
    assert len(getattr(expected, fields[0])) > 0
    for name in fields:
        assert_array_equal(getattr(found, name), getattr(expected, name), name, strict=True)
    assert found.stats["device"] == "gpu"
    return found.stats


def near_copies(rows, bits, seed):
    rng = np.random.default_rng(seed)
    values = rng.random((rows, bits)) < rng.uniform(0.2, 0.6, (rows, 1))
    values[::2] = values[1::2] ^ (rng.random((rows // 2, bits)) < 2 / bits)
    return values


@pytest.mark.parametrize(
    ("metric", "draw", "eps"),
    [
        ("hamming", lambda rows, seed: near_copies(rows, 64, seed), 3),
        ("hamming", lambda rows, seed: near_copies(rows, 200, seed), 5),
        ("hamming", lambda rows, seed: flags(rows // 4, 256, seed), 2),
        ("jaccard", lambda rows, seed: near_copies(rows, 1000, seed), 0.3),
        ("dot", lambda rows, seed: vectors(rows, 70, seed, "lengths"), -1e5),
        ("dot", lambda rows, seed: vectors(rows, 200, seed, "normal"), -50),
    ],
)
def test_scores(metric, draw, eps):
    left, right = draw(30_000, 1), draw(20_000, 1)
    for sides in [left], [right, left]:
        for tune in {}, {"index": "scan"}, {"index": "hashed"} if metric == "hamming" else {"bits": 8}:
            check(nj.range_graph, *sides, eps=eps, metric=metric, tune=tune)
            check(nj.knn_join, *sides, k=5, max_distance=eps, metric=metric, tune=tune)
        check(nj.knn_join, *sides, k=10, metric=metric)
    check(nj.knn_join, left, k=3, metric=metric, by=np.arange(len(left)) % 3)
    check(nj.knn_join, left, k=3, metric=metric, gpu_memory="8M")


@pytest.mark.parametrize("workload", ["unif3d200k", "embed64d30k"])
def test_conditions_and_reductions(workload):
    points, rng = arrays.generate(workload), np.random.default_rng(1)
    eps = float(np.median(nj.knn_join(points[:200], points, k=20).distances[:, -1]))
    labels, weights = rng.integers(0, 3, len(points)), rng.normal(size=len(points))
    check(nj.range_join, points, eps=eps * rng.random(len(points)))
    check(nj.range_join, {"at": points, "weight": weights}, eps=eps, within={"weight": 0.1})
    check(nj.knn_join, points, k=4, not_by=labels)
    for bins in np.linspace(0, 1.1 * eps, 21), np.linspace(0, eps, 400):
        check(nj.range_histogram, points, bins=bins)
        check(nj.range_histogram, points, points[::3], bins=bins, weights=weights)
    measures = [(kind, weights) for kind in ("sum", "mean", "max")]
    expected, found = (
        nj.range_aggregate(points, eps=eps, measures=measures, device=own) for own in ("cpu", "gpu")
    )
    assert [own.tolist() for own in found.measures] == [own.tolist() for own in expected.measures]


@pytest.mark.parametrize("shape", ["uniform", "halos", "lattice", "far clumps", "fills", "wide", "layers"])
def test_spanning_trees(shape):
    rng, rows = np.random.default_rng(2), 100_000
    points = {
        "uniform": lambda: rng.random((rows, 3), np.float32),
        "halos": lambda: halos(rows),
        "lattice": lambda: np.indices([40] * 3).reshape(3, -1).T,
        "far clumps": lambda: rng.random((rows, 3)) + 1e12 * rng.integers(0, 2, (rows, 1)),
        "fills": lambda: np.where(rng.random((rows, 3)) < 0.02, 1e20, rng.random((rows, 3))),
        "wide": lambda: rng.normal(size=(20_000, 48)) + 3 * rng.normal(size=(60, 48))[np.arange(20_000) % 60],
        "layers": lambda: np.column_stack([rng.random((rows, 2)), 3 * (np.arange(rows) % 2)]),
    }[shape]()
    for min_samples in 1, 5:
        metric = "chebyshev" if shape == "layers" else "euclidean"
        stats = check(nj.spanning_tree, points, min_samples=min_samples, metric=metric)
    # The card gives up a search among masses of ties.
    assert "bridge" in stats["stages"] or shape == "lattice"


def test_in_blocks():
    points, options = arrays.generate("unif3d500k"), {"gpu_memory": "16M"}
    for stats in (
        check(nj.range_graph, points, eps=0.02, **options),
        check(nj.range_join, points, eps=0.02, **options),
        check(nj.knn_join, points, k=5, **options),
        check(nj.dbscan, points, eps=0.013, min_samples=5, **options),
        check(nj.knn_join, arrays.generate("embed128d40k"), k=5, metric="cosine", **options),
    ):
        assert stats["counters"]["blocks"] > 1
        assert stats["counters"]["card-bytes"] <= 16e6


@pytest.mark.parametrize("rotate", ["off", "on"])
def test_large_inputs_cross_while_the_join_is_planned(rotate):
    rows = arrays.generate("embed1000d40k")
    options = {"eps": 0.05, "metric": "cosine", "threads": 4, "tune": {"rotate": rotate}}
    nj.range_count(rows[:10], eps=1, device="gpu")
    for sides in [rows], [rows[:20_000], rows[20_000:].astype("f8")], [rows[:20_000]] * 2:
        assert check(nj.range_join, *sides, **options)["counters"]["sent-ahead"] > 0
    assert "sent-ahead" not in check(nj.range_join, rows, gpu_memory="400M", **options)["counters"]
