"""Budgets, several workers, and the cache of kernels."""

import sys
import tempfile
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from processes import run_script
from scipy.spatial import cKDTree

import nearjoin as nj

LINE = np.arange(20_000.0)
JOINS = [
    lambda **options: len(nj.range_join([0, 1, 5], eps=1, **options)),
    lambda **options: len(nj.range_graph([0, 1, 5], eps=1, **options).indices) // 2,
    lambda **options: nj.range_count([0, 1, 5], eps=1, **options),
    lambda **options: sum(map(len, nj.range_batches([0, 1, 5], eps=1, **options))),
    lambda **options: nj.knn_join([0, 1, 5], k=1, **options).indices[0, 0],
    lambda **options: nj.Index([0, 1, 5], **options).range_count([6], eps=1),
    lambda **options: nj.equi_count([0, 1], [1, 2], **options),
]


@pytest.mark.parametrize("join", JOINS)
def test_every_join_takes_the_options(join):
    for size in 2_000_000, np.int64(2**26), "64M", "64 MB", "1.5GiB", 10**30, None:
        assert join(memory=size, gpu_memory=size, gpus=(0, 0)) == 1
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert join(device="hybrid") == 1
    assert all("GPU" in str(warning.message) for warning in caught)
    for name in "memory", "gpu_memory":
        for size, error in [(64, ValueError), (-1, ValueError), ("lots", ValueError), (4e9, TypeError)]:
            with pytest.raises(error, match=f"{name} must be .*64M"):
                join(**{name: size})
    for gpus, error in [(0, TypeError), ("0,1", TypeError), ([-1], ValueError), ([], ValueError)]:
        with pytest.raises(error, match="gpus"):
            join(gpus=gpus)


def test_a_whole_result_over_the_budget_is_refused(device):
    index = nj.Index(LINE, device=device, memory="8M")
    with pytest.raises(MemoryError, match="MB"):
        nj.range_join(LINE, eps=100, device=device, memory="8M")
    with pytest.raises(MemoryError, match="MB"):
        index.knn_join(LINE, k=100)
    assert index.knn_join(LINE, k=100, memory="1G").stats["pairs"] == 2_000_000


def test_a_fault_is_a_warning_or_an_error(device):
    crew = {"gpus": [0, 0]} if device == "gpu" else {}
    with pytest.warns(UserWarning, match="failed"):
        count = nj.range_count(LINE, eps=1, device=device, tune={"cpu-workers": 2, "fault": 1}, **crew)
    assert count == len(LINE) - 1
    with pytest.raises(RuntimeError, match="failed"):
        nj.range_count(LINE, eps=1, device=device, tune={"fault": 1})


@pytest.mark.parametrize(
    ("dtype", "order", "columns"),
    [("f2", "C", 0), ("i8", "F", 0), ("?", "C", 0), (">f4", "C", 0), ("f4", "C", 1)],
)
def test_a_memory_map_is_not_copied_into_memory(dtype, order, columns, tmp_path):
    mapped = np.memmap(tmp_path / "points", dtype, "w+", shape=(200_000, 64), order=order)
    mapped[-1, -2:] = 1
    points = mapped[:, columns:]
    tracemalloc.start()
    try:
        found = nj.range_join(points[-1:], points, eps=1, device="cpu", memory="16M")
        assert tracemalloc.get_traced_memory()[1] < 8_000_000
    finally:
        tracemalloc.stop()
    assert found.right.tolist() == [len(points) - 1]


