"""`how` and `by` in joins on distance."""

import gc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from checks import check_against, check_neighbors, nearest, reference
from conditions import check_lines, lines
from numpy.testing import assert_array_equal

import nearjoin as nj
from nearjoin._part import Part, as_job


def table(rows, seed):
    """Points with many ties, and two keys, of which the text has nulls."""
    rng = np.random.default_rng(seed)
    days = rng.choice(np.array(["mon", "tue", "", None]), rows, p=[0.6, 0.2, 0.1, 0.1])
    return rng.integers(0, 24, (rows, 2)), (days, rng.integers(0, 2 + seed, rows))


def equal_keys(left, right):
    left, right = (list(zip(*keys, strict=True)) for keys in (left, right))
    return np.array([[a == b and a[0] is not None for b in right] for a in left])


def sides(two_sets):
    """The points, the keywords for their keys, every distance, and which rows have equal keys."""
    left, by = table(260, 0)
    right, right_by = table(150, 1) if two_sets else (left, by)
    distances, equal = reference(left, right, "euclidean"), equal_keys(by, right_by)
    if two_sets:
        return left, right, {"by": by, "right_by": (right_by[0], right_by[1].astype(float))}, distances, equal
    return left, None, {"by": by}, distances, equal


@pytest.mark.parametrize("two_sets", [False, True])
def test_only_equal_keys_match(backend, two_sets):
    left, right, keys, distances, equal = sides(two_sets)
    distances = np.where(equal, distances, np.inf)
    check_against(distances, left, right, {**keys, **backend}, every_form=True)
    own = None if two_sets else np.arange(len(left))
    for k, limit in [(3, None), (60, None), (4, 5)]:
        found = nj.knn_join(left, right, k=k, max_distance=limit, **keys, **backend)
        check_neighbors(found, nearest(distances, k, own=own, max_distance=limit or np.inf))


@pytest.mark.parametrize("two_sets", [False, True])
@pytest.mark.parametrize("keyed", [False, True])
def test_each_kind_keeps_its_rows(backend, two_sets, keyed):
    left, right, keys, distances, equal = sides(two_sets)
    near = (distances <= 1) & (equal if keyed else True)
    if not two_sets:
        np.fill_diagonal(near, False)
    alone = ~near.any(axis=1)
    assert 0 < alone.sum() < len(alone)
    padded = np.column_stack([near, alone])
    expected = {
        "left": [*np.nonzero(padded), np.pad(distances, [(0, 0), (0, 1)], constant_values=np.inf)[padded]],
        "semi": [np.flatnonzero(~alone), None, None],
        "anti": [np.flatnonzero(alone), None, None],
    }
    for how, columns in expected.items():
        options = {"eps": 1, "how": how, **(keys if keyed else {}), **backend}
        pairs, batches = nj.range_join(left, right, **options), list(nj.range_batches(left, right, **options))
        assert nj.range_count(left, right, **options) == len(pairs)
        for name, column in zip(["left", "right", "distance"], columns, strict=True):
            whole, parts = getattr(pairs, name), [getattr(batch, name) for batch in batches]
            if column is None:
                assert all(part is None for part in [whole, *parts])
            else:
                assert_array_equal([whole, np.concatenate(parts)], [column, column])


@pytest.mark.parametrize("two_sets", [False, True])
@pytest.mark.parametrize("how", ["right", "full"])
def test_unmatched_right_rows_come_last(backend, two_sets, how):
    left, right, keys, distances, equal = sides(two_sets)
    if not two_sets:
        np.fill_diagonal(distances, np.inf)
    blocks = {"tune": backend["tune"] | {"block-rows": 130, "batch": 60}}
    for near, more in [(distances <= 1, {}), (distances <= 1, blocks), ((distances <= 1) & equal, keys)]:
        expected = lines(np.where(near, distances, np.nan), how)
        assert 0 < np.sum(expected[0] == len(left)) < near.shape[1]
        options = {"eps": 1, "how": how, **backend, **more}
        check_lines([nj.range_join(left, right, **options)], expected)
        check_lines(list(nj.range_batches(left, right, **options)), expected)
        assert nj.range_count(left, right, **options) == len(expected[0])


