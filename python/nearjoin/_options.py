"""The options that every join takes."""

import operator
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias, TypedDict, cast

import numpy as np
from numpy.typing import ArrayLike

from nearjoin import _native
from nearjoin._foreign import unit_of

Device: TypeAlias = Literal["auto", "cpu", "gpu", "hybrid"]
Metric: TypeAlias = Literal[
    "euclidean", "cosine", "manhattan", "chebyshev", "haversine", "dot", "hamming", "jaccard"
]
Unit: TypeAlias = Literal["km", "m", "mi", "nmi", "deg", "arcmin", "arcsec", "mas", "rad"]
TimeUnit: TypeAlias = Literal["ns", "us", "ms", "s", "min", "h", "d"]
LEAST_MEMORY = 1_000_000
MOST_THREADS = 1024


class Options(TypedDict, total=False):
    """Keyword options of every join on distance.

    Attributes:
        metric: ``"euclidean"`` (the default), ``"cosine"`` (one minus the cosine of the angle, from 0 to 2),
            ``"manhattan"``, ``"chebyshev"``, ``"haversine"`` (along a great circle, between rows of latitude
            and longitude in degrees), ``"dot"`` (minus the inner product), or for rows of bits ``"hamming"``
            (the number that differ) and ``"jaccard"`` (that over the number set in either row). Columns named
            like a latitude and a longitude have no default.
        min_similarity: In place of ``eps`` or ``max_distance``: the least cosine, inner product under dot, or
            Tanimoto coefficient under jaccard. Pairs and neighbours then have ``similarity`` too.
        unit: Under haversine, the unit of the distances, and of an ``eps`` or ``max_distance`` that is a
            number. By default it is the unit in a string such as ``eps="500m"``, or else ``"km"``. A
            unit of time, such as ``"s"``, makes a column of times the coordinate.
        box: The side of a periodic box, or one for each column, with ``inf`` for a column that does not
            wrap. For Euclidean, Manhattan and Chebyshev distance.
        device: ``"auto"`` (the default) uses whatever is predicted to be quickest, start-up included.
            ``"gpu"`` raises ``RuntimeError`` if none is usable or it fails. ``"hybrid"`` uses the CPU beside
            the GPUs wherever that shortens the join, and warns and goes on if one is missing or fails.
        threads: The number of CPU threads; by default, one for each core.
        gpus: The GPUs that may be used, by their numbers in `devices`; by default, the first.
        memory: The most that the join may allocate, a whole result included, in bytes or as a size such as
            ``"4G"`` or ``"512MiB"``; by default, seven eighths of what is free.
        gpu_memory: The same for each GPU; by default, what is free.
        skip_invalid: Leave out rows that hold NaN, infinity or a masked value, and zero vectors under
            cosine, with a warning, instead of raising ``ValueError``. The other rows keep their numbers.
        unordered: Allow the pairs to come in any order, which saves sorting them. It has no effect on
            nearest neighbours.
        explain: Before joining, print to ``sys.stderr`` the plan, the alternatives that it rejected and the
            estimated size of the result.
        progress: Show on ``sys.stderr`` how far the join is, once it has run for half a second: as a bar in a
            terminal or a notebook, and otherwise as a line for each tenth.
        tune: Expert hints such as ``{"index": "scan", "shortc": False}``. They never change a result, and
            one that is not understood only warns.

    >>> import nearjoin as nj
    >>> options = Options(metric="manhattan", threads=2)
    >>> nj.range_count([[0, 0], [1, 1], [1, 2]], eps=1.5, **options)
    1
    """

    metric: Metric | None
    min_similarity: float | None
    unit: Unit | TimeUnit | None
    box: ArrayLike | None
    device: Device
    threads: int | None
    gpus: Sequence[int] | None
    memory: int | str | None
    gpu_memory: int | str | None
    skip_invalid: bool
    unordered: bool
    explain: bool
    progress: bool
    tune: Mapping[str, str | int | bool] | None


class QueryOptions(TypedDict, total=False):
    """The `Options` that a query of an `Index` may set. The others belong to the index.

    ``threads``, ``memory`` and ``skip_invalid`` default to the values that the index was built with.
    ``columns`` names the coordinates of a table, and defaults to those that the index was built with.

    >>> import nearjoin as nj
    >>> nj.Index([0, 1, 9]).range_count([1], eps=1, **QueryOptions(threads=1))
    2
    """

    columns: str | int | Sequence[str | int] | None
    min_similarity: float | None
    threads: int | None
    memory: int | str | None
    skip_invalid: bool
    unordered: bool
    explain: bool
    progress: bool


class EquiOptions(TypedDict, total=False):
    """The `Options` that an equi-join takes.

    >>> import nearjoin as nj
    >>> nj.equi_count([1, 2], [2, 2], **EquiOptions(device="cpu"))
    2
    """

    device: Device
    threads: int | None
    gpus: Sequence[int] | None
    memory: int | str | None
    gpu_memory: int | str | None
    unordered: bool
    explain: bool
    progress: bool
    tune: Mapping[str, str | int | bool] | None


