"""Times hamming, jaccard and dot with default options. The lists of sampled rows are checked by brute force.

A tenth of the hashes are near copies of others, and under `zeros` another tenth are all zeros. The vectors of
`dot` have lengths that vary threefold, and are also timed under cosine. `--peers` adds FAISS: multi-hash for
a range of bits, and otherwise a flat index, each with the time to fill it.
"""

import argparse
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import nearjoin as nj
from bench.jobs.arguments import Parser, add_count, add_device, add_rows, add_scale
from bench.timing.clock import repeated, timed
from bench.timing.stats import brief, stages
from bench.workloads import arrays

_CHECKED = 20


def _hashes(bits: int, rows: int, zeros: float = 0) -> NDArray[np.uint8]:
    rng = np.random.default_rng(1)
    codes, copies = rng.integers(0, 256, (rows, bits // 8), dtype=np.uint8), np.arange(0, rows, 10)
    codes[copies] = codes[rng.integers(0, rows, len(copies))]
    for places in rng.integers(0, bits, (4, len(copies))):
        codes[copies, places // 8] ^= ((rng.random(len(copies)) < 0.6) << places % 8).astype(np.uint8)
    codes[rng.random(rows) < zeros] = 0
    return codes


def _fingerprints(rows: int) -> NDArray[np.uint8]:
    """Of 2,048 bits, with 20 to 100 set. Each has a family, with which it shares most of them."""
    rng, flags = np.random.default_rng(2), np.zeros((rows, 2048), bool)
    families = rng.integers(0, rows // 20 + 1, rows)
    places = rng.integers(0, 2048, (rows // 20 + 1, 100))[families]
    places = np.where(rng.random(places.shape) < 0.05, rng.integers(0, 2048, places.shape), places)
    flags[
        np.arange(rows)[:, None],
        np.where(np.arange(100) < 20 + families[:, None] % 81, places, places[:, :1]),
    ] = True
    return np.packbits(flags, axis=1)


def _vectors(rows: int) -> NDArray[Any]:
    lengths = np.random.default_rng(3).uniform(1, 3, (rows, 1))
    return (arrays.generate(f"embed384d{rows}") * lengths).astype(np.float32)


class Row(NamedTuple):
    draw: Callable[[int], NDArray[Any]]
    rows: int
    metric: str
    asked: dict[str, float]


ROWS = {
    "hash64": Row(partial(_hashes, 64), 1_000_000, "hamming", {"eps": 3}),
    "zeros": Row(partial(_hashes, 64, zeros=0.1), 1_000_000, "hamming", {"k": 1, "max_distance": 3}),
    "hash256": Row(partial(_hashes, 256), 100_000, "hamming", {"k": 10}),
    "molecules": Row(_fingerprints, 100_000, "jaccard", {"eps": 0.15}),
    "dot": Row(_vectors, 20_000, "dot", {"k": 10}),
}


def _join(points: NDArray[Any], metric: Any, asked: dict[str, Any], device: Any) -> Any:
    return (nj.knn_join if "k" in asked else nj.range_graph)(points, metric=metric, device=device, **asked)


def _distances(points: NDArray[Any], metric: str, row: int) -> NDArray[np.float64]:
    if metric == "dot":
        products: NDArray[np.float64] = -np.cumsum(points * points[row].astype(np.float64), axis=1)[:, -1]
        return products
    words = points.view(np.uint64)
    differing: NDArray[np.float64] = np.bitwise_count(words ^ words[row]).sum(axis=1, dtype=np.float64)
    if metric == "jaccard":
        differing /= np.maximum(np.bitwise_count(words | words[row]).sum(axis=1), 1)
    return differing


def _is_right(points: NDArray[Any], row: Row, found: Any) -> bool:
    def agrees(own: int) -> bool:
        distances = _distances(points, row.metric, own)
        distances[own] = np.nan
        if "eps" in row.asked:
            listed = found.indices[found.offsets[own] : found.offsets[own + 1]]
            return np.array_equal(listed, np.flatnonzero(distances <= row.asked["eps"]))
        order = np.argsort(distances, kind="stable")[: int(row.asked["k"])]
        is_near = distances[order] <= row.asked.get("max_distance", np.inf)
        return np.array_equal(found.indices[own], np.where(is_near, order, len(points)))

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return all(pool.map(agrees, range(0, len(points), 10 * max(1, len(points) // _CHECKED // 10))))


def _faiss(points: NDArray[Any], row: Row) -> None:
    faiss, width = import_module("faiss"), points.shape[1]
    if row.metric == "dot":
        index = faiss.IndexFlatIP(width)
    elif "eps" in row.asked:
        parts = int(row.asked["eps"]) + 1
        index = faiss.IndexBinaryMultiHash(8 * width, parts, 8 * width // parts)
    else:
        index = faiss.IndexBinaryFlat(8 * width)
    index.add(points)
    if "eps" in row.asked:
        index.range_search(points, int(row.asked["eps"]) + 1)
    else:
        index.search(points, int(row.asked["k"]) + 1)


def _measure(name: str, arguments: argparse.Namespace) -> bool:
    row = ROWS[name]
    points = row.draw(max(100, round(row.rows * arguments.scale)))
    _, seconds, found = repeated(
        partial(_join, points, row.metric, row.asked, arguments.device), arguments.runs
    )
    is_right = _is_right(points, row, found)
    parts = [f"{name:9} {seconds:8.3f} s", "right" if is_right else "WRONG"]
    if row.metric == "dot":
        cosine = repeated(
            partial(_join, points, "cosine", row.asked, arguments.device), arguments.runs
        ).median
        parts.append(f"cosine {cosine:.3f} s, so {seconds / cosine:.2f} times that")
    if arguments.peers and row.metric != "jaccard" and "max_distance" not in row.asked:
        peer = min(timed(partial(_faiss, points, row))[0] for _ in range(2))
        parts.append(f"FAISS {peer:.3f} s, {peer / seconds:.1f} times as long")
    print("  ".join([*parts, brief(found.stats), stages(found.stats)]), flush=True)
    return is_right


def add_arguments(parser: Parser) -> None:
    add_rows(parser, ROWS, "all")
    parser.add_argument("--peers", action="store_true", help="also time FAISS, as the better of two calls")
    add_device(parser)
    add_scale(parser)
    add_count(parser, "--runs", 3, "timed calls")


def run(arguments: argparse.Namespace) -> bool:
    passed = [_measure(name, arguments) for name in arguments.rows or ROWS]
    return all(passed)
