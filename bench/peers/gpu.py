"""The peers' searches on the GPU, from host memory to host memory.

Like an import, creating the context and loading the kernels is not timed: a search first runs on a few rows.
The kNN searches are Euclidean, and find each row itself as one more neighbour.
"""

from collections.abc import Sequence
from importlib import import_module
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.peers.cpu import Search
from bench.workloads.arrays import Points
from bench.workloads.rows import Row

_SCORES_IN_A_BLOCK = 1 << 30
_WARM_UP_ROWS = 4096
_TREE_QUERIES_IN_A_BLOCK = 500_000
"""CuPy gives each query one thread, and an H100 holds 270,000 threads at once."""


def torch_search(points: Points, row: Row) -> Search:
    """A blocked FP16 product, a threshold and `nonzero`."""
    torch = import_module("torch")
    step = max(1, _SCORES_IN_A_BLOCK // len(points))

    def build(source: Points = points) -> Any:
        if row.metric == "cosine":
            values = torch.from_numpy(source).cuda()
            values /= torch.linalg.vector_norm(values, dim=1, keepdim=True)
            return values.half(), None, torch.full_like(values[:, 0], 1 - row.eps).half()
        # A pair matches if x.y - |y|^2/2 >= (|x|^2 - eps^2)/2.
        values, norms, scale = _halves(source)
        return values, (-norms / 2).half(), ((norms - (row.eps / scale) ** 2) / 2).half()

    def query(built: Any, rows: slice) -> Any:
        values, bias, least = built
        blocks = []
        for block, limit in zip(values[rows].split(step), least[rows].split(step), strict=True):
            scores = torch.nn.functional.linear(block, values, bias)
            left, right = (scores >= limit[:, None]).nonzero().unbind(dim=1)
            # The next block then takes the same memory.
            del scores
            starts = torch.searchsorted(left.contiguous(), torch.arange(len(block), device=left.device))
            blocks.append((starts.cpu().numpy(), right.int().cpu().numpy()))
        return blocks

    def lists(blocks: Any) -> Sequence[NDArray[Any]]:
        return [near for starts, indices in blocks for near in np.split(indices, starts[1:])]

    query(build(points[:_WARM_UP_ROWS]), slice(None))
    return Search(build, query, lists, block=step)


def torch_knn_search(points: Points, row: Row) -> Search:
    """A blocked FP16 product and `topk`."""
    torch = import_module("torch")
    step = max(1, _SCORES_IN_A_BLOCK // len(points))

    def build(source: Points = points) -> Any:
        values, norms, scale = _halves(source)
        return values, (-norms / 2).half(), norms, scale

    def query(built: Any, rows: slice) -> Any:
        values, bias, norms, scale = built
        blocks = []
        for block, own in zip(values[rows].split(step), norms[rows].split(step), strict=True):
            # The nearest rows have the largest x.y - |y|^2/2.
            scores, right = torch.nn.functional.linear(block, values, bias).topk(row.k + 1, dim=1)
            distances = (own[:, None] - 2 * scores.float()).clamp(min=0).sqrt() * scale
            blocks.append((distances.cpu().numpy(), right.int().cpu().numpy()))
        return blocks

    query(build(points[:_WARM_UP_ROWS]), slice(None))
    return Search(build, query, lambda blocks: np.concatenate([right for _, right in blocks]), block=step)


def _halves(points: Points) -> tuple[Any, Any, float]:
    """The rows on the card, centred and scaled to suit FP16; their squared norms; and the scale."""
    torch = import_module("torch")
    values = torch.from_numpy(points).cuda()
    values -= values.mean(dim=0)
    scale = float(torch.linalg.vector_norm(values, dim=1).mean())
    values /= scale
    return values.half(), torch.linalg.vector_norm(values, dim=1) ** 2, scale


def cupy_knn_search(points: Points, row: Row) -> Search:
    cupy, tree_type = import_module("cupy"), import_module("cupyx.scipy.spatial").KDTree

    def build(source: Points = points) -> Any:
        values = cupy.asarray(source)
        return tree_type(values), values

    def query(built: Any, rows: slice) -> Any:
        tree, values = built
        distances, right = tree.query(values[rows], k=row.k + 1)
        return cupy.asnumpy(distances), cupy.asnumpy(right.astype(np.int32))

    query(build(points[:_WARM_UP_ROWS]), slice(None))
    return Search(build, query, itemgetter(1), block=_TREE_QUERIES_IN_A_BLOCK)
