"""The cores, memory and GPUs that this process may use."""

import functools
import os
import re
from pathlib import Path
from typing import NamedTuple

from nearjoin._devices import devices

_CGROUPS = Path("/sys/fs/cgroup")


class Card(NamedTuple):
    """A GPU, by the name that it has for every process of the host."""

    name: str
    memory: int


@functools.cache
def visible_cards() -> tuple[Card, ...]:
    gpus, visible = devices().details["gpus"], os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",") if visible else map(str, range(len(gpus)))
    return tuple(Card(name.strip(), gpu["memory"]) for name, gpu in zip(names, gpus, strict=False))


def usable_cores() -> frozenset[int]:
    """Those that the process is bound to, or else all."""
    return frozenset(
        os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)
    )


def cpu_quotas() -> list[float]:
    """The cores' worth of time that each control group allows."""
    limits = [_numbers(group / "cpu.max", r"(\d+) (\d+)") for group in _groups()]
    return [time / period for time, period in filter(None, limits)]


def free_memory() -> list[int]:
    """The bytes that Linux and each control group have left."""
    free = [kib * 1024 for kib in _numbers(Path("/proc/meminfo"), r"MemAvailable:\s*(\d+)")]
    for group in _groups():
        used = sum(_numbers(group / "memory.stat", r"anon (\d+)"))
        free += [limit - used for limit in _numbers(group / "memory.max", r"(\d+)")]
    return free


def _groups() -> list[Path]:
    """This process's control group and those above it, where containers and Slurm set their limits."""
    own = re.search(r"^0::/(.*)", _text(Path("/proc/self/cgroup")), re.MULTILINE)
    path = Path(own[1] if own else "")
    return [_CGROUPS / group for group in (path, *path.parents)]


def _numbers(path: Path, line: str) -> list[int]:
    found = re.search(f"^{line}", _text(path), re.MULTILINE)
    return [int(number) for number in found.groups()] if found else []


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
