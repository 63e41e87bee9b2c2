"""Has the table layer read the inputs that have columns, and gathers from them the columns of a result."""

import operator
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nearjoin import _native
from nearjoin._foreign import is_a, unit_of
from nearjoin._frames import Frame, Needs, as_keys, as_table, has_columns, is_path, of_matrix
from nearjoin._inputs import as_points
from nearjoin._options import LEAST_MEMORY, Settings
from nearjoin._pandas import take
from nearjoin._tables import Columns, Table
from nearjoin._tensors import from_tensor, is_tensor

Names: TypeAlias = str | int | Sequence[str | int]
"""One column or several, by name or, where they have none, by number."""
_SIDES = "left", "right"
ROW_FORMS = "clusters", "memberships", "verdicts", "verdicts against", "totals"


class Further(NamedTuple):
    """The columns that a join needs beside coordinates and keys, as the extension module reads them.

    Attributes:
        within: Each with its width.
        totals: The columns that an aggregate gives.
        unit: That of the distances, if it is known. One of time makes times the coordinate.
    """

    not_by: tuple[list[str], list[str]] | None = None
    within: Sequence[tuple[tuple[str, str], str]] = ()
    radii: tuple[str | None, str | None] = (None, None)
    weights: tuple[str | None, str | None] = (None, None)
    sample_weight: str | None = None
    measured: Sequence[str] = ()
    totals: Sequence[str] = ()
    unit: str | None = None

    @property
    def has_times(self) -> bool:
        return self.unit is not None and _native.is_time(self.unit)

    def names(self, side: int) -> list[str]:
        single = [*(names[side] for names, _ in self.within), self.radii[side], self.weights[side]]
        single.append(None if side else self.sample_weight)
        keys = self.not_by[side] if self.not_by else ()
        return [*keys, *(name for name in single if name is not None), *(self.measured if side else ())]


class Choice(NamedTuple):
    """The arguments that choose columns, as the caller gave them.

    Attributes:
        form: A kind of join, or for a result with a line for each left row one of `ROW_FORMS`.
    """

    columns: Names | None = None
    right_columns: Names | None = None
    select: Names | None = None
    by: Any = None
    right_by: Any = None
    prefer: str | None = None
    form: str = "inner"
    distances: bool = True
    further: Further = Further()


class Asked(NamedTuple):
    """What a join on distance asks of its inputs, as the extension module reads it.

    Attributes:
        columns: For each side, names or else ``"unnamed"``, ``"all"`` or ``"as left"``.
        keywords: Those that choose them.
        width: The number of coordinates, if something else tells it.
        packing: The integers in a row of bits that these will meet, and the bytes of each.
    """

    inputs: list[_native.Input]
    columns: tuple[list[str] | str, list[str] | str]
    settings: Settings
    keywords: tuple[str, str] = ("columns", "right_columns")
    width: int | None = None
    by: tuple[list[str], list[str]] | None = None
    packing: tuple[int, int] | None = None
    prefer: str | None = None
    form: str = "inner"
    distances: bool = True
    select: Sequence[str] = ("none",)
    further: Further = Further()


class Read(NamedTuple):
    """Inputs that the table layer has read. A self-join has one frame.

    Attributes:
        is_selected: Whether the result carries columns of theirs.
        asked: What a join on distance asked of them.
        labels: The index that pandas gives the left rows.
    """

    tables: _native.Tables
    frames: list[Frame]
    is_selected: bool
    asked: Asked | None = None
    labels: Any = None

    def gather(
        self, own: Columns, left: NDArray[Any], right: NDArray[Any] | None, index: Any = None
    ) -> Table:
        """The result for these rows. `own` has the columns that the join gives, by name."""
        if left.dtype != np.int32:
            raise ValueError("select takes at most 2^31 - 1 left rows; join them in parts")
        columns: dict[str, Any] = {}
        places = {}
        for place, (name, kind, is_right, position) in enumerate(self.tables.items()):
            originals = self.frames[-is_right].pandas
            if kind in ("number", "given"):
                columns[name] = own[name]
            elif kind == "carried" and originals is not None:
                columns[name] = take(originals[position], right if is_right and right is not None else left)
            else:
                columns[name], places[name] = None, place
        if places:
            rows = np.ascontiguousarray(left), None if right is None else np.ascontiguousarray(right)
            columns.update(zip(places, self.tables.gather(list(places.values()), *rows), strict=True))
        return Table(columns, self.tables.metadata(), index)

    def messages(self, settings: Settings) -> list[str]:
        """The warnings of the readers. Under ``explain``, their notes are printed."""
        said = [frame.input.messages() for frame in self.frames]
        for note in (note for notes, _ in said for note in notes if settings.explain):
            print(f"note: {note}", file=sys.stderr)
        return [warning for _, warnings in said for warning in warnings]


