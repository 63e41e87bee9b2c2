"""The forms that keys come in, and those that are refused."""

import collections
import datetime as dt
import math
import tracemalloc

import numpy as np
import pytest
from keys import STRINGS, listed

import nearjoin as nj

TABLE = np.array([[1, 2], [2, 1], [1, 3]])
RECORDS = np.array([(1, 2.0), (2, 1.0), (1, 3.0)], dtype="u1, >f8")


def matches(left, right, **options):
    return listed(nj.equi_join(left, right, **options))


@pytest.mark.parametrize(
    "keys",
    [
        TABLE,
        np.asfortranarray(TABLE),
        tuple(TABLE.T),
        TABLE.tolist(),
        RECORDS,
        RECORDS.tolist(),
        RECORDS.view(np.recarray),
    ],
)
def test_several_columns(keys):
    assert matches(keys, ([1, 2, 1], [3, 2, 2])) == [(0, 2), (2, 0)]


def test_a_mask_makes_one_cell_null():
    mask = [(False, True), (False, False), (False, False)]
    for keys in np.ma.array(TABLE, mask=mask), np.ma.array(RECORDS, mask=mask):
        assert matches(keys, [(1, 2), (1, None), (2, 1)], nulls_equal=True) == [(0, 1), (1, 2)]
    assert matches(list(np.ma.array([1, 2], mask=[True, False])), [0, 1, 2]) == [(1, 2)]
    assert matches(np.ma.array(["a", {}], mask=[False, True], dtype=object), ["a"]) == [(0, 0)]


def test_strided_unaligned_and_read_only_keys():
    unaligned = np.frombuffer(b"\0" + np.int64([5, 6]).tobytes(), np.int64, offset=1)
    assert matches(np.arange(10)[::-2], unaligned) == [(2, 0)]
    assert matches(range(3), np.broadcast_to(2, 2)) == [(2, 0), (2, 1)]


@pytest.mark.parametrize("dtype", ["?", "u1", "i4", "u8", "f8"])
def test_contiguous_numbers_are_not_copied(dtype):
    keys = np.ones(500_000, dtype=dtype)
    keys.flags.writeable = False
    nj.equi_count([1], [1])
    tracemalloc.start()
    try:
        assert nj.equi_count((keys, keys), ([1], [1]), device="cpu") == len(keys)
        assert tracemalloc.get_traced_memory()[1] < len(keys) / 10
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        ([2**63 + 1, 1], np.uint64([2**63, 2**63 + 1]), [(0, 1)]),
        ([2**63 + 1, -1], np.uint64([2**63, 2**63 + 1, 2**64 - 1]), [(0, 1)]),
        ([2**60 + 1, 0.5], np.int64([2**60, 2**60 + 1]), [(0, 1)]),
        ([np.uint64(2**63 + 1), np.int8(-1)], [-1.0, 2.0**63], [(1, 0)]),
        ([10**400, 2**80, 2**80 + 1, None], [2.0**80, math.inf, 0.0], [(1, 0)]),
        ([10**400, math.nan, -0.0], [0, 10**400, float("nan")], [(0, 1), (1, 2), (2, 0)]),
        ([(2**60 + 1, 0.5), (2**60, 0.5)], ([2**60], [0.5]), [(1, 0)]),
        ([True, False], [0.0, 2], [(1, 0)]),
        (np.longdouble([0.5]), np.float16([0.5]), [(0, 0)]),
    ],
)
def test_numbers_are_never_rounded(left, right, expected):
    assert matches(left, right) == expected


def test_text():
    words = ["a", "a\0", "", None, "é", "\ud800", math.nan, "None", "nan"]
    assert matches(words, words) == [(row, row) for row in (0, 1, 2, 4, 5, 7, 8)]
    assert matches(words, ["é".encode(), "a"]) == [(0, 1), (4, 0)]
    assert matches([""], np.array(["", "a"], dtype=">U1")) == [(0, 0)]


def test_short_text_matches_only_itself():
    short = ["", "a", "\0a", "12345678", "é"]
    probes = ["\0", "a\0", "123456789", "1234567", *short]
    expected = [(4 + row, row) for row in range(5)]
    assert matches(probes, short, tune={"build": "right"}) == expected
    assert matches(probes, short, tune={"build": "left"}) == expected


@pytest.mark.skipif(not STRINGS, reason="needs NumPy 2")
@pytest.mark.parametrize("null", [None, math.nan, object()])
def test_the_missing_value_of_a_string_dtype_is_null(null):
    words = np.array(["a", null, ""], dtype=np.dtypes.StringDType(na_object=null))
    assert matches(words, ["", None], nulls_equal=True) == [(1, 1), (2, 0)]


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        (np.array(["2013", "NaT"], "M8[Y]"), np.array(["NaT", "2013-01-01"], "M8[ns]"), [(0, 1)]),
        (np.array([1000, 1001], "M8[ps]"), np.array([1], "M8[ns]"), [(0, 0)]),
        (np.array([0, 1], "M8[as]"), np.array([2**40, 0], "M8[D]"), [(0, 1)]),
        # The first of these wraps round to 0 in 64-bit seconds.
        (np.array([2**62, 1], "M8[m]"), np.array([0, 60], "M8[s]"), [(1, 1)]),
        (np.array([5, 6], ">M8[s]"), np.array([6], "M8[s]"), [(1, 0)]),
        (np.array(["NaT"], "M8[D]"), np.array([0], "M8[s]"), []),
        ([dt.date(2013, 1, 2), None, dt.datetime(2013, 1, 2, 1)], [np.datetime64("2013-01-02")], [(0, 0)]),
        (
            [dt.datetime.fromisoformat("2013-01-02T01:00+01:00")],
            [dt.datetime(2013, 1, 2, tzinfo=dt.UTC)],
            [(0, 0)],
        ),
        (np.array([60, 1], "m8[s]"), [dt.timedelta(minutes=1)], [(0, 0)]),
    ],
)
def test_times_compare_by_instant(left, right, expected):
    assert matches(left, right) == expected


