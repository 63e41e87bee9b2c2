"""The public functions, which every rank calls."""

from typing import TYPE_CHECKING, SupportsIndex, Unpack

from nearjoin._knn import as_k
from nearjoin._options import Options
from nearjoin._part import as_job
from nearjoin._request import Kept
from nearjoin._results import Count, Neighbors, Pairs
from nearjoin._sides import Choice, Names
from nearjoin.mpi._ring import join
from nearjoin.mpi._sides import Rows

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm


def range_join(
    left: Rows,
    right: Rows | None = None,
    *,
    eps: float | str | None = None,
    distances: bool = True,
    how: Kept = "inner",
    columns: Names | None = None,
    right_columns: Names | None = None,
    comm: "Intracomm | None" = None,
    **options: Unpack[Options],
) -> Pairs:
    """The pairs of `nearjoin.range_join` whose left rows are this rank's, with ``int64`` row numbers.

    ``comm`` is ``MPI.COMM_WORLD`` by default.
    """
    pairs = join(
        comm,
        left,
        right,
        Choice(columns, right_columns),
        lambda: as_job(eps, options, same=right is None, distances=distances, how=how),
    )
    assert isinstance(pairs, Pairs)
    return pairs


def range_count(
    left: Rows,
    right: Rows | None = None,
    *,
    eps: float | str | None = None,
    how: Kept = "inner",
    columns: Names | None = None,
    right_columns: Names | None = None,
    comm: "Intracomm | None" = None,
    **options: Unpack[Options],
) -> Count:
    """Counts the pairs that `range_join` would return on all ranks together. Every rank gets that total."""
    count = join(
        comm,
        left,
        right,
        Choice(columns, right_columns),
        lambda: as_job(eps, options, same=right is None, counting=True, how=how),
    )
    assert isinstance(count, Count)
    return count


def knn_join(
    left: Rows,
    right: Rows | None = None,
    *,
    k: SupportsIndex,
    max_distance: float | str | None = None,
    include_self: bool = False,
    columns: Names | None = None,
    right_columns: Names | None = None,
    comm: "Intracomm | None" = None,
    **options: Unpack[Options],
) -> Neighbors:
    """The lists of `nearjoin.knn_join` for this rank's left rows, which ``.rows`` names."""
    neighbors = join(
        comm,
        left,
        right,
        Choice(columns, right_columns),
        lambda: as_job(max_distance, options, same=right is None, k=as_k(k), include_self=include_self),
    )
    assert isinstance(neighbors, Neighbors)
    return neighbors
