"""Exact joins on CPU and NVIDIA GPU.

The answer never depends on how it was computed. A pair matches when its distance is at most ``eps``.
Euclidean, Manhattan and Chebyshev distances equal those of ``scipy.spatial.distance.cdist`` bit for bit, and
cosine distances equal them within rounding. Haversine distances run along great circles.

>>> import nearjoin as nj
>>> nj.range_join([[0, 0], [5, 12], [5, 12.5]], eps=13)
Pairs(2 pairs, left=[0 1], right=[1 2], distance=[13.   0.5])
>>> nj.knn_join([[0, 0], [5, 12], [5, 12.5]], k=1).indices.tolist()
[[1], [2], [1]]
>>> nj.equi_join(["b", "c", "a"], ["a", "b"])
KeyPairs(2 pairs, left=[0 2], right=[1 0])
"""

from nearjoin import _devices, _native
from nearjoin._batches import Batches, range_batches
from nearjoin._devices import Devices, devices
from nearjoin._equi import equi_aggregate, equi_count, equi_join
from nearjoin._estimate import Forecast, Forecasts, estimate
from nearjoin._gpu_array import GpuArray
from nearjoin._groups import dbscan, dedup
from nearjoin._index import Index
from nearjoin._knn import knn_join
from nearjoin._options import EquiOptions, Options, QueryOptions
from nearjoin._range import range_count, range_graph, range_join
from nearjoin._results import Clusters, Count, Graph, Groups, KeyPairs, Neighbors, Pairs, RowCounts, Verdicts

__all__ = [
    "Batches",
    "Clusters",
    "Count",
    "Devices",
    "EquiOptions",
    "Forecast",
    "Forecasts",
    "GpuArray",
    "Graph",
    "Groups",
    "Index",
    "KeyPairs",
    "Neighbors",
    "Options",
    "Pairs",
    "QueryOptions",
    "RowCounts",
    "Verdicts",
    "dbscan",
    "dedup",
    "devices",
    "equi_aggregate",
    "equi_count",
    "equi_join",
    "estimate",
    "knn_join",
    "range_batches",
    "range_count",
    "range_graph",
    "range_join",
]
__version__: str = _native.VERSION

_devices.register_compiler_wheels()
