"""An index that is built once and queried many times."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal, SupportsIndex, Unpack, cast, final, overload

import numpy as np
from numpy.typing import ArrayLike

from nearjoin import _native
from nearjoin._batches import Batches, start_batches
from nearjoin._foreign import is_pandas_column, unit_of
from nearjoin._frames import Input, has_columns, of_columns
from nearjoin._knn import find_neighbors
from nearjoin._options import Device, Metric, Options, QueryOptions, Settings, Unit, as_settings, for_query
from nearjoin._range import count_pairs, find_graph, find_pairs
from nearjoin._request import How, Points, Request, as_how, as_request, as_side, warnings_in
from nearjoin._results import Count, Graph, Neighbors, Pairs, RowCounts
from nearjoin._sides import Choice, Header, Names, as_names, bits_of, check_bits, read_points
from nearjoin._tensors import on_their_card


@final
class Index:
    """Points that are prepared once, for many joins.

    Each method returns what the function of its name returns with the queries as the left side and these
    points as the right. Several threads may query at once. A pickle holds the points, and builds the index
    again when it is loaded.

    Args:
        points: Real numbers of shape (rows, columns), or (rows,) for one column; or a table or a path.
            The index keeps a copy.
        columns: The coordinates of a table. Those of a query pair up with them by name.
        metric: The distance of every query; see `Options`.
        unit: Under haversine, the unit of every query's distances; by default, km.
        box: The sides of a periodic box; see `Options`.
        device: Where the index stays and its queries run.
        threads: The number of CPU threads for the build, and the default for queries.
        gpus: The GPUs that may be used; see `Options`.
        memory: The budget of the build, and the default for each query.
        gpu_memory: The budget on a GPU.
        skip_invalid: Leave out invalid rows of ``points``, with a warning. It is also the default for
            queries.
        tune: Expert hints.

    Raises:
        TypeError: The points are not real numbers.
        ValueError: An option or a coordinate is invalid. The message calls the points the right input.
        RuntimeError: The GPU was demanded and is not usable, or a device failed.

    >>> index = Index([[3, 4], [9, 8], [0, 1]], device="cpu")
    >>> index
    Index(3 x 2, metric='euclidean', device='cpu')
    >>> index.knn_join([[0, 0]], k=2)
    Neighbors(1 x 2, indices=[[2 0]], distances=[[1. 5.]])
    >>> index.range_count([[0, 0], [9, 9]], eps=5)
    3
    """

    _header: Header

    def __init__(
        self,
        points: Input,
        *,
        columns: Names | None = None,
        metric: Metric | None = None,
        unit: Unit | None = None,
        box: ArrayLike | None = None,
        device: Device = "auto",
        threads: int | None = None,
        gpus: Sequence[int] | None = None,
        memory: int | str | None = None,
        gpu_memory: int | str | None = None,
        skip_invalid: bool = False,
        tune: Mapping[str, str | int | bool] | None = None,
    ) -> None:
        options = Options(
            metric=metric,
            unit=unit,
            box=box,
            device=device,
            threads=threads,
            gpus=gpus,
            memory=memory,
            gpu_memory=gpu_memory,
            skip_invalid=skip_invalid,
            tune=tune,
        )
        settings = as_settings(options)
        if settings.has_times:
            raise ValueError(
                "an Index takes no times; use range_join or knn_join, or convert them to numbers"
            )
        sides, read, building = read_points({"right": points}, Choice(columns), settings)
        _, building = on_their_card([sides["right"]], building, in_place=False)
        options |= {"gpus": building.gpus}
        if building.metric == "haversine":
            options |= {"metric": "haversine", "unit": cast(Any, building.unit)}
        self._build(options, *as_side(sides["right"], "right", building))
        if settings.compares_bits:
            rows = self._index.points()
            packing, bits = (rows.shape[1], rows.itemsize), bits_of(points, read, is_right=False)
            self._header = self._header._replace(packing=packing, bits=bits)
        if read:
            chosen = None if columns is None else read.tables.names(False) or None
            self._header = self._header._replace(input=read.tables.header(), columns=chosen)
        for message in warnings_in(self.stats, settings.metric) + (read.messages(settings) if read else []):
            warnings.warn(message, UserWarning, stacklevel=2)

    def _build(self, options: Options, rows: Points, building: Settings) -> None:
        self._settings = as_settings(options)
        self._options = options | {"box": self._settings.box, "tune": dict(self._settings.hints)}
        self._index = _native.Index(rows, building)
        self._rows = len(self._index)
        self._on_card = self.stats["device"] == "gpu"
        self._header = Header(self._index.columns())

    @property
    def stats(self) -> dict[str, Any]:
        """What the build did and how long it took."""
        return self._index.stats()

    def knn_join(
        self,
        queries: Input,
        *,
        k: SupportsIndex,
        max_distance: float | str | None = None,
        on_gpu: bool = False,
        **options: Unpack[QueryOptions],
    ) -> Neighbors:
        """Finds the ``k`` nearest points of each query; see `nearjoin.knn_join`."""
        if not (options or on_gpu) and (found := self._index.look_up_nearest(queries, k, max_distance)):
            rows = len(found[0])
            return Neighbors(*found, (rows, self._rows), range(rows))
        return find_neighbors(
            self._request(queries, options), k, max_distance, include_self=False, on_gpu=on_gpu
        )

    def range_join(
        self,
        queries: Input,
        *,
        eps: float | str | None = None,
        distances: bool = True,
        how: How = "inner",
        on_gpu: bool = False,
        **options: Unpack[QueryOptions],
    ) -> Pairs:
        """Finds every pair of a query and a point within ``eps``; see `nearjoin.range_join`."""
        is_plain = how == "inner" and not (options or on_gpu)
        if is_plain and eps is not None and (found := self._index.look_up_within(queries, eps, True)):
            left, right, measured, stats = found
            return Pairs(left, right, measured if distances else None, stats, self._shape(queries))
        return find_pairs(self._request(queries, options, how), eps, distances=distances, on_gpu=on_gpu)

    def range_batches(
        self,
        queries: Input,
        *,
        eps: float | str | None = None,
        distances: bool = True,
        how: How = "inner",
        **options: Unpack[QueryOptions],
    ) -> Batches:
        """Gives the pairs of `range_join` batch by batch; see `nearjoin.range_batches`."""
        return start_batches(self._request(queries, options, how), eps, distances=distances)

    def range_graph(
        self,
        queries: Input,
        *,
        eps: float | str | None = None,
        distances: bool = True,
        on_gpu: bool = False,
        **options: Unpack[QueryOptions],
    ) -> Graph:
        """Lists, for each query, the points within ``eps``; see `nearjoin.range_graph`."""
        if (
            not (options or on_gpu)
            and eps is not None
            and (found := self._index.look_up_within(queries, eps, False))
        ):
            offsets, right, measured, stats = found
            return Graph(offsets, right, measured if distances else None, self._shape(queries), stats)
        return find_graph(self._request(queries, options), eps, distances=distances, on_gpu=on_gpu)

    @overload
    def range_count(
        self,
        queries: Input,
        *,
        eps: float | str | None = None,
        per_row: Literal[False] = False,
        how: How = "inner",
        **options: Unpack[QueryOptions],
    ) -> Count: ...
    @overload
    def range_count(
        self,
        queries: Input,
        *,
        eps: float | str | None = None,
        per_row: Literal[True],
        **options: Unpack[QueryOptions],
    ) -> RowCounts: ...
    @overload
    def range_count(
        self,
        queries: Input,
        *,
        eps: float | str | None = None,
        per_row: bool,
        how: How = "inner",
        **options: Unpack[QueryOptions],
    ) -> Count | RowCounts: ...
    def range_count(
        self,
        queries: Input,
        *,
        eps: float | str | None = None,
        per_row: bool = False,
        how: How = "inner",
        **options: Unpack[QueryOptions],
    ) -> Count | RowCounts:
        """Counts the points within ``eps``, in all or for each query; see `nearjoin.range_count`."""
        return count_pairs(self._request(queries, options, how), eps, per_row=per_row)

    def __len__(self) -> int:
        """The number of points, with any that were skipped. It marks a missing neighbour."""
        return self._rows

    def __repr__(self) -> str:
        shape = f"{len(self):,} x {self._index.columns():,}"
        return f"Index({shape}, metric={self._settings.metric!r}, device={self.stats['device']!r})"

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the points and the options, from which the index is built again."""
        own = self._header
        fields = None if own.input is None else own.input.empty_columns()
        header = {"packing": own.packing, "bits": own.bits, "columns": own.columns, "fields": fields}
        return {"version": 1, "points": self._index.points(), "options": self._options, **header}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] != 1:
            raise ValueError(f"this pickle of an Index has version {state['version']}; upgrade nearjoin")
        self._build(state["options"], *as_side(state["points"], "right", as_settings(state["options"])))
        self._header = self._header._replace(
            packing=state["packing"], bits=state["bits"], columns=state["columns"]
        )
        if state["fields"]:
            fields, has_names = state["fields"]
            named = [(field.name, field) for field in fields]
            self._header = self._header._replace(input=of_columns("right input", named, has_names=has_names))

    def _as_other_set(self, points: Input, options: Options, choice: Choice) -> Request:
        """A request with the columns of `choice` from `points`, and with this index on the right."""
        fields, has_names = self._header.input.empty_columns() if self._header.input else ([], False)
        names, chosen = [field.name for field in fields], as_names(choice.columns, "columns")
        if has_names and (
            sorted(chosen) == sorted(names)
            if chosen
            else has_columns(points) and not is_pandas_column(points) and unit_of(points) is None
        ):
            choice = choice._replace(columns=names)
        request = as_request(points, None, self._options | options, choice)
        if self._header.bits:
            check_bits(bits_of(points, request.read, is_right=False), self._header.bits)
        return request._replace(right=self._index)

    def _shape(self, queries: Any) -> tuple[int, int]:
        return len(queries), self._rows

    def _request(self, queries: Input, options: QueryOptions, how: str = "inner") -> Request:
        settings = for_query(self._settings, options)
        sides, read, settings = read_points(
            {"left": queries}, Choice(options.get("columns")), settings, self._header
        )
        (left,), settings = on_their_card(
            [sides["left"]], settings._replace(gpus=settings.gpus or [0]), in_place=self._on_card
        )
        left, settings = as_side(left, "left", settings)
        if self._header.bits:
            check_bits(bits_of(queries, read, is_right=True), self._header.bits)
        columns = self._index.columns()
        if columns > 1 and left.shape == (columns, 1) and len(np.shape(cast(Any, queries))) == 1:
            raise ValueError(
                f"the queries have shape ({columns},), which means {columns} rows of one column; "
                f"give a single query the shape (1, {columns})"
            )
        return Request(left, self._index, settings, as_how(how), read=read)