@pytest.mark.parametrize("kind", [pa.table, pd.DataFrame])
def test_an_absent_left_row_is_null(kind):
    left, right = kind({"x": [0, 5], "day": ["mon", "tue"]}), kind({"x": [5, 1], "day": ["wed", "mon"]})
    options = {"eps": 1, "by": "day", "how": "full"}
    pairs = nj.range_join(left, right, **options)
    assert pa.table(pairs).to_pydict() == {
        "left": [0, 1, None],
        "right": [1, None, 0],
        "distance": [1, None, None],
    }
    assert pairs.to_scipy().toarray().tolist() == [[0, 1], [0, 0]]
    table = pa.table(nj.range_join(left, right, select=["x", "x_right", "day"], **options))
    assert table.drop(["distance"]).to_pydict() == {
        "x": [0, 5, None],
        "x_right": [1, None, 5],
        "day": ["mon", "tue", "wed"],
    }


@pytest.mark.parametrize("how", ["right", "full"])
def test_a_part_cannot_tell_which_right_rows_are_unmatched(how):
    with pytest.raises(ValueError, match="exchange the inputs"):
        Part(as_job(1, {}, same=False, how=how), np.zeros((2, 1)), 0)


def test_keys_combine_with_great_circles_and_boxes(device):
    points, by = [[0, 179], [0, -179], [0, 179], [0, -179]], [1, 1, 2, 3]
    for space in [{"metric": "haversine", "eps": "3deg"}, {"box": 360, "eps": 3}]:
        pairs = nj.range_join(points, by=by, how="left", device=device, **space)
        assert pairs.right.tolist() == [1, 0, 4, 4]


def test_a_skipped_row_is_listed_as_unmatched():
    with pytest.warns(UserWarning, match="skipped 1 row"):
        assert nj.range_join([0, np.nan, 0, 9], eps=1, how="anti", skip_invalid=True).left.tolist() == [1, 3]
    with pytest.warns(UserWarning, match="skipped 2 rows"):
        pairs = nj.range_join([np.nan, np.inf], [0], eps=1, how="left", skip_invalid=True)
    assert (pairs.left.tolist(), pairs.right.tolist()) == ([0, 1], [1, 1])


def test_an_index_takes_how(device):
    index = nj.Index([0, 5], device=device)
    assert index.range_join([0, 3, 5], eps=1, how="left").right.tolist() == [0, 2, 1]
    assert repr(index.range_join([0, 3, 5], eps=1, how="anti")) == "Pairs(1 row, left=[1])"
    assert [len(pairs) for pairs in index.range_batches([0, 3, 5], eps=9, how="semi")] == [3]
    assert index.range_count([0, 3, 5], eps=1, how="anti") == 1
    assert index.range_join([3, 5], eps=1, how="full").left.tolist() == [0, 1, 2]


def test_batches_keep_their_keys_alive():
    batches = nj.range_batches(np.zeros(3000), eps=0, by=[f"key {row % 3}" for row in range(3000)])
    gc.collect()
    assert sum(map(len, batches)) == 3 * 1000 * 999 // 2


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"how": "cross"}, ValueError, "anti"),
        ({"how": "outer"}, ValueError, "use full"),
        ({"how": "right", "shard": (0, 2)}, ValueError, "shard"),
        ({"how": "full", "shard": (0, 2)}, ValueError, "shard"),
        ({"how": None}, TypeError, "how"),
        ({"how": "anti", "per_row": True}, ValueError, "per_row"),
        ({"by": [1]}, ValueError, "1 left keys for 2 rows"),
        ({"right_by": [1, 2]}, ValueError, "self-join"),
        ({"right": [0], "by": [1, 2]}, ValueError, "right_by"),
        ({"right": [0], "by": ([1, 2], [1, 2]), "right_by": [1]}, ValueError, "number of key columns"),
        ({"right": [0], "by": [1, 2], "right_by": ["a"]}, TypeError, "text"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        nj.range_count([0, 1], eps=1, **arguments)
