"""Every row and group by name, with the guards.

Those guard against tuning to the benchmark: they are the rows that have a target, with one thing changed.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from bench.workloads import arrays, rows
from bench.workloads.key_rows import KEY_GROUPS, KeyRow
from bench.workloads.rows import Row

_TRIPLED = {
    *("unif3d1m", "expo8d200k", "unif3d1m-k16"),
    *("unif3d10m", "expo2d2m-count", "expo8d2m", "expo16d2m-0.03", "unif3d10m-k16"),
}
"""The others would take many seconds or tens of gigabytes."""


def variations(row: Row) -> Iterator[Row]:
    """Uniform rows keep their number of neighbours at another size, and the others keep their eps."""
    distribution, columns, count, _ = arrays.parse(row.workload)
    plain = Row(row.name, row.workload, row.job, row.eps, None, metric=row.metric, k=row.k, apart=False)
    yield replace(plain, name=f"{row.name}+seed", workload=f"{row.workload}-seed2")
    for factor in (0.3, 3) if row.name in _TRIPLED else (0.3,):
        workload = arrays.named(distribution, columns, round(factor * count))
        eps = round(row.eps / factor ** (1 / columns), 6) if distribution == "unif" else row.eps
        yield replace(plain, name=f"{row.name}+x{factor}", workload=workload, eps=eps)
    yield replace(plain, name=f"{row.name}+two", two_sets=True)
    yield replace(plain, name=f"{row.name}+f64", workload=row.workload + arrays.WIDE)


def key_variations(row: KeyRow) -> Iterator[KeyRow]:
    plain = KeyRow(row.name, row.probe, row.build, row.match, apart=False)
    yield replace(plain, name=f"{row.name}+seed", seed=2)
    yield replace(plain, name=f"{row.name}+x0.25", probe=row.probe // 4, build=row.build // 4)


def _guards(device: str) -> list[Row | KeyRow]:
    main = [row for group in (device, f"{device}-wide", f"knn-{device}") for row in rows.GROUPS[group]]
    # Counting stands in for the graph of 75 GB.
    main = [row for row in main if (row.gpu_seconds or row.cpu_speedup) and row.name != "expo2d2m"]
    keys = [row for row in KEY_GROUPS[f"equi-{device}"] if not row.link_share]
    return [
        *(each for row in main for each in variations(row)),
        *(each for row in keys for each in key_variations(row)),
    ]


GROUPS: dict[str, Sequence[Row | KeyRow]] = {
    **{name: [*rows.GROUPS.get(name, []), *KEY_GROUPS.get(name, [])] for name in rows.GROUPS | KEY_GROUPS},
    **{f"guards-{device}": _guards(device) for device in ("cpu", "gpu")},
}
ROWS = {row.name: row for group in GROUPS.values() for row in group}


def select(names: Iterable[str]) -> list[Row | KeyRow]:
    """The rows of these names and groups, each once."""
    return list(dict.fromkeys(row for name in names for row in GROUPS.get(name) or [ROWS[name]]))
