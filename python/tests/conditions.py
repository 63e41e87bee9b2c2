"""Random tables with conditions on their pairs, and the answers to joins on them by brute force."""

from typing import Any, NamedTuple

import groups
import numpy as np
import pyarrow as pa
import scores
from checks import reference
from numpy.testing import assert_array_equal

SPACES = {
    "euclidean": {},
    "manhattan": {"metric": "manhattan"},
    "cosine": {"metric": "cosine"},
    "haversine": {"metric": "haversine"},
    "box": groups.SPACES["box"],
    "hamming": {"metric": "hamming"},
    "jaccard": {"metric": "jaccard"},
    "clumps": {},
}
HINTS = [
    {"cuts": True},
    {"cuts": False},
    {"block-rows": 130, "batch": 60},
    {"block-rows": 130, "batch": 600, "cuts": True},
    {"index": "scan"},
    {"index": "grid"},
    {"index": "tree", "cuts": True},
    {"kernel": "matrix"},
    {"kernel": "double"},
    {"symmetry": False},
    {"cpu-workers": 2, "share": True},
    {"cpu-workers": 2, "share": True, "cuts": True},
]
HOWS = ["inner", "left", "right", "full", "semi", "anti"]


class Case(NamedTuple):
    """`distances` has NaN for a pair that fails a condition, and on the diagonal of a self-join."""

    left: pa.Table
    right: pa.Table | None
    keywords: dict[str, Any]
    distances: np.ndarray

    def run(self, join, **more):
        return join(self.left, self.right, **(self.keywords | more))

    def once(self, distances):
        """A self-join has each pair once."""
        below = np.tri(*distances.shape, dtype=bool) & (self.right is None)
        return np.where(below, np.nan, distances)

    def limit(self, share=0.05):
        """A distance that occurs, so that pairs lie exactly on the boundary."""
        return float(np.quantile(self.distances[self.distances > 0], share, method="lower"))

    def within(self, eps):
        return np.where(self.distances <= eps, self.distances, np.nan)

    def radii(self, seed, sides=("eps", "right_eps")):
        """The keywords, and the sum for each pair. Halves and wholes of one distance put pairs on edges."""
        rng, keywords, total = np.random.default_rng(seed), {}, 0
        scales, chances = [0, 0.25, 0.5, 1, 2, 50, np.inf], [0.15, 0.2, 0.35, 0.2, 0.07, 0.02, 0.01]
        for name, rows, axis in zip(["eps", "right_eps"], self.distances.shape, [1, 0], strict=True):
            if name in sides:
                keywords[name] = self.limit() * rng.choice(scales, rows, p=chances)
                total = total + np.expand_dims(keywords[name], axis)
        return keywords, total


def points(space, rows, seed):
    """They have many ties and some equal rows."""
    rng = np.random.default_rng(seed)
    if space in ("hamming", "jaccard"):
        return scores.flags(rows, 24, seed)
    if space == "clumps":
        centres = np.random.default_rng(0).normal(size=(4, 40)).round(1) * 1000
        return centres[rng.integers(4, size=rows)] + rng.integers(0, 3, (rows, 40))
    values = rng.integers(1, 16, (rows, 3)).astype(float)
    values[::3] += rng.random(values[::3].shape)
    values[5::17] = values[:1]
    return values[:, :2] + [0, 170] if space == "haversine" else values


def between(left, right, space):
    if space in ("hamming", "jaccard"):
        return scores.distances(space, left, right)
    return reference(left, right, "euclidean") if space == "clumps" else groups.between(left, right, space)


