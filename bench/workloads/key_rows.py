"""The equi-join's benchmarks, as data. The left side probes, and the right side has distinct keys."""

from dataclasses import dataclass
from typing import Literal

_MI = 1 << 20


@dataclass(frozen=True)
class KeyRow:
    """One inner join of uint32 keys, to ordered pairs of row numbers.

    Attributes:
        probe: The number of left rows.
        build: The number of right rows.
        match: The share of the left rows that find a right row.
        pairs: The size of the result, where it is published. It guards the workload against change.
        page_locked: Whether the keys lie in page-locked memory, which takes PyTorch or CuPy to allocate.
        link_share: The target on a GPU: the rate of the left keys, as a share of the host link's.
        device: The device that the row is about, which is timed beside the default.
        tables: For real keys, the left and right files and their column.

    The others are those of `rows.Row`.
    """

    name: str
    probe: int
    build: int
    match: float
    pairs: int | None = None
    peers: tuple[str, ...] = ()
    page_locked: bool = False
    gpu_seconds: float | None = None
    cpu_speedup: float | None = None
    link_share: float | None = None
    device: Literal["auto", "cpu", "gpu"] = "auto"
    gpu_floor: float | None = None
    peer_speedup: float | None = None
    apart: bool = True
    seed: int = 1
    tables: tuple[str, str, str] | None = None


_ENGINES = ("duckdb", "polars")
_TORCH = ("torch",)

KEY_GROUPS: dict[str, list[KeyRow]] = {
    "equi-cpu": [
        KeyRow("equi16m-3", 16 * _MI, 16 * _MI, 0.03, 504_412, _ENGINES, cpu_speedup=3, device="cpu"),
        KeyRow("equi16m-100", 16 * _MI, 16 * _MI, 1, 16 * _MI, _ENGINES, cpu_speedup=3, device="cpu"),
    ],
    "equi-gpu": [
        KeyRow(
            "equi128m-3", 128 * _MI, 128 * _MI, 0.03, 4_027_270, _TORCH, gpu_seconds=0.09, gpu_floor=0.023
        ),
        KeyRow("equi128m-100", 128 * _MI, 128 * _MI, 1, 128 * _MI, _TORCH, gpu_seconds=0.15, gpu_floor=0.04),
        KeyRow("equi1g-locked", 1024 * _MI, 16 * _MI, 0.03, page_locked=True, link_share=0.9),
        KeyRow("equi1g", 1024 * _MI, 16 * _MI, 0.03, link_share=0.6),
    ],
    # Page-locked, so that staging the input does not hide what the kernels do.
    "equi-sweep": [
        KeyRow(f"equi-sweep-{percent}", 128 * _MI, 16 * _MI, percent / 100, page_locked=True, device="gpu")
        for percent in (0, 3, 10, 25, 50, 100)
    ],
    "real": [
        KeyRow(
            "flights",
            336_776,
            3_322,
            0.84,
            284_170,
            (*_ENGINES, *_TORCH),
            peer_speedup=1,
            apart=False,
            tables=("nycflights13/flights.parquet", "nycflights13/planes.csv", "tailnum"),
        )
    ],
    "equi-smoke": [KeyRow("tiny-equi", 1 << 15, 1 << 12, 0.25, peers=(*_ENGINES, *_TORCH))],
}
