"""Bad arguments and bad values raise ordinary exceptions that name the cause."""

import numpy as np
import pytest

import nearjoin as nj

BAD_VALUES = [[0, 0], [np.nan, 0], [0.5, 0], [np.inf, 0]]


def test_a_bad_value_is_located(backend):
    with pytest.raises(ValueError, match=r"left input, row 1, column 0: .*NaN.*skip_invalid"):
        nj.range_join(BAD_VALUES, eps=1, **backend)
    with pytest.raises(ValueError, match=r"right input, row 0, column 1: .*infinite"):
        nj.range_count([[0, 0]], [[0, -np.inf]], eps=1, **backend)


def test_skipping_warns_once_and_keeps_row_numbers(backend):
    with pytest.warns(UserWarning, match="skipped 2 rows of the left input") as caught:
        pairs = nj.range_join(BAD_VALUES, eps=1, skip_invalid=True, **backend)
    assert [warning.filename for warning in caught] == [__file__]
    assert (pairs.left.tolist(), pairs.right.tolist()) == ([0], [2])
    assert pairs.stats["skipped_left"] == 2


def test_a_huge_value_is_refused_even_when_skipping():
    with pytest.raises(ValueError, match="1e150"):
        nj.range_join([[0, 0], [3e200, 4e200]], eps=1, skip_invalid=True)


def test_mismatched_widths():
    with pytest.raises(ValueError, match=r"2 columns .* 3"):
        nj.range_graph(np.zeros((4, 2)), np.zeros((4, 3)), eps=1)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"eps": -1}, ValueError, "eps"),
        ({"eps": np.nan}, ValueError, "eps"),
        ({"eps": 1e-200}, ValueError, "1e-150"),
        ({"eps": "1"}, TypeError, "eps"),
        ({"eps": None}, TypeError, "eps"),
        ({"metric": "minkowski"}, ValueError, "chebyshev"),
        ({"metric": len}, TypeError, "metric"),
        ({"eps": -1, "explain": True}, ValueError, "eps"),
        ({"device": "tpu"}, ValueError, "auto, cpu, gpu or hybrid"),
        ({"device": 0}, TypeError, "device"),
        ({"threads": 0}, ValueError, "threads"),
        ({"threads": -1}, ValueError, "threads"),
        ({"threads": 2.5}, TypeError, "integer"),
        ({"tune": "index=scan"}, TypeError, "mapping"),
        ({"n_jobs": 2}, TypeError, "'n_jobs'.*threads"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        nj.range_join([0, 1], **{"eps": 1, **arguments})


def test_hints_of_each_type_are_understood_and_an_unknown_one_only_warns():
    tune = {"index": "grid", "indexed-dims": 1, "shortc": False, "reorder": True}
    assert nj.range_count([0, 1], eps=1, threads=np.int64(1), tune=tune) == 1
    with pytest.warns(UserWarning, match="turbo"):
        assert nj.range_count([0, 1], eps=1, tune={"turbo": True}) == 1


@pytest.mark.parametrize("join", [nj.range_join, nj.range_graph])
def test_a_result_too_large_for_memory_is_refused(join, device):
    points = np.random.default_rng(0).random((2_000_000, 2), dtype=np.float32)
    with pytest.raises(MemoryError, match="does not fit"):
        join(points, eps=2, device=device)


def test_demanding_a_gpu_that_is_absent():
    if nj.devices().has_gpu:
        pytest.skip("there is a GPU")
    with pytest.raises(RuntimeError, match="no usable GPU"):
        nj.range_join([0, 1], eps=1, device="gpu")
