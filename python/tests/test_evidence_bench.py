"""Real data, guards, ablations, growth, first calls and the chart, at their smallest."""

import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import nearjoin as nj
from bench.__main__ import main
from bench.checking import cache
from bench.peers.cpu import Search
from bench.peers.libraries import PEERS, Peer
from bench.timing import measure, report
from bench.timing.measure import Measurement, Pace
from bench.workloads import catalog
from bench.workloads.rows import DEFAULT, ROWS, Row


@pytest.mark.parametrize(
    ("pace", "compiling", "first", "runs"),
    [
        (Pace(3), 0, 1, 3),
        (Pace(3, patience=1.5), 0.9, 1, 2),
        (Pace(3, patience=2.5), 0, 1, 2),
        (Pace(3, patience=0.5), 0, 1, 1),
        (Pace(3, patience=0.5, long=0.5), 0, None, 1),
        (Pace(3, patience=0.5, long=0.5), 0.2, 1, 1),
    ],
)
def test_a_pace_bounds_the_calls(pace, compiling, first, runs):
    measurement = Measurement("")
    pace.repeat(measurement, lambda: (1, {"stages": {"compile": compiling}}))
    assert (measurement.first_seconds, len(measurement.runs)) == (first, runs)


@pytest.mark.parametrize("job", ["pairs", "graph", "count", "knn"])
def test_guards_pass_and_can_fail(job, monkeypatch):
    def faults():
        return [measure.measure_nearjoin(row, "", {"device": "cpu"}, Pace(1)).fault for row in rows]

    k = 3 * (job == "knn")
    rows = list(catalog.variations(Row("small", "unif3d1k", job, math.inf if k else 0.2, None, k=k)))
    assert faults() == [None] * 4
    for name in "range_join", "range_graph", "range_count", "knn_join":
        join = getattr(nj, name)
        monkeypatch.setattr(
            nj, name, lambda *sides, join=join, **options: join(*sides, **{**options, "metric": "manhattan"})
        )
    assert all(faults())


def test_wide_rows_do_not_fit_narrow_floats():
    points = cache.points("unif3d1k-f64", None)
    assert (points != points.astype(np.float32)).all()


def test_a_stream_that_loses_pairs_is_caught(monkeypatch):
    batches, row = nj.range_batches, Row("small", "unif3d1k", "stream", 0.2, None)
    monkeypatch.setattr(
        nj, "range_batches", lambda points, eps, **options: batches(points, eps=0.19, **options)
    )
    assert "differ" in measure.measure_nearjoin(row, "", {"device": "cpu"}, Pace(1)).fault


@pytest.mark.parametrize(("skipped", "is_exact"), [(0, True), (30, False)])
def test_a_peer_may_choose_among_ties(skipped, is_exact, tmp_path, monkeypatch):
    def search(points, row):
        order = len(points) - 1 - np.argsort(cdist(points, points[::-1]), kind="stable")
        return Search(int, lambda _, rows: order[rows, skipped : skipped + row.k + 1], np.asarray)

    np.save(tmp_path / "ties.npy", np.arange(100, dtype=np.uint8) // 10)
    monkeypatch.setitem(PEERS, "cdist", Peer("scipy", knn_search=search))
    row = Row("ties", str(tmp_path / "ties.npy"), "knn", math.inf, None, k=3)
    assert (measure.measure_peer(row, "cdist", Pace(1), 1).fault is None) == is_exact


def test_real_data_is_joined_beside_peers(data_folder, tmp_path, monkeypatch):
    monkeypatch.setenv("NEARJOIN_TEST_DATA", str(data_folder))
    pytest.importorskip("pyarrow")
    command = f"airports flights --device cpu --peers scipy --brief --json {tmp_path}/report.json"
    finished = subprocess.run(
        [sys.executable, "-m", "bench", *command.split()],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stderr
    airports, flights = json.loads((tmp_path / "report.json").read_text())["rows"]
    assert [peer["fault"] for peer in airports["peers"]] == [None]
    assert flights["nearjoin"][0]["pairs"] == 284_170


def test_missing_data_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("NEARJOIN_TEST_DATA", str(tmp_path))
    with pytest.raises(SystemExit, match="set NEARJOIN_TEST_DATA"):
        main(["real"])


def test_techniques_are_switched(device, capsys):
    assert main(f"ablations --device {device} --scale 0.0001".split()) == 0
    assert capsys.readouterr().out.count(f"| {device}: ") >= 6


def test_growth_is_measured(capsys):
    assert main(["growth", "--rows", "200", "2000", "--runs", "1"]) == 0
    output = capsys.readouterr().out
    assert (output.count("| 13x "), output.count("| stream in 256 MB |")) == (4, 1)


def test_first_calls_and_the_command_are_timed(capsys):
    pytest.importorskip("pyarrow")
    assert main(["starts", "tiny-cosine", "tiny-knn"]) == 0
    assert capsys.readouterr().out.count(" MB |") == 4


def test_a_report_has_the_floor_and_is_drawn(tmp_path):
    pytest.importorskip("matplotlib")
    ours = Measurement(DEFAULT, 0.5, stats={"device": "gpu", "counters": {}})
    peers = [Measurement("torch", 20, fault="differs", share=0.1), Measurement("scipy", 90)]
    outcomes = [report.Outcome(ROWS["expo32d2m"], [ours], peers, has_gpu=True)]
    assert outcomes[0].judgement(ours) == ("40.0x*", "0.6 s met", "0.21")
    report.write_json(tmp_path / "a.json", outcomes, {"gpus": [{"name": "A card"}]})
    main(f"chart {tmp_path}/a.json -o {tmp_path}/a.svg".split())
    drawing = (tmp_path / "a.svg").read_text()
    assert ">PyTorch*, 40x<" in drawing
    assert "<dc:date>" not in drawing
