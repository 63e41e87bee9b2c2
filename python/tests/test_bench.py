"""The benchmark harness runs, and its checks can fail."""

import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import numpy as np

import nearjoin as nj
from bench import answers, oracle, workloads
from bench.rows import Selectivity


def test_the_smallest_rows_pass(tmp_path):
    path = tmp_path / "report.json"
    command = [sys.executable, "-m", "bench", "smoke", "--peers", "scipy", "--json", path]
    command += ["--device", "cpu", "--runs", "1", "--variant", "default", "index=scan,shortc=off"]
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
