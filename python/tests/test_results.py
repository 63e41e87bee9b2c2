"""The types and conversions of results."""

import json
import pickle

import numpy as np
import pytest

import nearjoin as nj


def test_stored_zeros_reach_scipy(backend):
    graph = nj.range_graph([4, 4, 5, 9], eps=1, **backend)
    matrix = graph.to_scipy()
    assert (matrix.format, matrix.shape, matrix.nnz) == ("csr", (4, 4), 6)
    assert matrix.data.tolist() == [0, 1, 0, 1, 1, 1]
    assert np.shares_memory(matrix.indices, graph.indices)


def test_without_distances(backend):
    assert nj.range_join([0, 1], eps=1, distances=False, **backend).distance is None
    graph = nj.range_graph([0, 5], [5, 9, 1], eps=1, distances=False, **backend)
    assert graph.distances is None
    assert graph.to_scipy().toarray().tolist() == [[False, False, True], [True, False, False]]


@pytest.mark.parametrize(
    ("left", "right"), [([], None), ([], [1]), ([1], []), ([], []), ([1], None), ([0, 9], None), ([0], [9])]
)
def test_empty_results_have_the_usual_types(left, right, backend):
    pairs = nj.range_join(left, right, eps=1, **backend)
    graph = nj.range_graph(left, right, eps=1, **backend)
    counts = nj.range_count(left, right, eps=1, per_row=True, **backend)

    empty = [pairs.left, pairs.right, pairs.distance, graph.indices, graph.distances]
    assert [array.shape for array in empty] == [(0,)] * 5
    assert [array.dtype for array in empty] == ["i4", "i4", "f8", "i4", "f8"]
    assert (graph.offsets.dtype, graph.offsets.tolist()) == ("i8", [0] * (len(left) + 1))
    assert (counts.dtype, counts.tolist()) == ("i8", [0] * len(left))
    assert graph.to_scipy().shape == (len(left), len(left if right is None else right))
    assert nj.range_count(left, right, eps=1, **backend) == 0


def test_a_count_past_32_bits(device):
    assert nj.range_count(np.zeros((100_000, 2)), eps=0, device=device) == 4_999_950_000


def test_counts_behave_as_an_int_and_an_array():
    count = nj.range_count([0, 1, 2], eps=1)
    assert isinstance(count, int)
    assert f"{count} {count!r} {json.dumps(count)}" == "2 2 2"
    counts = nj.range_count([0, 1, 2], eps=1, per_row=True)
    assert isinstance(counts, np.ndarray)
    assert type(counts.sum()) is np.int64
    assert type(counts > 1) is np.ndarray


@pytest.mark.parametrize(
    "join",
    [nj.range_join, nj.range_graph, nj.range_count, lambda x, eps: nj.range_count(x, eps=eps, per_row=True)],
)
def test_every_result_has_stats_and_pickles(join):
    result = join([0, 1, 2], eps=1)
    assert result.stats["pairs"] == 2
    assert json.loads(json.dumps(result.stats)) == result.stats
    copy = pickle.loads(pickle.dumps(result))
    assert (repr(copy), copy.stats) == (repr(result), result.stats)


def test_the_repr_of_a_large_result_is_short():
    points = np.random.default_rng(0).random((500, 2))
    for result in (nj.range_join(points, eps=2), nj.range_graph(points, eps=2)):
        assert len(repr(result).splitlines()) == 1
        assert len(repr(result)) < 250


def test_devices():
    devices = nj.devices()
    assert "cpu" in str(devices).lower()
    assert json.dumps(devices.details)
