"""The benchmark of small joins, at its shortest."""

import nearjoin as nj
from bench.__main__ import main


def test_right_answers_pass_and_a_wrong_one_is_caught(monkeypatch, capsys):
    command = ["latency", "--columns", "3", "--runs", "1", "--starts", "1"]
    assert main(command) == 0
    assert "| `import nearjoin` | " in capsys.readouterr().out
    right = nj.range_count
    monkeypatch.setattr(nj, "range_count", lambda points, eps: right(points, eps=eps / 2))
    assert main(command) == 1
    assert capsys.readouterr().out.count("WRONG") == 1