def test_a_copy_with_nowhere_to_go_is_explained(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with pytest.raises(MemoryError, match=r"left input .*absent.*TMPDIR"):
        nj.range_count(np.arange(200_000.0)[::2], eps=1, memory="1M")


@pytest.mark.skipif(sys.platform != "linux", reason="limits the size of files")
def test_a_full_temporary_disk_is_explained(tmp_path):
    """A limit on the size of files fails a write as a full disk does."""
    run_script(f"""
        import os, resource, pytest

        os.environ["TMPDIR"] = {str(tmp_path)!r}
        points = np.random.default_rng(0).permutation(200_000).astype("f4")
        count = lambda: sum(map(len, nj.range_batches(points, eps=8, device="cpu", memory="4M")))
        assert count() == 8 * 200_000 - 36
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, 2_000_000))
        with pytest.raises(OSError, match="temporary file in .* failed: .*TMPDIR"):
            count()
    """)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_stays_within_the_budget(tmp_path):
    """The mapped input takes three times the budget, and the streamed result ten times."""
    run_script(f"""
        def status(field):
            return 1024 * int(open("/proc/self/status").read().split(field + ":")[1].split()[0])

        options = dict(device="cpu", memory="64M")
        batches = nj.range_batches(np.arange(100_000.0), eps=400, **options)
        assert sum(map(len, batches)) == 100_000 * 400 - 400 * 401 // 2
        assert status("VmHWM") <= 128e6, status("VmHWM")

        mapped = np.memmap({str(tmp_path / "points")!r}, "f4", "w+", shape=(1_500_000, 32))
        mapped[:, 0] = np.arange(len(mapped))
        assert nj.range_count(mapped, eps=1, **options) == len(mapped) - 1
        assert nj.knn_join(mapped[-3:], mapped, k=1, **options).indices.ravel().tolist()[0] == len(mapped) - 3
        assert status("VmHWM") - mapped.nbytes <= 128e6, status("VmHWM")
    """)


@pytest.mark.usefixtures("gpu")
def test_two_processes_share_a_kernel_cache_and_mend_it(tmp_path, monkeypatch):
    monkeypatch.setenv("NEARJOIN_CACHE", str(tmp_path))
    script = """
        import warnings
        warnings.simplefilter("error")
        tune = dict(index="scan", kernel="direct")
        assert nj.range_count(np.arange(999), eps=1, device="gpu", tune=tune) == 998
    """

    def run_two():
        with ThreadPoolExecutor() as pool:
            list(pool.map(run_script, [script] * 2))
        return {path: path.read_bytes() for path in tmp_path.iterdir()}

    whole = run_two()
    assert {path.suffix for path in whole} == {".kernel"}
    damaged = {
        path: data[: len(data) // 2] if number % 2 else data[:-50] + bytes(byte ^ 1 for byte in data[-50:])
        for number, (path, data) in enumerate(whole.items())
    }
    for path, data in damaged.items():
        path.write_bytes(data)
    mended = run_two()
    assert mended.keys() == whole.keys()
    assert all(mended[path] != damaged[path] for path in whole)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the size of the address space from /proc")
@pytest.mark.parametrize(("limit", "used"), [("RLIMIT_AS", "VmSize"), ("RLIMIT_DATA", "VmData")])
def test_a_ulimit_is_the_default_budget(limit, used):
    run_script(f"""
        import re, resource
        many = np.random.default_rng(1).random((600_000, 3))
        options = dict(device="cpu", threads=4)
        expected = nj.range_count(many, eps=0.04, **options)
        size = int(re.search(r"{used}:\\s+(\\d+)", open("/proc/self/status").read())[1]) << 10
        resource.setrlimit(resource.{limit}, (size + 200_000_000,) * 2)
        assert expected * 16 > 500_000_000
        for asked in {{}}, {{"memory": "100G"}}:
            batches = nj.range_batches(many, eps=0.04, distances=False, **options, **asked)
            assert sum(map(len, batches)) == expected
            for join, wanted in (nj.range_join, dict(eps=0.04)), (nj.knn_join, dict(k=50)):
                try:
                    join(many, **wanted, **options, **asked)
                except MemoryError:
                    continue
                sys.exit("it fitted")
    """)


@pytest.mark.parametrize("options", [{}, {"box": 1, "metric": "manhattan"}])
def test_blocks_that_pick_their_neighbours_from_the_rims_of_cells(device, options):
    points = np.random.default_rng(7).random((60_000, 2))
    points[::2] = points[::2].round(3) % 1
    tight = {"device": device, "tune": {"block-rows": 7000}, **options}
    tree, norm = cKDTree(points, boxsize=options.get("box")), 1 if options else 2
    expected = np.unique(tree.query_pairs(0.0032, norm, output_type="ndarray"), axis=0)
    pairs = nj.range_join(points, eps=0.0032, **tight)
    assert pairs.stats["counters"]["blocks"] > 8
    np.testing.assert_array_equal(np.c_[pairs.left, pairs.right], expected)
    assert nj.range_count(points, eps=0.0032, **tight) == len(expected)
    for join, own, field in (
        (nj.dbscan, {"eps": 0.0032, "min_samples": 3}, "labels"),
        (nj.knn_join, {"max_distance": 0.0032, "k": 2}, "indices"),
    ):
        found, whole = join(points, **own, **tight), join(points, device="cpu", **own, **options)
        np.testing.assert_array_equal(getattr(found, field), getattr(whole, field))
