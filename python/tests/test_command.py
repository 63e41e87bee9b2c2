"""What the command writes, as SciPy reads it. The command comes from `cargo build` or `cargo test`."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array, load_npz
from scipy.spatial.distance import cdist


@pytest.mark.parametrize("two_sets", [False, True])
def test_scipy_opens_the_matrix(tmp_path, two_sets):
    target = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).parents[2] / "target"))
    if not (command := shutil.which("nearjoin", path=target / "debug")):
        pytest.skip("the command has not been built")
    left = np.random.default_rng(0).integers(0, 30, (300, 2))
    right = left[:100] if two_sets else left
    paths = [tmp_path / "left.npy", tmp_path / "right.npy"]
    np.save(paths[0], left)
    np.save(paths[1], right)
    subprocess.run(
        [command, "range", *paths[: 1 + two_sets], "--eps", "1", "-o", tmp_path / "a.npz"], check=True
    )

    graph, distances = load_npz(tmp_path / "a.npz"), cdist(left, right)
    if not two_sets:
        np.fill_diagonal(distances, np.inf)
    assert isinstance(graph, csr_array)
    assert graph.shape == distances.shape
    assert_array_equal(graph.tocoo().coords, np.nonzero(distances <= 1))
    assert_array_equal(graph.data, distances[distances <= 1])
    assert 0 in graph.data
