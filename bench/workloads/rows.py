"""The benchmarks on distance, as data. Every row is a self-join, unless it says otherwise."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from bench.workloads.arrays import Points

Metric = Literal["euclidean", "cosine", "manhattan", "chebyshev"]

DEFAULT = "default"
"""The label of a run with default options."""


@dataclass(frozen=True)
class Digest:
    """A whole result in a few numbers, which are the same for every run and plan.

    Attributes:
        pairs: The number of pairs. A range join counts each once, and kNN counts the neighbours.
        mean_distance: For kNN, the mean distance of the last neighbours, which a missed neighbour changes.
        checksum: For kNN, the sum of their row numbers.
    """

    pairs: int
    mean_distance: float | None = None
    checksum: int | None = None

    def __str__(self) -> str:
        if self.mean_distance is None:
            return f"{self.pairs:,} pairs"
        return f"{self.pairs:,} neighbours, the last at {self.mean_distance:.7g} (checksum {self.checksum})"


@dataclass(frozen=True)
class Exactly:
    """A known number of pairs, each counted once."""

    pairs: int

    def accepts(self, digest: Digest, rows: int) -> bool:
        return digest.pairs == self.pairs

    def __str__(self) -> str:
        return f"{self.pairs:,} pairs"


@dataclass(frozen=True)
class Selectivity:
    """A published mean number of neighbours of a row, to be met within 2% or its own rounding."""

    mean: float
    rounded_to: float = 1

    def accepts(self, digest: Digest, rows: int) -> bool:
        return abs(2 * digest.pairs / rows - self.mean) <= max(0.02 * self.mean, self.rounded_to / 2)

    def __str__(self) -> str:
        return f"about {self.mean:,g} neighbours a row"


@dataclass(frozen=True)
class MeanDistance:
    """A known mean distance from a row to the k-th nearest other row, to be met within its rounding."""

    mean: float
    rounded_to: float

    def accepts(self, digest: Digest, rows: int) -> bool:
        return (
            digest.mean_distance is not None and abs(digest.mean_distance - self.mean) <= self.rounded_to / 2
        )

    def __str__(self) -> str:
        return f"a mean k-th distance of {self.mean:g}"


@dataclass(frozen=True)
class Row:
    """One benchmark.

    Attributes:
        workload: A name that `cache.points` understands.
        job: A key of `calls.CALLS`.
        eps: The radius. It is infinite for kNN.
        expected: What is known of the whole result. Without one, the sampled rows are the only check.
        peers: The keys of `libraries.PEERS` that can finish this row in reasonable time and memory.
        gpu_seconds: The target on one H100.
        cpu_speedup: The target on the CPU, as a ratio to the fastest peer on the same cores.
        k: The number of neighbours for kNN, and otherwise 0.
        gpu_floor: On one H100, the longer of moving the bytes and one FP16 product for every pair.
        peer_speedup: The target on any device, as a ratio to the fastest peer on the same machine.
        apart: Whether each contender has a fresh process, which a first call and peak memory need.
        two_sets: Join the first half of the rows with the second.
    """

    name: str
    workload: str
    job: str
    eps: float
    expected: Exactly | Selectivity | MeanDistance | None
    peers: tuple[str, ...] = ()
    gpu_seconds: float | None = None
    cpu_speedup: float | None = None
    metric: Metric = "euclidean"
    k: int = 0
    gpu_floor: float | None = None
    peer_speedup: float | None = None
    apart: bool = True
    two_sets: bool = False

    def sides(self, points: Points) -> tuple[Points, Points | None]:
        """The left and right inputs of the join."""
        half = len(points) // 2
        return (points[:half], points[half:]) if self.two_sets else (points, None)

    @property
    def device(self) -> Literal["auto", "cpu"]:
        """The device that the row is about, which is timed beside the default."""
        return "cpu" if self.cpu_speedup else "auto"


def _cpu(workload: str, eps: float, pairs: int, peers: tuple[str, ...], speedup: float, **more: Any) -> Row:
    return Row(workload, workload, "pairs", eps, Exactly(pairs), peers, cpu_speedup=speedup, **more)


def _wide(name: str, eps: float, mean: Selectivity, seconds: float, floor: float, **more: Any) -> Row:
    workload = name.partition("-")[0]
    return Row(name, workload, "graph", eps, mean, _TORCH, gpu_seconds=seconds, gpu_floor=floor, **more)


def _knn(
    workload: str, k: int, peers: tuple[str, ...], expected: MeanDistance | None = None, **more: Any
) -> Row:
    return Row(f"{workload}-k{k}", workload, "knn", math.inf, expected, peers, k=k, **more)


def _real(
    name: str, file: str, eps: float, pairs: int, peers: str, metric: Metric = "euclidean"
) -> list[Row]:
    """A range row, and a Euclidean one for the 10 nearest. Each has those of the peers that do its job."""
    ranges = tuple(peer for peer in peers.split() if peer not in ("pykdtree", "cupy"))
    nearest = tuple(peer for peer in peers.split() if peer != "vesin")
    return [
        Row(name, file, "pairs", eps, Exactly(pairs), ranges, metric=metric, peer_speedup=1, apart=False),
        Row(f"{name}-k10", file, "knn", math.inf, None, nearest, k=10, peer_speedup=1, apart=False),
    ]


_TREES = ("pykdtree", "scipy")
_CUPY = ("cupy",)
_BRUTE_FORCE = ("faiss", "sklearn")
_TORCH = ("torch",)
_PRODUCTS = (*_BRUTE_FORCE, *_TORCH)
_ALL_KNN = (*_TREES, *_BRUTE_FORCE, *_CUPY, *_TORCH)
_NARROW = "scipy sklearn pykdtree cupy"
_WIDE = "sklearn faiss torch"
_EXPO2D2M_COUNT = Row("expo2d2m-count", "expo2d2m", "count", 0.002, Selectivity(9_392), gpu_seconds=0.1)

GROUPS: dict[str, list[Row]] = {
    "cpu": [
        _cpu("unif3d1m", 0.02, 16_378_171, ("vesin", "scipy", "sklearn"), speedup=3),
        _cpu("expo2d200k", 0.002, 93_895_780, ("scipy", "sklearn"), speedup=5),
        _cpu("expo8d200k", 0.02, 10_559_401, ("scipy", "sklearn", "faiss"), speedup=10),
    ],
    "cpu-wide": [
        _cpu("expo16d200k", 0.05, 12_173_258, _BRUTE_FORCE, speedup=15),
        _cpu("expo64d100k", 0.18, 5_797_024, _BRUTE_FORCE, speedup=5),
        _cpu("embed384d50k", 0.1, 292_060, _BRUTE_FORCE, speedup=5, metric="cosine"),
    ],
    "gpu": [
        Row("unif3d10m", "unif3d10m", "graph", 0.01, Exactly(207_075_854), gpu_seconds=0.3, gpu_floor=0.05),
        # This graph takes 75 GB of host memory.
        Row("expo2d2m", "expo2d2m", "graph", 0.002, Selectivity(9_392), gpu_seconds=6, gpu_floor=2.2),
        _EXPO2D2M_COUNT,
        Row("expo8d2m", "expo8d2m", "graph", 0.015, Selectivity(157), gpu_seconds=0.4, gpu_floor=0.04),
    ],
    "gpu-wide": [
        _wide("expo16d2m-0.03", 0.03, Selectivity(4), seconds=0.4, floor=0.11),
        _wide("expo16d2m-0.05", 0.05, Selectivity(1_200, rounded_to=100), seconds=1.2, floor=0.28),
        _wide("expo32d2m", 0.08, Selectivity(31), seconds=0.6, floor=0.21),
        _wide("expo64d2m", 0.16, Selectivity(132), seconds=0.9, floor=0.43),
        _wide("embed384d1m", 0.1, Selectivity(11.7, rounded_to=0.1), seconds=1, floor=0.64, metric="cosine"),
        Row("embed1024d1m", "embed1024d1m", "graph", 0.1, None, _TORCH, metric="cosine"),
    ],
    "knn-cpu": [
        _knn("unif3d1m", 16, (*_TREES, "sklearn"), MeanDistance(0.0156513, 1e-7), cpu_speedup=5),
        _knn("expo16d200k", 10, (*_BRUTE_FORCE, "pykdtree"), MeanDistance(0.051097, 1e-6), cpu_speedup=5),
        _knn("embed384d50k", 10, _BRUTE_FORCE, MeanDistance(0.51332, 1e-5), cpu_speedup=3),
    ],
    "knn-gpu": [
        _knn("unif3d10m", 16, _CUPY, MeanDistance(0.007233, 1e-6), gpu_seconds=0.3, gpu_floor=0.06),
        _knn("expo16d2m", 10, _TORCH, gpu_seconds=1.5, gpu_floor=0.11),
        _knn("embed384d1m", 10, _TORCH, gpu_seconds=2.2, gpu_floor=0.64),
    ],
    "knn-gpu-more": [
        _knn("expo3d10m", 16, _CUPY),
        _knn("unif3d1m", 1, _CUPY),
        _knn("unif3d1m", 100, _CUPY),
        # These lists take 12 GB of host memory. CuPy's time grows with the square of k.
        _knn("unif3d1m", 1000, _TORCH),
        *(_knn("expo16d200k", k, _TORCH) for k in (1, 100, 1000)),
    ],
    "papers": [
        _EXPO2D2M_COUNT,
        Row("expo4d2m-count", "expo4d2m", "count", 0.01, Selectivity(9_262)),
        Row("expo8d2m-count", "expo8d2m", "count", 0.015, Selectivity(157)),
        Row("expo16d2m-count-0.03", "expo16d2m", "count", 0.03, Selectivity(4)),
        Row("expo16d2m-count-0.05", "expo16d2m", "count", 0.05, Selectivity(1_200, rounded_to=100)),
        Row("expo32d2m-count-0.08", "expo32d2m", "count", 0.08, Selectivity(31)),
        Row("expo32d2m-count-0.10", "expo32d2m", "count", 0.10, Selectivity(1_400, rounded_to=100)),
        Row("expo64d2m-count-0.16", "expo64d2m", "count", 0.16, Selectivity(132)),
        Row("expo64d2m-count-0.18", "expo64d2m", "count", 0.18, Selectivity(2_300, rounded_to=100)),
        Row("expo2d10m-count", "expo2d10m", "count", 0.0004, Selectivity(1_985)),
        Row("expo8d10m-count", "expo8d10m", "count", 0.012, Selectivity(167)),
    ],
    # The counts are SciPy's. Trees are hopeless past 16 columns, and FP16 where eps is far below the spread.
    "real": [
        *_real("airports", "airports_world.csv.gz", 0.1, 7_897, _NARROW),
        *_real("cities", "geonames_cities500.csv.gz", 0.1, 1_378_898, _NARROW),
        *_real("lidar", "lidar_autzen_xyz.npy", 5, 1_000_439, f"vesin {_NARROW}"),
        *_real("shuttle", "uci_shuttle.npy", 5, 4_009_780, f"{_NARROW} faiss"),
        *_real("letter", "uci_letter.npy", 3, 178_237, f"{_NARROW} faiss torch"),
        *_real("sift", "siftsmall_base.npy", 200, 19_042, _WIDE),
        *_real("minilm", "minilm_tokens_384.npy", 0.3, 761, _WIDE, "cosine"),
    ],
    "smoke": [
        Row("tiny", "unif3d20k", "pairs", 0.05, Exactly(98_886), ("vesin", "scipy", "sklearn", "faiss")),
        Row("tiny-graph", "unif3d20k", "graph", 0.05, Exactly(98_886)),
        Row("tiny-count", "unif3d20k", "count", 0.05, Exactly(98_886)),
        Row("tiny-cosine", "embed32d2k", "pairs", 0.1, Exactly(14_010), _PRODUCTS, metric="cosine"),
        Row("tiny-knn", "unif3d20k", "knn", math.inf, MeanDistance(0.0389563, 1e-7), _ALL_KNN, k=5),
    ],
}

ROWS: dict[str, Row] = {row.name: row for group in GROUPS.values() for row in group}
