"""The benchmark harness runs, and its checks can fail."""

import dataclasses
import gzip
import json
import os
import subprocess
import sys
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import nearjoin as nj
from bench.__main__ import main
from bench.checking import answers, cache, oracle
from bench.peers.cpu import Search
from bench.peers.libraries import PEERS, Peer
from bench.timing import measure, report
from bench.timing.workers import TaskFailed, Worker
from bench.workloads import arrays
from bench.workloads.rows import DEFAULT, ROWS, Digest, MeanDistance, Selectivity


def test_the_smallest_rows_pass(tmp_path):
    path = tmp_path / "report.json"
    command = [
        sys.executable,
        "-m",
        "bench",
        "smoke",
        "--peers",
        "scipy",
        "--json",
        path,
        "--cache",
        tmp_path,
    ]
    command += ["--device", "cpu", "--runs", "1", "--variant", "index=grid", "index=scan,shortc=off"]
    finished = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr

    rows = {row["name"]: row for row in json.loads(path.read_text())["rows"]}
    for row in rows["tiny"], rows["tiny-knn"]:
        assert [run["stats"]["plan"]["index"] for run in row["nearjoin"][1:]] == ["grid", "scan"]
        assert row["nearjoin"][0]["contender"] == DEFAULT
        assert [(peer["contender"], peer["fault"]) for peer in row["peers"]] == [("scipy", None)]
        assert f"{row['name']}: {row['nearjoin'][1]['contender']}: " in finished.stderr


def test_the_cache_gives_what_would_be_computed(tmp_path, monkeypatch):
    rows = [ROWS[name] for name in ("tiny", "tiny-knn", "tiny-cosine")]

    def contents(folder):
        for row in rows:
            points = cache.points(row.workload, folder)
            truth = cache.truth(row, points, folder)
            yield points.shape, points.tobytes(), {sampled: near.tolist() for sampled, near in truth.items()}

    computed = list(contents(None))
    cache.fill(rows, tmp_path / "new")
    monkeypatch.setattr(cache, "arrays", None)
    monkeypatch.setattr(cache, "oracle", None)
    assert list(contents(tmp_path / "new")) == computed


def test_a_failed_task_costs_only_itself():
    with closing(Worker()) as worker:
        assert worker.run(os.getpid) == worker.run(os.getpid) != os.getpid()
        for task, seconds, fault in [
            (partial(int, "x"), None, "ValueError"),
            (partial(os._exit, 3), None, "status 3"),
            (partial(time.sleep, 60), 0.1, "over 0.1 s"),
        ]:
            with pytest.raises(TaskFailed, match=fault):
                worker.run(task, seconds)
        assert worker.run(partial(int, "7")) == 7


def test_wrong_neighbours_are_caught():
    points = arrays.generate("unif2d1k")
    truth = oracle.sampled_neighbours(points, 0.1)
    for eps, is_right in [(0.1, True), (0.099, False), (0.101, False)]:
        pairs, graph = nj.range_join(points, eps=eps), nj.range_graph(points, eps=eps)
        counts = nj.range_count(points, eps=eps, per_row=True)
        forms = [
            answers.from_pairs(pairs),
            answers.from_graph(graph),
            answers.from_count(nj.range_count(points, eps=eps), counts.copy),
            answers.from_unordered_pairs(np.column_stack([pairs.right, pairs.left]), len(points)),
            answers.from_neighbour_lists(np.split(graph.indices, graph.offsets[1:-1])),
        ]
        assert [(form.digest.pairs, form.agrees(truth)) for form in forms] == [(len(pairs), is_right)] * len(
            forms
        )


def test_a_wrong_order_is_caught():
    points = arrays.generate("unif2d1k")
    graph = nj.range_graph(points, eps=0.1)
    indices = graph.indices.copy()
    indices[[0, 1]] = indices[[1, 0]]
    answer = answers.from_graph(dataclasses.replace(graph, indices=indices))
    assert not answer.agrees(oracle.sampled_neighbours(points, 0.1))


def test_wrong_nearest_neighbours_are_caught():
    row = ROWS["tiny-knn"]
    points = arrays.generate(row.workload)
    found, truth = nj.knn_join(points, k=row.k), oracle.sampled_nearest(points, row.k)
    swapped, nudged = found.indices.copy(), found.distances.copy()
    swapped[0, :2] = swapped[0, 1::-1]
    nudged[-1, 2] = np.nextafter(nudged[-1, 2], 1)
    results = [
        found,
        dataclasses.replace(found, indices=swapped),
        dataclasses.replace(found, distances=nudged),
    ]
    assert [answers.from_nearest(each, points, row).agrees(truth) for each in results] == [True, False, False]


def test_a_mean_distance_is_met_within_its_rounding():
    accepted = [MeanDistance(0.25, 0.01).accepts(Digest(1, mean), 1) for mean in (0.244, 0.246, 0.256, None)]
    assert accepted == [False, True, False, False]


