"""A Dask cluster of several processes on loopback, and what the tests of joins on it share."""

import itertools
import time

import distributed
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


def start(folder):
    """Each worker has two threads, so that tasks meet on it."""
    return distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=2,
        memory_limit="1GB",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=folder,
    )


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def scale(client, workers):
    client.cluster.scale(workers)
    wait_until(lambda: len(client.nthreads()) == workers)


def lattice(rows, seed):
    """Many ties and duplicates, and a few lonely rows. One column is sorted, so blocks can be skipped."""
    points = np.random.default_rng(seed).integers(0, int(rows**0.5), (rows, 2)).astype(np.float64)
    points[::17, 1] = -10.0 * np.arange(len(points[::17]))
    return points[np.argsort(points[:, 0], kind="stable")]


def npy(path, array):
    np.save(path, array)
    return path


def parquet_files(folder, table, cuts, **options):
    folder.mkdir()
    for at, (start, stop) in enumerate(itertools.pairwise([0, *cuts, len(table)])):
        pq.write_table(table[start:stop], folder / f"{at}.parquet", **options)
    return folder


def check(result, expected, *, in_order=True):
    """Compares a folder with the result of one machine."""
    found, expected = pq.read_table(result.folder), expected.to_arrow()
    if "rank" in expected.column_names:
        expected = expected.drop_columns("rank").drop_null()
    types = {"left": pa.int64(), "right": pa.int64(), "distance": pa.float64()}
    expected = expected.cast(pa.schema([(name, types[name]) for name in expected.column_names]))
    if not in_order:
        found = found.sort_by([(name, "ascending") for name in found.column_names])
    assert result.rows == len(expected)
    assert found.equals(expected)


def check_rows(result, expected):
    """The same for a result with a line for each row."""
    found, expected = pq.read_table(result.folder).to_pydict(), expected.to_arrow().to_pydict()
    assert found.pop("row") == list(range(result.rows))
    assert found == expected


def parts_of(result):
    return [pq.read_table(path) for path in sorted(result.folder.glob("part-*"))]
