"""A file as an input."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal


@dataclass(frozen=True, match_args=False)
class File:
    """A path, and how to read it. A bare path serves wherever the file leaves no doubt.

    Whatever is ``None`` is found from the file itself.

    Attributes:
        path: A file, a folder or a pattern such as ``"days/*.csv"``.
        delimiter: What parts the fields of CSV: a character, ``"tab"`` or ``"space"``.
        decimal: The decimal mark in CSV: ``"point"`` or ``"comma"``.
        header: The line of the column names, from 1, or ``"none"``.
        encoding: That of text, such as ``"shift_jis"``.
        sheet: The sheet of a workbook.
        format: ``"csv"``, ``"jsonl"``, ``"fvecs"``, ``"bvecs"`` or ``"ivecs"``, if the file does not show it.
        null: Text that stands for null, like an empty cell.

    >>> File("planes.csv", null="NA").null
    ('NA',)
    """

    path: str | os.PathLike[str]
    _: KW_ONLY
    delimiter: str | None = None
    decimal: Literal["point", "comma"] | None = None
    header: int | Literal["none"] | None = None
    encoding: str | None = None
    sheet: str | None = None
    format: str | None = None
    null: str | Sequence[str] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", with_home(self.path))
        object.__setattr__(self, "null", (self.null,) if isinstance(self.null, str) else tuple(self.null))


def with_home(path: str | os.PathLike[str]) -> str | os.PathLike[str]:
    """Expands a leading ``~``, as a shell does for the command."""
    return os.path.expanduser(path) if str(path).startswith("~") else path
