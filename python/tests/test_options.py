"""Runs each cell of the table in docs/options.md: a "yes" must take effect, and a "no" must say why."""

import inspect
import re

import numpy as np
import pages
import pytest
import scores
from checks import in_a_box
from groups import between
from scipy.sparse.csgraph import connected_components

import nearjoin as nj

arrow = pytest.importorskip("pyarrow")

HEAD, _, *ROWS = (
    [cell.strip().replace("`", "") for cell in line.split("|")[1:-1]]
    for line in re.findall(r"(?m)^\|.*", pages.prose("docs/options.md"))
)
METRICS = ["manhattan", "chebyshev", "cosine", "haversine", "hamming", "jaccard"]
CASES = {"metric": METRICS, "how": ["left", "right", "full", "semi", "anti"]}
CELLS = [
    (job, case, {"yes": True, "no": False}[cell])
    for job, *cells in ROWS
    for column, cell in zip(HEAD[1:], cells, strict=True)
    for case in CASES.get(column, column.split(", "))
]
PER_ROW, N = "range_count(per_row=True)", 40
ONE_SET = ["dedup", "dbscan", "hdbscan", "spanning_tree", "neighbor_list"]
LEAVES = {"min_cluster_size": 2, "min_samples": 1, "cluster_selection_method": "leaf"}


def table(seed):
    rng = np.random.default_rng(seed)
    points = {"point": rng.uniform(-1, 1, (N, 3)), "place": rng.uniform(-80, 80, (N, 2))}
    keys = {"key": rng.integers(0, N, N), "group": rng.integers(0, 2, N)}
    return {**points, **keys, "bits": rng.random((N, 64)) < 0.5, "size": rng.random(N)}


def run(job, left, right, limit, column="point", **options):
    if job.startswith("equi"):
        return getattr(nj, job)(left, right, on=column and "key", **options)
    sides = [left] if job in ONE_SET else [left, right]
    return getattr(nj, job.partition("(")[0])(*sides, columns=column, **needs(job, limit) | options)


def needs(job, eps):
    others = {"knn_join": {"k": 1}, "range_histogram": {"bins": [-9, eps]}, "hdbscan": LEAVES}
    others |= {PER_ROW: {"eps": eps, "per_row": True}, "dbscan": {"eps": eps, "min_samples": 1}}
    return (others | {"estimate": {}, "spanning_tree": {}}).get(job, {"eps": eps})


def lines(found, eps):
    """Any result as a list: of pairs, of a value for each row, or of a 1 for each thing counted."""
    match found:
        case nj.Batches():
            return [line for pairs in found for line in lines(pairs, eps)]
        case nj.Count() | nj.Histogram() | nj.Groups():
            return [1] * int(np.sum(getattr(found, "counts", found)))
        case nj.Forecasts():
            return [1] * found.at(eps).pairs
        case nj.RowCounts() | nj.Aggregates() | nj.Verdicts() | nj.Clusters() | nj.Memberships():
            name = next((name for name in ("counts", "keep", "labels") if hasattr(found, name)), "")
            return np.asarray(getattr(found, name, found)).tolist()
    columns = found.to_arrow().to_pydict()
    return list(zip(columns["left"], columns.get("right", [None] * len(columns["left"])), strict=True))


def kruskal(job, distances):
    """The edges of the tree, or the labels of its leaves: the first parts that merge with other parts."""
    parts, leaves, edges = np.arange(N), np.full(N, -1), []
    for _, i, j in sorted((distances[a, b], a, b) for a in range(N) for b in range(a + 1, N)):
        if parts[i] != parts[j]:
            sides = [parts == parts[i], parts == parts[j]]
            for side in sides if min(map(np.sum, sides)) > 1 else []:
                leaves[side] = side.argmax() if leaves[side].max() < 0 else leaves[side]
            parts[sides[1]] = parts[i]
            edges.append((i, j))
    return edges if job == "spanning_tree" else (np.unique([-1, *leaves], return_inverse=True)[1][1:] - 1)


def brute_force(job, distances, eps, how="inner"):
    """What `lines` should give. A pair that a condition rules out is infinitely far apart."""
    near = distances <= eps
    if job in ("spanning_tree", "hdbscan"):
        return list(kruskal(job, distances))
    if job in ("dedup", "dbscan"):
        return list(scores.walk(distances, eps) if job == "dedup" else connected_components(near)[1])
    if job in (PER_ROW, "range_aggregate"):
        return list(near.sum(1))
    if job in ("knn_join", "match"):
        near = np.arange(N) == np.where(near | (job == "knn_join"), distances, np.inf).argmin(1)[:, None]
        near &= (distances <= eps) | (job == "knn_join")
    pairs = [(i, j) for i, j in np.argwhere(near) if i != j or job != "neighbor_list"]
    semi, anti = ([(i, None) for i in range(N) if near[i].any() == has] for has in (True, False))
    left = sorted(pairs + anti, key=lambda pair: pair[0])
    rest = [(None, j) for j in range(N) if not near[:, j].any()]
    kinds = {"inner": pairs, "left": left, "right": pairs + rest, "full": left + rest}
    found = (kinds | {"semi": semi, "anti": anti})[how]
    return [1] * len(found) if re.search("count|histogram|estimate|aggregate", job) else found


