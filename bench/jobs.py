"""How nearjoin does each kind of job."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import nearjoin as nj
from bench import answers
from bench.answers import Answer
from bench.rows import Row
from bench.workloads import Points

_MIN_SAMPLES = 5


@dataclass(frozen=True)
class Call:
    """A call to time, and the untimed reading of what it returns."""

    run: Callable[[], Any]
    read: Callable[[Any], Answer]


def _pairs(points: Points, row: Row, options: nj.Options) -> Call:
    return Call(
        lambda: nj.range_join(*row.sides(points), eps=row.eps, distances=False, **options),
        partial(answers.from_pairs, two_sets=row.two_sets),
    )


def _graph(points: Points, row: Row, options: nj.Options) -> Call:
    return Call(
        lambda: nj.range_graph(*row.sides(points), eps=row.eps, distances=False, **options),
        partial(answers.from_graph, two_sets=row.two_sets),
    )


def _count(points: Points, row: Row, options: nj.Options) -> Call:
    def by_row() -> nj.RowCounts:
        return nj.range_count(*row.sides(points), eps=row.eps, per_row=True, **options)

    return Call(
        lambda: nj.range_count(*row.sides(points), eps=row.eps, **options),
        lambda count: answers.from_count(count, by_row, two_sets=row.two_sets),
    )


def _stream(points: Points, row: Row, options: nj.Options) -> Call:
    """With distances. A stream can only be read as it runs."""
    return Call(
        lambda: answers.from_batches(nj.range_batches(points, eps=row.eps, **options), len(points)),
        lambda answer: answer,
    )


def _dbscan(points: Points, row: Row, options: nj.Options) -> Call:
    return Call(
        lambda: nj.dbscan(points, eps=row.eps, min_samples=_MIN_SAMPLES, **options),
        partial(answers.from_clusters, min_samples=_MIN_SAMPLES),
    )


def _knn(points: Points, row: Row, options: nj.Options) -> Call:
    return Call(
        lambda: nj.knn_join(*row.sides(points), k=row.k, **options),
        lambda found: answers.from_nearest(found, points, row),
    )


JOBS: dict[str, Callable[[Points, Row, nj.Options], Call]] = {
    "pairs": _pairs,
    "graph": _graph,
    "count": _count,
    "stream": _stream,
    "dbscan": _dbscan,
    "knn": _knn,
}


def call(points: Points, row: Row, options: nj.Options) -> Call:
    """The row's job, under the row's metric."""
    return JOBS[row.job](points, row, {**options, "metric": row.metric})
