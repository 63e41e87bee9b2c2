"""`explain=True` prints the plan, and the join then runs as usual."""

from contextlib import redirect_stderr
from functools import partial

import numpy as np
import pytest

import nearjoin as nj
from bench.workloads import arrays

POINTS = np.random.default_rng(0).random((500, 3))


@pytest.mark.parametrize(
    "join", [nj.range_join, nj.range_graph, nj.range_count, partial(nj.range_count, per_row=True)]
)
def test_every_function_explains(join, capsys):
    plain = join(POINTS, eps=0.1)
    assert capsys.readouterr() == ("", "")

    explained = join(POINTS, eps=0.1, explain=True)
    stdout, stderr = capsys.readouterr()
    assert repr(explained) == repr(plain)
    assert stdout == ""
    assert len(stderr.splitlines()) > 1
    assert explained.stats["plan"]["index"] in stderr
    assert explained.stats["plan"]["kernel"] in stderr


def test_an_empty_input_can_be_explained(capsys):
    assert nj.range_count(POINTS[:0], POINTS, eps=1, explain=True) == 0
    assert capsys.readouterr().err


def test_a_warning_comes_once():
    with pytest.warns(UserWarning, match="turbo") as caught:
        nj.range_count(POINTS, eps=0.1, explain=True, tune={"turbo": True})
    assert len(caught) == 1


@pytest.mark.parametrize("seed", [2, 3, 8])
def test_the_nearest_embeddings_take_the_matrix_kernel(seed):
    """The direct kernel would be as quick if every radius were the usual one. It takes twice as long."""

    class Stopping:
        def write(self, text):
            raise InterruptedError(text)

    points = arrays.generate(f"embed384d50k-seed{seed}")
    with pytest.raises(InterruptedError, match=r"Plan:.*matrix kernel"), redirect_stderr(Stopping()):
        nj.knn_join(points, k=10, device="cpu", threads=2, explain=True)
