"""Inputs named on a command line: a row, a group, `FILE:EPS[:METRIC]`, or for kNN `FILE:kK[:METRIC]`."""

import argparse
import csv
import gzip
import math
import re
from pathlib import Path
from typing import Any, cast, get_args

import numpy as np
from numpy.typing import NDArray

from bench import cache
from bench.rows import GROUPS, ROWS, Metric, Row

_SUFFIXES = (".npy", ".csv", ".csv.gz")
_COORDINATES = (("lat", "lon"), ("latitude", "longitude"))


def parse(text: str) -> list[Row]:
    """The rows that one argument stands for. A file becomes a row whose workload is its path."""
    if text in GROUPS or text in ROWS:
        return GROUPS.get(text) or [ROWS[text]]
    metrics = "|".join(get_args(Metric))
    match = re.fullmatch(rf"(.+):(k[1-9]\d*|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)(?::({metrics}))?", text)
    if match is None or not match[1].endswith(_SUFFIXES):
        raise argparse.ArgumentTypeError(
            f"{text!r} is neither FILE:EPS or FILE:k10, with an optional :{metrics} and a file that ends in "
            f"{', '.join(_SUFFIXES)}, nor one of {', '.join([*GROUPS, *ROWS])}"
        )
    path, reach, metric = match.groups("euclidean")
    if not Path(path).is_file():
        raise argparse.ArgumentTypeError(f"there is no file {path}")
    job, eps, k = ("knn", math.inf, int(reach[1:])) if reach.startswith("k") else ("pairs", float(reach), 0)
    return [Row(Path(path).name, path, job, eps, None, metric=cast(Metric, metric), k=k)]


def load(row: Row, folder: Path | None) -> NDArray[Any]:
    """`folder` is that of `cache`."""
    if row.workload.endswith(".npy"):
        points: NDArray[Any] = np.load(row.workload)
        return points.reshape(len(points), -1)
    if row.workload.endswith(_SUFFIXES):
        return _read_places(row.workload)
    return cache.points(row.workload, folder)


def _read_places(path: str) -> NDArray[np.float64]:
    """Latitude and longitude, as plain coordinates in degrees."""
    with (gzip.open if path.endswith(".gz") else open)(path, "rt", encoding="utf-8-sig", newline="") as file:
        lines = csv.reader(file)
        header = [name.strip().lower() for name in next(lines, [])]
        for names in _COORDINATES:
            if set(names) <= set(header):
                first, second = map(header.index, names)
                return np.array([(float(line[first]), float(line[second])) for line in lines if line])
    raise ValueError(f"{path} has neither the columns lat and lon nor latitude and longitude")
