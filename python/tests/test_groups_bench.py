"""The benchmark of DBSCAN and deduplication, at its smallest."""

import pytest

import nearjoin as nj
from bench.__main__ import main


@pytest.mark.parametrize("name", ["dbscan", "dedup"])
def test_a_right_answer_passes_and_a_wrong_one_is_caught(name, device, monkeypatch, capsys):
    command = ["groups", f"tiny-{name}", "--device", device, "--runs", "1"]
    assert main(command) == 0
    assert "stages: " in capsys.readouterr().out
    right = getattr(nj, name)
    monkeypatch.setattr(nj, name, lambda points, eps, **options: right(points, eps=eps / 2, **options))
    assert main(command) == 1
    assert "WRONG" in capsys.readouterr().out
