"""Numbers and hints on the command line."""

import argparse

from bench.report import DEFAULT


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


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
