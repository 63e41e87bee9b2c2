"""An index that is built once and queried many times."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NoReturn, SupportsIndex, Unpack, cast, final, overload

import numpy as np
from numpy.typing import ArrayLike

from nearjoin import _native
from nearjoin._batches import Batches, start_batches
from nearjoin._frames import Input
from nearjoin._knn import find_neighbors
from nearjoin._options import Device, Metric, Options, QueryOptions, Unit, as_settings, for_query
from nearjoin._range import count_pairs, find_graph, find_pairs
from nearjoin._request import Kept, Request, as_how, as_side, warnings_in
from nearjoin._results import Count, Graph, Neighbors, Pairs, RowCounts
from nearjoin._sides import Choice, Header, Names, bits_of, check_bits, read_points
from nearjoin._tensors import on_their_card


@final
class Index:
    """Points that are prepared once, for many joins.

    Each method returns what the function of its name returns with the queries as the left side and these
    points as the right. Several threads may query at once.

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
        sides, read, building = read_points({"right": points}, Choice(columns), settings)
        _, building = on_their_card([sides["right"]], building, in_place=False)
        self._settings = building._replace(memory=settings.memory)
        rows, building = as_side(sides["right"], "right", building)
        self._index = _native.Index(rows, building)
        self._rows = len(self._index)
        self._on_card = self.stats["device"] == "gpu"
        self._header = Header(self._index.columns())
        if settings.compares_bits and isinstance(rows, np.ndarray):
            packing, bits = (rows.shape[1], rows.itemsize), bits_of(points, read, is_right=False)
            self._header = self._header._replace(packing=packing, bits=bits)
        if read:
            chosen = None if columns is None else read.tables.names(False) or None
            self._header = self._header._replace(input=read.tables.header(), columns=chosen)
        for message in warnings_in(self.stats, settings.metric) + (read.messages(settings) if read else []):
            warnings.warn(message, UserWarning, stacklevel=2)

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
        how: Kept = "inner",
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
        how: Kept = "inner",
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
        how: Kept = "inner",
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
        how: Kept = "inner",
        **options: Unpack[QueryOptions],
    ) -> Count | RowCounts: ...
    def range_count(
        self,
        queries: Input,
        *,
        eps: float | str | None = None,
        per_row: bool = False,
        how: Kept = "inner",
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

    def __reduce__(self) -> NoReturn:
        raise TypeError("an Index cannot be pickled or copied; keep the points and build another from them")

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
