"""Deduplication, against known answers and a naive loop."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from groups import HINTS, SPACES, between, heaps, hint_name, keyed, sample, with_hints
from numpy.testing import assert_array_equal

import nearjoin as nj

SHAPES = ["uniform", "lattice", "crowds"]


def check(verdicts, points, space, eps, prefer=None, against=None, equal=None):
    """Compares with a walk through the full matrix. A row with NaN is not even near itself.

    `equal` says which keys are, among the points followed by the rows of `against`.
    """
    gaps, rows = between(points, points, space), len(points)
    takes_part = gaps.diagonal() <= eps
    near = (gaps <= eps) & (True if equal is None else equal[:rows, :rows])
    if against is None:
        assert verdicts.against is verdicts.against_distance is None
    else:
        distances = np.nan_to_num(between(points, against, space), nan=np.inf)
        if equal is not None:
            distances[~equal[:rows, rows:]] = np.inf
        nearest = np.where(distances.min(axis=1) <= eps, distances.argmin(axis=1), len(against))
        assert_array_equal(verdicts.against, nearest.astype(np.int32), strict=True)
        assert_array_equal(verdicts.against_distance, distance_to(nearest, distances))
        takes_part &= nearest == len(against)
    kept, duplicate_of = [], np.full(rows, rows, dtype=np.int32)
    for row in range(rows) if prefer is None else np.argsort(-prefer, kind="stable"):
        if takes_part[row]:
            if (earlier := near[row, kept]).any():
                duplicate_of[row] = kept[earlier.argmax()]
            else:
                kept.append(row)
    assert 0 < len(kept) < takes_part.sum()
    assert_array_equal(verdicts.keep, np.isin(np.arange(rows), kept), strict=True)
    assert_array_equal(verdicts.duplicate_of, duplicate_of, strict=True)
    assert_array_equal(verdicts.distance, distance_to(duplicate_of, gaps))


def distance_to(others, distances):
    return np.pad(distances, [(0, 0), (0, 1)], constant_values=np.inf)[np.arange(len(others)), others]


def variants(shape, space, seed):
    """Points and eps, and the further arguments of three calls."""
    points, eps = sample(shape, space, seed)
    prefer = np.random.default_rng(seed).choice([np.nan, -np.inf, -1.5, 0, 2, 7.25], len(points))
    against = sample("lattice", space, seed + 100, rows=40)[0]
    return points, eps, [{}, {"prefer": prefer}, {"prefer": prefer, "against": against}]


def test_a_dropped_row_drops_no_other(backend):
    verdicts = nj.dedup([0, 2, 4, 6, 20], eps=2, **backend)
    assert np.flatnonzero(verdicts.keep).tolist() == [0, 2, 4]
    assert verdicts.duplicate_of.tolist() == [5, 0, 5, 2, 5]


@pytest.mark.parametrize("rows", [0, 1, 2, 40])
@pytest.mark.parametrize("eps", [0, np.inf])
def test_few_equal_rows(device, rows, eps):
    points, options = np.ones((rows, 3)), {"eps": eps, "device": device}
    for against in [None, np.ones((0, 3))]:
        assert nj.dedup(points, against=against, **options).keep.tolist() == [row == 0 for row in range(rows)]
    verdicts = nj.dedup(points, against=np.ones((3, 3)), **options)
    assert (verdicts.keep.sum(), verdicts.against.tolist()) == (0, [0] * rows)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("space", SPACES)
def test_equals_a_naive_loop(device, space, shape):
    points, eps, calls = variants(shape, space, 1)
    for more in calls:
        check(nj.dedup(points, eps=eps, device=device, **more, **SPACES[space]), points, space, eps, **more)


@pytest.mark.parametrize("hints", HINTS, ids=hint_name)
@pytest.mark.parametrize("shape", SHAPES)
def test_hints_change_nothing(device, shape, hints):
    points, eps, calls = variants(shape, "euclidean", 2)
    for more in calls[::2]:
        check(with_hints(nj.dedup, points, hints, device, eps=eps, **more), points, "euclidean", eps, **more)


@pytest.mark.parametrize("hints", [{}, *HINTS[4:7]], ids=hint_name)
@pytest.mark.parametrize("shape", SHAPES)
def test_only_equal_keys_are_compared(device, shape, hints):
    points, eps, calls = variants(shape, "euclidean", 4)
    by, equal = keyed(len(points) + 40, 1)
    for more in calls[::2]:
        keys = {"by": by[:-40], "right_by": by[-40:] if more else None}
        verdicts = nj.dedup(points, eps=2 * eps, tune=hints, device=device, **keys, **more)
        check(verdicts, points, "euclidean", 2 * eps, equal=equal, **more)


@pytest.mark.parametrize("space", ["euclidean", "cosine", "haversine", "box"])
def test_against_an_index(device, space):
    points, eps, (*_, more) = variants("crowds", space, 5)
    index = nj.Index(more["against"], device=device, **SPACES[space])
    verdicts = nj.dedup(points, eps=eps, prefer=more["prefer"], against=index)
    check(verdicts, points, space, eps, **more)
    assert (verdicts.against < len(index)).any()


def test_a_batch_pairs_up_with_an_index_by_name():
    index = nj.Index(pd.DataFrame({"x": [0.5], "y": [9.5]}))
    batch = pd.DataFrame({"y": [9.5, 0.5], "x": [0.5, 9.5]})
    assert nj.dedup(batch, eps=1, against=index).keep.tolist() == [False, True]
    named = batch.assign(name=["a", "b"], score=[1, 2])
    assert nj.dedup(named, eps=1, against=index, prefer="score").survivors.name.tolist() == ["b"]
    with pytest.raises(ValueError, match="metric"):
        nj.dedup(batch, eps=1, against=index, metric="cosine")
    with pytest.raises(ValueError, match=r"(?i)index"):
        nj.dedup(batch, eps=1, against=index, by=[1, 2])


def test_distances_as_columns():
    arguments = {"points": {"x": [0, 0.5, 9]}, "eps": 1, "against": {"x": [9.25]}}
    assert pa.table(nj.dedup(**arguments)).column_names == ["keep", "duplicate_of", "against"]
    for select in [None, "all"]:
        table = pa.table(nj.dedup(**arguments, distances=True, select=select)).to_pydict()
        assert (table["distance"], table["against_distance"]) == ([None, 0.5, None], [None, None, 0.25])


@pytest.mark.parametrize("hints", [{}, {"batch": 100}, {"block-rows": 150}], ids=hint_name)
def test_skipped_rows_are_not_kept(device, hints):
    points, eps, (*_, more) = variants("crowds", "euclidean", 3)
    points[::10, 1] = points[-1, 0] = more["against"][::4, 2] = np.nan
    with pytest.raises(ValueError, match="row 0, column 1"):
        nj.dedup(points, eps=eps, device=device)
    with pytest.warns(UserWarning, match="skipped (51 rows of the left|10 rows of the right)") as caught:
        verdicts = nj.dedup(points, eps=eps, device=device, skip_invalid=True, tune=hints, **more)
    assert [each.filename for each in caught] == [__file__] * 2
    check(verdicts, points, "euclidean", eps, **more)


@pytest.mark.parametrize(
    "prefer",
    [
        [9, None, 10, 10],
        np.array([2**60, 0, 2**60 + 1, 2**60 + 1]),
        [2**70, float("nan"), 2**70 + 1, 0.5],
        ["Z", None, "a", "a"],
        np.array(["1969", "NaT", "2001", "2000"], dtype="M8[Y]"),
        [False, False, True, True],
    ],
)
def test_the_largest_value_is_preferred(prefer):
    assert nj.dedup([1, 1, 1, 1], eps=0, prefer=prefer).duplicate_of.tolist() == [2, 2, 4, 2]


@pytest.mark.parametrize(("rows", "side", "eps"), [(200_000, 1, 2), (1_000_000, 0, 0)])
def test_dense_rows_meet_only_their_kept_row(device, rows, side, eps):
    points = np.random.default_rng(5).random((rows, 2)) * side
    verdicts = nj.dedup(points, eps=eps, device=device, memory="200M")
    assert np.flatnonzero(verdicts.keep).tolist() == [0]
    assert not verdicts.duplicate_of[1:].any()
    assert verdicts.stats["counters"]["evaluated"] < 100 * rows
    assert not nj.dedup(points, eps=eps, against=points[: rows * (1 - side) + 9], device=device).keep.any()


@pytest.mark.parametrize("order", ["sorted", "shuffled"])
def test_each_heap_keeps_its_first_row(device, order):
    points, members = heaps(400_000, order)
    verdicts = nj.dedup(points, eps=2, device=device)
    firsts = np.unique(members, return_index=True)[1]
    assert_array_equal(np.flatnonzero(verdicts.keep), np.sort(firsts))
    assert_array_equal(verdicts.duplicate_of[~verdicts.keep], firsts[members][~verdicts.keep])


def test_real_data(device, data_folder):
    assert nj.dedup(np.load(data_folder / "uci_letter.npy"), eps=2, device=device).keep.sum() == 11_442


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"eps": -1}, "eps"),
        ({"prefer": [1]}, "2 points and 1 values"),
        ({"prefer": np.ones((2, 2))}, "prefer has shape"),
        ({"against": [[1, 2]]}, "columns"),
        ({"against": [np.nan]}, "right input, row 0"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        nj.dedup([1, 2], **{"eps": 1, **arguments})


def test_a_cosine_eps_that_looks_like_a_similarity_warns():
    with pytest.warns(UserWarning, match="similarity is only 0.05.*min_similarity"):
        nj.dedup(np.eye(3), eps=0.95, metric="cosine")
    assert not nj.dedup(np.eye(3), min_similarity=0.95, metric="cosine").stats["warnings"]
