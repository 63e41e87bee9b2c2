"""Inputs named on a command line: a row, a group, `FILE:EPS[:METRIC]`, or for kNN `FILE:kK[:METRIC]`."""

import argparse
import math
import re
from pathlib import Path
from typing import cast, get_args

from bench.rows import GROUPS, ROWS, Metric, Row
from bench.workloads import SUFFIXES


def parse(text: str) -> list[Row]:
    """The rows that one argument stands for. A file becomes a row whose workload is its path."""
    if text in GROUPS or text in ROWS:
        return GROUPS.get(text) or [ROWS[text]]
    metrics = "|".join(get_args(Metric))
    match = re.fullmatch(rf"(.+):(k[1-9]\d*|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)(?::({metrics}))?", text)
    if match is None or not match[1].endswith(SUFFIXES):
        raise argparse.ArgumentTypeError(
            f"{text!r} is neither FILE:EPS or FILE:k10, with an optional :{metrics} and a file that ends in "
            f"{', '.join(SUFFIXES)}, nor one of {', '.join([*GROUPS, *ROWS])}"
        )
    path, reach, metric = match.groups("euclidean")
    if not Path(path).is_file():
        raise argparse.ArgumentTypeError(f"there is no file {path}")
    job, eps, k = ("knn", math.inf, int(reach[1:])) if reach.startswith("k") else ("pairs", float(reach), 0)
    return [
        Row(Path(path).name, str(Path(path).absolute()), job, eps, None, metric=cast(Metric, metric), k=k)
    ]
