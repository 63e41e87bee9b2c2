"""The arguments that jobs share."""

import argparse
import math
from collections.abc import Collection
from importlib import import_module
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from bench.peers.libraries import PEERS
from bench.workloads import catalog
from bench.workloads.rows import DEFAULT

Parser = argparse.ArgumentParser


def add_rows(parser: Parser, known: Collection[str], default: str) -> None:
    def name(text: str) -> str:
        if text not in known:
            raise argparse.ArgumentTypeError(f"there is no row {text}; choose from {', '.join(known)}")
        return text

    parser.add_argument("rows", nargs="*", type=name, metavar="ROW", help=f"default: {default}")


def add_device(parser: Parser, default: str = "auto") -> None:
    choices = ["auto", "cpu", "gpu", "hybrid"]
    parser.add_argument("--device", choices=choices, default=default, help="default: %(default)s")


def add_count(parser: Parser, flag: str, default: int, what: str) -> None:
    parser.add_argument(
        flag, type=positive, default=default, metavar="N", help=f"{what} (default: {default})"
    )


def add_scale(parser: Parser) -> None:
    parser.add_argument("--scale", type=factor, default=1, metavar="X", help="times the rows (default: 1)")


def add_seconds(parser: Parser, flag: str, default: float | None, what: str) -> None:
    add = parser.add_argument
    add(flag, type=float, default=default, metavar="SECONDS", help=f"{what} (default: {default})")


def add_variants(parser: Parser, what: str) -> None:
    add = parser.add_argument
    add("--variant", nargs="+", action="extend", type=hints, metavar="KEY=VALUE,...", help=what)


def add_cache(parser: Parser) -> None:
    parser.add_argument("--cache", type=Path, metavar="FOLDER", help="of workloads and their true answers")


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def factor(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number")
    return float(text)


def share(text: str) -> float:
    if not 0 < float(text) <= 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not above 0 and at most 1")
    return float(text)


def hints(text: str) -> dict[str, str]:
    if text == DEFAULT:
        return {}
    parts = [hint.partition("=") for hint in text.split(",")]
    if not all(key and value for key, _, value in parts):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form KEY=VALUE,KEY=VALUE")
    return {key: value for key, _, value in parts}


def row_or_group(text: str) -> str:
    if text not in catalog.ROWS and text not in catalog.GROUPS:
        groups = ", ".join(catalog.GROUPS)
        raise argparse.ArgumentTypeError(f"{text!r} is no job or row, nor one of {groups}; see --help")
    return text


def add_places(parser: Parser) -> None:
    """Where a job's input and result lie: on the host, or on the card."""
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
