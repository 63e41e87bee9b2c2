"""Files through which tasks deal rows to each other."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nearjoin.dask._folder import Scratch


def deal(table: pa.Table, shards: NDArray[Any], count: int, scratch: Scratch) -> str:
    """Writes an Arrow file with a batch for each of so many shards. Rows keep their order within it."""
    (batch,) = table.take(np.argsort(shards, kind="stable")).combine_chunks().to_batches()
    path, start = scratch.new_file(), 0
    with pa.OSFile(path, "wb") as file, pa.ipc.new_file(file, table.schema) as writer:
        for rows in np.bincount(shards, minlength=count).tolist():
            writer.write_batch(batch.slice(start, rows))
            start += rows
    return path


def dealt(path: str, shard: int) -> pa.RecordBatch:
    """It is mapped."""
    with pa.memory_map(path) as file:
        return pa.ipc.open_file(file).get_batch(shard)
