"""Seeded key columns, and a naive equi-join over the plain Python values that they stand for."""

import math
from fractions import Fraction

import numpy as np

HOWS = ["inner", "left", "right", "full", "semi", "anti"]
STRINGS = [np.dtypes.StringDType()] if hasattr(np.dtypes, "StringDType") else []
INTEGERS = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]
TYPES = {
    "numbers": [*INTEGERS, "?", "f2", "f4", "f8", ">i4"],
    "text": ["U", "S", "O", *STRINGS],
    "times": [f"M8[{unit}]" for unit in ("M", "W", "D", "h", "s", "10ms", "ms", "us", "ns")],
}
HINTS = {
    "cpu": [{}, {"batch": 1}, {"batch": 7}, {"hash-bits": 0}, {"hash-bits": 2, "batch": 16}]
    + [{"build": side} for side in ("left", "right")],
    "gpu": [
        {"partitioned": True},
        {"partitioned": False, "result-cache": False},
        {"partitioned": False, "result-cache": True, "batch": 16},
        {"transfer": "direct", "hash-bits": 2},
        {"transfer": "copy", "build": "left"},
        {"table-rows": 16, "build": "right"},
        {"partitioned": True, "table-rows": 16, "hash-bits": 0},
    ],
}

_WHOLE = [0, 1, 2, 3, 5, -1, 127, 255, 2**31, 2**32 - 1, 2**60, 2**60 + 1, -(2**63), 2**64 - 1]
_REAL = [0.0, -0.0, 1, 2, 5, -1, 0.1, 2.5, 2.0**31, 2.0**60, math.inf, math.nan, -math.nan]
_WORDS = ["", "a", "A", "a ", "007", "7", "é", "e\u0301", "a\0b", "x" * 40, "x" * 39 + "y"]
_INSTANTS = [
    "1970-01-01",
    "1969-12-31T23:59:59.5",
    "2013-08-01",
    "2013-08-01T06",
    "2013-08-01T06:00:00.000001",
]


def choose(rng, choices):
    return choices[rng.integers(len(choices))]


def column(rng, dtype, rows):
    """Few distinct values, many of them at the edge of a type. Half of all columns have nulls."""
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        pool = np.array([n for n in _WHOLE if np.iinfo(dtype).min <= n <= np.iinfo(dtype).max], dtype)
    elif dtype.kind in "bf":
        with np.errstate(over="ignore"):
            pool = np.array(_REAL).astype(dtype)
    elif dtype.kind == "M":
        pool = np.array([*_INSTANTS, "NaT"], "M8[us]").astype(dtype)
    else:
        pool = np.array([word.encode() if dtype.kind == "S" else word for word in _WORDS], dtype)
    values = pool[rng.integers(len(pool), size=rows)]
    return np.ma.MaskedArray(values, rng.random(rows) < 0.2) if rng.random() < 0.5 else values


def sides(rng, types=TYPES):
    """A tuple of key columns for each side. Half of the time, two columns that meet differ in type."""
    rows = [choose(rng, [0, 1, 33, 40, 65, 70, 90, 130]) for _ in range(2)]
    left, right = [], []
    for _ in range(choose(rng, [1, 1, 1, 2, 2, 3])):
        dtypes = types[choose(rng, list(types))]
        dtype = choose(rng, dtypes)
        left.append(column(rng, dtype, rows[0]))
        right.append(column(rng, choose(rng, [dtype, choose(rng, dtypes)]), rows[1]))
    return tuple(left), tuple(right)


def plain(values):
    """Python values that are equal exactly if the keys are, with None for null."""
    data = np.ma.getdata(values)
    items = (data.astype("M8[us]") if data.dtype.kind == "M" else data).tolist()
    items = [item.decode() if isinstance(item, bytes) else item for item in items]
    # A tuple or a dict finds one and the same NaN equal to itself.
    items = [item if item == item else math.nan for item in items]
    return [None if null else item for item, null in zip(items, np.ma.getmaskarray(values), strict=True)]


def naive_join(left, right, how, nulls_equal):
    """The (left, right) pairs, or (left,) for a semi or anti join."""
    left, right = (list(zip(*map(plain, columns), strict=True)) for columns in (left, right))
    near = [
        [j for j, other in enumerate(right) if key == other and (nulls_equal or None not in key)]
        for key in left
    ]
    if how in ("semi", "anti"):
        return [(i,) for i, rows in enumerate(near) if bool(rows) == (how == "semi")]
    absent = [len(right)] if how in ("left", "full") else []
    pairs = [(i, j) for i, rows in enumerate(near) for j in rows or absent]
    if how in ("right", "full"):
        pairs += [(len(left), j) for j in sorted(set(range(len(right))).difference(*near))]
    return pairs


def naive_groups(pairs, by, measures):
    """A list, in the promised order, of each group's values, size and results."""
    places = {"left": 0, "right": 1}

    def joined(side, values):
        items = [*plain(values), None]
        return [items[pair[places[side]]] for pair in pairs]

    def first_row(group, side):
        own = [place for place, term in enumerate(by) if term[0] == side]
        rows = list(zip(*(plain(by[place][1]) for place in own), strict=True))
        wanted = tuple(group[place] for place in own)
        return rows.index(wanted) if wanted in rows else len(rows)

    grouped, measured = [joined(*term) for term in by], [joined(*term[1:]) for term in measures]
    members = {}
    for pair in range(len(pairs)):
        members.setdefault(tuple(values[pair] for values in grouped), []).append(pair)
    return [
        (
            *group,
            len(members[group]),
            *(
                _aggregate(name, [values[pair] for pair in members[group] if values[pair] is not None])
                for (name, _, _), values in zip(measures, measured, strict=True)
            ),
        )
        for group in sorted(members, key=lambda group: [first_row(group, side) for side in places])
    ]


def _aggregate(name, values):
    if name == "count" or not values:
        return len(values) if name == "count" else None
    if name in ("min", "max"):
        return (min if name == "min" else max)(values, key=lambda value: (value != value, value))
    total = sum(map(Fraction, values))
    if name == "mean":
        return float(total / len(values))
    return float(total) if isinstance(values[0], float) else int(total)


def listed(pairs):
    sides = [pairs.left] if pairs.right is None else [pairs.left, pairs.right]
    return list(zip(*(rows.tolist() for rows in sides), strict=True))


def listed_groups(groups):
    return list(zip(*map(plain, (*groups.by, groups.counts, *groups.measures)), strict=True))