def options_for(case):
    options = {name: {"metric": name} for name in [*METRICS, "dot"]}
    options |= {name: {"how": name} for name in CASES["how"]}
    values = {"box": 2, "by": "group", "not_by": "group", "within": {"size": 0.4}, "select": "size"}
    values |= {"memory": "1M", "shard": (0, 2), "on_gpu": True}
    options |= {name: {name: value} for name, value in values.items()}
    return (options | {"Radii": {"eps": table(1)["size"]}, "GPU tensors": {}, "Index": {}})[case]


def test_every_job_has_a_row():
    jobs = {name for name in nj.__all__ if inspect.isfunction(getattr(nj, name))} - {"devices"}
    assert jobs | {PER_ROW} == {job for job, *_ in ROWS}


@pytest.mark.parametrize(("job", "case"), [cell[:2] for cell in CELLS if not cell[2]])
def test_a_no_names_the_option(job, case):
    left, right, options = table(1), table(2), options_for(case)
    if case == "Index":
        assert not hasattr(nj.Index, job)
        left, right = nj.Index(left["point"]), right["point"]
    column = {"haversine": "place", "hamming": "bits", "jaccard": "bits", "Index": None}.get(case, "point")
    with pytest.raises((TypeError, ValueError), match=rf"\b({'|'.join([*options, 'dot', 'Index'])})\b"):
        run(job, left, right, 0.5, column, **options)


@pytest.mark.parametrize(("job", "case"), [cell[:2] for cell in CELLS if cell[2] and cell[1] != "memory"])
def test_a_yes_takes_effect(job, case, request):
    left, right, options = table(1), table(1 if job in ONE_SET else 2), options_for(case)
    column = {"haversine": "place", "hamming": "bits", "jaccard": "bits"}.get(case, "point")
    sides = [side["key" if job.startswith("equi") else column] for side in (left, right)]
    if job.startswith("equi"):
        distances = 1.0 * (sides[0][:, None] != sides[1])
    elif case in ("dot", "hamming", "jaccard"):
        distances = scores.distances(case, *sides)
    elif case == "box":
        distances = in_a_box(*sides, 2, "euclidean")
    else:
        distances = between(*sides, case if case in METRICS else "euclidean")
    eps = 0.5 if job.startswith("equi") else np.quantile(distances, 0.07 if job in ONE_SET else 0.04) + 1e-9
    same, gap = left["group"][:, None] == right["group"], abs(left["size"][:, None] - right["size"])
    distances[{"by": ~same, "not_by": same, "within": gap > 0.4}.get(case, False)] = np.inf
    radii = left["size"][:, None] if case == "Radii" else eps
    expected = brute_force(job, distances, radii, options.get("how", "inner"))
    assert expected

    if case == "shard":
        parts = [lines(run(job, left, right, eps, shard=(i, 2)), eps) for i in range(2)]
        assert all(parts)
        assert sorted(parts[0] + parts[1]) == expected
    elif case == "select":
        plain, chosen = (arrow.table(run(job, left, right, eps, **own)).to_pydict() for own in ({}, options))
        assert chosen["size"] == left["size"][plain.get("left", slice(None))].tolist()
    elif case == "Index" and job == "dedup":
        found = nj.dedup(sides[0], eps=eps, against=nj.Index(sides[0][:5]))
        assert (found.against < 5).tolist() == (distances[:, :5] <= eps).any(1).tolist()
    elif case == "Index":
        method = getattr(nj.Index(sides[1]), job.partition("(")[0])
        assert lines(method(sides[0], **needs(job, eps)), eps) == expected
    elif case == "GPU tensors":
        request.getfixturevalue("gpu")
        assert lines(run(job, *map(pytest.importorskip("cupy").asarray, sides), eps, None), eps) == expected
    elif case == "on_gpu":
        request.getfixturevalue("gpu")
        found = run(job, *sides, eps, None, **options)
        assert any(isinstance(field, nj.GpuArray) for field in vars(found).values())
        assert lines(found, eps) == expected
    else:
        assert lines(run(job, left, right, eps, column, **options), eps) == expected
        assert lines(run(job, left, right, abs(eps)), abs(eps)) != expected


@pytest.mark.parametrize("job", [job for job, case, is_taken in CELLS if is_taken and case == "memory"])
def test_a_budget_changes_the_way_or_stops_the_job(job):
    rng = np.random.default_rng(3)
    large = rng.integers(0, 10**8, (2, 100_000)) if job.startswith("equi") else rng.random((2, 40_000, 3))
    for sides, eps in (large[:, :N], 0.3), (large, 0.002):
        try:
            found = run(job, *sides, eps, None, memory="1M", device="cpu")
        except (MemoryError, ValueError) as error:
            assert sides is large and "of memory that" in str(error)  # noqa: PT017, PT018
            return
        assert lines(found, eps) == lines(run(job, *sides, eps, None, device="cpu"), eps)
    assert "blocks" in found.stats["counters"] | found.stats["plan"]