def test_a_selectivity_is_met_within_two_percent_or_its_rounding():
    def accepted(expected, means):
        return [expected.accepts(Digest(round(mean * 50)), rows=100) for mean in means]

    assert accepted(Selectivity(157), [153, 154, 160, 161]) == [False, True, True, False]
    assert accepted(Selectivity(4), [3.4, 3.6, 4.4, 4.6]) == [False, True, True, False]


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "chebyshev"])
def test_the_oracle_keeps_pairs_on_the_boundary_far_from_the_origin(metric):
    points = arrays.generate("unif5d30k") + np.float32(0 if metric == "cosine" else 1000)
    name = "cityblock" if metric == "manhattan" else metric
    # SciPy rounds cosines differently, so their eps lies between two distances.
    eps = np.sort(cdist(points[:1], points, name)[0])[40 : 42 if metric == "cosine" else 41].mean()
    truth = oracle.sampled_neighbours(points, eps, metric)
    assert len(truth[0]) >= 40
    for row, distances in zip(truth, cdist(points[list(truth)], points, name), strict=True):
        assert truth[row].tolist() == [near for near in np.flatnonzero(distances <= eps) if near != row]


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "chebyshev"])
def test_the_oracle_orders_ties_by_row(metric):
    points = np.floor(arrays.generate("unif3d5k") * 12) + np.float32(1000)
    for row, near in oracle.sampled_nearest(points, 7, metric).items():
        order = np.argsort(oracle.distances(points[row], points, metric), kind="stable")
        assert near.tolist() == order[order != row][:7].tolist()


def test_a_knn_peer_has_its_queries_scaled_and_its_wrong_lists_counted(monkeypatch):
    clock = [0.0]

    def search(points, row):
        def build():
            clock[0] += 5

        def query(index, rows):
            lists = np.argsort(cdist(points[rows], points))[:, row.k :: -1]
            lists[:3, 0] = len(points)
            clock[0] += len(lists) / 1000
            return lists

        return Search(build, query, np.asarray, block=150)

    monkeypatch.setitem(PEERS, "cdist", Peer("scipy", knn_search=search))
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    peer = measure.measure_peer(ROWS["tiny-knn"], "cdist", measure.Pace(1, warm_up=False), share=0.01)
    assert (peer.seconds, peer.build_seconds) == pytest.approx((5 + 20, 5))
    assert (peer.share, peer.compared, peer.wrong) == (0.015, 300, 3)


@pytest.mark.parametrize(("eps", "is_exact"), [(0.1, True), (0.099, False)])
def test_a_share_of_the_queries_is_marked_and_checked(eps, is_exact, monkeypatch):
    def search(points, row):
        def query(index, rows):
            return [np.flatnonzero(near)[::-1] for near in cdist(index[rows], index, "cosine") <= eps]

        return Search(points.copy, query, list)

    monkeypatch.setitem(PEERS, "cdist", Peer("scipy", search=search))
    peer = measure.measure_peer(ROWS["tiny-cosine"], "cdist", measure.Pace(1, warm_up=False), share=0.25)
    assert (peer.share, peer.fault is None) == (0.25, is_exact)
    assert f"{peer.seconds:.4f}*" in report.table([report.Outcome(ROWS["tiny-cosine"], [], [peer])])


def test_plans_are_compared_on_rows_and_files(tmp_path, capsys):
    np.save(tmp_path / "a.npy", arrays.generate("unif3d1k"))
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b'name,lon,lat\n"a,b",0,0\nc,3,4\nd,9,9\n'))
    names = ["tiny-cosine", f"{tmp_path}/a.npy:0.1:manhattan", f"{tmp_path}/a.csv.gz:5"]
    command = ["plans", *names, "--device", "cpu", "--count", "--quiet-stages"]
    assert main(command) == 0
    output = capsys.readouterr().out
    assert (output.count("default/best"), output.count("tree/direct "), output.count("tree/matrix ")) == (
        3,
        3,
        2,
    )
    assert "  1 pairs from all" in output


def test_knn_plans_are_compared_and_another_answer_is_caught(tmp_path, monkeypatch, capsys):
    def join(points, _, *, tune, **options):
        return knn_join(points[::-1] if tune else points, **options)

    np.save(tmp_path / "a.npy", arrays.generate("unif3d1k"))
    command = ["plans", f"{tmp_path}/a.npy:k10:cosine", "--device", "cpu", "--runs", "1"]
    assert main(command) == 0
    assert "  10,000 neighbours" in capsys.readouterr().out

    knn_join = nj.knn_join
    monkeypatch.setattr(nj, "knn_join", join)
    assert main(command) == 1
    assert "FAILED" in capsys.readouterr().out


def test_a_plan_with_another_count_is_caught(monkeypatch, capsys):
    def count(points, _, *, eps, tune, **options):
        return range_count(points, eps=eps / 2 if tune else eps, **options)

    range_count = nj.range_count
    monkeypatch.setattr(nj, "range_count", count)
    command = ["plans", "tiny-count", "--device", "cpu", "--runs", "1"]
    assert main(command) == 1
    assert "FAILED" in capsys.readouterr().out