def as_names(names: Names | None, keyword: str) -> list[str] | None:
    if names is None:
        return None
    try:
        listed = [names] if isinstance(names, str | int) else list(names)
        return [name if isinstance(name, str) else str(operator.index(name)) for name in listed]
    except TypeError:
        raise TypeError(
            f'{keyword} must be a name, or a list of names such as ["x", "y"], not {names!r}'
        ) from None


def _as_selection(select: Names | None) -> list[str]:
    return ["none"] if (names := as_names(select, "select")) is None else names


def key_names(keys: Any, side: Any) -> list[str] | None:
    """The names in `by`, unless it holds a key for each row.

    A list of text is keys if there is one for each row, and not all are names of columns.
    """
    if isinstance(keys, str):
        return [keys]
    is_text = isinstance(keys, list | tuple) and len(keys) > 0 and all(isinstance(key, str) for key in keys)
    if not is_text or not has_columns(side):
        return None
    if isinstance(side, np.ndarray | Mapping):
        names = side.dtype.names if isinstance(side, np.ndarray) else side
    else:
        names = next(
            (getattr(side, each) for each in ("column_names", "columns") if hasattr(type(side), each)), None
        )
    if names is None:
        # A column, or a table that shows neither its names nor its length before it is read.
        return None if hasattr(side, "__len__") and not is_path(side) else list(keys)
    rows = len(next(iter(side.values()), ())) if isinstance(side, Mapping) else len(side)
    known = {str(name).strip().lower() for name in [*names, *_levels(side)]}
    return list(keys) if len(keys) != rows or all(key.strip().lower() in known for key in keys) else None


class Header(NamedTuple):
    """The coordinates of an index, with which those of a query pair up.

    Attributes:
        input: Their columns without rows, if they came from a table.
        columns: Their names, if the caller chose them.
        packing: See `Asked`.
        bits: See `bits_of`.
    """

    width: int
    packing: tuple[int, int] | None = None
    bits: int | None = None
    input: _native.Input | None = None
    columns: list[str] | None = None


