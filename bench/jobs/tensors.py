"""Times joins whose input and result stay on the GPU, as PyTorch and CuPy tensors, and checks some rows."""

import argparse
import importlib
from functools import partial
from typing import Any

import numpy as np

import nearjoin as nj
from bench.checking import oracle
from bench.jobs.arguments import Parser
from bench.timing.clock import repeated
from bench.workloads import arrays

_JOBS = {
    "unif3d10m-k16": ("unif3d10m", "euclidean", {"k": 16}),
    "unif3d10m": ("unif3d10m", "euclidean", {"eps": 0.01, "distances": False}),
    "embed384d1m": ("embed384d1m", "cosine", {"eps": 0.1, "distances": False}),
}


def _measure(name: str, libraries: list[str]) -> bool:
    workload, metric, asked = _JOBS[name]
    arguments: dict[str, Any] = {**asked, "metric": metric}  # type: ignore[dict-item]
    points, passed = arrays.generate(workload), True
    if "k" in arguments:
        truth = oracle.sampled_nearest(points, arguments["k"])
    else:
        truth = oracle.sampled_neighbours(points, arguments["eps"], arguments["metric"])

    def join(library: Any, tensor: Any) -> tuple[Any, Any]:
        found: Any = (nj.knn_join if "k" in arguments else nj.range_graph)(tensor, on_gpu=True, **arguments)
        return found, library.from_dlpack(found.indices)

    for library in map(importlib.import_module, libraries):
        tensor = library.asarray(points, **({"device": "cuda"} if library.__name__ == "torch" else {}))
        first, seconds, (found, indices) = repeated(partial(join, library, tensor), 3)
        offsets = np.asarray(found.offsets) if isinstance(found, nj.Graph) else None
        right = all(
            indices[row if offsets is None else slice(*map(int, offsets[row : row + 2]))].tolist()
            == list(near)
            for row, near in truth.items()
        )
        stages = ", ".join(f"{stage} {1e3 * each:.0f}" for stage, each in found.stats["stages"].items())
        print(
            f"| `{name}` | {library.__name__} | {seconds:.3f} s | {first:.2f} s "
            f"| {stages} | {'right' if right else 'WRONG'} |"
        )
        passed &= right
    return passed


def add_arguments(parser: Parser) -> None:
    parser.add_argument("--rows", nargs="+", choices=_JOBS, default=list(_JOBS))
    parser.add_argument("--libraries", nargs="+", choices=["torch", "cupy"], default=["torch", "cupy"])


def run(arguments: argparse.Namespace) -> bool:
    print("| Row | Library | Time | First call | Stages, ms | Answer |\n|---|---|---|---|---|---|")
    passed = [_measure(name, arguments.libraries) for name in arguments.rows]
    return all(passed)
