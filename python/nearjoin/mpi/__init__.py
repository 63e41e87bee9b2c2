"""Joins of rows that are spread over the ranks of an MPI job. They need the ``mpi`` extra.

Every rank of the communicator makes the same call. For each side it passes its own rows, which are numbered
consecutively in rank order, or the path of a ``.npy`` file, of which it reads an equal share. A failure on
one rank is raised on all of them.
"""

from nearjoin.mpi._joins import knn_join, range_count, range_join

__all__ = ["knn_join", "range_count", "range_join"]
