"""The benchmarks of several workers, of budgets and of metrics, at their smallest."""

import sys

import pytest
from processes import posix_only

import nearjoin as nj
from bench import budgets, hybrid, metrics


def run(module, arguments, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["bench", *arguments.split()])
    return module.main()


@posix_only
def test_devices_are_compared(monkeypatch, capsys):
    assert run(hybrid, "tiny-graph tiny-knn --limit 30", monkeypatch) == 0
    lines = [line.split()[:2] for line in capsys.readouterr().out.splitlines() if "% to " in line]
    assert all([row, label] in lines for row in ("tiny-graph", "tiny-knn") for label in ("cpu", "shared"))


@posix_only
def test_a_wrong_answer_is_caught(monkeypatch, capsys):
    graph = nj.range_graph
    monkeypatch.setattr(
        nj, "range_graph", lambda points, _, eps, **options: graph(points, eps=eps / 2, **options)
    )
    assert run(hybrid, "tiny-graph", monkeypatch) == 1
    assert "WRONG" in capsys.readouterr().out


@pytest.mark.usefixtures("gpu")
def test_the_gpu_is_slowed(monkeypatch, capsys):
    assert run(hybrid, "tiny-graph --slowed --seconds 0", monkeypatch) == 0
    assert "hybrid/sum" in capsys.readouterr().out


def test_budgets_are_checked(device, monkeypatch, capsys):
    cases = ["stream-64M", "long-input"] + ["small-card"] * (device == "gpu")
    assert run(budgets, f"{' '.join(cases)} --smoke --device {device}", monkeypatch) == 0
    assert capsys.readouterr().out.count(" ok ") == len(cases)


def test_a_stream_with_a_wrong_row_is_caught(monkeypatch):
    batches = nj.range_batches

    def damaged(*sides, **options):
        for pairs in batches(*sides, **options):
            pairs.right[len(pairs) // 2] += 1
            yield pairs

    monkeypatch.setattr(nj, "range_batches", damaged)
    assert not budgets._stream("cpu", 64_000_000, 1_000_000)[0]


def test_metrics_are_compared(device, monkeypatch, capsys):
    assert run(metrics, f"--rows 2000 --runs 1 --device {device}", monkeypatch) == 0
    assert capsys.readouterr().out.count("  ok") == 8


def test_a_box_that_does_not_wrap_is_caught(monkeypatch, capsys):
    join = nj.knn_join
    monkeypatch.setattr(nj, "knn_join", lambda points, **options: join(points, **{**options, "box": None}))
    assert run(metrics, "--rows 2000 --runs 1 --device cpu", monkeypatch) == 1
    assert capsys.readouterr().out.count("WRONG") == 1
