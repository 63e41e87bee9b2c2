"""The command that the wheel installs. Its flags and formats are tested in Rust."""

import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
from pathlib import Path
from subprocess import PIPE

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from processes import posix_only
from scipy.sparse import csr_array, load_npz
from scipy.spatial.distance import cdist

import nearjoin as nj

MODULE = [sys.executable, "-m", "nearjoin"]
POINTS = "0,0\n5,12\n"
PAIRS = "left,right,distance\n0,1,13.0\n"


@pytest.fixture(params=["script", "module"])
def command(request):
    if request.param == "module":
        return MODULE
    if not (script := shutil.which("nearjoin", path=sysconfig.get_path("scripts"))):
        pytest.skip("the package is not installed by pip")
    return [script]


@pytest.fixture
def endless(tmp_path):
    """The arguments of a join with five billion pairs."""
    np.save(tmp_path / "line.npy", np.arange(100_000.0)[:, None])
    return ["range", tmp_path / "line.npy", "--eps", "1e6", "--device", "cpu", "--quiet"]


def run(*arguments, **options):
    return subprocess.run(arguments, capture_output=True, text=True, timeout=60, **options)


@posix_only
def test_streams_and_statuses(command):
    done = run(*command, "range", "/dev/stdin", "--eps", "13", input=POINTS)
    assert (done.returncode, done.stdout) == (0, PAIRS)
    assert run(*command, "--version").stdout == f"nearjoin {nj.__version__}\n"
    for arguments in (["range"], ["range", b"absent\xff.csv", "--eps", "1"]):
        done = run(*command, *arguments)
        assert (done.returncode, done.stdout, done.stderr[:6]) == (2, "", "error:")


def test_a_closed_pipe_is_quiet(command, endless):
    with subprocess.Popen([*command, *endless], stdout=PIPE, stderr=PIPE) as process:
        assert process.stdout.readline() == b"left,right,distance\n"
        process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (0, b"")


@posix_only
def test_ctrl_c_is_quiet_and_leaves_no_file(command, endless, tmp_path):
    with subprocess.Popen([*command, *endless, "-o", tmp_path / "out.csv"], stderr=PIPE) as process:
        try:
            while process.poll() is None and sum(path.stat().st_size > 0 for path in tmp_path.iterdir()) < 2:
                time.sleep(0.005)
            process.send_signal(signal.SIGINT)
            assert (process.wait(10), process.stderr.read()) == (130, b"")
        finally:
            process.kill()
    assert os.listdir(tmp_path) == ["line.npy"]


@posix_only
def test_messages_to_a_closed_stream_stay_out_of_the_result(tmp_path):
    (tmp_path / "in.csv").write_text(POINTS + "nan,0\n")
    arguments = ["range", tmp_path / "in.csv", "--eps", "13", "--skip-invalid", "-o", tmp_path / "out.csv"]
    assert run(*MODULE, *arguments).stderr
    assert run("sh", "-c", '"$@" 2>&-', "sh", *MODULE, *arguments).returncode == 0
    assert (tmp_path / "out.csv").read_text() == PAIRS


def test_it_starts_without_numpy(command):
    imports = run(*command, "--version", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "nearjoin._native" in imports
    assert "numpy" not in imports


def test_nvrtc_is_found_in_its_wheel():
    wheels = Path(sysconfig.get_path("platlib")) / "nvidia"
    if not any(wheels.glob("*/lib/libnvrtc.so.1[23]")):
        pytest.skip("no wheel of NVRTC is installed")
    environment = {name: value for name, value in os.environ.items() if name != "NEARJOIN_NVRTC"}
    assert str(wheels) in run(*MODULE, "devices", env=environment).stdout


@pytest.mark.parametrize("two_sets", [False, True])
def test_scipy_opens_the_matrix(tmp_path, two_sets):
    left = np.random.default_rng(0).integers(0, 30, (300, 2))
    right = left[:100] if two_sets else left
    paths = [tmp_path / "left.npy", tmp_path / "right.npy"]
    np.save(paths[0], left)
    np.save(paths[1], right)
    subprocess.run(
        [*MODULE, "range", *paths[: 1 + two_sets], "--eps", "1", "-o", tmp_path / "a.npz"], check=True
    )

    graph, distances = load_npz(tmp_path / "a.npz"), cdist(left, right)
    if not two_sets:
        np.fill_diagonal(distances, np.inf)
    assert isinstance(graph, csr_array)
    assert graph.shape == distances.shape
    assert_array_equal(graph.tocoo().coords, np.nonzero(distances <= 1))
    assert_array_equal(graph.data, distances[distances <= 1])
    assert 0 in graph.data


@pytest.mark.parametrize(
    ("words", "tip"),
    [
        ("dedup a.npy --threshold 0.9", "--min-similarity"),
        ("knn a.npy --eps 1", "--max-distance"),
        ("join", "equi"),
    ],
)
def test_another_programs_word_gets_ours(words, tip):
    command = [sys.executable, "-m", "nearjoin", *words.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert [tip in line for line in done.stderr.splitlines() if "tip:" in line] == [True]
