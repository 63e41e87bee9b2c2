"""Peers that build an index and then answer any queries, so that a share of the queries can be timed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.rows import Row
from bench.workloads import Points

_SCORES_IN_A_BLOCK = 1 << 30


@dataclass(frozen=True)
class Search:
    """A self-join in two timed steps.

    Attributes:
        build: Converts the points and indexes them.
        query: Takes what `build` returned, and finds the neighbours of a slice of the rows.
        lists: Takes what `query` returned, and gives each query's neighbours, itself too, in any order.
    """

    build: Callable[[], Any]
    query: Callable[[Any, slice], Any]
    lists: Callable[[Any], Sequence[NDArray[Any]]]


def sklearn_search(points: Points, row: Row) -> Search:
    from sklearn.neighbors import NearestNeighbors
    from sklearn.preprocessing import normalize

    # Unit vectors under the Euclidean metric reach the fused kernels, which cosine itself does not.
    cosine = row.metric == "cosine"
    metric, radius = ("euclidean", math.sqrt(2 * row.eps)) if cosine else (row.metric, row.eps)

    def build() -> Any:
        values = normalize(points) if cosine else points
        return NearestNeighbors(radius=radius, metric=metric, n_jobs=-1).fit(values), values

    def query(built: Any, rows: slice) -> Any:
        index, values = built
        return index.radius_neighbors(values[rows], return_distance=False)

    return Search(build, query, list)


def faiss_search(points: Points, row: Row) -> Search:
    import faiss

    index_type, threshold = {
        "euclidean": (faiss.IndexFlatL2, row.eps**2),
        "cosine": (faiss.IndexFlatIP, 1 - row.eps),
    }[row.metric]

    def build() -> Any:
        values = points
        if row.metric == "cosine":
            values = points.copy()
            faiss.normalize_L2(values)
        index = index_type(points.shape[1])
        index.add(values)
        return index, values

    def query(built: Any, rows: slice) -> Any:
        index, values = built
        return index.range_search(values[rows], threshold)

    def lists(result: Any) -> Sequence[NDArray[Any]]:
        offsets, _, indices = result
        return np.split(indices, offsets[1:-1].astype(np.int64))

    return Search(build, query, lists)


def torch_search(points: Points, row: Row) -> Search:
    """A blocked FP16 product, a threshold and `nonzero` on the GPU, from host memory to host memory."""
    torch = import_module("torch")
    step = max(1, _SCORES_IN_A_BLOCK // len(points))

    def build(source: Points = points) -> Any:
        values = torch.from_numpy(source).cuda()
        if row.metric == "cosine":
            values /= torch.linalg.vector_norm(values, dim=1, keepdim=True)
            return values.half(), None, torch.full_like(values[:, 0], 1 - row.eps).half()
        # Centring and scaling make the most of FP16. A pair matches if x.y - |y|^2/2 >= (|x|^2 - eps^2)/2.
        values -= values.mean(dim=0)
        scale = torch.linalg.vector_norm(values, dim=1).mean()
        values /= scale
        norms = torch.linalg.vector_norm(values, dim=1) ** 2
        return values.half(), (-norms / 2).half(), ((norms - (row.eps / scale) ** 2) / 2).half()

    def query(built: Any, rows: slice) -> Any:
        values, bias, least = built
        blocks = []
        for block, limit in zip(values[rows].split(step), least[rows].split(step), strict=True):
            scores = torch.nn.functional.linear(block, values, bias)
            left, right = (scores >= limit[:, None]).nonzero().unbind(dim=1)
            starts = torch.searchsorted(left.contiguous(), torch.arange(len(block), device=left.device))
            blocks.append((starts.cpu().numpy(), right.int().cpu().numpy()))
        return blocks

    def lists(blocks: Any) -> Sequence[NDArray[Any]]:
        return [near for starts, indices in blocks for near in np.split(indices, starts[1:])]

    # Like an import, creating the context and loading the kernels is not timed.
    query(build(points[:4096]), slice(None))
    return Search(build, query, lists)
