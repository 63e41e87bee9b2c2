"""How other libraries join keys, from NumPy arrays to NumPy arrays of pairs in the order of the left rows.

Each function takes the left and right keys, and returns the call to time.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.workloads.key_arrays import Keys

Rows = tuple[NDArray[Any], NDArray[Any]]
Join = Callable[[], Rows]

_WARM_UP_ROWS = 1 << 20


def duckdb_join(left: Keys, right: Keys) -> Join:
    """Loading the tables is not timed."""
    database = import_module("duckdb").connect()
    database.execute("SET enable_progress_bar = false")
    for name, keys in (("probe", left), ("build", right)):
        database.register("source", {"k": keys, "i": np.arange(len(keys), dtype=np.int32)})
        database.execute(f"CREATE TABLE {name} AS FROM source")

    def run() -> Rows:
        query = "SELECT probe.i AS l, build.i AS r FROM probe JOIN build USING (k) ORDER BY l, r"
        pairs = database.execute(query).fetchnumpy()
        return pairs["l"], pairs["r"]

    return run


def polars_join(left: Keys, right: Keys) -> Join:
    """Sorting the pairs is faster than `maintain_order` if few rows match, and about as fast if all do."""
    polars = import_module("polars")

    def run() -> Rows:
        probe = polars.LazyFrame({"k": left}).with_row_index("l")
        build = polars.LazyFrame({"k": right}).with_row_index("r")
        pairs = probe.join(build, on="k").select("l", "r").sort("l", "r").collect()
        return pairs["l"].to_numpy(), pairs["r"].to_numpy()

    return run


def torch_join(left: Keys, right: Keys) -> Join:
    """Sorts the right keys and searches them. It relies on their being distinct, which saves a search."""
    torch = import_module("torch")

    def run(rows: int | None = None) -> Rows:
        # PyTorch cannot sort unsigned 32-bit integers on every card, and any order serves.
        probe, build = (torch.from_numpy(keys[:rows].view(np.int32)).cuda() for keys in (left, right))
        ordered, order = torch.sort(build)
        places = torch.searchsorted(ordered, probe).clamp_(max=len(build) - 1)
        found = (ordered[places] == probe).nonzero().squeeze(1)
        return found.int().cpu().numpy(), order[places[found]].int().cpu().numpy()

    run(_WARM_UP_ROWS)
    return run
