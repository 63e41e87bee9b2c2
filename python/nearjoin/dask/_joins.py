"""The public functions, which run on the client and see no rows."""

import dataclasses
import math
import tempfile
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, SupportsIndex, TypeAlias, Unpack

import numpy as np
import pyarrow as pa

from nearjoin import _equi, _groups
from nearjoin._groups import as_min_samples
from nearjoin._knn import as_k
from nearjoin._options import EquiOptions, Options, for_keys
from nearjoin._part import Job, Part, as_job
from nearjoin._request import How, Kept, warnings_in
from nearjoin._sides import Names
from nearjoin.dask._blocks import Blocks
from nearjoin.dask._cluster import Cluster, cluster_of
from nearjoin.dask._columns import coordinates, keys, with_columns
from nearjoin.dask._dbscan import SCHEMA_OF_CLUSTERS, write_clusters
from nearjoin.dask._dedup import Dedup, schema_of_verdicts
from nearjoin.dask._distance import Plan, count_pairs, write_pairs
from nearjoin.dask._folder import MOST_PARTS, Folder, Output, Result, Scratch, as_parts, schema_of, scratch_in
from nearjoin.dask._keys import key_schemas, spill, write_keys
from nearjoin.dask._passes import Passes, remove_passes
from nearjoin.dask._points import survey
from nearjoin.dask._sources import Input, PathLike, Source, as_source

_Sides: TypeAlias = list[tuple[Input, Names | None]]
_KEYS_IN_A_PART = 1 << 22
_BLOCK_BYTES = 1 << 25


class _Form(NamedTuple):
    """What is made of a join on distance.

    Attributes:
        kind: Its name in the manifest, beside the `options` that change the result.
        run: Writes the missing parts.
        part_bytes: The most that a part's rows take by default, if a task holds all of them.
    """

    kind: str
    options: dict[str, Any]
    schema: pa.Schema
    run: Callable[[Cluster, Plan, Output, list[int]], None]
    part_bytes: int | None = None


def range_join(
    left: Input,
    right: Input | None = None,
    *,
    eps: float | str | None = None,
    output: PathLike,
    client: Any = None,
    parts: int | None = None,
    how: Kept = "inner",
    distances: bool = True,
    columns: Names | None = None,
    right_columns: Names | None = None,
    **options: Unpack[Options],
) -> Result:
    """Writes the rows of `nearjoin.range_join` to a folder, with the columns left, right and distance.

    Args:
        left: A ``.npy`` or Parquet file, a folder or list of them, or a Dask array.
        right: A second set. Without it, ``left`` is joined with itself.
        eps: The greatest distance of a match.
        output: A folder that the client and all workers share: new, empty, or begun by the same join.
        client: A ``distributed.Client``; by default, the current one.
        parts: The number of files, and of tasks. By default it follows from the size of the inputs.
        how: ``"inner"``, ``"left"``, ``"semi"`` or ``"anti"``. An absent row is null.
        distances: Whether to write the column distance.
        columns: The Parquet columns that hold the coordinates, as numbers or lists. By default they are
            chosen as on one machine.
        right_columns: Those of the right side; by default, the same.
        **options: `nearjoin.Options`. ``threads``, ``memory`` and ``gpu_memory`` apply to each worker.

    Raises:
        ValueError: An argument or a value is invalid, or ``output`` holds another join.
        FileExistsError: ``output`` holds other files.
    """
    job = as_job(eps, options, same=right is None, distances=bool(distances), how=how)
    return _write(job, _pairs(job), _sides(left, right, columns, right_columns), output, client, parts)


def knn_join(
    left: Input,
    right: Input | None = None,
    *,
    k: SupportsIndex,
    output: PathLike,
    client: Any = None,
    parts: int | None = None,
    max_distance: float | str | None = None,
    include_self: bool = False,
    how: Kept = "inner",
    columns: Names | None = None,
    right_columns: Names | None = None,
    **options: Unpack[Options],
) -> Result:
    """Writes the neighbours of `nearjoin.knn_join` to a folder, with the columns left, right and distance.

    A missing neighbour has no row. The other arguments are those of `range_join`.
    """
    job = as_job(max_distance, options, same=right is None, k=as_k(k), include_self=include_self, how=how)
    return _write(job, _pairs(job), _sides(left, right, columns, right_columns), output, client, parts)


