"""Where a job's input and result lie: on the host, or on the card."""

import argparse
from importlib import import_module
from typing import Any

from numpy.typing import NDArray

from bench.jobs.arguments import Parser, add_device
from bench.peers.libraries import PEERS


def add_places(parser: Parser) -> None:
    add = parser.add_argument
    add("--places", nargs="+", choices=["host", "card"], default=["host"], help="default: host")
    add("--library", choices=["cupy", "torch"], default="cupy", help="default: %(default)s")
    add_device(parser)


def placed(points: NDArray[Any], place: str, arguments: argparse.Namespace) -> tuple[Any, dict[str, Any]]:
    """The input, and the options of the call."""
    if place == "host":
        return points, {"device": arguments.device}
    library, card = import_module(arguments.library), PEERS[arguments.library].card
    tensor = library.asarray(points, **({"device": "cuda"} if arguments.library == "torch" else {}))
    assert card is not None
    card.wait()
    return tensor, {"device": arguments.device, "on_gpu": True}
