"""Divides a host's cores, memory and GPUs among its ranks, each of which would otherwise take them all."""

from collections import Counter
from typing import NamedTuple

from nearjoin._machine import Card, cpu_quotas, free_memory, usable_cores, visible_cards
from nearjoin._options import LEAST_MEMORY, MOST_THREADS, Settings


class Seat(NamedTuple):
    """What a rank may use. The launcher may have bound it to some of the cores and cards."""

    host: str
    cores: frozenset[int]
    cards: tuple[Card, ...]
    gpus: list[int] | None

    @classmethod
    def here(cls, host: str, settings: Settings) -> "Seat":
        return cls(host, usable_cores(), () if settings.device == "cpu" else visible_cards(), settings.gpus)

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
    cores = min(
        [sum(1 / claims[core] for core in own.cores), *(quota / len(local) for quota in cpu_quotas())]
    )
    memory = [free * 7 // 8 // len(local) for free in free_memory()]
    users = Counter(card for place, seat in enumerate(local) for card in seat.cards_used(place))
    # The rest of a card is for each rank's CUDA context.
    on_card = [card.memory * 3 // 4 // users[card] for card in own.cards_used(local_rank) if users[card] > 1]
    return settings._replace(
        threads=settings.threads or min(max(1, round(cores)), MOST_THREADS),
        memory=settings.memory or (max(min(memory), LEAST_MEMORY) if memory else None),
        gpus=own.numbers(local_rank),
        gpu_memory=settings.gpu_memory or min(on_card, default=None),
    )
