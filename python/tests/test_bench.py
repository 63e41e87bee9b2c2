"""The benchmark harness runs, and its checks can fail."""

import dataclasses
import gzip
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import nearjoin as nj
from bench import answers, measure, oracle, plans, report, workloads
from bench.peers import PEERS, Peer
from bench.rows import ROWS, Selectivity
from bench.searches import Search


def test_the_smallest_rows_pass(tmp_path):
    path = tmp_path / "report.json"
    command = [sys.executable, "-m", "bench", "smoke", "--peers", "scipy", "--json", path]
    command += ["--device", "cpu", "--runs", "1", "--variant", "index=grid", "index=scan,shortc=off"]
    finished = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr

    row = json.loads(path.read_text())["rows"][0]
    assert [run["stats"]["plan"]["index"] for run in row["nearjoin"]] == ["grid", "scan"]
    assert [(peer["contender"], peer["fault"]) for peer in row["peers"]] == [("scipy", None)]


def test_wrong_neighbours_are_caught():
    points = workloads.generate("unif2d1k")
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
        assert [(form.pairs, form.agrees(truth)) for form in forms] == [(len(pairs), is_right)] * len(forms)


def test_a_wrong_order_is_caught():
    points = workloads.generate("unif2d1k")
    graph = nj.range_graph(points, eps=0.1)
    indices = graph.indices.copy()
    indices[[0, 1]] = indices[[1, 0]]
    answer = answers.from_graph(dataclasses.replace(graph, indices=indices))
    assert not answer.agrees(oracle.sampled_neighbours(points, 0.1))


def test_a_selectivity_is_met_within_two_percent_or_its_rounding():
    def accepted(expected, means):
        return [expected.accepts(pairs=round(mean * 50), rows=100) for mean in means]

    assert accepted(Selectivity(157), [153, 154, 160, 161]) == [False, True, True, False]
    assert accepted(Selectivity(4), [3.4, 3.6, 4.4, 4.6]) == [False, True, True, False]


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "chebyshev"])
def test_the_oracle_keeps_pairs_on_the_boundary_far_from_the_origin(metric):
    points = workloads.generate("unif5d30k") + np.float32(0 if metric == "cosine" else 1000)
    name = "cityblock" if metric == "manhattan" else metric
    # SciPy rounds cosines differently, so their eps lies between two distances.
    eps = np.sort(cdist(points[:1], points, name)[0])[40 : 42 if metric == "cosine" else 41].mean()
    truth = oracle.sampled_neighbours(points, eps, metric)
    assert len(truth[0]) >= 40
    for row, distances in zip(truth, cdist(points[list(truth)], points, name), strict=True):
        assert truth[row].tolist() == [near for near in np.flatnonzero(distances <= eps) if near != row]


@pytest.mark.parametrize(("eps", "is_exact"), [(0.1, True), (0.099, False)])
def test_a_share_of_the_queries_is_marked_and_checked(eps, is_exact, monkeypatch):
    def search(points, row):
        def query(index, rows):
            return [np.flatnonzero(near)[::-1] for near in cdist(index[rows], index, "cosine") <= eps]

        return Search(points.copy, query, list)

    monkeypatch.setitem(PEERS, "cdist", Peer("scipy", search=search))
    peer = measure.measure_peer(ROWS["tiny-cosine"], "cdist", runs=1, share=0.25)
    assert (peer.share, peer.fault is None) == (0.25, is_exact)
    assert f"{peer.seconds:.3f}*" in report.table([report.Outcome(ROWS["tiny-cosine"], [], [peer])])


def test_plans_are_compared_on_rows_and_files(tmp_path, monkeypatch, capsys):
    np.save(tmp_path / "a.npy", workloads.generate("unif3d1k"))
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b'name,lon,lat\n"a,b",0,0\nc,3,4\nd,9,9\n'))
    names = ["tiny-cosine", f"{tmp_path}/a.npy:0.1:manhattan", f"{tmp_path}/a.csv.gz:5"]
    monkeypatch.setattr(sys, "argv", ["plans", *names, "--device", "cpu", "--count", "--quiet-stages"])
    assert plans.main() == 0
    output = capsys.readouterr().out
    assert (output.count("default/best"), output.count("tree/direct "), output.count("tree/matrix ")) == (
        3,
        3,
        2,
    )
    assert "  1 pairs from all" in output


def test_a_plan_with_another_count_is_caught(monkeypatch, capsys):
    def count(points, *, eps, tune, **options):
        return range_count(points, eps=eps / 2 if tune else eps, **options)

    range_count = nj.range_count
    monkeypatch.setattr(nj, "range_count", count)
    monkeypatch.setattr(sys, "argv", ["plans", "tiny-count", "--device", "cpu", "--runs", "1"])
    assert plans.main() == 1
    assert "FAILED" in capsys.readouterr().out
