"""Has the table layer choose the columns of each side, from the footers of its files."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

from nearjoin import _native
from nearjoin._file import File
from nearjoin._options import Settings
from nearjoin._sides import Asked, Names, as_names
from nearjoin.dask._sources import Source

_Wanted: TypeAlias = list[list[str] | None]
_Choose: TypeAlias = Callable[[list[_native.Input], _Wanted, Settings], list[list[str]]]


def coordinates(inputs: list[_native.Input], names: _Wanted, settings: Settings) -> list[list[str]]:
    return _native.coordinates(Asked(inputs, (names[0] or "unnamed", names[-1] or "as left"), settings))


def keys(inputs: list[_native.Input], names: _Wanted, _: Settings) -> list[list[str]]:
    if names[0] is None and names[-1] is not None:
        return [keys([own], [wanted], _)[0] for own, wanted in zip(inputs, names, strict=True)]
    on = None if names[0] is None else (names[0], names[-1] or names[0])
    return _native.key_names((inputs[0], inputs[-1]), on)[: len(inputs)]


def with_columns(
    choose: _Choose,
    sources: list[Source],
    given: Sequence[Names | None],
    settings: Settings,
    begun: Sequence[dict[str, Any]],
) -> tuple[list[Source], list[str]]:
    """Also returns warnings. Where no columns are named, a join that has begun keeps its own."""
    names = [as_names(each, "columns") for each in given]
    for source, own in zip(sources, names, strict=False):
        if own is not None and not source.tables:
            raise ValueError(f"the {source.side} input is an array, whose columns have no names; name none")
        if own == []:
            raise ValueError(f"the list of {source.side} columns is empty; choose at least one")
    places = [at for at, source in enumerate(sources) if source.tables]
    if not places:
        return sources, []

    def opened(path: str) -> _native.Input:
        return _native.Input.of_file(File(path), settings, False)

    inputs, wanted = [opened(sources[at].tables[0]) for at in places], [names[at] for at in places]
    is_begun = all(begun[at].get("files") == sources[at].identity["files"] for at in places)
    warnings = []
    if is_begun:
        today = None
        settings = settings._replace(has_metric=True)
        with suppress(TypeError, ValueError):
            today = choose(inputs, wanted, settings)
        wanted = [names[at] or names[0] or begun[at]["columns"] for at in places]
    chosen = choose(inputs, wanted, settings)
    if is_begun and today != chosen:
        warnings.append(
            f"this join began with the columns {' and '.join(map(str, chosen))}, and keeps them, though they "
            "would not be chosen unasked; if they are wrong, name the right ones and choose another output"
        )

    sources = list(sources)
    for at, first, own, columns in zip(places, inputs, wanted, chosen, strict=True):
        for path in sources[at].tables[1:]:
            # Their units or kinds may differ.
            choose([first, opened(path)], [columns, columns], settings)
        sources[at] = sources[at].with_columns(columns, is_unnamed=not (own or wanted[0]))
    return sources, warnings