def range_count(
    left: Input,
    right: Input | None = None,
    *,
    eps: float | str | None = None,
    client: Any = None,
    parts: int | None = None,
    how: Kept = "inner",
    columns: Names | None = None,
    right_columns: Names | None = None,
    scratch: PathLike | None = None,
    **options: Unpack[Options],
) -> int:
    """Counts the rows that `range_join` would write.

    Args:
        scratch: Where the workers may keep a copy of a Dask array, and of rows that they cut by place, in a
            folder that all of them and the client share. By default it is the client's temporary folder,
            which serves on one machine. Rows are not cut by place unless it is shared.
    """
    job = as_job(eps, options, same=right is None, counting=True, how=how)
    sides, parts = _sides(left, right, columns, right_columns), None if parts is None else as_parts(parts)
    folder = Path(scratch or tempfile.gettempdir()).absolute()
    with cluster_of(client, job.settings) as cluster, scratch_in(folder) as temporary:
        sources, _ = _sources(cluster, temporary, sides, [{}, {}])
        plan = _plan(cluster, job, sources, parts)
        count = count_pairs(cluster, plan, Passes(temporary.path, temporary))
    _warn([cluster.warnings, _skipped(plan)], stacklevel=3)
    return count


def equi_join(
    left: Input,
    right: Input,
    *,
    output: PathLike,
    client: Any = None,
    parts: int | None = None,
    on: Names | None = None,
    right_on: Names | None = None,
    how: How = "inner",
    nulls_equal: bool = False,
    **options: Unpack[EquiOptions],
) -> Result:
    """Writes the rows of `nearjoin.equi_join` to a folder, with the columns left and right.

    A part has the keys of one range of hashes. The other arguments are those of `range_join`.

    Args:
        on: The Parquet columns that hold the keys; by default, all. An array's keys are all its columns.
        right_on: Those of the right side; by default, the same.
        how: ``"inner"``, ``"left"``, ``"right"``, ``"full"``, ``"semi"`` or ``"anti"``.
        nulls_equal: Let null match null.
    """
    settings, nulls_equal = for_keys(options), bool(nulls_equal)
    # The engine checks the kind of join.
    _equi.equi_count([], [], how=how, device="cpu")
    parts, folder = None if parts is None else as_parts(parts), Folder(output)
    with cluster_of(client, settings) as cluster, scratch_in(folder.path) as scratch:
        sources, kept = _sources(
            cluster, scratch, [(left, on), (right, right_on)], folder.begun(), of_keys=True
        )
        join = _manifest("equi", {"how": how, "nulls_equal": nulls_equal}, sources)
        parts = folder.check(join, parts) or _at_least(sum(each.rows for each in sources) / _KEYS_IN_A_PART)
        schemas = key_schemas(cluster, *sources)
        target = folder.begin(join, parts, schema_of(how, distances=False), scratch)
        _warn([kept], stacklevel=3)
        if missing := target.missing():
            spills = []
            for source in sources:
                written = cluster.map(spill, source.pieces(), target, schemas, source.side, nulls_equal)
                spills.append([path for paths in written for path in paths])
            cluster.map(write_keys, missing, target, spills, how, nulls_equal)
            _warn([cluster.warnings], stacklevel=3)
    return target.result(len(missing))


def dedup(
    points: Input,
    *,
    eps: float | str | None = None,
    output: PathLike,
    against: Input | None = None,
    client: Any = None,
    parts: int | None = None,
    columns: Names | None = None,
    right_columns: Names | None = None,
    **options: Unpack[Options],
) -> Result:
    """Writes the verdicts of `nearjoin.dedup` to a folder, with the columns row, keep and duplicate_of.

    The walk goes in the order of the rows. The other arguments are those of `range_join`.

    Args:
        against: Another set, whose nearest row within ``eps`` drops a row first. It adds the column against.
    """
    job = as_job(eps, options, same=True, distances=False)
    search = job if against is None else as_job(eps, options, same=False, k=1)

    def run(cluster: Cluster, plan: Plan, target: Output, missing: list[int]) -> None:
        blocks = Blocks(Plan(job, plan.left, plan.left, plan.parts))
        Dedup(blocks, None if against is None else plan, target).run(cluster, missing)

    form = _Form("dedup", _space(job), schema_of_verdicts(has_against=against is not None), run, _BLOCK_BYTES)
    return _write(search, form, _sides(points, against, columns, right_columns), output, client, parts)


def dbscan(
    points: Input,
    *,
    eps: float | str | None = None,
    min_samples: SupportsIndex,
    output: PathLike,
    client: Any = None,
    parts: int | None = None,
    columns: Names | None = None,
    **options: Unpack[Options],
) -> Result:
    """Writes the clusters of `nearjoin.dbscan` to a folder, with the columns row, label and core.

    The other arguments are those of `range_join`.
    """
    job, fewest = as_job(eps, options, same=True, distances=False), as_min_samples(min_samples)
    # The engine checks the metric.
    _groups.dbscan(np.empty((0, 2)), eps=0, min_samples=1, metric=options.get("metric"), device="cpu")
    run = partial(write_clusters, fewest)
    form = _Form("dbscan", {**_space(job), "min_samples": fewest}, SCHEMA_OF_CLUSTERS, run, _BLOCK_BYTES)
    return _write(job, form, _sides(points, None, columns, None), output, client, parts)


