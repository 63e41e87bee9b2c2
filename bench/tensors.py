"""Times joins whose input and result stay on the GPU, as PyTorch and CuPy tensors, and checks some rows."""

import argparse
import importlib
import statistics
import sys
import time
from typing import Any

import numpy as np

import nearjoin as nj
from bench import oracle, workloads

_JOBS = {
    "unif3d10m-k16": ("unif3d10m", "euclidean", {"k": 16}),
    "unif3d10m": ("unif3d10m", "euclidean", {"eps": 0.01, "distances": False}),
    "embed384d1m": ("embed384d1m", "cosine", {"eps": 0.1, "distances": False}),
}


def _measure(name: str, libraries: list[str]) -> bool:
    workload, metric, asked = _JOBS[name]
    arguments: dict[str, Any] = {**asked, "metric": metric}  # type: ignore[dict-item]
    points, passed = workloads.generate(workload), True
    if "k" in arguments:
        truth = oracle.sampled_nearest(points, arguments["k"])
    else:
        truth = oracle.sampled_neighbours(points, arguments["eps"], arguments["metric"])
    for library in map(importlib.import_module, libraries):
        tensor = library.asarray(points, **({"device": "cuda"} if library.__name__ == "torch" else {}))
        seconds = []
        found: Any
        indices: Any
        for _ in range(4):
            found = indices = None
            start = time.perf_counter()
            found = (nj.knn_join if "k" in arguments else nj.range_graph)(tensor, on_gpu=True, **arguments)
            indices = library.from_dlpack(found.indices)
            seconds.append(time.perf_counter() - start)
        offsets = np.asarray(found.offsets) if isinstance(found, nj.Graph) else None
        right = all(
            indices[row if offsets is None else slice(*map(int, offsets[row : row + 2]))].tolist()
            == list(near)
            for row, near in truth.items()
        )
        stages = ", ".join(f"{stage} {1e3 * each:.0f}" for stage, each in found.stats["stages"].items())
        print(
            f"| `{name}` | {library.__name__} | {statistics.median(seconds[1:]):.3f} s | {seconds[0]:.2f} s "
            f"| {stages} | {'right' if right else 'WRONG'} |",
            flush=True,
        )
        passed &= right
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.tensors", description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=_JOBS, default=list(_JOBS))
    parser.add_argument("--libraries", nargs="+", choices=["torch", "cupy"], default=["torch", "cupy"])
    arguments = parser.parse_args()
    print("| Row | Library | Time | First call | Stages, ms | Answer |\n|---|---|---|---|---|---|")
    passed = [_measure(name, arguments.libraries) for name in arguments.rows]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
