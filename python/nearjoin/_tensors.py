"""Reads the tensors of PyTorch, CuPy, JAX and others through DLPack, on the host or on their card."""

import sys
from contextlib import AbstractContextManager, nullcontext
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearjoin import _native
from nearjoin._foreign import is_a, is_arrow
from nearjoin._options import Settings

_ON_HOST = 1, 3
_ON_CARD = 2, 13
_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
_BFLOAT16 = 4, 16
# The CPU joins so few values sooner than a card would.
_FEWEST_ON_CARD = 1 << 13
# A larger input on the host may have to reach the card in blocks.
_MOST_BYTES_BESIDE = 1 << 28


def is_tensor(values: Any) -> bool:
    return (
        not isinstance(values, np.ndarray) and hasattr(values, "__dlpack_device__") and not is_arrow(values)
    )


def _place(values: Any, name: str) -> int | None:
    """The number of a tensor's card, or ``None`` on the host."""
    try:
        kind, number = values.__dlpack_device__()
    except (BufferError, RuntimeError, ValueError) as error:
        raise TypeError(f"{name} is not on one device ({error}); gather it on the CPU or one GPU") from None
    if kind not in _ON_HOST + _ON_CARD:
        raise TypeError(f"{name} is neither on the CPU nor on an NVIDIA GPU; move it to one")
    return int(number) if kind in _ON_CARD else None


def _as_current(values: Any, gpu: int | None) -> AbstractContextManager[Any]:
    """PyTorch exports a tensor only while its card is the current one."""
    if gpu is None or not is_a(values, "torch", "Tensor"):
        return nullcontext()
    current: AbstractContextManager[Any] = sys.modules["torch"].cuda.device(gpu)
    return current


def _borrow(values: Any, gpu: int | None, name: str) -> _native.Tensor:
    """Its values are final when this returns, whichever stream was writing them."""
    if getattr(values, "requires_grad", False):
        values = values.detach()
    if hasattr(values, "resolve_neg"):
        # PyTorch may keep a negation as a flag, which DLPack does not carry.
        values = values.resolve_neg()
    stream = {} if gpu is None else {"stream": 1}
    try:
        with _as_current(values, gpu):
            try:
                capsule = values.__dlpack__(max_version=(1, 0), **stream)
            except TypeError:
                capsule = values.__dlpack__(**stream)
        tensor = _native.Tensor(capsule)
    except (BufferError, RuntimeError) as error:
        raise TypeError(f"{name} cannot be read ({error}); convert it to a dense tensor of numbers") from None
    if gpu is not None:
        _native.wait_for(gpu)
    return tensor


def from_tensor(values: Any, name: str) -> Any:
    """A tensor as a NumPy array: a view, unless it is on a card or bfloat16. Anything else as it is."""
    if isinstance(values, np.ndarray):
        is_bfloat16 = values.dtype.kind == "V" and values.dtype.name == "bfloat16"
        return _widen(values.view(np.uint16)) if is_bfloat16 else values
    if not is_tensor(values):
        return values
    gpu = _place(values, name)
    tensor = _borrow(values, gpu, name)
    code, bits = tensor.number
    if tensor.number == _BFLOAT16:
        return _widen(_as_array(tensor, gpu, np.dtype(np.uint16)))
    if code not in _KINDS or bits not in ((64, 128) if code == 5 else (8, 16, 32, 64)):
        raise TypeError(f"{name} has dtype {getattr(values, 'dtype', code)}; convert it to float32")
    return _as_array(tensor, gpu, np.dtype(f"{_KINDS[code]}{bits // 8}"))


def _as_array(tensor: _native.Tensor, gpu: int | None, dtype: np.dtype[Any]) -> NDArray[Any]:
    shape, strides = tuple(tensor.shape), tuple(step * dtype.itemsize for step in tensor.steps)
    if 0 in shape:
        return np.empty(shape, dtype)
    if gpu is None:
        view = {"version": 3, "data": (tensor.address, True), "shape": shape, "strides": strides}
        return np.asarray(SimpleNamespace(__array_interface__={**view, "typestr": dtype.str}, owner=tensor))
    reaches = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    before = -sum(reach for reach in reaches if reach < 0)
    copy = _native.download(gpu, tensor.address - before, sum(map(abs, reaches)) + dtype.itemsize)
    return np.ndarray(shape, dtype, copy, before, strides)


def _widen(bits: NDArray[Any]) -> NDArray[np.float32]:
    """A bfloat16 is the upper half of a float32."""
    wide: NDArray[np.uint32] = np.left_shift(bits, 16, dtype=np.uint32)
    return wide.view(np.float32)


def keys_on_card(keys: Any, rows: int, limit: int, settings: Settings) -> _native.CardKeys | None:
    """A tensor as the join reads it on its card, if it is there and has numbers below `limit`."""
    gpu = _place(keys, "by")
    return (
        _native.CardKeys.of(_borrow(keys, gpu, "by"), rows, limit, settings)
        if [gpu] == settings.gpus
        else None
    )


def on_their_card(
    sides: list[Any], settings: Settings, *, in_place: bool, are_joined: bool = True
) -> tuple[list[Any], Settings]:
    """Points the join at its tensors' card, and swaps them for what it reads there, if it can read all.

    Atoms are not joined themselves, but through their images. So they need no sample, and few are worth it.
    """
    if not any(map(is_tensor, sides)):
        return sides, settings
    names = "the left input", "the right input"
    places = [
        _place(side, name) if is_tensor(side) else None for side, name in zip(sides, names, strict=False)
    ]
    cards = [gpu for gpu in places if gpu is not None]
    if not cards:
        return sides, settings
    if settings.gpus is None:
        settings = settings._replace(gpus=cards[:1])
    if not in_place or settings.device == "cpu" or {*cards, *(settings.gpus or ())} != {cards[0]}:
        return sides, settings

    others = [side for side, gpu in zip(sides, places, strict=True) if gpu is None and side is not None]
    # Whatever is on the host may become float64, and then has to be converted whole.
    beside = 8 * sum(int(np.prod(np.shape(side))) for side in others)
    if beside > min(_MOST_BYTES_BESIDE, (settings.memory or 2**64) // 8):
        return sides, settings
    are_few = all(np.prod(np.shape(side)) < _FEWEST_ON_CARD for side in sides)
    if settings.device == "auto" and are_joined and are_few:
        return sides, settings
    on_card = settings._replace(device="gpu", gpus=cards[:1])
    swapped = []
    for side, gpu, name in zip(sides, places, names, strict=False):
        if gpu is not None:
            side = _native.CardPoints.of(_borrow(side, gpu, name), beside, are_joined, on_card)
            if side is None:
                return sides, settings
        swapped.append(side)
    return swapped, on_card
