"""Brings any array of real numbers into a form that the engine can borrow, without changing a value."""

import sys
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearjoin._foreign import refuse_unready, with_numpy_mask

_EXACT_INTEGER_LIMIT = np.float64(2**53)
_STEP_BYTES = 1 << 22
_MOST_COPIED_OF_A_MAP = 1 << 28


def as_points(
    values: ArrayLike, side: str, memory: int | None, *, bits: bool = False
) -> tuple[NDArray[Any], int]:
    """Returns an aligned 2-D array in native byte order and C or Fortran order, copying only if it must.

    Also returns the bytes that such a copy takes in memory. It goes to a file if it is over a quarter
    of `memory` or, without that, a large part of a memory map. For a metric of `bits`, booleans are packed.
    """
    values = with_numpy_mask(_as_unsigned(values) if bits else values)
    array = _as_matrix(values, side)
    mask = None if type(values) is np.ndarray else _mask(values)
    if mask is not None:
        array = _with_missing(array, mask.reshape(array.shape), side)
    elif array.dtype.kind == "f" and getattr(values, "dtype", np.dtype(object)) == np.dtype(object):
        # NumPy chose one type for a list or table of several, and rounds integers to make them fit.
        _refuse_rounded_integers(values, array, side)

    if array.dtype.kind == "b" and bits:
        array = np.ascontiguousarray(np.packbits(array, axis=1))
        return array, array.nbytes
    if array.dtype.kind == "b":
        # Any byte but 0 is true, though NumPy itself writes only 1.
        stored = array.view(np.uint8)
        array = stored if stored.max(initial=0) <= 1 else array.astype(np.uint8)
    elif array.dtype.type is np.longdouble:
        array = _narrow(array, side)

    if array.dtype.isnative and array.flags.aligned and array.flags.forc:
        return array, 0
    dtype = array.dtype.newbyteorder("=")
    room = _MOST_COPIED_OF_A_MAP if isinstance(values, np.memmap) else array.nbytes
    if array.nbytes > (room if memory is None else memory // 4):
        return _spill(array, dtype, side), 0
    return np.array(array, dtype=dtype, order="C"), array.nbytes


def _as_unsigned(values: Any) -> Any:
    """A list of 64-bit integers of both signs, or on both sides of 2^63, has no integer type in NumPy."""
    if isinstance(values, list | tuple) and all(
        type(own) is int and -(2**63) <= own < 2**64 for own in values
    ):
        return np.array([own % 2**64 for own in values], np.uint64)
    return values


def _spill(array: NDArray[Any], dtype: np.dtype[Any], side: str) -> NDArray[Any]:
    """Copies to an unnamed file, and maps it. Writing through the map would make a full disk fatal."""
    import tempfile  # Slow to import, and seldom needed.

    step = max(1, _STEP_BYTES // array[0].nbytes)
    try:
        with tempfile.TemporaryFile() as file:
            for start in range(0, len(array), step):
                file.write(np.ascontiguousarray(array[start : start + step], dtype).data)
            file.flush()
            return np.asarray(np.memmap(file, dtype, "r", shape=array.shape))
    except OSError as error:
        raise MemoryError(
            f"the {side} input must be copied and does not fit in memory, and writing it to "
            f"{tempfile.gettempdir()} failed: {error}; set TMPDIR to a folder with room, or allow more memory"
        ) from error


def _as_matrix(values: ArrayLike, side: str) -> NDArray[Any]:
    refuse_unready(values, f"the {side} input")
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"the {side} input is not a table with rows of equal length: {error}") from None
    if array.dtype.kind == "O" and _are_decimals(array):
        array = array.astype(np.float64)
    if array.dtype.kind == "c":
        raise TypeError(f"the {side} input is complex; give the real and imaginary parts as separate columns")
    if array.dtype.kind in "Mm":
        raise TypeError(
            f"the {side} input has dtype {array.dtype}; "
            'give the distance a unit of time, as in eps="2s" or unit="s", or convert it to numbers'
        )
    if array.dtype.kind not in "biuf":
        raise TypeError(
            f"the {side} input ({type(values).__name__}) has dtype {array.dtype}; "
            "convert it to a dense array of floats, or of integers of up to 64 bits"
        )
    if array.ndim not in (1, 2):
        raise ValueError(f"the {side} input has shape {array.shape}; it must be (rows, columns) or (rows,)")
    return array[:, np.newaxis] if array.ndim == 1 else array


def _are_decimals(objects: NDArray[Any]) -> bool:
    """They may have integers and floats among them."""
    decimal, types = getattr(sys.modules.get("decimal"), "Decimal", None), set(map(type, objects.flat))
    return decimal in types and types <= {decimal, int, float}


def _mask(values: Any) -> NDArray[np.bool_] | None:
    """Which values are masked, if any are, in a masked array or a list of masked rows."""
    if isinstance(values, list | tuple) and any(hasattr(each, "mask") for each in set(map(type, values))):
        values = np.ma.array(list(map(with_numpy_mask, values)))
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        return np.ma.getmaskarray(values)
    return None


def _with_missing(array: NDArray[Any], mask: NDArray[np.bool_], side: str) -> NDArray[Any]:
    """Stores masked values as NaN, which the engine reports or skips."""
    floats = array.astype(array.dtype if array.dtype.kind == "f" else np.float64)
    floats[mask] = np.nan
    if array.dtype.kind != "f":
        _refuse_rounded_integers(array, floats, side)
    return floats


def _refuse_rounded_integers(source: Any, floats: NDArray[Any], side: str) -> None:
    if floats.itemsize < 8:
        return
    suspects = np.isfinite(floats) & (np.abs(floats) >= _EXACT_INTEGER_LIMIT)
    if not suspects.any():
        return
    # A table keeps each column's values only if it does the conversion itself.
    objects = source.astype(object) if hasattr(source, "astype") else source
    originals = np.asarray(objects, dtype=object).reshape(floats.shape)
    for row, column in np.argwhere(suspects):
        if int(originals[row, column]) != int(floats[row, column]):
            raise ValueError(
                f"{side} input, row {row}, column {column}: the integer {originals[row, column]} "
                "is beyond 2^53 and has no exact f64 form; subtract a common offset, or convert to floats to "
                "accept the rounding"
            )


def _narrow(array: NDArray[np.longdouble], side: str) -> NDArray[np.float64]:
    with np.errstate(over="ignore", under="ignore"):
        narrow = array.astype(np.float64)
    changed = (narrow != array) & ~np.isnan(array)
    if changed.any():
        row, column = np.unravel_index(changed.argmax(), changed.shape)
        raise ValueError(
            f"{side} input, row {row}, column {column}: the long double {array[row, column]!s} has no exact "
            "f64 form; convert with .astype(float) to accept the rounding"
        )
    return narrow
