"""The benchmark of small joins, at its shortest."""

import sys

import nearjoin as nj
from bench import latency


def test_right_answers_pass_and_a_wrong_one_is_caught(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["bench", "--columns", "3", "--runs", "1", "--starts", "1"])
    assert latency.main() == 0
    assert "| `import nearjoin` | " in capsys.readouterr().out
    right = nj.range_count
    monkeypatch.setattr(nj, "range_count", lambda points, eps: right(points, eps=eps / 2))
    assert latency.main() == 1
    assert capsys.readouterr().out.count("WRONG") == 1
