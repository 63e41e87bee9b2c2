"""Numbers and arrays as short text, for reprs and messages."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearjoin._gpu_array import GpuArray


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def preview(**arrays: NDArray[Any] | None) -> str:
    return ", ".join(f"{name}={_one_line(array)}" for name, array in arrays.items() if array is not None)


def masked_line(array: NDArray[Any]) -> str:
    shown = [*array] if len(array) <= 8 else [*array[:3], "...", *array[-3:]]
    return f"[{' '.join(map(str, shown))}]"


def _one_line(array: NDArray[Any] | GpuArray) -> str:
    if isinstance(array, GpuArray):
        return repr(array)
    edge = 3 if array.ndim == 1 else 2
    return np.array2string(array, max_line_width=200, precision=4, threshold=8, edgeitems=edge).replace(
        "\n", ""
    )
