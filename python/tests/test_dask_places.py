"""Joins on a cluster that cut their rows by place, against one machine."""

import os
import signal

import numpy as np
import pytest

pytest.importorskip("distributed")

import distributed
import pyarrow as pa
from dask_cluster import check, check_rows, lattice, npy, parquet_files, scale
from processes import posix_only

import nearjoin as nj
import nearjoin.dask as njd
from nearjoin.dask import _cells, _distance

pytestmark = [pytest.mark.usefixtures("dask_client"), pytest.mark.filterwarnings("ignore:skipped")]
POINTS = np.random.default_rng(2).permutation(lattice(4000, 1))
OTHERS = np.random.default_rng(3).integers(0, 70, (2500, 2)).astype(np.float32)


@pytest.fixture(autouse=True)
def placed(monkeypatch):
    """Lets small inputs be cut by place, and lists whether each call did that."""
    verdicts = []

    def watched(*arguments):
        cells = _cells.place(*arguments)
        verdicts.append(cells is not None)
        return cells

    monkeypatch.setattr(_cells, "_FEWEST_ROWS", 0)
    monkeypatch.setattr(_distance, "place", watched)
    return verdicts


@pytest.fixture
def path(tmp_path):
    return npy(tmp_path / "points.npy", POINTS)


@pytest.mark.parametrize("how", ["inner", "left", "semi", "anti"])
def test_range_joins_and_counts(tmp_path, placed, how):
    points = POINTS.copy()
    points[5::90] = np.nan
    path, options = npy(tmp_path / "points.npy", points), {"eps": 1, "how": how, "skip_invalid": True}
    expected = nj.range_join(points, **options)
    check(njd.range_join(path, output=tmp_path / "a", parts=12, **options), expected)
    assert njd.range_count(path, parts=12, **options) == len(expected)
    others = parquet_files(tmp_path / "others", pa.table({"x": OTHERS[:, 0], "y": OTHERS[:, 1]}), [700, 700])
    found = njd.range_join(path, others, output=tmp_path / "b", parts=12, **options)
    check(found, nj.range_join(points, OTHERS, **options))
    assert placed == [True] * 3
    assert not [name for name in os.listdir(found.folder) if name.startswith(".")]


@pytest.mark.parametrize("options", [{"k": 7}, {"k": 3, "include_self": True}, {"k": 9, "max_distance": 1}])
def test_ties_among_the_nearest_go_to_the_lower_row(tmp_path, path, placed, options):
    check(njd.knn_join(path, output=tmp_path / "a", parts=12, **options), nj.knn_join(POINTS, **options))
    found = njd.knn_join(npy(tmp_path / "others.npy", OTHERS), path, output=tmp_path / "b", parts=12, k=4)
    check(found, nj.knn_join(OTHERS, POINTS, k=4))
    assert placed == [True] * 2


@pytest.mark.parametrize(
    "options", [{"eps": 1}, {"eps": 1, "box": 60, "metric": "chebyshev"}, {"eps": 120, "metric": "haversine"}]
)
def test_clusters_and_other_spaces(tmp_path, placed, options):
    points = np.abs(POINTS) % 80
    points[:400], points[400:420] = 7, np.nan
    path, options = npy(tmp_path / "points.npy", points), {**options, "skip_invalid": True}
    found = njd.dbscan(path, min_samples=5, output=tmp_path / "a", parts=12, **options)
    check_rows(found, nj.dbscan(points, min_samples=5, **options))
    check(njd.range_join(path, output=tmp_path / "b", parts=12, **options), nj.range_join(points, **options))
    assert placed == [True] * 2


def test_cells_and_parts_that_outgrow_a_worker_go_in_slices(tmp_path, placed):
    points = np.random.default_rng(4).random((100_000, 2))
    path, options = npy(tmp_path / "points.npy", points), {"parts": 9, "memory": "3M"}
    check(njd.range_join(path, eps=0.008, output=tmp_path / "a", **options), nj.range_join(points, eps=0.008))
    assert placed == [True]


def test_rows_stay_in_runs_where_cells_would_spare_little(tmp_path, path, placed):
    rng = np.random.default_rng(5)
    njd.range_count(path, eps=60, parts=12)
    njd.range_count(npy(tmp_path / "sorted.npy", np.arange(4000.0)), eps=1, parts=12)
    njd.range_count(npy(tmp_path / "wide.npy", rng.random((500, 40))), eps=0.1, parts=12)
    njd.range_count(
        npy(tmp_path / "bits.npy", rng.integers(0, 2**62, 4000)), eps=1, metric="hamming", parts=12
    )
    njd.range_count(path, eps=-900, metric="dot", parts=12)
    assert placed == [False] * 5


def test_a_count_does_without_a_scratch_folder_that_it_cannot_use(path):
    assert njd.range_count(path, eps=1, parts=12, scratch=path / "below") == nj.range_count(POINTS, eps=1)


@posix_only
@pytest.mark.parametrize("join", ["range_join", "dbscan"])
def test_a_worker_dies_and_then_the_call_fails_and_is_run_again(dask_client, tmp_path, path, placed, join):
    def install(_, worker):
        replace = os.replace

        def hooked(source, target):
            if os.path.basename(target) == "lines-3.arrow" and not (tmp_path / "died").exists():
                (tmp_path / "died").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            if os.path.basename(target).startswith("lines") and (tmp_path / "again").exists():
                raise AssertionError("a cell was joined twice")
            if os.path.basename(target).startswith("part-00007") and not (tmp_path / "again").exists():
                raise OSError("the disk is full")
            replace(source, target)

        hooked.replace, os.replace = replace, hooked

    class Hook(distributed.WorkerPlugin):
        """It also reaches the worker that replaces the dead one."""

        setup = install

    options = {"eps": 1} | ({"min_samples": 5} if join == "dbscan" else {})
    dask_client.register_plugin(Hook(), name="hook")
    try:
        with pytest.raises(OSError, match="the disk is full"):
            getattr(njd, join)(path, output=tmp_path / "out", parts=12, **options)
        (tmp_path / "again").touch()
        found = getattr(njd, join)(path, output=tmp_path / "out", **options)
    finally:
        dask_client.unregister_worker_plugin("hook")
        scale(dask_client, 2)
        dask_client.run(lambda: setattr(os, "replace", getattr(os.replace, "replace", os.replace)))
    (check_rows if join == "dbscan" else check)(found, getattr(nj, join)(POINTS, **options))
    assert (tmp_path / "died").exists()
    assert placed == [True] * 2
