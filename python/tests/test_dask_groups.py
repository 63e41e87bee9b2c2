"""Deduplication and DBSCAN on a cluster, against one machine and against plain definitions."""

import numpy as np
import pytest

pytest.importorskip("distributed")

import dask.array as da
import pyarrow.parquet as pq
from dask_cluster import check_rows, lattice, npy, scale
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN

import nearjoin as nj
import nearjoin.dask as njd

pytestmark = pytest.mark.usefixtures("dask_client")
SORTED = lattice(1500, 1)
MIXED = np.random.default_rng(2).permutation(SORTED)


@pytest.mark.parametrize("points", [SORTED, MIXED], ids=["sorted", "mixed"])
def test_both_follow_their_definitions(tmp_path, points):
    path = npy(tmp_path / "points.npy", points)
    clusters = pq.read_table(njd.dbscan(path, eps=1, min_samples=6, output=tmp_path / "a", parts=7).folder)
    expected = DBSCAN(eps=1, min_samples=6).fit(points)
    assert expected.labels_.max() > 10
    np.testing.assert_array_equal(clusters["label"], expected.labels_)
    np.testing.assert_array_equal(np.flatnonzero(clusters["core"]), expected.core_sample_indices_)

    verdicts = pq.read_table(njd.dedup(path, eps=2, output=tmp_path / "b", parts=7).folder).to_pydict()
    kept = []
    for row, near in enumerate(cdist(points, points) <= 2):
        first = next((other for other in kept if near[other]), None)
        kept += [row] if first is None else []
        assert (verdicts["keep"][row], verdicts["duplicate_of"][row]) == (first is None, first)


def test_any_number_of_workers_gives_the_answer_of_one_machine(dask_client, tmp_path):
    # One chain runs through all parts, against the order of the rows.
    points = np.concatenate([MIXED, np.c_[np.arange(300) * 7 % 300, np.full(300, 99)]])
    path, others = npy(tmp_path / "points.npy", points), SORTED[::40] + 0.5
    try:
        for workers in 1, 3, 7:
            scale(dask_client, workers)
            folder = tmp_path / str(workers)
            found = njd.dedup(path, eps=1, against=da.from_array(others, 9), output=folder / "a", parts=9)
            check_rows(found, nj.dedup(points, eps=1, against=others))
            found = njd.dbscan(path, eps=1, min_samples=3, output=folder / "b", parts=9)
            check_rows(found, nj.dbscan(points, eps=1, min_samples=3))
    finally:
        scale(dask_client, 2)


@pytest.mark.filterwarnings("ignore:skipped")
@pytest.mark.parametrize(
    ("rows", "eps", "options"),
    [
        (0, 1, {}),
        (3, 50, {}),
        (700, 1e-4, {"metric": "cosine"}),
        (700, "150km", {"metric": "haversine"}),
        (700, 1, {"box": 30, "metric": "chebyshev"}),
    ],
)
def test_few_rows_invalid_rows_and_other_metrics(tmp_path, rows, eps, options):
    points = np.abs(MIXED[:rows]) % 80
    points[1:300] = np.nan
    path, options = npy(tmp_path / "points.npy", points), {**options, "eps": eps, "skip_invalid": True}
    check_rows(njd.dedup(path, output=tmp_path / "a", parts=5, **options), nj.dedup(points, **options))
    options["min_samples"] = 2
    check_rows(njd.dbscan(path, output=tmp_path / "b", parts=5, **options), nj.dbscan(points, **options))


def test_masses_of_equal_rows_list_no_pairs(tmp_path):
    points = np.arange(120_000.0)[:, None] % 3
    path, options = npy(tmp_path / "points.npy", points), {"eps": 0.5, "parts": 3, "memory": "100M"}
    check_rows(njd.dedup(path, output=tmp_path / "a", **options), nj.dedup(points, eps=0.5))
    found = njd.dbscan(path, min_samples=4, output=tmp_path / "b", **options)
    np.testing.assert_array_equal(pq.read_table(found.folder)["label"], points[:, 0])


def test_a_rerun_does_only_the_missing_parts_and_refuses_other_options(tmp_path):
    path = npy(tmp_path / "points.npy", MIXED)
    for name, options in ("dedup", {"eps": 2}), ("dbscan", {"eps": 1, "min_samples": 5}):
        join, output = getattr(njd, name), tmp_path / name
        join(path, output=output, parts=6, **options)
        for part in 1, 3, 4:
            (output / f"part-{part:05}-of-00006.parquet").unlink()
        again = join(path, output=output, **options)
        assert (again.parts_done, again.parts_skipped) == (3, 3)
        check_rows(again, getattr(nj, name)(MIXED, **options))
        with pytest.raises(ValueError, match=r"options\.eps was"):
            join(path, output=output, **{**options, "eps": 3})


def test_the_warnings_of_the_workers_arrive(tmp_path):
    path = npy(tmp_path / "points.npy", MIXED)
    for name, options in ("dedup", {}), ("dbscan", {"min_samples": 3}):
        with pytest.warns(UserWarning, match="ignored the hint"):
            getattr(njd, name)(path, eps=1, output=tmp_path / name, tune={"colour": 1}, **options)


@pytest.mark.filterwarnings("ignore:a quicker index")
def test_border_rows_with_more_pairs_than_fit(tmp_path):
    points = np.repeat([[0.0], [1.0], [2.0]], [2000, 1500, 1900], axis=0)[::-1]
    options = {"eps": 1, "min_samples": 3450}
    found = njd.dbscan(
        npy(tmp_path / "points.npy", points), output=tmp_path / "a", parts=2, memory="20M", **options
    )
    check_rows(found, nj.dbscan(points, **options))


def test_a_part_that_does_not_fit_a_worker_is_refused(tmp_path):
    path = npy(tmp_path / "points.npy", np.zeros((50_000, 2)))
    with pytest.raises(MemoryError, match="choose more parts"):
        njd.dedup(path, eps=1, output=tmp_path / "a", parts=1, memory="8M")