def read_points(
    sides: dict[str, Any], choice: Choice, settings: Settings, header: Header | None = None
) -> tuple[dict[str, Any], Read | None, Settings]:
    """Swaps the ``"left"`` side, the ``"right"`` or both for their coordinates, unless all are plain arrays.

    The settings come back with any metric and unit that the inputs settle, and with a budget that is less
    by what files have taken.
    """
    if settings.compares_bits:
        sides = {side: {"hash": own} if _is_text(own) else own for side, own in sides.items()}
    if (further := choice.further).has_times:
        sides = {side: own if has_columns(own) else {"time": own} for side, own in sides.items()}
    values = list(sides.values())
    by = key_names(choice.by, values[0])
    is_plain = by is None and all(each is None for each in (*choice[:3], choice.prefer))
    is_plain = is_plain and not (further.names(0) or further.names(1))
    # An index of geometries has the longitude first, and refuses an array.
    may_differ = header is not None and header.input is not None and settings.metric == "haversine"
    if is_plain and not any(has_columns(own) or (may_differ and not is_tensor(own)) for own in values):
        return sides, None, settings
    right_by = by if choice.right_by is None else key_names(choice.right_by, values[-1])
    if (by is None) != (right_by is None) and choice.by is not None:
        raise TypeError("by and right_by must both be names of columns, or both be keys")
    columns = [as_names(choice.columns, "columns"), as_names(choice.right_columns, "right_columns")]
    if len(sides) == 1 and columns[1] is not None:
        raise ValueError("right_columns needs a right side; a self-join takes only columns")
    select = _as_selection(choice.select)
    is_selected, is_of_rows = select != ["none"], choice.form in ROW_FORMS

    width = header.width if header else len(settings.box) if settings.box else None
    inputs, choices, keywords = [], [], []
    if header and header.input:
        # The index's own order holds, so it stands as the left side.
        named = header.columns if columns[0] is None else None
        inputs, choices, keywords = [header.input], [named or "all"], ["columns"]
    frames = {}
    for at, (side, own) in enumerate(sides.items()):
        if is_plain and is_tensor(own):
            # It may be read on its card.
            width = (*np.shape(own), 1)[1]
            continue
        chosen = columns[at] or (choices[0] if choices and isinstance(choices[0], list) else None)
        names = [*(chosen or ()), *((by, right_by)[at] or ()), *filter(None, [choice.prefer])]
        names += further.names(at) + (further.names(1) if len(sides) == 1 else [])
        # A level of the index is a column only if it is asked for, or if the result has no index.
        names += [name for name in select if is_of_rows and name in _levels(own)]
        needs = Needs(
            None if _is_eager(own, is_selected) else tuple(names),
            coordinates=not chosen or not _has_names(own),
            levels=is_selected and not is_of_rows,
        )
        frames[side] = frame = _as_frame(own, side, settings, needs)
        unnamed = (
            "all"
            if not (frame.is_table or chosen or further.names(at))
            else "as left"
            if choices
            else "unnamed"
        )
        inputs.append(frame.input)
        choices.append(unnamed if (given := columns[at]) is None else given)
        keywords.append(("columns", "right_columns")[at])

    keys = None if by is None or right_by is None else (by, right_by)
    asked = Asked(inputs, (choices[0], choices[-1]), settings, (keywords[0], keywords[-1]), width, keys)
    asked = asked._replace(prefer=choice.prefer, form=choice.form, distances=choice.distances, select=select)
    tables = _native.Tables.of_points(asked._replace(packing=header and header.packing, further=further))
    asked, (unit, steps) = asked._replace(further=Further(unit=further.unit)), tables.unit()
    settings = settings._replace(unit=unit or settings.unit, steps=steps)
    if tables.is_on_sphere():
        settings = settings._replace(metric="haversine", has_metric=True)
    if settings.memory is not None and any(map(is_path, values)):
        rest = max(settings.memory - tables.memory(), settings.memory // 4, LEAST_MEMORY)
        settings = settings._replace(memory=rest)
    points = {side: tables.points(frame.input is not inputs[0]) for side, frame in frames.items()}
    labels = frames["left"].index if "left" in frames else None
    return sides | points, Read(tables, list(frames.values()), is_selected, asked, labels), settings


def bits_of(given: Any, read: Read | None, *, is_right: bool) -> int | None:
    """The bits in a row of one side, unless the caller has packed them."""
    if isinstance(given, np.ndarray | list) and np.ndim(first := given[:1]) == 2:
        return np.shape(first)[1] if np.asarray(first).dtype == bool else None
    return (read.tables.bits(is_right) or None) if read else None


def check_bits(left: int | None, right: int | None) -> None:
    """Refuses rows of unequal lengths, which packing would hide."""
    if left and right and left != right:
        raise ValueError(f"a left row has {left} bits and a right row has {right}; give both one length")


def _is_text(values: Any) -> bool:
    """Whether it is a plain sequence of text or of bytes."""
    is_sequence = isinstance(values, list | tuple) or (type(values) is np.ndarray and values.ndim == 1)
    return is_sequence and len(values) > 0 and isinstance(values[0], str | bytes)


def _as_frame(values: Any, side: str, settings: Settings, needs: Needs) -> Frame:
    if (frame := as_table(values, f"{side} input", settings, needs)) is not None:
        return frame
    array, _ = as_points(
        from_tensor(values, f"the {side} input"), side, settings.memory, bits=settings.compares_bits
    )
    return Frame(of_matrix(f"{side} input", array, unit=unit_of(values)), is_table=False)


def _levels(side: Any) -> list[str]:
    return list(map(str, side.index.names)) if is_a(side, "pandas", "DataFrame") else []


def _has_names(side: Any) -> bool:
    return not is_a(side, "pandas", "DataFrame") or side.columns.dtype.kind not in "iu"


def _is_eager(side: Any, is_selected: bool) -> bool:
    """pandas itself gathers its columns. Those of any other table are converted if they may be carried."""
    return is_selected and not is_a(side, "pandas", "DataFrame")


def read_keys(
    sides: list[Any],
    settings: Settings,
    on: Names | None = None,
    right_on: Names | None = None,
    *,
    how: str = "inner",
    nulls_equal: bool = False,
    select: Names | None = None,
    also: Sequence[str] = (),
    noun: str = "input",
) -> Read:
    """Without `on`, every column is a key. One side is joined with itself. `also` names columns for later."""
    names = [as_names(on, "on"), as_names(on if right_on is None else right_on, "right_on")]
    if names[0] is None and names[1] is not None:
        raise ValueError("right_on needs on, the keys of the left side")
    selection = _as_selection(select)
    is_selected, frames = selection != ["none"], []
    for side, name, own in zip(sides, _SIDES, names, strict=False):
        wanted = None if own is None or _is_eager(side, is_selected) else [*own, *also]
        needs = Needs(wanted, levels=is_selected)
        frames.append(as_keys(side, f"{name} {noun}", settings, needs, keep_empty_rows=nulls_equal))
    both = None if names[0] is None or names[1] is None else (names[0], names[1])
    tables = _native.Tables.of_keys((frames[0].input, frames[-1].input), both, nulls_equal, how, selection)
    return Read(tables, frames, is_selected)
