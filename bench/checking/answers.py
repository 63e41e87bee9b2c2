"""Results in each of their forms, behind the one interface that checks them. None is ever copied whole."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import nearjoin as nj
from bench.checking import oracle
from bench.checking.oracle import Truth
from bench.workloads.arrays import Points
from bench.workloads.rows import Digest, Row

_CHUNK = 1 << 22


@dataclass(frozen=True)
class Answer:
    """What a join returned.

    Attributes:
        agrees: Whether the result is consistent and has the true neighbours for the sampled rows.
        nbytes: The size of the result, where the memory limit needs it.
        stats: nearjoin's own report.
    """

    digest: Digest
    agrees: Callable[[Truth], bool]
    nbytes: int = 0
    stats: dict[str, Any] | None = None


@dataclass(frozen=True)
class Call:
    """A call to time, and the untimed reading of what it returns."""

    run: Callable[[], Any]
    read: Callable[[Any], Answer]


def from_pairs(pairs: nj.Pairs, *, two_sets: bool = False) -> Answer:
    """Ordered pairs. The order is part of what is checked."""

    def neighbours(row: int) -> NDArray[np.int32]:
        # Bounds of another type would make NumPy convert the whole array.
        start, end = np.searchsorted(pairs.left, np.array([row, row + 1], dtype=pairs.left.dtype))
        return pairs.right[start:end]

    def agrees(truth: Truth) -> bool:
        return all(
            np.array_equal(neighbours(row), near[two_sets | (near > row)]) for row, near in truth.items()
        )

    return Answer(Digest(len(pairs)), agrees, pairs.left.nbytes + pairs.right.nbytes, pairs.stats)


def from_batches(batches: nj.Batches, rows: int) -> Answer:
    """Runs a self-join's stream to its end, and keeps only the sampled rows' pairs."""
    sampled, count = oracle.sample(rows), 0
    kept: dict[int, list[int]] = {row: [] for row in sampled.tolist()}
    for pairs in batches:
        count += len(pairs)
        bounds = np.searchsorted(pairs.left, np.array([sampled, sampled + 1], dtype=pairs.left.dtype))
        for near, start, end in zip(kept.values(), *bounds, strict=True):
            near += pairs.right[start:end].tolist()

    def agrees(truth: Truth) -> bool:
        return all(kept[row] == near[near > row].tolist() for row, near in truth.items())

    return Answer(Digest(count), agrees, stats=batches.stats)


def from_graph(graph: nj.Graph, *, two_sets: bool = False) -> Answer:
    """An ordered graph with both directions in a self-join."""
    offsets, indices, each = graph.offsets, graph.indices, 1 if two_sets else 2

    def agrees(truth: Truth) -> bool:
        if offsets[-1] != len(indices) or len(indices) % each:
            return False
        return all(np.array_equal(indices[offsets[row] : offsets[row + 1]], truth[row]) for row in truth)

    return Answer(Digest(len(indices) // each), agrees, offsets.nbytes + indices.nbytes, graph.stats)


def from_count(
    count: nj.Count, count_per_row: Callable[[], nj.RowCounts], *, two_sets: bool = False
) -> Answer:
    """A total has no rows to sample, so its check counts again by row, and those counts must add up to it."""

    def agrees(truth: Truth) -> bool:
        counts = count_per_row()
        total = count if two_sets else 2 * count
        return int(counts.sum()) == total and all(counts[row] == len(truth[row]) for row in truth)

    return Answer(Digest(int(count)), agrees, stats=count.stats)


def from_nearest(found: nj.Neighbors, points: Points, row: Row) -> Answer:
    """The lists of a kNN join. The sampled ones must have the true order, and distances true to the bit."""
    indices, distances = found.indices, found.distances
    left, right = row.sides(points)
    others = left if right is None else right

    def agrees(truth: Truth) -> bool:
        return indices.shape == distances.shape == (len(left), row.k) and all(
            np.array_equal(indices[sampled], near)
            and np.array_equal(distances[sampled], oracle.distances(left[sampled], others[near], row.metric))
            for sampled, near in truth.items()
        )

    digest = Digest(
        found.stats["pairs"], float(distances[:, -1].mean()), int(indices[:, -1].sum(dtype=np.int64))
    )
    return Answer(digest, agrees, indices.nbytes + distances.nbytes, found.stats)


def from_clusters(found: nj.Clusters, min_samples: int) -> Answer:
    """A sampled row's label must follow from its true neighbours and their labels. It counts clusters."""

    def follows(row: int, near: NDArray[np.int64]) -> bool:
        reached, label = found.labels[near[found.core[near]]], found.labels[row]
        if len(near) + 1 >= min_samples:
            return bool(found.core[row] and label >= 0 and np.all(reached == label))
        return bool(not found.core[row] and label == min(reached, default=-1))

    def agrees(truth: Truth) -> bool:
        return all(follows(row, near) for row, near in truth.items())

    return Answer(Digest(found.count), agrees, stats=found.stats)


def from_verdicts(found: nj.Verdicts) -> Answer:
    """A sampled row's verdict must follow from its true neighbours and theirs. It counts kept rows."""
    absent = len(found.keep)

    def follows(row: int, near: NDArray[np.int64]) -> bool:
        first = near[(near < row) & found.keep[near]].min(initial=absent)
        return bool(found.duplicate_of[row] == first and found.keep[row] == (first == absent))

    def agrees(truth: Truth) -> bool:
        return all(follows(row, near) for row, near in truth.items())

    return Answer(Digest(int(found.keep.sum())), agrees, stats=found.stats)


def from_unordered_pairs(pairs: NDArray[Any], rows: int) -> Answer:
    """An array of shape (pairs, 2), in any order and either direction."""

    def agrees(truth: Truth) -> bool:
        sampled = np.zeros(rows, dtype=bool)
        sampled[list(truth)] = True
        chunks = (pairs[start : start + _CHUNK] for start in range(0, max(len(pairs), 1), _CHUNK))
        kept = np.concatenate([chunk[sampled[chunk[:, 0]] | sampled[chunk[:, 1]]] for chunk in chunks])
        both = np.concatenate([kept, kept[:, ::-1]])
        return all(np.array_equal(np.sort(both[both[:, 0] == row, 1]), truth[row]) for row in truth)

    return Answer(Digest(len(pairs)), agrees)


def from_neighbour_lists(lists: Sequence[NDArray[Any]]) -> Answer:
    """For each row its neighbours in any order, perhaps with the row itself among them."""

    def agrees(truth: Truth) -> bool:
        return all(np.array_equal(np.sort(lists[row][lists[row] != row]), truth[row]) for row in truth)

    return Answer(Digest(sum(int(np.count_nonzero(near > row)) for row, near in enumerate(lists))), agrees)
