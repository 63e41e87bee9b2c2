"""The public names, which the package loads on first use."""

from nearjoin._atoms import NeighborList, neighbor_list
from nearjoin._batches import Batches, range_batches
from nearjoin._devices import Devices, devices
from nearjoin._equi import equi_aggregate, equi_count, equi_join
from nearjoin._estimate import Forecast, Forecasts, estimate
from nearjoin._file import File
from nearjoin._gpu_array import GpuArray
from nearjoin._groups import dbscan, dedup
from nearjoin._hierarchy import hdbscan, spanning_tree
from nearjoin._index import Index
from nearjoin._knn import knn_join
from nearjoin._match import match
from nearjoin._options import EquiOptions, Options, QueryOptions
from nearjoin._range import range_count, range_graph, range_join
from nearjoin._reductions import range_aggregate, range_histogram
from nearjoin._results import (
    Aggregates,
    Clusters,
    Count,
    Graph,
    Groups,
    Histogram,
    KeyPairs,
    Memberships,
    Neighbors,
    Pairs,
    RowCounts,
    Verdicts,
)
from nearjoin._tables import Table

__all__ = [
    "Aggregates",
    "Batches",
    "Clusters",
    "Count",
    "Devices",
    "EquiOptions",
    "File",
    "Forecast",
    "Forecasts",
    "GpuArray",
    "Graph",
    "Groups",
    "Histogram",
    "Index",
    "KeyPairs",
    "Memberships",
    "NeighborList",
    "Neighbors",
    "Options",
    "Pairs",
    "QueryOptions",
    "RowCounts",
    "Table",
    "Verdicts",
    "dbscan",
    "dedup",
    "devices",
    "equi_aggregate",
    "equi_count",
    "equi_join",
    "estimate",
    "hdbscan",
    "knn_join",
    "match",
    "neighbor_list",
    "range_aggregate",
    "range_batches",
    "range_count",
    "range_graph",
    "range_histogram",
    "range_join",
    "spanning_tree",
]
