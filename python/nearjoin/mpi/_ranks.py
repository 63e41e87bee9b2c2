"""All calls into MPI. Only the calling thread makes them, so ``MPI_THREAD_FUNNELED`` is enough."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

T = TypeVar("T")

# Before MPI 4, a message has fewer than 2^31 items.
PIECE_BYTES = 1 << 28
_KINDS = MemoryError, TypeError, ValueError, FileNotFoundError, OSError, RuntimeError
_NAP_SECONDS = 0.0005


class Ranks:
    """A copy of a communicator, so that our messages never meet the caller's."""

    def __init__(self, comm: "Intracomm | None") -> None:
        # This import starts MPI, which importing our own modules should not.
        try:
            from mpi4py import MPI
        except (ImportError, RuntimeError) as error:
            raise ImportError(
                "nearjoin.mpi needs mpi4py, which the extra 'mpi' installs, and an MPI library, such as your "
                f"cluster's or that of `pip install mpich`: {error}"
            ) from error
        comm = MPI.COMM_WORLD if comm is None else comm
        if not isinstance(comm, MPI.Intracomm) or not comm:
            raise TypeError(f"comm must be an intracommunicator of mpi4py that has this rank, not {comm!r}")
        self._mpi, self._comm = MPI, comm.Dup()
        # After a failed transfer no agreement is possible, so MPI must end the job.
        self._comm.Set_errhandler(MPI.ERRORS_ARE_FATAL)
        self.rank, self.size, self.host = comm.rank, comm.size, MPI.Get_processor_name()

    def close(self) -> None:
        self._comm.Free()

    @contextmanager
    def together(self) -> Iterator[None]:
        """Waits for all ranks at the end. If any has failed, all raise the error of the first such rank."""
        try:
            yield
        except Exception as error:
            self._agree(error)
        else:
            self._agree(None)

    def _agree(self, error: Exception | None) -> None:
        first = np.array([self.size if error is None else self.rank])
        request = self._comm.Iallreduce(self._mpi.IN_PLACE, first, self._mpi.MIN)
        # A blocking call would spin, on a core that a slower rank could use.
        while not request.Test():
            time.sleep(_NAP_SECONDS)
        if (rank := int(first[0])) < self.size:
            kind, message = self._comm.bcast(None if error is None else _portable(error), rank)
            raise kind(f"rank {rank}: {message}") from error

    def gather(self, value: T) -> list[T]:
        """The value of each rank."""
        return self._comm.allgather(value)

    def pass_on(self, outgoing: NDArray[np.uint8], incoming: NDArray[np.uint8]) -> None:
        """Sends bytes to the next rank, and receives those of the one before."""
        before, after = (self.rank - 1) % self.size, (self.rank + 1) % self.size
        requests = [self._comm.Irecv(piece, before) for piece in _pieces(incoming)]
        requests += [self._comm.Isend(piece, after) for piece in _pieces(outgoing)]
        self._mpi.Request.Waitall(requests)


def _pieces(data: NDArray[np.uint8]) -> list[NDArray[np.uint8]]:
    return [data[start : start + PIECE_BYTES] for start in range(0, len(data), PIECE_BYTES)]


def _portable(error: Exception) -> tuple[type[Exception], str]:
    """A built-in class and a message, since the error itself may not pickle."""
    for kind in _KINDS:
        if isinstance(error, kind):
            return kind, str(error) or type(error).__name__
    return RuntimeError, f"{type(error).__name__}: {error}"
