"""Joins on a Dask cluster, from files to a folder of Parquet parts. They need the ``dask`` extra.

A join that was cut short goes on where it stopped when it is called again.
"""

try:
    from nearjoin.dask._folder import Result
    from nearjoin.dask._joins import dbscan, dedup, equi_join, knn_join, range_count, range_join
except ImportError as error:
    raise ImportError(
        f"nearjoin.dask needs dask.distributed and pyarrow, which the extra 'dask' installs: {error}"
    ) from error

__all__ = ["Result", "dbscan", "dedup", "equi_join", "knn_join", "range_count", "range_join"]