def _sides(left: Input, right: Input | None, columns: Names | None, right_columns: Names | None) -> _Sides:
    if right is None and right_columns is not None:
        raise ValueError("right_columns needs a right side; a self-join takes only columns")
    return [(left, columns)] if right is None else [(left, columns), (right, right_columns)]


def _sources(
    cluster: Cluster, scratch: Scratch, sides: _Sides, begun: list[dict[str, Any]], *, of_keys: bool = False
) -> tuple[list[Source], list[str]]:
    """Also returns warnings."""
    sources = [
        as_source(cluster, scratch, values, side, own, keys=of_keys)
        for (values, _), side, own in zip(sides, ("left", "right"), begun, strict=False)
    ]
    names = [names for _, names in sides]
    return with_columns(keys if of_keys else coordinates, sources, names, cluster.settings, begun)


def _pairs(job: Job) -> _Form:
    options = {**_space(job), "how": job.how}
    if job.k is None:
        options["distances"] = job.distances
    else:
        options |= {"k": job.k, "max_distance": options.pop("eps"), "include_self": job.include_self}
    schema = schema_of(job.how, distances=job.distances)
    if job.settings.similar_by and "distance" in schema.names:
        options["similarity"], schema = True, schema.append(pa.field("similarity", pa.float64()))
    return _Form("range" if job.k is None else "knn", options, schema, write_pairs)


def _write(job: Job, form: _Form, sides: _Sides, output: PathLike, client: Any, parts: int | None) -> Result:
    parts, folder = None if parts is None else as_parts(parts), Folder(output)
    with cluster_of(client, job.settings) as cluster, scratch_in(folder.path) as scratch:
        sources, kept = _sources(cluster, scratch, sides, folder.begun())
        join = _manifest(form.kind, form.options, sources)
        # Bad input is refused before the manifest binds the folder to it.
        plan = _plan(cluster, job, sources, folder.check(join, parts), form.part_bytes)
        target = folder.begin(join, plan.parts, form.schema, scratch, least_version=_least_version(plan))
        missing = target.missing()
        form.run(cluster, plan, target, missing)
        remove_passes(target)
    _warn([cluster.warnings, kept, _skipped(plan)], stacklevel=4)
    return target.result(len(missing))


def _plan(
    cluster: Cluster, job: Job, sources: list[Source], parts: int | None, part_bytes: int | None = None
) -> Plan:
    left = survey(cluster, job, sources[0])
    right = left if job.same else survey(cluster, job, sources[1])
    if left.width and right.width and left.width != right.width:
        raise ValueError(
            f"the left input has {left.width} columns and the right input has {right.width}; "
            "give both the same columns"
        )
    width = (
        left.width
        or right.width
        or (2 if job.settings.metric == "haversine" else len(job.settings.box or [0]))
    )
    # The engine checks the arguments.
    Part(job, np.empty((0, width)), 0)
    left = dataclasses.replace(left, width=width)
    # Each part indexes the right side anew, so larger inputs get both more parts and larger ones.
    fitting = len(left) / left.rows_in(part_bytes) if part_bytes else 1
    return Plan(job, left, right, parts or _at_least(max(math.sqrt(len(left) * width) / 128, fitting)))


def _least_version(plan: Plan) -> int:
    """Parts of version 1 lack the skipped left rows, and take every angle to be in degrees."""
    lists_skipped = plan.left.skipped > 0 and plan.job.how in ("left", "anti")
    has_angles = plan.job.settings.metric == "haversine" and (plan.left.units | plan.right.units) - {b"deg"}
    return 2 if lists_skipped or has_angles else 1


def _at_least(parts: float) -> int:
    return min(max(1, math.ceil(parts)), MOST_PARTS)


def _space(job: Job) -> dict[str, Any]:
    """The options that decide which rows match."""

    def finite(number: float) -> float | None:
        return number if math.isfinite(number) else None

    settings = job.settings
    return {
        "eps": finite(job.radius),
        "metric": settings.metric,
        "unit": settings.unit or ("km" if settings.metric == "haversine" else None),
        "box": settings.box and list(map(finite, settings.box)),
        "skip_invalid": settings.skip_invalid,
    }


def _manifest(kind: str, options: dict[str, Any], sources: list[Source]) -> dict[str, Any]:
    right = sources[1].identity if len(sources) > 1 else None
    return {"join": kind, "options": options, "left": sources[0].identity, "right": right}


def _skipped(plan: Plan) -> list[str]:
    counts = {"skipped_left": plan.left.skipped, "skipped_right": 0 if plan.job.same else plan.right.skipped}
    return warnings_in({"warnings": [], **counts}, plan.job.settings.metric)


def _warn(messages: Iterable[Iterable[str]], stacklevel: int) -> None:
    for message in sorted(set().union(*messages)):
        warnings.warn(message, UserWarning, stacklevel=stacklevel)
