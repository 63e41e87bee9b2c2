"""How nearjoin does each kind of join on distance."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import nearjoin as nj
from bench.checking import answers
from bench.checking.answers import Answer, Call
from bench.timing.clock import timed
from bench.workloads.arrays import Points
from bench.workloads.rows import Digest, Row

_MIN_SAMPLES = 5


class Timing(NamedTuple):
    seconds: float
    digest: Digest
    stats: dict[str, Any]


def _pairs(points: Points, row: Row, options: nj.Options) -> Call:
    run = partial(nj.range_join, *row.sides(points), eps=row.eps, distances=False, **options)
    return Call(run, partial(answers.from_pairs, two_sets=row.two_sets))


def _graph(points: Points, row: Row, options: nj.Options) -> Call:
    run = partial(nj.range_graph, *row.sides(points), eps=row.eps, distances=False, **options)
    return Call(run, partial(answers.from_graph, two_sets=row.two_sets))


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


CALLS: dict[str, Callable[[Points, Row, nj.Options], Call]] = {
    "pairs": _pairs,
    "graph": _graph,
    "count": _count,
    "stream": _stream,
    "dbscan": _dbscan,
    "knn": _knn,
}


def call(points: Points, row: Row, options: nj.Options) -> Call:
    """The row's job, under the row's metric."""
    return CALLS[row.job](points, row, {**options, "metric": row.metric})


def time_once(call: Call) -> tuple[Timing, Answer]:
    """The answer holds on to the result, and the timing does not."""
    seconds, result = timed(call.run)
    answer = call.read(result)
    return Timing(seconds, answer.digest, answer.stats or {}), answer