def attributes(coordinates, seed, tick):
    """Columns with nulls. One label goes with the place of a row, and times have the unit `tick`."""
    rng, rows = np.random.default_rng(seed), len(coordinates)
    depth = rng.integers(-20, 20, rows) / 10
    depth[3::41], depth[4::43], depth[6::47] = np.nan, np.inf, -np.inf
    columns = {
        "day": rng.choice(["mon", "tue", ""], rows, p=[0.2, 0.7, 0.1] if seed % 2 else [0.7, 0.2, 0.1]),
        "label": np.where(rng.random(rows) < 0.8, coordinates[:, 0] // 4, rng.integers(9, 40, rows)),
        "chain": rng.choice(["a", "b"], rows),
        "depth": depth,
        "count": 2**60 + rng.integers(0, 30, rows),
        "time": (np.datetime64("2024-01-31T12:00") + rng.integers(0, 90, rows)).astype(f"M8[{tick}]"),
    }
    return {name: np.ma.MaskedArray(values, rng.random(rows) < 0.03) for name, values in columns.items()}


def _pairwise(test, sides, *names):
    """Whether any of these columns passes the test, in rows that have a value in all."""
    passed, present = False, True
    for name in names:
        left, right = (side[name] for side in sides)
        with np.errstate(invalid="ignore"):
            passed = passed | test(left.data[:, None], right.data)
        present = present & ~left.mask[:, None] & ~right.mask
    return passed & present


def _near(width):
    return lambda left, right: (left == right) | (abs(left - right) <= width)


CONDITIONS = {
    "by": ("by", "day", np.equal, ["day"]),
    "label": ("not_by", "label", np.not_equal, ["label"]),
    "labels": ("not_by", ["label", "chain"], np.not_equal, ["label", "chain"]),
    "depth": ("within", {"depth": 0.7}, _near(0.7), ["depth"]),
    "count": ("within", {"count": 4.5}, _near(4), ["count"]),
    "time": ("within", {"time": "10min"}, _near(np.timedelta64(10, "m")), ["time"]),
}


def case(space, conditions, seed, *, two_sets, rows=(230, 170)):
    """`conditions` are keys of `CONDITIONS`, with spaces between."""
    places = [points(space, rows[side], 2 * seed + side) for side in range(1 + two_sets)]
    sides = [attributes(own, 2 * seed + side, ["s", "ms"][side]) for side, own in enumerate(places)]
    distances, names = between(places[0], places[-1], space), [f"x{at}" for at in range(places[0].shape[1])]
    keywords = {"columns": ["lat", "lon"] if space == "haversine" else names, **SPACES[space]}
    for name in conditions.split():
        keyword, value, test, columns = CONDITIONS[name]
        keywords[keyword] = keywords.get(keyword, {}) | value if keyword == "within" else value
        distances = np.where(_pairwise(test, [sides[0], sides[-1]], *columns), distances, np.nan)
    if not two_sets:
        np.fill_diagonal(distances, np.nan)
    tables = [
        pa.table(dict(zip(keywords["columns"], own.T, strict=True)) | side)
        for own, side in zip(places, sides, strict=True)
    ]
    return Case(tables[0], tables[1] if two_sets else None, keywords, distances)


def lines(matches, how="inner"):
    """The left rows, right rows and distances of a join whose pairs are those that are not NaN."""
    near = ~np.isnan(matches)
    if how in ("semi", "anti"):
        return np.flatnonzero(near.any(axis=1) == (how == "semi")), None, None
    kept = np.pad(near, (0, 1))
    kept[:-1, -1] = ~near.any(axis=1) & (how in ("left", "full"))
    kept[-1, :-1] = ~near.any(axis=0) & (how in ("right", "full"))
    return *np.nonzero(kept), np.pad(matches, (0, 1), constant_values=np.inf)[kept]


def check_lines(batches, expected):
    for name, column in zip(["left", "right", "distance"], expected, strict=True):
        found = [getattr(batch, name) for batch in batches]
        if column is None:
            assert all(part is None for part in found)
        else:
            assert_array_equal(np.concatenate([[], *found]), column, err_msg=name)


def matched(matches, keep):
    """Leaves only the pairs that a rule keeps."""
    left, right = np.nonzero(~np.isnan(matches))
    order = np.lexsort((right, left, matches[left, right]))
    kept, seen, seen_right = np.full(matches.shape, np.nan), set(), set()
    for own, other in zip(left[order].tolist(), right[order].tolist(), strict=True):
        is_kept = own not in seen and (keep == "nearest" or other not in seen_right)
        if is_kept:
            kept[own, other] = matches[own, other]
        if is_kept or keep == "mutual":
            seen.add(own)
            seen_right.add(other)
    return kept
