"""One part of a join that is spread over several processes: some left rows against all right blocks.

`nearjoin.dask` and `nearjoin.mpi` only bring it the blocks.
"""

from typing import Any, NamedTuple, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from nearjoin import _native
from nearjoin._knn import as_k
from nearjoin._options import Options, Settings, as_settings
from nearjoin._request import Request, as_how, as_side, with_distance


class Job(NamedTuple):
    """A join without its inputs. It pickles.

    Attributes:
        radius: ``eps`` or ``max_distance``, as a number.
        k: ``None`` in a range join.
        counting: Whether only the number of rows is wanted.
        same: Whether it is a self-join.
    """

    radius: float
    k: int | None
    include_self: bool
    distances: bool
    counting: bool
    how: str
    same: bool
    settings: Settings


def as_job(
    radius: float | str | None,
    options: Options,
    *,
    same: bool,
    k: SupportsIndex | None = None,
    include_self: bool = False,
    distances: bool = True,
    counting: bool = False,
    how: str = "inner",
) -> Job:
    """Checks the arguments of a range join or, with `k`, of a search for the nearest rows."""
    request, name = Request(np.empty((0, 1)), None, as_settings(options)), "max_distance" if k else "eps"
    request, reach = with_distance(request, radius, name)
    if request.settings.has_times:
        raise ValueError("a join on a cluster takes no times; convert them to numbers, and drop the unit")
    if include_self and not same:
        raise ValueError("include_self applies only to a self-join; drop it, or give one input")
    k = None if k is None else as_k(k)
    return Job(
        reach,
        k,
        bool(include_self),
        distances and not counting,
        counting,
        as_how(how),
        same,
        request.settings,
    )


class Part:
    """Some left rows. Each right row comes in at most one block, in any order.

    Row numbers are those of the whole inputs, in results and in errors. Some rows' `numbers` are that of the
    first, if they are consecutive, or else that of each, ascending.

    Attributes:
        skipped: The left rows that are left out as invalid.
        skipped_right: The same among the right rows that it has met.
        warnings: The engine's, each once.
        devices: Those that joined a block.
    """

    def __init__(self, job: Job, left: Any, numbers: int | NDArray[np.int64]) -> None:
        self._job = job
        self._left, self._settings = as_side(left, "left", job.settings)
        self._part = _native.Part(job, numbers, len(self._left))
        self.skipped = self.skipped_right = 0
        self.warnings: list[str] = []
        self.devices: set[str] = set()
        # This checks the arguments and the left rows, even if every block is skipped.
        self._join(np.empty((0, self._left.shape[1])), 0, self._settings._replace(device="cpu"))
        self.devices.clear()

    @property
    def reach(self) -> float:
        """A block that is further than this from every left row may be skipped. It never grows."""
        return self._part.reach()

    def wants(self, first: int, rows: int) -> bool:
        """False for a block that is empty, or whose pairs all belong to earlier parts of a self-join."""
        return rows > 0 and len(self._left) > 0 and first + rows > self._part.first_wanted()

    def add(self, right: Any, numbers: int | NDArray[np.int64]) -> None:
        """Joins a block of right rows."""
        if isinstance(numbers, np.ndarray):
            unwanted = int(np.searchsorted(numbers, self._part.first_wanted()))
            numbers = numbers[unwanted:]
        else:
            unwanted = max(0, self._part.first_wanted() - numbers)
            numbers += unwanted
        if unwanted < len(right) and len(self._left):
            points, settings = as_side(right[unwanted:] if unwanted else right, "right", self._settings)
            self._join(points, numbers, settings)

    def _join(self, right: Any, numbers: int | NDArray[np.int64], settings: Settings) -> None:
        stats = self._part.add(self._left, right, numbers, settings)
        self.skipped = stats["skipped_left"]
        self.skipped_right += stats["skipped_right"]
        self.warnings += [message for message in stats["warnings"] if message not in self.warnings]
        self.devices.add(stats["device"])

    def count(self) -> int:
        """The number of its rows of the result."""
        return self._part.count()

    def rows(
        self, right_rows: int
    ) -> tuple[NDArray[np.int64], NDArray[np.int64] | None, NDArray[np.float64] | None]:
        """Left rows, right rows or ``None``, and distances or ``None``. An absent row is `right_rows`."""
        left, right, distances = self._part.rows(right_rows)
        if self._job.how in ("semi", "anti"):
            return left, None, None
        return left, right, distances if self._job.distances else None

    def table(self, right_rows: int) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """The indices and distances of the nearest rows, each of the shape (left rows, k)."""
        indices, distances = self._part.table(right_rows)
        shape = len(self._left), self._job.k or 0
        return indices.reshape(shape), distances.reshape(shape)
