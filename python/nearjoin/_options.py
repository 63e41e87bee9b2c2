"""The options that every join takes."""

import operator
from collections.abc import Collection, Iterable, Mapping
from typing import Literal, NamedTuple, TypedDict, cast


class Options(TypedDict, total=False):
    """Keyword options of every join on distance.

    Attributes:
        metric: ``"euclidean"`` (the default), ``"cosine"`` (one minus the cosine of the angle, from 0 to 2),
            ``"manhattan"`` or ``"chebyshev"``.
        device: ``"auto"`` (the default) uses the GPU when there is one and it saves more than its start-up
            costs. ``"gpu"`` raises ``RuntimeError`` if none is usable.
        threads: The number of CPU threads; by default, one for each core.
        skip_invalid: Leave out rows that hold NaN, infinity or a masked value, and zero vectors under
            cosine, with a warning, instead of raising ``ValueError``. The other rows keep their numbers.
        unordered: Allow the pairs to come in any order, which saves sorting them. It has no effect on
            nearest neighbours.
        explain: Before joining, print to ``sys.stderr`` the plan, the alternatives that it rejected and the
            estimated size of the result.
        tune: Expert hints such as ``{"index": "scan", "shortc": False}``. They never change a result, and
            one that is not understood only warns.
    """

    metric: Literal["euclidean", "cosine", "manhattan", "chebyshev"]
    device: Literal["auto", "cpu", "gpu"]
    threads: int | None
    skip_invalid: bool
    unordered: bool
    explain: bool
    tune: Mapping[str, str | int | bool] | None


class QueryOptions(TypedDict, total=False):
    """The `Options` that a query of an `Index` may set. The others belong to the index.

    ``threads`` and ``skip_invalid`` default to the values that the index was built with.
    """

    threads: int | None
    skip_invalid: bool
    unordered: bool
    explain: bool


class EquiOptions(TypedDict, total=False):
    """The `Options` that an equi-join takes."""

    device: Literal["auto", "cpu", "gpu"]
    threads: int | None
    unordered: bool
    explain: bool
    tune: Mapping[str, str | int | bool] | None


class Settings(NamedTuple):
    """The options with their defaults filled in, as the extension module reads them."""

    metric: str
    device: str
    threads: int | None
    skip_invalid: bool
    unordered: bool
    explain: bool
    hints: list[tuple[str, str]]


def as_settings(options: Options) -> Settings:
    """Checks the names and types of the options. The engine checks their values."""
    _check_names(options, Options.__annotations__, "the options")

    metric = options.get("metric", "euclidean")
    if not isinstance(metric, str):
        raise TypeError(f'metric must be a name such as "euclidean" or "cosine", not {metric!r}')

    device = options.get("device", "auto")
    if not isinstance(device, str):
        raise TypeError(f'device must be "auto", "cpu" or "gpu", not {device!r}')

    tune = options.get("tune") or {}
    if not isinstance(tune, Mapping):
        raise TypeError(f'tune must be a mapping such as {{"index": "scan"}}, not {tune!r}')

    return Settings(
        metric=metric,
        device=device,
        threads=_as_threads(options.get("threads")),
        skip_invalid=bool(options.get("skip_invalid")),
        unordered=bool(options.get("unordered")),
        explain=bool(options.get("explain")),
        hints=[(str(key), _hint_text(value)) for key, value in tune.items()],
    )


def for_keys(options: EquiOptions) -> Settings:
    """The settings of an equi-join."""
    _check_names(options, EquiOptions.__annotations__, "the options of an equi-join")
    return as_settings(cast(Options, options))


def for_query(index: Settings, options: QueryOptions) -> Settings:
    """The settings of an index, with those replaced that a query sets."""
    if not options:
        return index
    _check_names(options, QueryOptions.__annotations__, "the options of a query")
    return index._replace(
        threads=_as_threads(options.get("threads", index.threads)),
        skip_invalid=bool(options.get("skip_invalid", index.skip_invalid)),
        unordered=bool(options.get("unordered")),
        explain=bool(options.get("explain")),
    )


def _check_names(names: Iterable[str], known: Collection[str], kind: str) -> None:
    for name in names:
        if name not in known:
            raise TypeError(f"unexpected keyword argument {name!r}; {kind} are {', '.join(known)}")


def _as_threads(threads: int | None) -> int | None:
    if threads is not None and not 1 <= operator.index(threads) <= 1024:
        raise ValueError(f"threads must be from 1 to 1,024, or None for every core, not {threads}")
    return threads


def _hint_text(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return str(value)
