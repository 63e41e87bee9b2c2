"""The ring of Gowanlock and Karsin's GPU-Join. Left rows stay put, and every right block visits every rank.

Whatever can fail on one rank alone runs under `Ranks.together`, so that no other is left waiting for it.
"""

import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from nearjoin._options import LEAST_MEMORY, Settings
from nearjoin._part import Job, Part
from nearjoin._request import warnings_in
from nearjoin._results import Count, Neighbors, Pairs
from nearjoin._sides import Choice
from nearjoin.mpi._host import Seat, share
from nearjoin.mpi._ranks import Ranks
from nearjoin.mpi._sides import Layout, Rows, common_width, own_rows

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm


def join(
    comm: "Intracomm | None", left: Rows, right: Rows | None, choice: Choice, as_job: Callable[[], Job]
) -> Pairs | Neighbors | Count:
    start = time.perf_counter()
    with closing(Ranks(comm)) as ranks:
        with ranks.together():
            job = as_job()
            if job.settings.explain:
                raise ValueError("a ring has a plan for each block; use explain in a join on one process")
            if job.settings.progress:
                raise ValueError("a ring shows no progress; leave that option out")
            given = {"left": left} if right is None else {"left": left, "right": right}
            sides, terms = own_rows(given, choice, job.settings, ranks.rank, ranks.size)
            left, right, terms = sides[0], sides[-1], terms | _terms(job)
            own = terms, Layout.of(left), Layout.of(right), Seat.here(ranks.host, job.settings)
        all_terms, lefts, rights, seats = map(list, zip(*ranks.gather(own), strict=True))
        _check_alike(all_terms)
        width = common_width({"left": lefts, "right": rights})
        first = sum(block.rows for block in lefts[: ranks.rank])
        shape = sum(block.rows for block in lefts), sum(block.rows for block in rights)

        with ranks.together():
            buffers, settings = _buffers(rights, share(job.settings, seats, ranks.rank))
            part = Part(job._replace(settings=settings), left.reshape(len(left), width), first)
        _circulate(ranks, part, right, rights, buffers)
        del buffers

        with ranks.together():
            stats = _stats(part, job)
            found = _result(part, job, stats, shape, range(first, first + len(left)))
            for message in warnings_in(stats, settings.metric):
                warnings.warn(message, UserWarning, stacklevel=3)
        result = _total(ranks, stats) if found is None else found
    result.stats["seconds"] = time.perf_counter() - start
    return result


def _terms(job: Job) -> dict[str, str]:
    """The arguments that shape the result. The others may differ among the ranks."""
    terms = {
        "the function": "knn_join" if job.k else "range_count" if job.counting else "range_join",
        "max_distance" if job.k else "eps": job.radius,
        **{name: getattr(job, name) for name in ("k", "include_self", "distances", "how")},
        **{name: getattr(job.settings, name) for name in ("metric", "unit", "box", "skip_invalid")},
    }
    return {name: str(value) for name, value in terms.items()}


def _check_alike(terms: list[dict[str, str]]) -> None:
    """A rank may lack a term."""
    firsts: dict[str, tuple[int, str]] = {}
    for rank, theirs in enumerate(terms):
        for name, own in theirs.items():
            first, value = firsts.setdefault(name, (rank, own))
            if own != value:
                raise ValueError(
                    f"{name} is {value} on rank {first} and {own} on rank {rank}; "
                    "every rank must make the same call"
                )


def _buffers(blocks: list[Layout], settings: Settings) -> tuple[list[NDArray[np.uint8]], Settings]:
    """Room for the block being joined and the one arriving, and the settings with the budget that is left."""
    sizes = [max(block.nbytes for block in blocks)] * min(2, len(blocks) - 1)
    if settings.memory is not None:
        if sum(sizes) > settings.memory:
            raise MemoryError(
                f"the blocks in transit take {sum(sizes):,} bytes, and this rank may use "
                f"{settings.memory:,}; spread the rows evenly over more hosts, or allow more memory"
            )
        settings = settings._replace(memory=max(settings.memory - sum(sizes), LEAST_MEMORY))
    return [np.empty(size, np.uint8) for size in sizes], settings


def _circulate(
    ranks: Ranks, part: Part, own: NDArray[Any], blocks: list[Layout], buffers: list[NDArray[np.uint8]]
) -> None:
    """MPI moves data only during its calls, so this thread stays in them while another joins."""
    firsts = [0, *accumulate(block.rows for block in blocks)]
    held = own.ravel("K").view(np.uint8)
    with ThreadPoolExecutor(1, "nearjoin-ring") as joiner:
        for step in range(ranks.size):
            owner = (ranks.rank - step) % ranks.size
            with ranks.together():
                try:
                    joining = joiner.submit(part.add, blocks[owner].view(held), firsts[owner])
                finally:
                    # The neighbours wait for this transfer even if no thread could be started.
                    if step < ranks.size - 1:
                        arriving = buffers[step % 2][: blocks[owner - 1].nbytes]
                        ranks.pass_on(held, arriving)
                        held = arriving
                joining.result()


def _stats(part: Part, job: Job) -> dict[str, Any]:
    return {
        "pairs": part.count(),
        "device": "hybrid" if len(part.devices) > 1 else next(iter(part.devices), "cpu"),
        "skipped_left": part.skipped,
        "skipped_right": 0 if job.same else part.skipped_right,
        "warnings": part.warnings,
    }


def _total(ranks: Ranks, stats: dict[str, Any]) -> Count:
    total = Count(sum(ranks.gather(stats["pairs"])))
    total.stats = {**stats, "pairs": int(total)}
    return total


def _result(
    part: Part, job: Job, stats: dict[str, Any], shape: tuple[int, int], rows: range
) -> Pairs | Neighbors | None:
    """``None`` for a count, which needs the other ranks."""
    if job.counting:
        return None
    if job.k:
        return Neighbors(*part.table(shape[1]), stats, shape, rows, _similar_by=job.settings.similar_by)
    return Pairs(*part.rows(shape[1]), stats, shape, _similar_by=job.settings.similar_by)
