"""Living in a Python process: forks, threads, interrupts and imports."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from processes import posix_only, run_script

import nearjoin as nj


@posix_only
def test_a_forked_child_gets_the_same_answer(device):
    run_script(f"""
        before = nj.range_join(points, eps=0.05, device={device!r})
        if os.fork() == 0:
            signal.alarm(20)
            for device in ("cpu", "auto", {device!r}):
                try:
                    assert np.array_equal(nj.range_join(points, eps=0.05, device=device).right, before.right)
                except RuntimeError:
                    # A CUDA context does not survive a fork.
                    assert device == "gpu"
            os._exit(0)
        assert os.wait()[1] == 0
        assert nj.range_count(points, eps=0.05, device={device!r}) == len(before) > 0
    """)


@posix_only
@pytest.mark.parametrize("join", ["range_count", "range_join"])
def test_ctrl_c_stops_a_long_join_within_a_second(join, device):
    rows = 4_000_000 if device == "gpu" else 1_000_000
    run_script(f"""
        options = dict(eps=0.5, device={device!r}, tune=dict(index="scan"))
        wide = np.random.default_rng(1).random(({rows}, 24), dtype="f4")
        nj.{join}(wide[:5000], **options)
        expected = nj.range_count(points, eps=0.05, device={device!r})
        interrupt(lambda: nj.{join}(wide, **options), 0.7)
        assert nj.range_count(points, eps=0.05, device={device!r}) == expected
    """)


@posix_only
def test_ctrl_c_stops_every_other_kind_of_join():
    run_script("""
        wide = np.random.default_rng(1).random((500_000, 24), dtype="f4")
        options = dict(device="cpu", threads=1, tune=dict(index="scan", kernel="direct", shortc=False))
        keys, index = np.arange(30_000), nj.Index(wide, **options)
        for join in (
            lambda: nj.range_graph(wide, eps=0.5, **options),
            lambda: nj.range_count(wide, eps=0.5, per_row=True, **options),
            lambda: nj.range_join(wide, eps=0.5, how="anti", by=np.arange(len(wide)) % 2, **options),
            lambda: index.range_join(wide, eps=0.5),
            lambda: nj.dbscan(wide, eps=0.5, min_samples=3, **options),
            lambda: nj.dedup(wide, eps=0.5, **options),
            lambda: nj.dedup(wide, eps=0.5, against=wide + 1, **options),
            lambda: nj.estimate(wide, plot=True, **options),
            lambda: nj.equi_aggregate(keys * 0, keys * 0, by=[("left", keys), ("right", keys % 300)]),
        ):
            interrupt(join, 0.3)
        assert nj.range_count([0, 1, 2], eps=1) == 2
    """)


EVERY_JOIN = """
        index, keys = nj.Index(points[:3000], device="cpu"), np.arange(len(points)) % 9973

        def answers(rows):
            some, own = points[:rows], keys[:rows]
            arrays = [
                nj.range_join(some, eps=0.03).right,
                nj.knn_join(some, k=3).indices,
                index.knn_join(some, k=2).indices,
                *(pairs.right for pairs in nj.range_batches(some, eps=0.03)),
                nj.dbscan(some, eps=0.04, min_samples=3).labels,
                nj.dedup(some, eps=0.03).keep,
                [*vars(nj.estimate(some[:200]).at(0.1)).values()],
                nj.equi_join(own, own).right,
                nj.equi_aggregate(own, own, by=[("left", own % 7)]).counts,
            ]
            return np.concatenate(arrays, axis=None).tobytes()

        # The small joins run on the calling thread, and the others on a pool.
        expected = {rows: answers(rows) for rows in (500, 6000)}
"""


def test_every_kind_of_join_from_several_threads():
    run_script(f"""{EVERY_JOIN}
        from concurrent.futures import ThreadPoolExecutor
        sizes = [*expected] * 8
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(answers, sizes)) == [expected[rows] for rows in sizes]
    """)


@posix_only
def test_a_fork_while_other_threads_are_joining():
    run_script(f"""{EVERY_JOIN}
        done, wrong = threading.Event(), []

        def keep_joining(rows):
            while not done.is_set():
                wrong.append(answers(rows) != expected[rows])

        threads = [threading.Thread(target=keep_joining, args=[rows], daemon=True) for rows in expected]
        for thread in threads:
            thread.start()
        for _ in range(12):
            if os.fork() == 0:
                signal.alarm(20)
                os._exit(any(answers(rows) != answer for rows, answer in expected.items()))
            assert os.wait()[1] == 0
        done.set()
        for thread in threads:
            thread.join()
        assert wrong and not any(wrong)
    """)


def test_calls_from_several_threads(device):
    points = np.random.default_rng(0).random((5000, 3))

    def join(eps):
        return nj.range_join(points, eps=eps, device=device).right.tobytes()

    radii = np.linspace(0.02, 0.1, 12)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(join, radii)) == list(map(join, radii))


def test_only_numpy_is_needed():
    run_script("""
        nj.range_graph(points, eps=0.01)
        assert "scipy" not in sys.modules
    """)


def test_names_are_there_before_their_first_use():
    for check in ("assert 'Index' in dir(nearjoin)", "from nearjoin import *; Index", "nearjoin.Index"):
        subprocess.run([sys.executable, "-c", f"import nearjoin; {check}"], check=True)
    assert not hasattr(nj, "absent")


def test_the_import_leaves_out_slow_modules():
    code = "import sys, numpy; old = set(sys.modules); from nearjoin import *; print(*set(sys.modules) - old)"
    added = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "nearjoin" in added
    assert not {"numpy.ma", "tempfile", "importlib.metadata"} & set(added)
