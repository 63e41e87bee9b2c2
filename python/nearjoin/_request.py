"""The arguments that every join on distance shares: its two sides, their keys and its options."""

import dataclasses
import math
import operator
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from nearjoin import _native
from nearjoin._conditions import Conditions, Radii
from nearjoin._frames import Input
from nearjoin._gpu_array import on_host
from nearjoin._inputs import as_points
from nearjoin._limits import as_distance
from nearjoin._options import LEAST_MEMORY, Options, Settings, as_settings
from nearjoin._previews import counted
from nearjoin._results import Aggregates, Clusters, Memberships, Pairs, Verdicts
from nearjoin._sides import ROW_FORMS, Choice, Read, bits_of, check_bits, read_keys, read_points
from nearjoin._tensors import from_tensor, on_their_card

Kept: TypeAlias = Literal["inner", "left", "semi", "anti"]
How: TypeAlias = Literal["inner", "left", "right", "full", "semi", "anti"]
Points: TypeAlias = NDArray[Any] | _native.CardPoints
Shard: TypeAlias = tuple[int, int]
_Found = TypeVar("_Found")
_OfRows = TypeVar("_OfRows", Aggregates, Clusters, Memberships, Verdicts)


class Request(NamedTuple):
    """The sides and options of a join, as the extension module reads them. A self-join has no right side.

    Attributes:
        read: The tables that gave the sides, if any did.
        keys: The tables that gave `by`.
        through_host: Makes it again with copies of its tensors, unless it must run on their card.
        not_by: Its keys, unless they are named.
        conditions: The tables that have the columns of any named conditions.
    """

    left: Points
    right: Points | _native.Index | None
    settings: Settings
    how: str = "inner"
    by: list[list[_native.Values]] | None = None
    shard: Shard | None = None
    read: Read | None = None
    keys: _native.Tables | None = None
    through_host: "Callable[[], Request] | None" = None
    not_by: list[list[_native.Values]] | None = None
    radii: Radii | None = None
    conditions: _native.Tables | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of left and right rows."""
        return len(self.left), len(self.left if self.right is None else self.right)

    @property
    def selected(self) -> Read | None:
        """The tables, if the result carries columns of theirs."""
        return self.read if self.read and self.read.is_selected else None

    @property
    def row_labels(self) -> Any:
        """The index that pandas gives the left rows."""
        return self.read.labels if self.read else None

    def run(self, join: Callable[..., _Found], *arguments: Any) -> _Found:
        """Calls `join` with it. The engine has no other device to turn to while tensors are on their card."""
        try:
            return join(self, *arguments)
        except RuntimeError as error:
            if self.through_host is None:
                raise
            warnings.warn(f"copying the input to the host: {error}", UserWarning, stacklevel=4)
        again = self.through_host()
        return join(again._replace(settings=again.settings._replace(unit=self.settings.unit)), *arguments)

    def pairs(self, left: Any, right: Any, distance: Any, stats: dict[str, Any]) -> Pairs:
        """Wraps the engine's columns, of which a semi or anti join fills only the first."""
        if self.how in ("semi", "anti"):
            right = distance = None
        pairs = Pairs(left, right, distance, stats, self.shape, _similar_by=self.settings.similar_by)
        if self.selected is None:
            return pairs
        own = on_host(pairs)
        return dataclasses.replace(pairs, _selected=self.selected.gather(own._columns(), own.left, own.right))

    def with_rows(self, result: _OfRows) -> _OfRows:
        """Adds any carried columns to a result that has a line for each left row."""
        if self.selected is None:
            return result
        rows = np.arange(len(self.left), dtype=np.int32)
        table = self.selected.gather({"row": rows, **on_host(result)._columns()}, rows, None, self.row_labels)
        return dataclasses.replace(result, _selected=table)

    def warn_about(self, stats: dict[str, Any]) -> None:
        """Issues the join's warnings. They blame the caller of the public function, which is two calls up."""
        stats["warnings"] += self.read.messages(self.settings) if self.read else []
        # Where the kind of join keeps a side's rows, each of them is in the result once.
        left, right = self.shape
        kept = {"left": left, "anti": left, "right": right, "full": left + right}.get(self.how, 0)
        if self.keys and stats["pairs"] == kept:
            stats["warnings"] += filter(None, [self.keys.near_miss()])
        messages = warnings_in(stats, self.settings.metric)
        if messages and isinstance(self.right, _native.Index):
            said_at_build = warnings_in(self.right.stats(), self.settings.metric)
            messages = [message for message in messages if message not in said_at_build]
        for message in messages:
            warnings.warn(message, UserWarning, stacklevel=4)


