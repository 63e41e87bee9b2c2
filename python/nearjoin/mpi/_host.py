"""Divides a host's cores, memory and GPUs among its ranks, each of which would otherwise take them all."""

import functools
import os
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from nearjoin._devices import devices
from nearjoin._options import LEAST_MEMORY, Settings

_CGROUPS = Path("/sys/fs/cgroup")


class Card(NamedTuple):
    """A GPU, by the name that it has for every process of the host."""

    name: str
    memory: int


class Seat(NamedTuple):
    """What a rank may use. The launcher may have bound it to some of the cores and cards."""

    host: str
    cores: frozenset[int]
    cards: tuple[Card, ...]
    gpus: list[int] | None

    @classmethod
    def here(cls, host: str, settings: Settings) -> "Seat":
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)
        return cls(host, frozenset(cores), () if settings.device == "cpu" else _cards(), settings.gpus)

    def numbers(self, local_rank: int) -> list[int] | None:
        return [local_rank % len(self.cards)] if self.gpus is None and self.cards else self.gpus

    def cards_used(self, local_rank: int) -> set[Card]:
        return {card for number, card in enumerate(self.cards) if number in (self.numbers(local_rank) or ())}


def share(settings: Settings, seats: list[Seat], rank: int) -> Settings:
    """Fills in the options that the caller has left open."""
    own = seats[rank]
    local = [seat for seat in seats if seat.host == own.host]
    local_rank = sum(seat.host == own.host for seat in seats[:rank])
    if len(local) == 1:
        return settings

    claims = Counter(core for seat in local for core in seat.cores)
    cores = min([sum(1 / claims[core] for core in own.cores), *(quota / len(local) for quota in _quotas())])
    memory = [free * 7 // 8 // len(local) for free in _free_memory()]
    users = Counter(card for place, seat in enumerate(local) for card in seat.cards_used(place))
    # The rest of a card is for each rank's CUDA context.
    on_card = [card.memory * 3 // 4 // users[card] for card in own.cards_used(local_rank) if users[card] > 1]
    return settings._replace(
        threads=settings.threads or min(max(1, round(cores)), 1024),
        memory=settings.memory or (max(min(memory), LEAST_MEMORY) if memory else None),
        gpus=own.numbers(local_rank),
        gpu_memory=settings.gpu_memory or min(on_card, default=None),
    )


@functools.cache
def _cards() -> tuple[Card, ...]:
    gpus, visible = devices().details["gpus"], os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",") if visible else map(str, range(len(gpus)))
    return tuple(Card(name.strip(), gpu["memory"]) for name, gpu in zip(names, gpus, strict=False))


def _quotas() -> list[float]:
    """The cores' worth of time that each control group allows."""
    limits = [_numbers(group / "cpu.max", r"(\d+) (\d+)") for group in _groups()]
    return [time / period for time, period in filter(None, limits)]


def _free_memory() -> list[int]:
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