@pytest.mark.parametrize("other", [[1], ["a"], np.array([0], "M8[h]")])
def test_a_column_without_values_suits_any_kind(other):
    assert matches([], other, how="full") == [(0, 0)]
    assert matches(other, [None], how="full") == [(0, 1), (1, 0)]


@pytest.mark.parametrize(
    ("left", "right", "options", "error", "words"),
    [
        ([1], ["1"], {}, TypeError, "column 0 of left input .Int64.*text"),
        ([dt.datetime(2013, 1, 2, tzinfo=dt.UTC)], [dt.date(2013, 1, 2)], {}, TypeError, "time zone"),
        ([2**70], ["1"], {}, TypeError, "numbers.*text"),
        (np.array([1], "M8[s]"), [1], {}, TypeError, "Timestamp.*Int64"),
        ([1, "a"], [1], {}, TypeError, "left input holds int, str"),
        ([1], [1j], {}, TypeError, "right input holds complex"),
        (np.array([1], "m8[s]"), [1], {}, TypeError, "Duration.*Int64"),
        ([np.timedelta64(1, "s")], [1], {}, TypeError, "Duration.*Int64"),
        ((1, 2), [1], {}, TypeError, "a tuple of keys stands for several columns"),
        ("ab", ["a"], {}, FileNotFoundError, "cannot open ab"),
        (list(TABLE.T), TABLE, {}, TypeError, "give columns as a tuple"),
        ((), [1], {}, ValueError, "no column"),
        ([[1, 2], [3]], TABLE, {}, ValueError, "rows of equal length"),
        (([1], [1, 2]), TABLE, {}, ValueError, "differ in length: 1, 2"),
        (TABLE, [1], {}, ValueError, "2 on the left and 1 on the right"),
        (np.zeros((1, 1, 1)), [1], {}, ValueError, "has shape"),
        ([dt.date(9999, 1, 1), np.datetime64(1, "ns")], [], {}, ValueError, "row 0.*beyond the range"),
        ([1], [1], {"how": "outer"}, ValueError, "outer"),
        ([1], [1], {"how": None}, TypeError, "how must be"),
        ([1], [1], {"metric": "cosine"}, TypeError, "unexpected keyword argument 'metric'"),
    ],
)
def test_bad_keys_and_options(left, right, options, error, words):
    with pytest.raises(error, match=words):
        nj.equi_join(left, right, **options)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"by": ("left", [1, 2])}, TypeError, r"by\[0\] must be \(side, column\)"),
        ({"by": [("both", [1, 2])]}, ValueError, "not 'both'"),
        ({"by": [("right", [1, 2])]}, ValueError, "length 2, and the right side has length 1"),
        ({"by": [("right", [1])], "how": "semi"}, ValueError, "left"),
        ({"measures": [("sum", [1, 2])]}, TypeError, r"must be \(aggregate, side, column\)"),
        ({"measures": [("median", "left", [1, 2])]}, ValueError, "count, sum, min, max, mean"),
        ({"measures": [("min", "right", ["a"])]}, TypeError, "holds text"),
        ({"measures": [("sum", "right", [dt.date.min])]}, TypeError, "holds times"),
        ({"measures": [("max", "right", [2**64])]}, OverflowError, "no 64-bit type"),
    ],
)
def test_bad_aggregates(options, error, words):
    with pytest.raises(error, match=words):
        nj.equi_aggregate([1, 2], [1], **options)


class NullableColumn:
    """Has the interface of an Arrow column, and its conversion to NumPy."""

    null_count = 1

    def to_pylist(self):
        return [2**60 + 1, None]

    def __array__(self, dtype=None, copy=None):
        return np.array([2**60 + 1, math.nan])


def test_other_containers_keep_their_values():
    assert nj.equi_count(collections.deque([2**60 + 1, 0.5]), [2**60]) == 0
    assert nj.equi_count(NullableColumn(), [2**60, math.nan]) == 0
    assert nj.equi_count(NullableColumn(), NullableColumn()) == 1
    assert nj.equi_count(["a", np.float64("nan")], ["a", None]) == 1
    assert nj.equi_count(np.array([2, 0], "u1").view(bool), [True]) == 1


def test_an_unknown_data_frame_is_refused():
    with pytest.raises(TypeError, match="as a tuple"):
        nj.equi_count(type("Frame", (), {"columns": ["a"]})(), [1])
