"""The output folder: deaths, reruns, and the stored manifest."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("distributed")

import dask.array as da
import pyarrow as pa
import pyarrow.parquet as pq
from dask_cluster import check, check_rows, lattice, npy, scale, wait_until
from processes import posix_only

import nearjoin as nj
import nearjoin.dask as njd

pytestmark = pytest.mark.usefixtures("dask_client")
POINTS = lattice(3000, 1)
GROUPS = {"dedup": {"eps": 1}, "dbscan": {"eps": 1, "min_samples": 5}}
STORED = Path(__file__).parent / "stored" / "manifest-1"


@pytest.fixture
def path(tmp_path):
    return npy(tmp_path / "points.npy", POINTS)


@pytest.fixture
def before_rename(dask_client):
    """Has the workers call a function when a part from the fifth on is written, and is about to appear."""

    def install(action):
        replace = os.replace

        def hooked(source, target):
            if os.path.basename(target) >= "part-00004":
                action()
            replace(source, target)

        hooked.replace, os.replace = replace, hooked

    yield lambda action: dask_client.run(install, action)
    scale(dask_client, 2)
    dask_client.run(lambda: setattr(os, "replace", getattr(os.replace, "replace", os.replace)))


def version(result):
    return json.loads(pq.read_schema(result.folder / "_nearjoin.parquet").metadata[b"nearjoin"])["version"]


def names(parts):
    return ["_nearjoin.parquet", *(f"part-{part:05}-of-{parts:05}.parquet" for part in range(parts))]


@posix_only
@pytest.mark.parametrize("join", ["range", "equi", *GROUPS])
def test_a_worker_is_killed(dask_client, before_rename, tmp_path, join):
    def die_once():
        try:
            (tmp_path / "died").touch(exist_ok=False)
        except FileExistsError:
            return
        os.kill(os.getpid(), signal.SIGKILL)

    before, array, output = set(dask_client.nthreads()), da.from_array(POINTS, 700), tmp_path / "out"
    before_rename(die_once)
    if join == "range":
        check(njd.range_join(array, eps=1, output=output, parts=12), nj.range_join(POINTS, eps=1))
    elif join in GROUPS:
        found = getattr(njd, join)(array, output=output, parts=12, **GROUPS[join])
        check_rows(found, getattr(nj, join)(POINTS, **GROUPS[join]))
    else:
        check(
            njd.equi_join(array, array, output=output, parts=12), nj.equi_join(POINTS, POINTS), in_order=False
        )
    assert len(before - set(dask_client.nthreads())) == 1
    assert sorted(os.listdir(output)) == names(12)


@posix_only
@pytest.mark.parametrize("join", ["knn_join", *GROUPS])
def test_a_client_is_killed_and_started_again(dask_client, before_rename, tmp_path, path, join):
    options = GROUPS.get(join, {"k": 4})

    def stall():
        (tmp_path / "stalled").touch()
        while not (tmp_path / "go").exists():
            time.sleep(0.02)

    before_rename(stall)
    script = (
        "import sys, distributed, nearjoin.dask as njd; address, path, output = sys.argv[1:];"
        f"njd.{join}(path, **{options}, output=output, parts=12, client=distributed.Client(address))"
    )
    output = tmp_path / "out"
    with subprocess.Popen(
        [sys.executable, "-c", script, dask_client.scheduler.address, path, output]
    ) as client:
        try:
            wait_until(lambda: (tmp_path / "stalled").exists() and list(output.glob("part-*")))
        finally:
            client.kill()
            # Its tasks that are under way go on beside the second run.
            client.wait()
            begun = {each: each.stat().st_ino for each in output.glob("part-*")}
            unfinished = list(output.glob(".*/*"))
            (tmp_path / "go").touch()
    assert unfinished

    result = getattr(njd, join)(path, **options, output=output)
    (check_rows if join in GROUPS else check)(result, getattr(nj, join)(POINTS, **options))
    assert len(begun) <= result.parts_skipped == 12 - result.parts_done < 12
    assert begun == {each: each.stat().st_ino for each in begun}
    assert sorted(os.listdir(output)) == names(12)


def test_a_rerun_does_only_what_is_missing_and_refuses_another_join(tmp_path, path):
    options = {"eps": 1, "output": (output := tmp_path / "out")}
    first = njd.range_join(path, parts=3, **options)
    assert (first.parts_done, first.parts_skipped) == (3, 0)
    assert njd.range_join(path, **options) == njd.Result(output, first.rows, 0, 3)
    (part := output / names(3)[2]).write_bytes(b"")
    with pytest.raises(ValueError, match="delete it and run the join again"):
        njd.range_join(path, **options)
    part.unlink()
    assert njd.range_join(path, memory="1M", threads=1, **options) == njd.Result(output, first.rows, 1, 2)

    for change, message in [
        ({"eps": 2}, r"options\.eps was 1\.0 and is now 2\.0"),
        ({"parts": 4}, "parts was 3 and is now 4"),
        ({"how": "left"}, r"options\.how"),
        ({"box": [9, np.inf]}, r"options\.box"),
        ({"right": path}, "right was None"),
    ]:
        with pytest.raises(ValueError, match=f"holds another join: {message}"):
            njd.range_join(path, **options | change)
    with pytest.raises(ValueError, match="join was 'range' and is now 'knn'"):
        njd.knn_join(path, k=1, output=output)
    before = path.stat()
    npy(path, POINTS + 1)
    with pytest.raises(ValueError, match=r"left\.files\[0\]\.modified"):
        njd.range_join(path, **options)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(ValueError, match=r"left\.files\[0\]\.sha256"):
        njd.range_join(path, **options)
    assert sorted(os.listdir(output)) == names(3)


def test_a_dask_array_is_known_by_its_values(tmp_path):
    array, options = da.from_array(POINTS, 1000), {"eps": 1, "output": tmp_path / "out"}
    njd.range_join(array, **options)
    assert njd.range_join(array * 1, **options).parts_done == 0
    with pytest.raises(ValueError, match=r"left\.array"):
        njd.range_join(array + 1, **options)
    assert sorted(os.listdir(tmp_path / "out")) == names(1)


def test_foreign_folders_and_manifests_are_refused(tmp_path, path):
    with pytest.raises(FileExistsError, match=r"holds points\.npy"):
        njd.range_join(path, eps=1, output=tmp_path)
    with pytest.raises(FileExistsError, match="is a file"):
        njd.range_join(path, eps=1, output=path)
    (output := tmp_path / "out").mkdir()
    for text, message in [
        ('{"version": 3}', "version 3.*upgrade"),
        ('{"version": 1}', "damaged"),
        ("[", "damaged"),
    ]:
        pq.write_table(pa.table({"left": [0]}, metadata={"nearjoin": text}), output / "_nearjoin.parquet")
        with pytest.raises(ValueError, match=message):
            njd.range_join(path, eps=1, output=output)
    assert os.listdir(output) == ["_nearjoin.parquet"]


@pytest.mark.parametrize("join", ["range", "knn", "equi"])
def test_a_folder_of_version_1_resumes(tmp_path, join):
    """Never write these files again: users have folders like them. Each lacks two of its three parts."""
    shutil.copytree(STORED, stored := tmp_path / "stored")
    left, right = stored / "left.npy", stored / "right.parquet"
    for each in left, right:
        # Git keeps no times.
        os.utime(each, (1_700_000_000, 1_700_000_000))
    options = {"range": {"eps": 1.5, "how": "left"}, "knn": {"k": 2}, "equi": {"how": "full"}}[join]
    result = getattr(njd, f"{join}_join")(left, right, output=stored / join, **options)
    assert (result.parts_done, result.parts_skipped) == (2, 1)
    expected = getattr(nj, f"{join}_join")(np.load(left), pq.read_table(right), **options)
    check(result, expected, in_order=join != "equi")
    assert version(result) == 1


@pytest.fixture
def tables(tmp_path):
    """More folders of version 1, never to be written again. Each has only the second of three parts."""
    shutil.copytree(STORED.with_name("manifest-1-tables"), stored := tmp_path / "stored")
    for each in stored.rglob("*.parquet"):
        os.utime(each, (1_700_000_000, 1_700_000_000))
    return stored


def check_resumed(result, expected, **options):
    assert (result.parts_done, result.parts_skipped, version(result)) == (2, 1, 1)
    check(result, expected, **options)


@pytest.mark.parametrize(("run", "column"), [("range", "x"), ("text", "name"), ("time", "time")])
def test_version_1_keeps_its_order_of_files(tables, run, column):
    folder = tables / "folder"

    def join(library, side, **options):
        if run == "range":
            return library.range_join(side, eps=1, columns=column, **options)
        return library.equi_join(side, side, on=column, **options)

    old = pa.concat_tables(pq.read_table(folder / f"part.{number}.parquet") for number in (10, 2))
    check_resumed(join(njd, folder, output=tables / run), join(nj, old), in_order=run == "range")
    check(join(njd, folder, output=tables / "new"), join(nj, folder), in_order=run == "range")


def test_version_1_keeps_an_id_among_its_coordinates(tables):
    with pytest.warns(UserWarning, match=r"began with the columns \['id', 'x', 'y'\]"):
        result = njd.range_join(tables / "ids.parquet", eps=3, output=tables / "ids")
    check_resumed(result, nj.range_join(tables / "ids.parquet", eps=3, columns=["id", "x", "y"]))


@pytest.mark.filterwarnings("ignore:skipped 1 row")
def test_version_1_needs_no_metric_for_places(tables):
    path, options = tables / "places.parquet", {"eps": 1.5, "skip_invalid": True}
    result = njd.range_join(path, output=tables / "places", **options)
    check_resumed(result, nj.range_join(path, metric="euclidean", **options))


@pytest.mark.filterwarnings("ignore:skipped 1 row")
def test_parts_of_version_1_that_lack_skipped_rows_are_done_again(tables):
    path = tables / "places.parquet"
    options = {"eps": 1.5, "skip_invalid": True, "how": "left", "metric": "euclidean"}
    result = njd.range_join(path, output=tables / "skipped", **options)
    assert (result.parts_done, result.parts_skipped, version(result)) == (3, 0, 2)
    assert {"left": 2, "right": None, "distance": None} in pq.read_table(result.folder).to_pylist()
    check(result, nj.range_join(path, **options))
    assert njd.range_join(path, output=tables / "skipped", **options).parts_done == 0
