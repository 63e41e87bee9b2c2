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
