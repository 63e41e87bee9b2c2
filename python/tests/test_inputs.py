"""Any layout or real type is accepted, and no value changes on the way in."""

import tracemalloc

import numpy as np
import pytest

import nearjoin as nj

POINTS = np.array([[0.0, 0.0], [0.0, 1.0], [5.0, 5.0]])

needs_long_double = pytest.mark.skipif(
    np.finfo(np.longdouble).eps == np.finfo(float).eps, reason="long double is f64 here"
)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), dtype=array.dtype, offset=1).reshape(array.shape)


def listed(pairs):
    return list(zip(pairs.left.tolist(), pairs.right.tolist(), strict=True))


LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided rows": lambda array: np.repeat(array, 2, axis=0)[::2],
    "strided columns": lambda array: np.repeat(array, 3, axis=1)[:, ::3],
    "reversed": lambda array: array[::-1].copy()[::-1],
    "read-only": read_only,
    "unaligned": unaligned,
    "big-endian": lambda array: array.astype(">f4"),
    "big-endian fortran integers": lambda array: np.asfortranarray(array.astype(">i2")),
    "long long": lambda array: array.astype(np.longlong),
    "long double": lambda array: array.astype(np.longdouble),
    "nothing masked": np.ma.array,
    "lists": np.ndarray.tolist,
    "list of rows": list,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout(layout, backend):
    points = LAYOUTS[layout](POINTS)
    pairs = nj.range_join(points, eps=1, **backend)
    assert listed(pairs) == [(0, 1)]
    assert pairs.distance.tolist() == [1]
    assert listed(nj.range_join(POINTS, points, eps=0, **backend)) == [(0, 0), (1, 1), (2, 2)]
    assert np.array_equal(points, POINTS)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("kind", ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"])
def test_a_read_only_map_of_any_type_in_every_join(kind, byte_order, order, tmp_path):
    np.save(tmp_path / "points.npy", np.asarray(POINTS, byte_order + kind, order=order))
    points = np.load(tmp_path / "points.npy", mmap_mode="r")
    assert listed(nj.range_join(points, eps=1)) == [(0, 1)]
    assert list(map(listed, nj.range_batches(points, eps=1))) == [[(0, 1)]]
    assert nj.knn_join(points, k=1).indices.tolist() == [[1], [0], [1]]
    assert nj.Index(points).range_count(points[::-1], eps=1, per_row=True).tolist() == [1, 2, 2]
    assert nj.dbscan(points, eps=1, min_samples=2).labels.tolist() == [0, 0, -1]
    assert nj.dedup(points, eps=1, prefer=points[:, 1]).keep.tolist() == [False, True, True]
    assert nj.estimate(points).at(1).pairs == 1
    assert listed(nj.equi_join(points, POINTS[::-1])) == [(0, 2), (1, 1), (2, 0)]


def test_one_dimension_is_one_column():
    assert listed(nj.range_join(1.8e9 + np.array([0, 0.25, 3, 3.25]), eps=0.5)) == [(0, 1), (2, 3)]
    assert listed(nj.range_join(range(3), [[2.5]], eps=1)) == [(2, 0)]


def test_booleans_and_broadcast_rows():
    assert listed(nj.range_join([[True, False], [False, True], [True, True]], eps=1)) == [(0, 2), (1, 2)]
    assert nj.range_count(np.broadcast_to([1.0, 2.0], (10, 2)), eps=0) == 45


@pytest.mark.parametrize("order", "CF")
def test_contiguous_input_and_the_result_are_not_copied(order):
    points = np.asarray(np.random.default_rng(0).random((50_000, 3)), order=order)
    tracemalloc.start()
    pairs = nj.range_join(points, eps=0.03, device="cpu")
    _, allocated_by_numpy = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert allocated_by_numpy < 100_000 < min(points.nbytes, pairs.left.nbytes)


@pytest.mark.parametrize("dtype", ["f4", "i8", "u1"])
@pytest.mark.parametrize("container", [lambda array: array, list], ids=["array", "list of rows"])
def test_masked_values_are_missing(dtype, container):
    points = container(np.ma.array([[0, 0], [0, 0], [0, 1]], mask=[[0, 0], [0, 1], [0, 0]], dtype=dtype))
    with pytest.raises(ValueError, match=r"row 1, column 1: .* missing"):
        nj.range_join(points, eps=1)
    with pytest.warns(UserWarning, match="skipped 1 row"):
        assert listed(nj.range_join(points, eps=1, skip_invalid=True)) == [(0, 2)]


@pytest.mark.parametrize(
    "points",
    [
        np.array([2**60, 2**60 + 100]),
        np.array([0, 2**64 - 1], dtype=np.uint64),
        [0.5, 2**53 + 1],
        [-1, 2**63 + 1],
        [0.5, np.int64(2**60 + 1)],
        np.ma.array([0, 2**60 + 1, 2], mask=[0, 0, 1]),
    ],
)
def test_integers_are_never_rounded(points):
    with pytest.raises(ValueError, match=r"row 1, column 0: .*2\^53.*offset"):
        nj.range_join(points, eps=1)


def test_large_values_in_a_list_pass_when_exact():
    assert listed(nj.range_join([1e30, 2**60, 2.0**60], eps=0)) == [(1, 2)]


@needs_long_double
def test_long_doubles_are_never_rounded():
    points = np.ones((3, 2), dtype=np.longdouble)
    points[2, 1] += np.finfo(np.longdouble).eps
    with pytest.raises(ValueError, match="row 2, column 1: the long double"):
        nj.range_join(points, eps=0)


@pytest.mark.parametrize(
    ("points", "error", "message"),
    [
        ([1j, 2], TypeError, "complex"),
        (["a", "b"], TypeError, "dtype <U1"),
        ([1, None], TypeError, "dtype object"),
        ([1, 2**70], TypeError, "64 bits"),
        (np.array(["2020-01-01"], dtype="datetime64[D]"), TypeError, "datetime64"),
        ([[1, 2], [3]], ValueError, "equal length"),
        (3.0, ValueError, r"shape \(\)"),
        (np.zeros((2, 2, 2)), ValueError, r"shape \(2, 2, 2\)"),
        (np.zeros((2, 0)), ValueError, "column"),
    ],
)
def test_what_is_not_a_table_of_real_numbers(points, error, message):
    with pytest.raises(error, match=message):
        nj.range_join(points, eps=1)
