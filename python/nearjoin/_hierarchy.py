"""Spanning trees and HDBSCAN."""

import sys
from typing import Literal, NamedTuple, SupportsIndex, Unpack

import numpy as np

from nearjoin import _native
from nearjoin._frames import Input
from nearjoin._gpu_array import gpu_array, gpu_columns
from nearjoin._groups import as_min_samples
from nearjoin._limits import Limit, as_count, as_distance
from nearjoin._options import Options
from nearjoin._request import Request, as_request, print_plan
from nearjoin._results import Memberships, Pairs
from nearjoin._sides import Choice, Names


class Selecting(NamedTuple):
    """The options of `hdbscan`, as the extension module reads them."""

    min_cluster_size: int
    min_samples: int
    max_cluster_size: int
    method: str
    epsilon: float
    allow_single_cluster: bool


def spanning_tree(
    points: Input,
    *,
    min_samples: SupportsIndex = 1,
    columns: Names | None = None,
    select: Names | None = None,
    on_gpu: bool = False,
    **options: Unpack[Options],
) -> Pairs:
    """Finds the edges that Kruskal's algorithm takes, in the order of weight, left row and right row.

    The result is in that order, with ``left < right`` and the weights as ``distance``. The other arguments
    are those of `range_join`.

    Args:
        min_samples: No edge of a row is lighter than the distance to its ``min_samples``-th nearest row,
            counting itself. With 1, the weights are the plain distances.

    >>> tree = spanning_tree([0, 5, 1])
    >>> tree
    Pairs(2 pairs, left=[0 1], right=[2 2], distance=[1. 4.])
    >>> tree.to_linkage().tolist()
    [[0.0, 2.0, 1.0, 2.0], [1.0, 3.0, 4.0, 3.0]]
    """
    fewest = as_min_samples(min_samples)
    request = as_request(points, None, options, Choice(columns, select=select), in_place=True)
    return _span(request, fewest, on_gpu=on_gpu)


def hdbscan(
    points: Input,
    *,
    min_cluster_size: SupportsIndex = 5,
    min_samples: SupportsIndex | None = None,
    max_cluster_size: SupportsIndex | None = None,
    cluster_selection_method: Literal["eom", "leaf"] = "eom",
    cluster_selection_epsilon: Limit = 0.0,
    allow_single_cluster: bool = False,
    columns: Names | None = None,
    select: Names | None = None,
    on_gpu: bool = False,
    **options: Unpack[Options],
) -> Memberships:
    """Finds the clusters of HDBSCAN, with scikit-learn's definitions. They are numbered by their first rows.

    The other arguments are those of `dbscan`.

    Args:
        min_cluster_size: The fewest rows that make a cluster, 2 or more.
        min_samples: That of the `spanning_tree`; by default, ``min_cluster_size``.
        max_cluster_size: Under ``"eom"``, a cluster with more rows gives way to its parts.
        cluster_selection_method: ``"eom"`` chooses the clusters that last longest, and ``"leaf"`` the
            smallest.
        cluster_selection_epsilon: Clusters that split at a smaller distance are merged.
        allow_single_cluster: Whether the cluster that all others are parts of may be chosen.

    >>> hdbscan([0, 1, 2, 20, 21, 22, 90], min_cluster_size=3).labels.tolist()
    [0, 0, 0, 1, 1, 1, -1]
    """
    size = as_count(min_cluster_size, "min_cluster_size", 2)
    fewest = size if min_samples is None else as_min_samples(min_samples)
    most = sys.maxsize if max_cluster_size is None else as_count(max_cluster_size, "max_cluster_size", 1)
    name, choice = "cluster_selection_epsilon", Choice(columns, select=select, form="memberships")
    request = as_request(
        points, None, options, choice, limits=[(name, cluster_selection_epsilon)], in_place=True
    )
    _, epsilon = as_distance(request.settings, cluster_selection_epsilon, name)
    method = str(cluster_selection_method)
    selecting = Selecting(size, fewest, most, method, epsilon, bool(allow_single_cluster))
    return _cluster(request, selecting, on_gpu=on_gpu)


def _begin(request: Request, min_samples: int) -> None:
    """Both rest on the nearest rows, so their plan is the one to show."""
    if request.settings.min_similarity is not None:
        raise TypeError("a spanning tree has no limit on distance; leave out min_similarity")
    if request.settings.explain:
        print_plan(_native.knn_explain(request, (min_samples, None, False)))


def _span(request: Request, min_samples: int, *, on_gpu: bool) -> Pairs:
    _begin(request, min_samples)
    if on_gpu:
        found = gpu_columns(
            request.run(_native.spanning_tree_on_card, min_samples), np.int32, request.settings
        )
    else:
        found = request.run(_native.spanning_tree, min_samples)
    tree = request.pairs(*found)
    request.warn_about(tree.stats)
    return tree


def _cluster(request: Request, selecting: Selecting, *, on_gpu: bool) -> Memberships:
    _begin(request, selecting.min_samples)
    labels, probabilities, count, stats = request.run(_native.hdbscan, selecting)
    if on_gpu:
        labels, probabilities = (
            gpu_array(own, own.dtype, request.settings) for own in (labels, probabilities)
        )
    found = Memberships(labels, probabilities, count, stats, _index=request.row_labels)
    request.warn_about(found.stats)
    return request.with_rows(found)
