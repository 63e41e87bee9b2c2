"""Shards, and parts that meet block after block, against the whole join."""

import itertools

import numpy as np
import pytest
from checks import nearest, reference
from numpy.testing import assert_array_equal

import nearjoin as nj
from nearjoin._part import Part, as_job

pytestmark = pytest.mark.filterwarnings("ignore:skipped")
HOWS = "inner", "left", "semi", "anti"


def lattice(rows, seed):
    """Many ties and duplicates, a few lonely rows, and one that is invalid."""
    points = np.random.default_rng(seed).integers(0, 7, (rows, 2)).astype(np.float32)
    points[::17] += 10 * np.arange(len(points[::17]))[:, None]
    points[rows // 2, 1] = np.nan
    return points


LEFT, RIGHT = lattice(120, 1), lattice(75, 2)


def lines(*columns):
    return list(zip(*(column.tolist() for column in columns if column is not None), strict=True))


def brute_force(right, eps, how):
    distances = reference(LEFT, LEFT if right is None else right, "euclidean")
    near = distances <= eps
    if right is None:
        near = np.triu(near, 1) if how == "inner" else near & ~np.eye(len(LEFT), dtype=bool)
    found = []
    for row in range(len(LEFT)):
        matches = [(row, other, distances[row, other]) for other in np.flatnonzero(near[row]).tolist()]
        left = matches or [(row, near.shape[1], np.inf)]
        found += {"inner": matches, "left": left, "semi": [(row,)] * bool(matches)}.get(
            how, [(row,)] * (not matches)
        )
    return found


def brute_nearest(right, k, **more):
    distances = np.nan_to_num(reference(LEFT, LEFT if right is None else right, "euclidean"), nan=np.inf)
    indices, found = nearest(distances, k, own=np.arange(len(LEFT)) if right is None else None, **more)
    indices[len(LEFT) // 2], found[len(LEFT) // 2] = distances.shape[1], np.inf
    return indices, found


@pytest.mark.parametrize("count", [1, 2, 3, 7, 150])
@pytest.mark.parametrize("right", [None, RIGHT], ids=["self", "two"])
def test_shards_of_a_range_join(device, right, count):
    for how, index in itertools.product(HOWS, {0, 1 % count, 2 % count, count // 2, count - 1}):
        options = {"eps": 1, "how": how, "shard": (index, count), "skip_invalid": True, "device": device}
        expected = [line for line in brute_force(right, 1, how) if line[0] % count == index]
        pairs = nj.range_join(LEFT, right, **options)
        assert lines(pairs.left, pairs.right, pairs.distance) == expected
        assert nj.range_count(LEFT, right, **options) == pairs.stats["pairs"] == len(expected)
        assert sum(map(len, nj.range_batches(LEFT, right, **options))) == len(expected)


@pytest.mark.parametrize("count", [1, 2, 3, 7, 150])
@pytest.mark.parametrize(
    "more", [{}, {"include_self": True}, {"max_distance": 1}, {"right": RIGHT}], ids=list
)
def test_shards_of_the_nearest_rows(device, more, count):
    for k, index in itertools.product([1, 4, 130], {0, count // 2, count - 1}):
        indices, distances = brute_nearest(**{"right": None, "k": k, **more})
        found = nj.knn_join(LEFT, k=k, shard=(index, count), skip_invalid=True, device=device, **more)
        assert_array_equal(found.indices, indices[index::count], strict=True)
        assert_array_equal(found.distances, distances[index::count], strict=True)
        assert found.rows == range(index, len(LEFT), count)


def test_a_shard_of_neighbours_converts_with_its_row_numbers():
    whole, shards = nj.knn_join(LEFT[:50], k=2), [nj.knn_join(LEFT[:50], k=2, shard=(i, 3)) for i in range(3)]
    assert (sum(shard.to_scipy() for shard in shards) != whole.to_scipy()).nnz == 0
    assert shards[1]._columns()["left"][:4].tolist() == [1, 1, 4, 4]


@pytest.mark.parametrize(
    "keys", [np.arange(50) % 3, [None, "a", "bb", "", "a"] * 10], ids=["numbers", "text"]
)
def test_shards_with_keys_and_any_layout(keys):
    points = np.asfortranarray(LEFT[:50].astype(np.int16))
    whole = nj.range_join(points, eps=2, by=keys)
    shards = [nj.range_join(points, eps=2, by=keys, shard=(index, 3)) for index in range(3)]
    assert len(whole) > 20
    assert sorted(line for each in shards for line in lines(each.left, each.right)) == lines(
        whole.left, whole.right
    )


def test_bad_shards_and_bad_rows():
    with pytest.raises(ValueError, match="no shard 3 of 3"):
        nj.knn_join(LEFT, k=1, shard=(3, 3))
    with pytest.raises(TypeError, match="two integers"):
        nj.knn_join(LEFT, k=1, shard="0/3")
    with pytest.raises(ValueError, match="a shard has pairs"):
        nj.range_count(LEFT, eps=1, per_row=True, shard=(0, 3))
    for index in range(3):
        with pytest.raises(ValueError, match="left input, row 60, column 1"):
            nj.range_join(LEFT, eps=1, shard=(index, 3))


def parts(job, right, cuts, offset):
    """The blocks come in a scrambled order, and some are empty. All row numbers start at `offset`."""
    right = LEFT if right is None else right
    blocks = list(itertools.pairwise([0, *(min(cut, len(right)) for cut in cuts), len(right)]))
    for start, end in itertools.pairwise([0, 0, 1, 40, 70, len(LEFT)]):
        part = Part(job, LEFT[start:end], offset + start)
        for first, last in blocks[1::2] + blocks[::2]:
            part.add(right[first:last], offset + first)
        yield part, offset + len(right)


CUTS = [[], [40, 70], [3, 3, 50, 51, 90, 119]]


@pytest.mark.parametrize("cuts", CUTS)
@pytest.mark.parametrize("right", [None, RIGHT], ids=["self", "two"])
@pytest.mark.parametrize("how", HOWS)
def test_parts_of_a_range_join_past_32_bits(device, how, right, cuts):
    options, offset = {"skip_invalid": True, "device": device}, 5 << 32
    job = as_job(1, options, same=right is None, how=how)
    found = [line for part, rows in parts(job, right, cuts, offset) for line in lines(*part.rows(rows))]
    expected = brute_force(right, 1, how)
    assert found == [(*(offset + row for row in line[:2]), *line[2:]) for line in expected]
    counting = as_job(1, options, same=right is None, how=how, counting=True)
    assert sum(part.count() for part, _ in parts(counting, right, cuts, 0)) == len(expected)


@pytest.mark.parametrize("cuts", CUTS)
@pytest.mark.parametrize(
    "more", [{}, {"include_self": True}, {"max_distance": 1}, {"right": RIGHT}], ids=list
)
@pytest.mark.parametrize("k", [1, 5, 130])
def test_parts_of_the_nearest_rows_with_ties_across_blocks(device, k, more, cuts):
    right, options = more.get("right"), {"skip_invalid": True, "device": device}
    job = as_job(
        more.get("max_distance"), options, same=right is None, k=k, include_self="include_self" in more
    )
    tables = [part.table(rows) for part, rows in parts(job, right, cuts, 0)]
    for found, expected in zip(
        zip(*tables, strict=True), brute_nearest(**{"right": None, "k": k, **more}), strict=True
    ):
        assert_array_equal(np.concatenate(found), expected)


def test_a_part_names_global_rows_and_keeps_to_its_memory():
    with pytest.raises(ValueError, match="right input, row 1037, column 1"):
        Part(as_job(1, {}, same=False), LEFT[:9], 500).add(RIGHT, 1000)
    with pytest.raises(ValueError, match="left input, row 560, column 1"):
        Part(as_job(1, {}, same=True), LEFT, 500)
    with pytest.raises(MemoryError):
        Part(as_job(1, {"memory": "4M"}, same=False), np.zeros(999), 0).add(np.zeros(999), 0)
