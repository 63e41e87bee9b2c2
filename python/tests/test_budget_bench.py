"""The benchmarks of several workers, of budgets and of metrics, at their smallest."""

import pytest
from processes import posix_only

import nearjoin as nj
from bench.__main__ import main
from bench.jobs import budgets


@posix_only
def test_devices_are_compared(capsys):
    assert main(["hybrid", "tiny-graph", "tiny-knn", "--limit", "30"]) == 0
    lines = [line.split()[:2] for line in capsys.readouterr().out.splitlines() if "% to " in line]
    assert all([row, label] in lines for row in ("tiny-graph", "tiny-knn") for label in ("cpu", "shared"))


@posix_only
def test_a_wrong_answer_is_caught(monkeypatch, capsys):
    graph = nj.range_graph
    monkeypatch.setattr(
        nj, "range_graph", lambda points, _, eps, **options: graph(points, eps=eps / 2, **options)
    )
    assert main(["hybrid", "tiny-graph"]) == 1
    assert "WRONG" in capsys.readouterr().out


@pytest.mark.usefixtures("gpu")
def test_the_gpu_is_slowed(capsys):
    assert main(["hybrid", "tiny-graph", "--slowed", "--seconds", "0"]) == 0
    assert "hybrid/sum" in capsys.readouterr().out


def test_budgets_are_checked(device, capsys):
    cases = ["stream-64M", "long-input"] + ["small-card"] * (device == "gpu")
    assert main(f"budgets {' '.join(cases)} --smoke --device {device}".split()) == 0
    assert capsys.readouterr().out.count(" ok ") == len(cases)


@pytest.mark.usefixtures("gpu")
def test_joins_in_blocks_are_checked(capsys):
    assert main(["blocks", "--scale", "0.001", "--runs", "1", "--embeddings", "embed64d30k"]) == 0
    assert capsys.readouterr().out.count("right") == 4


def test_a_stream_with_a_wrong_row_is_caught(monkeypatch):
    batches = nj.range_batches

    def damaged(*sides, **options):
        for pairs in batches(*sides, **options):
            pairs.right[len(pairs) // 2] += 1
            yield pairs

    monkeypatch.setattr(nj, "range_batches", damaged)
    assert not budgets._stream("cpu", 64_000_000, 1_000_000)[0]


def test_metrics_are_compared(device, capsys):
    assert main(f"metrics --rows 2000 --runs 1 --device {device}".split()) == 0
    assert capsys.readouterr().out.count("  ok") == 8


def test_a_box_that_does_not_wrap_is_caught(monkeypatch, capsys):
    join = nj.knn_join
    monkeypatch.setattr(nj, "knn_join", lambda points, **options: join(points, **{**options, "box": None}))
    assert main(["metrics", "--rows", "2000", "--runs", "1", "--device", "cpu"]) == 1
    assert capsys.readouterr().out.count("WRONG") == 1
