"""How nearjoin does each kind of job."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import nearjoin as nj
from bench import answers
from bench.answers import Answer
from bench.rows import Row
from bench.workloads import Points


@dataclass(frozen=True)
class Call:
    """A call to time, and the untimed reading of what it returns."""

    run: Callable[[], Any]
    read: Callable[[Any], Answer]


def _pairs(points: Points, row: Row, options: nj.Options) -> Call:
    return Call(lambda: nj.range_join(points, eps=row.eps, distances=False, **options), answers.from_pairs)


def _graph(points: Points, row: Row, options: nj.Options) -> Call:
    return Call(lambda: nj.range_graph(points, eps=row.eps, distances=False, **options), answers.from_graph)


def _count(points: Points, row: Row, options: nj.Options) -> Call:
    def read(count: nj.Count) -> Answer:
        return answers.from_count(count, lambda: nj.range_count(points, eps=row.eps, per_row=True, **options))

    return Call(lambda: nj.range_count(points, eps=row.eps, **options), read)


def _knn(points: Points, row: Row, options: nj.Options) -> Call:
    return Call(
        lambda: nj.knn_join(points, k=row.k, **options),
        lambda found: answers.from_nearest(found, points, row),
    )


JOBS: dict[str, Callable[[Points, Row, nj.Options], Call]] = {
    "pairs": _pairs,
    "graph": _graph,
    "count": _count,
    "knn": _knn,
}


def call(points: Points, row: Row, options: nj.Options) -> Call:
    """The row's job, under the row's metric."""
    return JOBS[row.job](points, row, {**options, "metric": row.metric})
