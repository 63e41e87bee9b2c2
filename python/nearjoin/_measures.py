"""The columns that an aggregate measures: their values for the engine, and its totals in their own types."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from nearjoin import _arrow, _native
from nearjoin._columns import Column, as_column
from nearjoin._foreign import is_arrow, is_pandas_column, label_of
from nearjoin._frames import Frame, as_arrow
from nearjoin._results import Masked

Aggregate: TypeAlias = Literal["count", "sum", "min", "max", "mean"]
# So many always fit in 64 bits.
_MOST_DIGITS = 18


class Term(NamedTuple):
    """A column to group by or to measure, and its name if it has one.

    Attributes:
        scale: The places of decimals, which are measured as whole numbers of the last.
    """

    side: str
    column: Column
    label: str | None
    scale: int | None = None


def as_term(values: Any, name: str, side: str, rows: int, frame: Frame | None) -> Term:
    """A column of a side with so many rows, or the name of one in its `frame`."""
    own = f"the column of {name}"
    if isinstance(values, str) and frame:
        found = frame.input.column(values, name)
        return Term(side, _arrow.to_column(found, own), found.name)
    is_foreign = is_arrow(values) or is_pandas_column(values) or hasattr(values, "to_pylist")
    column = _arrow.to_column(as_arrow(values, own), own) if is_foreign else as_column(values, own)
    if len(column.values) != rows:
        raise ValueError(f"{own} has length {len(column.values):,}, and the {side} side has length {rows:,}")
    return Term(side, column, label_of(values))


def as_aggregate(aggregate: str, name: str) -> str:
    if aggregate not in (known := get_args(Aggregate)):
        raise ValueError(f"the aggregate of {name} must be one of {', '.join(known)}, not {aggregate!r}")
    return aggregate


def as_measure(aggregate: str, term: Term, name: str) -> tuple[str, Term]:
    """Refuses a column that has no such aggregate."""
    kinds = ["numbers", "nulls", *(["times", "durations"] if aggregate in ("min", "max") else [])]
    if aggregate != "count":
        if term.column.kind == "decimals":
            if not (fixed := _arrow.unscaled(term.column.values, _MOST_DIGITS)):
                raise OverflowError(
                    f"the column of {name} has decimals beyond {_MOST_DIGITS} digits; use floats"
                )
            whole = Column("numbers", np.array(fixed[0], np.int64), term.column.missing)
            term = term._replace(column=whole, scale=fixed[1])
        if term.column.kind not in kinds:
            raise TypeError(
                f"the column of {name} holds {term.column.kind}, for which there is no {aggregate}"
            )
        if term.column.values.dtype.kind == "O":
            raise OverflowError(f"no 64-bit type holds every number in the column of {name} exactly")
    return aggregate, term


def for_engine(aggregate: str, term: Term) -> tuple[str, _native.Values]:
    values, missing = term.column.values, term.column.missing
    if aggregate == "count":
        present = np.ones(len(values), dtype=bool) if missing is None else ~missing
        aggregate, values, missing = "sum", present.view(np.int8), None
    elif values.dtype.kind in "Mm":
        # Times are measured as their ticks, whatever the unit.
        values = values.astype(np.int64)
    return aggregate, _arrow.numbers(values, missing).values(aggregate)


def from_engine(aggregate: str, term: Term, values: NDArray[Any], mask: NDArray[np.bool_]) -> Masked:
    if aggregate == "count":
        mask = np.zeros_like(mask)
    elif term.scale is not None and aggregate == "mean":
        values = values / 10.0**term.scale
    elif term.scale is not None:
        from decimal import Decimal  # Slow to import, and seldom needed.

        values = np.array([Decimal(f"{each}e-{term.scale}") for each in values.tolist()], object)
    elif aggregate in ("min", "max"):
        values = values.astype(term.column.values.dtype.newbyteorder("="))
    return np.ma.MaskedArray(values, mask)


def column_names(grouped: list[str | None], measured: Sequence[tuple[str, str | None]]) -> list[str]:
    """A distinct name for each column of a result as a table, from those that the columns have."""
    wanted = [label or f"by_{place}" for place, label in enumerate(grouped)]
    wanted.append("count")
    wanted += [f"{kind}_{label or place}" for place, (kind, label) in enumerate(measured)]
    names: list[str] = []
    for name in wanted:
        while name in names:
            name += "_"
        names.append(name)
    return names
