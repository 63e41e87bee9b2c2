"""Matching: one counterpart for each left row."""

from typing import Any, Literal, Unpack

from nearjoin import _native
from nearjoin._columns import Values
from nearjoin._conditions import Conditions, Eps, Within
from nearjoin._frames import Input
from nearjoin._options import Options
from nearjoin._range import begin
from nearjoin._request import How, Request, Shard, as_request
from nearjoin._results import Pairs
from nearjoin._sides import Choice, Names


def match(
    left: Input,
    right: Input,
    *,
    eps: Eps | None = None,
    right_eps: Eps | None = None,
    keep: Literal["nearest", "mutual", "one-to-one"] = "nearest",
    how: How = "inner",
    by: Names | Values | None = None,
    right_by: Names | Values | None = None,
    not_by: Names | Values | None = None,
    right_not_by: Names | Values | None = None,
    within: Within | None = None,
    right_within: Names | None = None,
    columns: Names | None = None,
    right_columns: Names | None = None,
    select: Names | None = None,
    shard: Shard | None = None,
    **options: Unpack[Options],
) -> Pairs:
    """Finds at most one right row for each left row, among the pairs that `range_join` would return.

    The other arguments are those of `range_join`. ``eps`` may be ``math.inf``. A tie goes to the lower row.

    Args:
        keep: ``"nearest"`` keeps each left row's nearest, and is the only rule with shards. ``"mutual"``
            keeps rows that are each other's nearest. ``"one-to-one"`` takes pairs in the order of distance,
            left row and right row, and passes over those with a row that is taken already.

    >>> match([0, 1], [0.75, 2.5], eps=3)
    Pairs(2 pairs, left=[0 1], right=[0 0], distance=[0.75 0.25])
    >>> match([0, 1], [0.75, 2.5], eps=3, keep="one-to-one").right.tolist()
    [1, 0]
    """
    if right is None:
        raise TypeError("match needs two sets; for each row's nearest in one set, use knn_join with k=1")
    if not isinstance(keep, str):
        raise TypeError(f'keep must be "nearest", "mutual" or "one-to-one", not {keep!r}')
    choice = Choice(columns, right_columns, select, by, right_by, form=how)
    conditions = Conditions(not_by, right_not_by, within, right_within, eps, right_eps)
    return _find(as_request(left, right, options, choice, conditions, shard=shard), eps, keep)


def _find(request: Request, eps: Any, keep: str) -> Pairs:
    request, eps = begin(request, eps, distances=True)
    pairs = request.pairs(*_native.match_pairs(request, eps, keep))
    request.warn_about(pairs.stats)
    return pairs