class Settings(NamedTuple):
    """The options with their defaults filled in, as the extension module reads them."""

    metric: str
    has_metric: bool
    unit: str | None
    box: list[float] | None
    device: str
    threads: int | None
    gpus: list[int] | None
    memory: int | None
    gpu_memory: int | None
    skip_invalid: bool
    unordered: bool
    explain: bool
    progress: bool
    hints: list[tuple[str, str]]
    min_similarity: float | None = None
    # Those in the unit, if the coordinate counts time.
    steps: float | None = None

    @property
    def has_times(self) -> bool:
        """Whether the unit makes times the coordinate."""
        return self.unit is not None and _native.is_time(self.unit)

    @property
    def compares_bits(self) -> bool:
        return self.has_metric and _native.compares_bits(self.metric)

    @property
    def similar_by(self) -> str | None:
        """The metric, if a result has similarities."""
        return None if self.min_similarity is None else self.metric


def as_settings(options: Options) -> Settings:
    """Checks the names and types of the options. The engine checks their values."""
    _check_names(options, Options.__annotations__, "the options")

    metric = options.get("metric")
    if not isinstance(metric, str | None):
        raise TypeError(f'metric must be a name such as "euclidean" or "cosine", not {metric!r}')

    unit = options.get("unit")
    if not isinstance(unit, str | None):
        raise TypeError(f'unit must be a name such as "km" or "arcsec", not {unit!r}')

    device = options.get("device", "auto")
    if not isinstance(device, str):
        raise TypeError(f'device must be "auto", "cpu", "gpu" or "hybrid", not {device!r}')

    tune = options.get("tune") or {}
    if not isinstance(tune, Mapping):
        raise TypeError(f'tune must be a mapping such as {{"index": "scan"}}, not {tune!r}')

    return Settings(
        metric="euclidean" if metric is None else metric,
        has_metric=metric is not None,
        unit=unit,
        box=_as_box(options.get("box")),
        device=device,
        threads=_as_threads(options.get("threads")),
        gpus=_as_gpus(options.get("gpus")),
        memory=_as_size(options.get("memory"), "memory"),
        gpu_memory=_as_size(options.get("gpu_memory"), "gpu_memory"),
        skip_invalid=bool(options.get("skip_invalid")),
        unordered=bool(options.get("unordered")),
        explain=bool(options.get("explain")),
        progress=bool(options.get("progress")),
        hints=[(str(key), _hint_text(value)) for key, value in tune.items()],
        min_similarity=_as_similarity(options.get("min_similarity")),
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
        memory=_as_size(options.get("memory", index.memory), "memory"),
        skip_invalid=bool(options.get("skip_invalid", index.skip_invalid)),
        unordered=bool(options.get("unordered")),
        explain=bool(options.get("explain")),
        progress=bool(options.get("progress")),
        min_similarity=_as_similarity(options.get("min_similarity")),
    )


def _as_similarity(value: float | None) -> float | None:
    if value is not None and not hasattr(value, "__float__"):
        raise TypeError(f"min_similarity must be a number, not {value!r}")
    return None if value is None else float(value)


# For what other libraries, or other jobs, call things.
_HINTS = {
    "eps": "the nearest rows take max_distance, and a histogram takes bins",
    "left_on": "give on, and right_on if the right side's names differ",
    **dict.fromkeys(("threshold", "radius", "cutoff", "r"), "give eps for a distance, or min_similarity"),
}


def _check_names(names: Iterable[str], known: Collection[str], kind: str) -> None:
    for name in names:
        if name not in known:
            hint = _HINTS.get(name, f"beside the function's own keywords, {kind} are {', '.join(known)}")
            raise TypeError(f"unexpected keyword argument {name!r}; {hint}")


def _as_box(box: ArrayLike | None) -> list[float] | None:
    if box is None:
        return None
    if unit := unit_of(box):
        raise TypeError(f"box is in {unit}; give numbers in the unit of the coordinates, as from .to_value()")
    sides = np.atleast_1d(box)
    if sides.ndim != 1 or sides.dtype.kind not in "iuf":
        raise TypeError(f"box must be the length of a side, or a list with one for each column, not {box!r}")
    if len(sides) == 0:
        raise ValueError("box has no side; give one for all columns, or one for each")
    return [float(side) for side in sides]


def _as_threads(threads: int | None) -> int | None:
    if threads is not None and not 1 <= operator.index(threads) <= MOST_THREADS:
        raise ValueError(f"threads must be from 1 to {MOST_THREADS:,}, or None for every core, not {threads}")
    return threads


def _as_gpus(gpus: Sequence[int] | None) -> list[int] | None:
    if gpus is None:
        return None
    try:
        numbers = [operator.index(number) for number in gpus]
    except TypeError:
        raise TypeError(f"gpus must be a list of numbers such as [0, 1], not {gpus!r}") from None
    if not all(0 <= number < 2**31 for number in numbers):
        raise ValueError(f"gpus are numbered from 0, as nearjoin.devices() lists them, not {gpus!r}")
    return numbers


def _as_size(size: int | str | None, name: str) -> int | None:
    if size is None:
        return None
    forms = 'a whole number of bytes, or a size such as "64M", "4GB" or "1GiB"'
    if not (isinstance(size, str) or hasattr(size, "__index__")):
        raise TypeError(f"{name} must be {forms}, not {size!r}")
    count = _native.parse_size(size) if isinstance(size, str) else operator.index(size)
    if count is None or count < LEAST_MEMORY:
        raise ValueError(f"{name} must be at least 1 MB, as {forms}, not {size!r}")
    return min(count, 2**64 - 1)


def _hint_text(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return str(value)
