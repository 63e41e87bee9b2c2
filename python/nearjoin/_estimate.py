"""The size of a range join at every eps."""

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from nearjoin import _native
from nearjoin._frames import Input
from nearjoin._options import Options
from nearjoin._request import Request, as_request, print_plan
from nearjoin._sides import Choice, Names
from nearjoin._tables import Columns, Tabular


@dataclass(frozen=True, match_args=False)
class Forecast:
    """The size of a range join at one eps.

    Attributes:
        eps: The largest distance that matches.
        neighbors: The mean number of neighbours of a left row. In a self-join, a row is not its own.
        pairs: The number of pairs. A self-join counts each once.
        low: The true number is very likely no lower. If this equals ``high``, the count is exact.
        high: The true number is very likely no higher.
        bytes: The size of the pairs in memory, with their distances.

    >>> estimate([0, 1, 2, 3, 10]).at(1).pairs
    3
    """

    eps: float
    neighbors: float
    pairs: int
    low: int
    high: int
    bytes: int


@dataclass(frozen=True, eq=False, repr=False, match_args=False)
class Forecasts(Tabular):
    """The size of a range join at every eps. It prints as a table with a small chart.

    Attributes:
        table: Round values of eps, ascending, that give about 0.1, 0.3, 1, 3 and so on up to 10,000
            neighbours, as far as the input can.
        svg: The plot, if one was asked for. A notebook shows it.
        stats: How the samples were joined.

    >>> forecasts = estimate([0, 1, 2, 3, 10])
    >>> forecasts.at(forecasts.eps_for(2)).pairs
    5
    """

    table: list[Forecast]
    svg: str | None
    stats: dict[str, Any]
    _samples: _native.Forecasts

    def at(self, eps: float) -> Forecast:
        """The forecast at any eps. Under haversine, that is in the ``unit`` of the estimate."""
        return Forecast(*self._samples.at(eps))

    def eps_for(self, neighbors: float) -> float:
        """The least eps that gives a left row so many neighbours on average, rounded up to few digits."""
        return self._samples.eps_for(neighbors)

    def _columns(self) -> Columns:
        kinds = Forecast.__annotations__.items()
        return {name: np.array([getattr(row, name) for row in self.table], kind) for name, kind in kinds}

    def __repr__(self) -> str:
        return str(self._samples)

    def _repr_svg_(self) -> str | None:
        return self.svg


def estimate(
    left: Input,
    right: Input | None = None,
    *,
    neighbors: float | None = None,
    plot: bool = False,
    columns: Names | None = None,
    right_columns: Names | None = None,
    **options: Unpack[Options],
) -> Forecasts:
    """Estimates from seeded samples how many pairs `range_join` would find, at every eps.

    Args:
        left: Real numbers of shape (rows, columns), or (rows,) for one column; or a table or a path.
        right: A second set of the same width. Without it, ``left`` is joined with itself.
        neighbors: Adds the eps that gives this mean number of neighbours to the table and the plot.
        plot: Draw neighbours against eps, and the k-distance plot, as `Forecasts.svg`. That takes a search
            of all right rows for 1,000 left rows, where k is ``neighbors`` rounded up, or else 4.
        columns: The coordinates of a table, by name: columns of numbers, or of lists. By default they are
            those that leave no doubt.
        right_columns: Those of the right side; by default, the same.
        **options: ``metric``, ``device``, ``memory`` and the other `Options`.

    Raises:
        TypeError: An input does not hold real numbers, or ``plot`` is not a bool.
        ValueError: An argument or a coordinate is invalid, or no eps gives so many neighbours.
        RuntimeError: The GPU was demanded and is not usable, or a device failed.

    >>> forecasts = estimate([0, 1, 2, 3, 10])
    >>> forecasts.at(2.5)
    Forecast(eps=2.5, neighbors=2.0, pairs=5, low=5, high=5, bytes=80)
    >>> forecasts.eps_for(2)
    2.0
    """
    if not isinstance(plot, bool):
        raise TypeError(f"plot must be True or False, not {plot!r}; the picture is the result's svg")
    if options.get("min_similarity") is not None:
        raise TypeError("an estimate is for every eps, so leave out min_similarity")
    return _forecast(as_request(left, right, options, Choice(columns, right_columns)), neighbors, plot=plot)


def _forecast(request: Request, neighbors: float | None, *, plot: bool) -> Forecasts:
    samples = _native.Forecasts(request, neighbors, plot)
    if request.settings.explain:
        print_plan(samples.explain())
    stats = samples.stats()
    request.warn_about(stats)
    return Forecasts([Forecast(*row) for row in samples.table()], samples.svg(), stats, samples)