def as_request(
    left: Input,
    right: Input | None,
    options: Options,
    choice: Choice,
    conditions: Conditions = Conditions(),  # noqa: B008
    *,
    limits: Sequence[tuple[str, Any]] = (),
    shard: Shard | None = None,
    in_place: bool = False,
    are_joined: bool = True,
) -> Request:
    """`limits` are further distances by keyword. The last two are as for `on_their_card`."""
    by, right_by, shard = choice.by, choice.right_by, as_shard(shard)
    how = "inner" if choice.form in ROW_FORMS else as_how(choice.form)
    if right is None and right_by is not None:
        raise ValueError("right_by needs a right side; a self-join takes only by")
    given = {"left": left} if right is None else {"left": left, "right": right}
    inputs, settings = list(given.values()), as_settings(options)
    # The unit says how columns are read.
    for name, limit in [*conditions.limits(inputs), *limits]:
        settings = settings if limit is None else as_distance(settings, limit, name)[0]
    further = conditions.named(inputs, choice.further._replace(unit=settings.unit))
    sides, read, settings = read_points(given, choice._replace(further=further), settings)
    may_leave_card = settings.device != "gpu"
    in_place = in_place and shard is None and not conditions.are_given(inputs)
    (first, second), settings = on_their_card(
        [sides["left"], sides.get("right")], settings, in_place=in_place, are_joined=are_joined
    )
    points, settings = as_side(first, "left", settings)
    others = None
    if second is not None:
        others, settings = as_side(second, "right", settings)
        if settings.compares_bits:
            check_bits(bits_of(left, read, is_right=False), bits_of(right, read, is_right=True))
    request = Request(points, others, settings, how, shard=shard, read=read)
    request = request._replace(
        radii=conditions.radii(inputs, read, settings), conditions=read.tables if read else None
    )
    if may_leave_card and any(isinstance(side, _native.CardPoints) for side in (points, others)):
        request = request._replace(through_host=partial(as_request, left, right, options, choice))
    if further.not_by is None and (
        keys := _keys_of(request, conditions.not_by, conditions.right_not_by, "not_by")
    ):
        request = request._replace(not_by=keys.keys())
    if read and (named := read.tables.keys()):
        return request._replace(by=named, keys=read.tables)
    keys = _keys_of(request, by, right_by, "by")
    return request._replace(by=keys.keys(), keys=keys) if keys else request


def _keys_of(request: Request, left: Any, right: Any, keyword: str) -> _native.Tables | None:
    """Reads a key for each row, if there are any."""
    if left is None and right is None:
        return None
    if request.right is not None and (left is None or right is None):
        raise ValueError(
            f"a join of two sets needs the keys of both: {keyword} for the left, "
            f"right_{keyword} for the right"
        )
    sides = [left] if request.right is None else [left, right]
    keys = read_keys(sides, request.settings, noun=f"side's {keyword}").tables
    for side, (column, *_), rows in zip(("left", "right"), keys.keys() or [], request.shape, strict=True):
        if len(column) != rows:
            raise ValueError(
                f"there are {len(column):,} {side} keys for {rows:,} rows; give each row its key"
            )
    return keys


def as_how(how: str) -> str:
    """Checks the type of a kind of join. The engine checks its value."""
    if not isinstance(how, str):
        raise TypeError(f'how must be a name such as "inner" or "left", not {how!r}')
    return how


def as_shard(shard: Shard | None) -> Shard | None:
    if shard is None:
        return None
    try:
        index, count = map(operator.index, shard)
    except (TypeError, ValueError):
        raise TypeError(f"shard must be two integers such as (0, 4), not {shard!r}") from None
    if not 0 <= index < count < 2**32:
        raise ValueError(
            f"there is no shard {index} of {count}; shards count from 0 to one less than their number"
        )
    return index, count


def as_side(values: Any, side: str, settings: Settings) -> tuple[Points, Settings]:
    """The points of one side, and the settings with a budget that is less by any copy in memory."""
    if isinstance(values, _native.CardPoints):
        return values, settings
    points, copied = as_points(
        from_tensor(values, f"the {side} input"), side, settings.memory, bits=settings.compares_bits
    )
    if copied and settings.memory is not None:
        settings = settings._replace(memory=max(settings.memory - copied, LEAST_MEMORY))
    return points, settings


def with_distance(request: Request, value: Any, name: str) -> tuple[Request, float]:
    """The request with the unit that it reports, and a distance in that unit. The engine checks its value."""
    if request.radii:
        return request, 0.0
    if (least := request.settings.min_similarity) is not None:
        if value is not None:
            raise TypeError(f"give either {name} or min_similarity, not both")
        return request, _native.eps_for(request.settings.metric, least)
    if value is None:
        if name == "eps":
            raise TypeError("eps is missing; give the greatest distance that matches, or min_similarity")
        return request, math.inf
    settings, distance = as_distance(request.settings, value, name)
    if settings.unit is not None:
        _check_unit_of_index(request, settings.unit)
    return request._replace(settings=settings), distance


def _check_unit_of_index(request: Request, unit: str) -> None:
    """Distances in another unit than the one just asked for would be easy to misread."""
    is_unnamed = request.settings.metric == "haversine" and request.settings.unit is None
    if isinstance(request.right, _native.Index) and is_unnamed and unit != "km":
        raise ValueError(
            f'this index reports km, not {unit}; build it with unit="{unit}", or with unit="km" to convert'
        )


def warnings_in(stats: dict[str, Any], metric: str) -> list[str]:
    """What to tell the user about a join or a build."""
    messages = list(stats["warnings"])
    flaws = "missing or infinite values" + (", or only zeros" if metric == "cosine" else "")
    for side in ("left", "right"):
        if skipped := stats[f"skipped_{side}"]:
            messages.append(f"skipped {counted(skipped, 'row')} of the {side} input with {flaws}")
    return messages


def print_plan(text: str) -> None:
    print(text.rstrip(), file=sys.stderr, flush=True)
