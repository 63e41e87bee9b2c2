from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nearjoin._options import Settings

_Stats: TypeAlias = dict[str, Any]
_Distances: TypeAlias = NDArray[np.float64] | None
_RangeRequest: TypeAlias = tuple[NDArray[Any], NDArray[Any] | None, float, Settings]

VERSION: str

def add_compiler_directory(directory: str) -> None: ...
def devices() -> tuple[bool, dict[str, Any], str]: ...
def range_pairs(
    request: _RangeRequest, distances: bool
) -> tuple[NDArray[np.int32], NDArray[np.int32], _Distances, _Stats]: ...
def range_graph(
    request: _RangeRequest, distances: bool
) -> tuple[NDArray[np.int64], NDArray[np.int32], _Distances, _Stats]: ...
def range_explain(request: _RangeRequest, distances: bool) -> str: ...
def range_count(request: _RangeRequest) -> tuple[int, _Stats]: ...
def range_row_counts(request: _RangeRequest) -> tuple[NDArray[np.int64], _Stats]: ...
