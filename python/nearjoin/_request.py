"""The arguments that every join on distance shares: its two sides, their keys and its options."""

import operator
import sys
import warnings
from typing import Any, Literal, NamedTuple, SupportsFloat, TypeAlias

from numpy.typing import ArrayLike, NDArray

from nearjoin import _native
from nearjoin._buffers import Buffers, as_buffers, as_comparable_keys
from nearjoin._columns import Column, Values, as_keys
from nearjoin._inputs import as_points, from_frame
from nearjoin._options import LEAST_MEMORY, Options, Settings, as_settings
from nearjoin._previews import counted
from nearjoin._results import Pairs
from nearjoin._tensors import from_tensor, on_their_card

Kept: TypeAlias = Literal["inner", "left", "semi", "anti"]
Points: TypeAlias = NDArray[Any] | _native.CardPoints
Shard: TypeAlias = tuple[int, int]


class Request(NamedTuple):
    """The sides and options of a join, as the extension module reads them. A self-join has no right side."""

    left: Points
    right: Points | _native.Index | None
    settings: Settings
    how: str = "inner"
    by: tuple[tuple[Buffers, ...], tuple[Buffers, ...]] | None = None
    shard: Shard | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of left and right rows."""
        return len(self.left), len(self.left if self.right is None else self.right)

    def pairs(self, left: Any, right: Any, distance: Any, stats: dict[str, Any]) -> Pairs:
        """Wraps the engine's columns, of which a semi or anti join fills only the first."""
        if self.how in ("semi", "anti"):
            return Pairs(left, None, None, stats, self.shape)
        return Pairs(left, right, distance, stats, self.shape)

    def warn_about(self, stats: dict[str, Any]) -> None:
        """Issues the join's warnings. They blame the caller of the public function, which is two calls up."""
        messages = warnings_in(stats, self.settings.metric)
        if messages and isinstance(self.right, _native.Index):
            said_at_build = warnings_in(self.right.stats(), self.settings.metric)
            messages = [message for message in messages if message not in said_at_build]
        for message in messages:
            warnings.warn(message, UserWarning, stacklevel=4)


def as_request(
    left: ArrayLike,
    right: ArrayLike | None,
    options: Options,
    *,
    how: str = "inner",
    by: Values | None,
    right_by: Values | None,
    shard: Shard | None = None,
    in_place: bool = False,
) -> Request:
    """`in_place` says that the join can read a tensor on its card."""
    in_place = in_place and by is None and right_by is None and shard is None
    shard = as_shard(shard)
    (left, right), settings = on_their_card([left, right], as_settings(options), in_place=in_place)
    points, settings = as_side(left, "left", settings)
    if right is None:
        if right_by is not None:
            raise ValueError("right_by needs a right side; a self-join takes only by")
        keys = None if by is None else tuple(map(as_buffers, _as_keys(by, "left", points)))
        return Request(points, None, settings, as_how(how), None if keys is None else (keys, keys), shard)
    others, settings = as_side(right, "right", settings)
    request = Request(points, others, settings, as_how(how), shard=shard)
    if by is None and right_by is None:
        return request
    if by is None or right_by is None:
        raise ValueError("a join of two sets needs the keys of both: by for the left, right_by for the right")
    both = as_comparable_keys(_as_keys(by, "left", points), _as_keys(right_by, "right", others))
    return request._replace(by=both)


def _as_keys(keys: Values, side: str, points: Points) -> list[Column]:
    columns = as_keys(keys, side)
    if (length := len(columns[0].values)) != len(points):
        raise ValueError(f"there are {length:,} {side} keys for {len(points):,} rows; give each row its key")
    return columns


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
    values = from_tensor(from_frame(values, side, skip_invalid=settings.skip_invalid), f"the {side} input")
    points, copied = as_points(values, side, settings.memory)
    if copied and settings.memory is not None:
        settings = settings._replace(memory=max(settings.memory - copied, LEAST_MEMORY))
    return points, settings


def with_distance(request: Request, value: SupportsFloat | str, name: str) -> tuple[Request, float]:
    """The request with the unit that it reports, and a distance in that unit. The engine checks its value."""
    if isinstance(value, str):
        distance, unit = _native.parse_distance(value, request.settings.unit)
        if unit is not None:
            _check_unit_of_index(request, unit)
            return request._replace(settings=request.settings._replace(unit=unit)), distance
    elif hasattr(value, "__float__"):
        return request, float(value)
    raise TypeError(f'{name} must be a number, or a string with a unit such as "10km", not {value!r}')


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
