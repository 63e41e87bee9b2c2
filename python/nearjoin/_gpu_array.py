"""A column of a result that stays on the GPU."""

import dataclasses
from typing import Any, Self, TypeVar, final

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nearjoin import _native
from nearjoin._options import Settings

_CUDA = 2
T = TypeVar("T")


@final
class GpuArray:
    """An array that ``on_gpu=True`` left on the GPU. It is complete, so any stream may read it.

    ``torch.from_dlpack``, ``cupy.from_dlpack`` and ``jax.dlpack.from_dlpack`` share its memory, which is
    released with the last of them. ``numpy.asarray`` and pickling copy it to the host.

    Attributes:
        shape: As in NumPy.
        dtype: A NumPy type.
        gpu: The number of its card.
    """

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    gpu: int
    _values: _native.CardArray

    def __new__(cls) -> Self:
        raise TypeError("a GpuArray comes from a join with on_gpu=True")

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("an array on the GPU cannot be read from the host without a copy")
        data = _native.download(self.gpu, self._values.address, self._values.size * self.dtype.itemsize)
        return np.asarray(np.ndarray(self.shape, self.dtype, data), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, self.gpu

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        return self._values.export(self.gpu, list(self.shape), max_version, dl_device, copy)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        address = self._values.address if self._values.size else 0
        return {"version": 3, "shape": self.shape, "typestr": self.dtype.str, "data": (address, False)}

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (np.asarray(self),)

    def __repr__(self) -> str:
        return f"GpuArray({' x '.join(f'{length:,}' for length in self.shape)} {self.dtype}, gpu={self.gpu})"


def gpu_array(values: Any, dtype: DTypeLike, settings: Settings, shape: tuple[int, ...] = ()) -> Any:
    """Wraps the engine's array, after putting it on the card if it is NumPy's. ``None`` stays as it is."""
    if values is None:
        return None
    array = object.__new__(GpuArray)
    array._values = _native.CardArray(values, settings) if isinstance(values, np.ndarray) else values
    array.shape, array.dtype = shape or (array._values.size,), np.dtype(dtype)
    array.gpu = (settings.gpus or [0])[0]
    return array


def gpu_columns(found: tuple[Any, ...], first: DTypeLike, settings: Settings) -> tuple[Any, ...]:
    """The same for left rows or offsets, right rows and distances, which the statistics follow."""
    columns = zip(found[:3], (first, np.int32, np.float64), strict=True)
    return *(gpu_array(values, dtype, settings) for values, dtype in columns), found[3]


def on_host(result: T) -> T:
    """A result with NumPy arrays in place of any on the GPU."""
    copies = {name: np.asarray(field) for name, field in vars(result).items() if isinstance(field, GpuArray)}
    return dataclasses.replace(result, **copies) if copies else result  # type: ignore[type-var]
