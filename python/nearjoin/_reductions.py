"""Histograms and aggregates over the pairs of a range join, which are never stored."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, Unpack

import numpy as np

from nearjoin import _native
from nearjoin._columns import Values
from nearjoin._conditions import Conditions, Eps, Within, as_amounts
from nearjoin._foreign import label_of
from nearjoin._frames import Input
from nearjoin._limits import Limit, as_distance
from nearjoin._measures import (
    Aggregate,
    as_aggregate,
    as_measure,
    as_term,
    column_names,
    for_engine,
    from_engine,
)
from nearjoin._options import Options
from nearjoin._range import begin
from nearjoin._request import Request, as_request, print_plan
from nearjoin._results import Aggregates, Histogram
from nearjoin._sides import Choice, Further, Names


def range_histogram(
    left: Input,
    right: Input | None = None,
    *,
    bins: Iterable[Limit],
    weights: str | Values | None = None,
    right_weights: str | Values | None = None,
    by: Names | Values | None = None,
    right_by: Names | Values | None = None,
    not_by: Names | Values | None = None,
    right_not_by: Names | Values | None = None,
    within: Within | None = None,
    right_within: Names | None = None,
    columns: Names | None = None,
    right_columns: Names | None = None,
    **options: Unpack[Options],
) -> Histogram:
    """Counts the pairs in each bin of distance. A self-join counts each pair once.

    The other arguments are those of `range_join`.

    Args:
        bins: The edges, ascending. Bin ``b`` has the pairs with ``bins[b] < distance <= bins[b + 1]``, so
            equal rows count only if the first edge is below 0.
        weights: A finite number for each left row, or the name of a column of those. In a self-join both rows
            of a pair have these. The products of a bin are added exactly, and rounded once.
        right_weights: The same for the right side. If only one side has weights, those of the other are 1.

    >>> range_histogram([0, 1, 2], bins=[0, 1, 2], weights=[1, 2, 4]).sums.tolist()
    [10.0, 4.0]
    """
    if isinstance(bins, str) or not np.iterable(bins):
        raise TypeError(f"bins must be the edges, such as numpy.linspace(0, 1, 21), not {bins!r}")
    limits, given = [("each edge of bins", edge) for edge in bins], (weights, right_weights)
    own, other = (name if isinstance(name, str) else None for name in given)
    choice = Choice(columns, right_columns, None, by, right_by, further=Further(weights=(own, other)))
    conditions = Conditions(not_by, right_not_by, within, right_within)
    return _count(as_request(left, right, options, choice, conditions, limits=limits), limits, given)


def range_aggregate(
    left: Input,
    right: Input | None = None,
    *,
    eps: Eps | None = None,
    right_eps: Eps | None = None,
    measures: Sequence[tuple[Aggregate, str | Values]] = (),
    by: Names | Values | None = None,
    right_by: Names | Values | None = None,
    not_by: Names | Values | None = None,
    right_not_by: Names | Values | None = None,
    within: Within | None = None,
    right_within: Names | None = None,
    columns: Names | None = None,
    right_columns: Names | None = None,
    select: Names | None = None,
    **options: Unpack[Options],
) -> Aggregates:
    """Measures, for each left row, the right rows that it matches.

    The other arguments are those of `range_join`. A self-join uses both directions of each pair, and leaves
    each row out of its own measures.

    Args:
        measures: Each is ``(aggregate, column)``, with a value for each right row or the name of a right
            column. The aggregates are those of `equi_aggregate`.
        select: ``"all"`` or names: the left columns that the result has as a table, before its own.

    Raises:
        OverflowError: The total of a sum does not fit its type.

    >>> range_aggregate([0, 1, 2, 9], eps=1, measures=[("mean", [10, 20, 40, 80])]).measures[0].tolist()
    [20.0, 25.0, 20.0, None]
    """
    measures = list(measures)
    for place, measure in enumerate(measures):
        if not (isinstance(measure, tuple | list) and len(measure) == 2 and isinstance(measure[0], str)):
            raise TypeError(
                f'measures[{place}] must be (aggregate, column), as in measures=[("mean", "price")]'
            )
    labels = [(kind, values if isinstance(values, str) else label_of(values)) for kind, values in measures]
    measured = [values for _, values in measures if isinstance(values, str)]
    further = Further(measured=measured, totals=column_names([], labels))
    choice = Choice(columns, right_columns, select, by, right_by, form="totals", further=further)
    conditions = Conditions(not_by, right_not_by, within, right_within, eps, right_eps)
    return _measure(as_request(left, right, options, choice, conditions), eps, measures, list(further.totals))


def _count(request: Request, limits: list[tuple[str, Any]], given: tuple[Any, Any]) -> Histogram:
    if request.settings.min_similarity is not None:
        raise TypeError("the edges of bins are distances; leave out min_similarity")
    edges = [as_distance(request.settings, edge, name)[1] for name, edge in limits]
    named = request.read.tables.weights() if request.read else [None, None]
    weights = [
        column if values is None or column is not None else as_amounts(values, name)
        for column, values, name in zip(named, given, ("weights", "right_weights"), strict=True)
    ]
    if request.settings.explain and edges:
        print_plan(_native.range_explain(request, edges[-1], False))
    histogram = Histogram(np.array(edges), *_native.range_histogram(request, edges, weights))
    request.warn_about(histogram.stats)
    return histogram


def _measure(request: Request, eps: Any, measures: Sequence[tuple[str, Any]], names: list[str]) -> Aggregates:
    frame, measured = request.read.frames[-1] if request.read else None, []
    for place, (aggregate, values) in enumerate(measures):
        name = f"measures[{place}]"
        term = as_term(values, name, "right", request.shape[1], frame)
        measured.append(as_measure(as_aggregate(aggregate, name), term, name))
    request, eps = begin(request, eps, distances=False)
    counts, totals, stats = _native.range_aggregate(request, eps, [for_engine(*own) for own in measured])
    request.warn_about(stats)
    values = tuple(from_engine(*own, *total) for own, total in zip(measured, totals, strict=True))
    zoned = itertools.compress(
        names[1:], (term.column.is_zoned and kind != "count" for kind, term in measured)
    )
    return request.with_rows(Aggregates(counts, values, stats, names, list(zoned), request.row_labels))
