"""Neighbour lists for atoms in periodic cells."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, SupportsFloat, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearjoin import _native
from nearjoin._columns import Values
from nearjoin._foreign import is_a, unit_of
from nearjoin._frames import Input, is_path
from nearjoin._gpu_array import gpu_array
from nearjoin._options import Options
from nearjoin._previews import preview
from nearjoin._request import Request, as_request, print_plan, with_distance
from nearjoin._sides import Choice, Names
from nearjoin._tables import Columns, Tabular
from nearjoin._tensors import from_tensor, is_tensor, keys_on_card


@dataclass(frozen=True, eq=False, repr=False, match_args=False)
class NeighborList(Tabular):
    """The entries of `neighbor_list`, sorted by left atom, right atom and shift.

    Attributes:
        left: The row of the atom that each entry starts from.
        right: The row of the atom whose image it leads to.
        shifts: The number of times that each lattice vector is added to that atom, in the shape (entries, 3).
        distance: The norm of each vector.
        vectors: ``positions[right] - positions[left] + shifts @ cell``, in the shape (entries, 3).
        stats: What the search did and how long it took.

    >>> import nearjoin as nj
    >>> nj.neighbor_list([[0, 0, 0]], eps=2, cell=[2, 9, 9]).shifts.tolist()
    [[-1, 0, 0], [1, 0, 0]]
    """

    left: NDArray[np.int32]
    right: NDArray[np.int32]
    shifts: NDArray[np.int32]
    distance: NDArray[np.float64]
    vectors: NDArray[np.float64]
    stats: dict[str, Any]

    def __len__(self) -> int:
        return len(self.left)

    def _columns(self) -> Columns:
        shifts = dict(zip(("shift_a", "shift_b", "shift_c"), self.shifts.T, strict=True))
        vectors = dict(zip(("dx", "dy", "dz"), self.vectors.T, strict=True))
        return {"left": self.left, "right": self.right, **shifts, "distance": self.distance, **vectors}

    def __repr__(self) -> str:
        arrays = preview(left=self.left, right=self.right, distance=self.distance)
        return f"NeighborList({len(self):,} {'entry' if len(self) == 1 else 'entries'}, {arrays})"


def neighbor_list(
    positions: Input | Any,
    *,
    eps: SupportsFloat,
    cell: ArrayLike | None = None,
    pbc: ArrayLike | None = None,
    by: Names | Values | None = None,
    half: bool = False,
    columns: Names | None = None,
    on_gpu: bool = False,
    **options: Unpack[Options],
) -> NeighborList:
    """Lists every image of every atom that lies within ``eps`` of each atom, its own images included.

    Args:
        positions: Real numbers of shape (atoms, 3), which need not lie in the cell; a table or a path; or an
            ``ase.Atoms`` or a list of them, whose rows count through the whole list.
        eps: The greatest distance of an entry, in the unit of the positions.
        cell: A lattice vector in each of three rows, or three sides. Under ``by`` there may be one for each
            structure, in the shape (structures, 3, 3). By default it is that of each ``Atoms``, or none.
        pbc: Whether the atoms repeat along all vectors, or along each, or along each of each cell. By default
            it is that of each ``Atoms`` that has a cell, or else true if ``cell`` is given.
        by: Names of columns, or a key for each atom. Those of each key are a structure of their own. With a
            cell for each, keys are the numbers of the cells, or else first appear in ascending order.
        half: Keep one of each entry and its mirror: that with ``left < right``, or for an atom's own image
            that whose first shift other than 0 is positive.
        columns: The three coordinates of a table, by name.
        on_gpu: Leave the result on the GPU, with a `GpuArray` for each NumPy array. Positions that are a
            tensor there then stay there too.
        **options: ``device``, ``memory`` and the other `Options`, but for those that choose a distance.

    Raises:
        ValueError: A cell is singular along its periodic vectors, or ``eps`` would need over a million images
            of each atom.
        MemoryError: The result would not fit in memory.

    >>> copper = [[0, 0, 0], [0, 1.805, 1.805], [1.805, 0, 1.805], [1.805, 1.805, 0]]
    >>> len(neighbor_list(copper, eps=5, cell=[3.61] * 3)), len(neighbor_list(copper, eps=5))
    (168, 12)
    """
    positions = list(positions) if isinstance(positions, Iterator) else positions
    if structures := _structures(positions):
        if by is not None:
            raise ValueError("each Atoms is a structure already; leave out by")
        if len(structures) > 1:
            by = np.repeat(np.arange(len(structures), dtype=np.int32), [len(own) for own in structures])
        if pbc is None:
            pbc = [own.pbc | (cell is not None and not own.cell.array.any()) for own in structures]
        cell = [own.cell.array for own in structures] if cell is None else cell
        positions = np.concatenate([own.positions for own in structures])
    if is_path(positions) and re.search(r"\.(ext)?xyz(\.\w+)?$", str(getattr(positions, "path", positions))):
        raise ValueError(
            'read an XYZ file with ase.io.read(path, ":"), or give it to the command nearjoin neighbors'
        )
    if options.get("min_similarity") is not None:
        raise TypeError("a neighbour list has distances; leave out min_similarity")
    cells, periodic = _as_cells(cell, pbc)
    request, keys = _as_request(positions, options, Choice(columns, by=by), len(cells), on_gpu=on_gpu)
    return _list(*with_distance(request, eps, "eps"), cells, periodic, keys, half=bool(half), on_gpu=on_gpu)


def _as_request(
    positions: Any, options: Options, choice: Choice, cells: int, *, on_gpu: bool
) -> tuple[Request, _native.CardKeys | None]:
    """Keys that lie on the positions' card, and that number the structures, stay there beside the request."""
    request_for = partial(as_request, positions, None, options, are_joined=False)
    if on_gpu and is_tensor(positions) and is_tensor(choice.by) and not options.get("explain"):
        request = request_for(choice._replace(by=None), in_place=True)
        rows = len(request.left)
        if isinstance(request.left, _native.CardPoints) and (
            keys := keys_on_card(choice.by, rows, rows if cells == 1 else cells, request.settings)
        ):
            return request._replace(through_host=request.through_host and partial(request_for, choice)), keys
    return request_for(choice, in_place=on_gpu), None


