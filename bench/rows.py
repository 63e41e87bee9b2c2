"""The benchmarks, as data. Every row is a self-join."""

from dataclasses import dataclass
from typing import Literal

Metric = Literal["euclidean", "cosine", "manhattan", "chebyshev"]


@dataclass(frozen=True)
class Exactly:
    """A known number of pairs, each counted once."""

    pairs: int

    def accepts(self, pairs: int, rows: int) -> bool:
        return pairs == self.pairs

    def __str__(self) -> str:
        return f"{self.pairs:,} pairs"


@dataclass(frozen=True)
class Selectivity:
    """A published mean number of neighbours of a row, to be met within 2% or its own rounding."""

    mean: float
    rounded_to: float = 1

    def accepts(self, pairs: int, rows: int) -> bool:
        return abs(2 * pairs / rows - self.mean) <= max(0.02 * self.mean, self.rounded_to / 2)

    def __str__(self) -> str:
        return f"about {self.mean:,g} neighbours a row"


@dataclass(frozen=True)
class Row:
    """One benchmark.

    Attributes:
        workload: A name that `workloads.generate` understands.
        job: A key of `jobs.JOBS`.
        expected: The size of the result. Without one, the sampled rows are the only check.
        peers: The keys of `peers.PEERS` that can finish this row in reasonable time and memory.
        gpu_seconds: The target on one H100.
        cpu_speedup: The target on the CPU, as a ratio to the fastest peer on the same cores.
    """

    name: str
    workload: str
    job: str
    eps: float
    expected: Exactly | Selectivity | None
    peers: tuple[str, ...] = ()
    gpu_seconds: float | None = None
    cpu_speedup: float | None = None
    metric: Metric = "euclidean"

    @property
    def device(self) -> Literal["auto", "cpu"]:
        """Where the row runs unless a device is named."""
        return "cpu" if self.cpu_speedup else "auto"


_BRUTE_FORCE = ("faiss", "sklearn")
_TORCH = ("torch",)
_EXPO2D2M_COUNT = Row("expo2d2m-count", "expo2d2m", "count", 0.002, Selectivity(9_392), gpu_seconds=0.1)

GROUPS: dict[str, list[Row]] = {
    "cpu": [
        Row(
            "unif3d1m",
            "unif3d1m",
            "pairs",
            0.02,
            Exactly(16_378_171),
            ("vesin", "scipy", "sklearn"),
            cpu_speedup=3,
        ),
        Row(
            "expo2d200k",
            "expo2d200k",
            "pairs",
            0.002,
            Exactly(93_895_780),
            ("scipy", "sklearn"),
            cpu_speedup=5,
        ),
        Row(
            "expo8d200k",
            "expo8d200k",
            "pairs",
            0.02,
            Exactly(10_559_401),
            ("scipy", "sklearn", "faiss"),
            cpu_speedup=10,
        ),
    ],
    "cpu-wide": [
        Row("expo16d200k", "expo16d200k", "pairs", 0.05, Exactly(12_173_258), _BRUTE_FORCE, cpu_speedup=15),
        Row("expo64d100k", "expo64d100k", "pairs", 0.18, Exactly(5_797_024), _BRUTE_FORCE, cpu_speedup=5),
        Row(
            "embed384d50k",
            "embed384d50k",
            "pairs",
            0.1,
            Exactly(292_060),
            _BRUTE_FORCE,
            cpu_speedup=5,
            metric="cosine",
        ),
    ],
    "gpu": [
        Row("unif3d10m", "unif3d10m", "graph", 0.01, Exactly(207_075_854), gpu_seconds=0.3),
        # This graph takes 75 GB of host memory.
        Row("expo2d2m", "expo2d2m", "graph", 0.002, Selectivity(9_392), gpu_seconds=6),
        _EXPO2D2M_COUNT,
        Row("expo8d2m", "expo8d2m", "graph", 0.015, Selectivity(157), gpu_seconds=0.4),
    ],
    "gpu-wide": [
        Row("expo16d2m-0.03", "expo16d2m", "graph", 0.03, Selectivity(4), _TORCH, gpu_seconds=0.4),
        Row(
            "expo16d2m-0.05",
            "expo16d2m",
            "graph",
            0.05,
            Selectivity(1_200, rounded_to=100),
            _TORCH,
            gpu_seconds=1.2,
        ),
        Row("expo32d2m", "expo32d2m", "graph", 0.08, Selectivity(31), _TORCH, gpu_seconds=0.6),
        Row("expo64d2m", "expo64d2m", "graph", 0.16, Selectivity(132), _TORCH, gpu_seconds=0.9),
        Row(
            "embed384d1m",
            "embed384d1m",
            "graph",
            0.1,
            Selectivity(11.7, rounded_to=0.1),
            _TORCH,
            gpu_seconds=1.0,
            metric="cosine",
        ),
        Row("embed1024d1m", "embed1024d1m", "graph", 0.1, None, _TORCH, metric="cosine"),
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
    "smoke": [
        Row("tiny", "unif3d20k", "pairs", 0.05, Exactly(98_886), ("vesin", "scipy", "sklearn", "faiss")),
        Row("tiny-graph", "unif3d20k", "graph", 0.05, Exactly(98_886)),
        Row("tiny-count", "unif3d20k", "count", 0.05, Exactly(98_886)),
        Row(
            "tiny-cosine",
            "embed32d2k",
            "pairs",
            0.1,
            Exactly(14_010),
            (*_BRUTE_FORCE, *_TORCH),
            metric="cosine",
        ),
    ],
}

ROWS: dict[str, Row] = {row.name: row for group in GROUPS.values() for row in group}
