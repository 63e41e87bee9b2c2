"""The arguments that every join on distance shares: its two sides and its options."""

import sys
import warnings
from typing import Any, NamedTuple, SupportsFloat

from numpy.typing import ArrayLike, NDArray

from nearjoin import _native
from nearjoin._inputs import as_points
from nearjoin._options import LEAST_MEMORY, Options, Settings, as_settings
from nearjoin._results import warnings_in


class Request(NamedTuple):
    """The sides and options of a join, as the extension module reads them. A self-join has no right side."""

    left: NDArray[Any]
    right: NDArray[Any] | _native.Index | None
    settings: Settings

    def warn_about(self, stats: dict[str, Any]) -> None:
        """Issues the join's warnings. They blame the caller of the public function, which is two calls up."""
        messages = warnings_in(stats, self.settings.metric)
        if messages and isinstance(self.right, _native.Index):
            said_at_build = warnings_in(self.right.stats(), self.settings.metric)
            messages = [message for message in messages if message not in said_at_build]
        for message in messages:
            warnings.warn(message, UserWarning, stacklevel=4)


def as_request(left: ArrayLike, right: ArrayLike | None, options: Options) -> Request:
    points, settings = as_side(left, "left", as_settings(options))
    if right is None:
        return Request(points, None, settings)
    return Request(points, *as_side(right, "right", settings))


def as_side(values: ArrayLike, side: str, settings: Settings) -> tuple[NDArray[Any], Settings]:
    """The points of one side, and the settings with a budget that is less by any copy in memory."""
    points, copied = as_points(values, side, settings.memory)
    if copied and settings.memory is not None:
        settings = settings._replace(memory=max(settings.memory - copied, LEAST_MEMORY))
    return points, settings


def as_distance(value: SupportsFloat, name: str) -> float:
    """Checks the type of a distance. The engine checks its value."""
    if not hasattr(value, "__float__"):
        raise TypeError(f"{name} must be a number, not {value!r}")
    return float(value)


def print_plan(text: str) -> None:
    print(text.rstrip(), file=sys.stderr, flush=True)