def _structures(given: Any) -> list[Any]:
    """Empty unless they are ASE's."""
    listed = given if isinstance(given, list | tuple) else [given]
    return list(listed) if all(is_a(own, "ase", "Atoms") for own in listed) else []


def _as_cells(cell: Any, pbc: Any) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Of the shapes (cells, 3, 3) and (cells, 3)."""
    if unit := unit_of(cell):
        raise TypeError(f"cell is in {unit}; give numbers in the unit of the positions, as from .to_value()")
    vectors = np.zeros((3, 3)) if cell is None else np.asarray(from_tensor(cell, "cell"), np.float64)
    vectors = np.diag(vectors) if vectors.shape == (3,) else vectors
    if vectors.ndim > 3 or vectors.shape[-2:] != (3, 3):
        raise ValueError(f"cell has the shape {vectors.shape}; give it (3,), (3, 3) or (structures, 3, 3)")
    flags = np.asarray(True if pbc is None else from_tensor(pbc, "pbc"))
    counts = {len(own) for own, single in ((vectors, 2), (flags, 1)) if own.ndim > single} - {1}
    if (
        flags.dtype.kind not in "biu"
        or flags.ndim > 2
        or flags.shape[-1:] not in ((), (3,))
        or len(counts) > 1
    ):
        raise ValueError(f"pbc must be one boolean, three, or three for each cell, not {pbc!r}")
    count, periodic = max(counts, default=1), flags.astype(bool) & (cell is not None or flags.ndim > 0)
    return np.broadcast_to(vectors, (count, 3, 3)), np.broadcast_to(periodic, (count, 3))


def _list(
    request: Request,
    eps: float,
    cells: NDArray[Any],
    pbc: NDArray[Any],
    keys: _native.CardKeys | None,
    *,
    half: bool,
    on_gpu: bool,
) -> NeighborList:
    if request.settings.explain:
        print_plan(_native.range_explain(request, eps, False))
    listing = partial(_native.neighbor_list_on_card, keys=keys) if on_gpu else _native.neighbor_list
    found: list[Any]
    *found, stats = request.run(listing, eps, cells, pbc, half)
    request.warn_about(stats)
    types = np.int32, np.int32, np.int32, np.float64, np.float64
    shapes = [(stats["pairs"], *more) for more in [(), (), (3,), (), (3,)]]
    left, right, shifts, distance, vectors = (
        gpu_array(values, dtype, request.settings, shape) if on_gpu else values.reshape(shape)
        for values, dtype, shape in zip(found, types, shapes, strict=True)
    )
    return NeighborList(left, right, shifts, distance, vectors, stats)
