"""The benchmark of shards, at its smallest."""

import nearjoin as nj
from bench.__main__ import main


def test_a_right_answer_passes_and_a_wrong_one_is_caught(device, monkeypatch, capsys):
    command = ["shards", "tiny", "--count", "3", "--device", device, "--runs", "2"]
    assert main(command) == 0
    assert "98,886 pairs, ok" in capsys.readouterr().out
    right = nj.range_join
    monkeypatch.setattr(nj, "range_join", lambda points, shard, **more: right(points, shard=(0, 4), **more))
    assert main(command) == 1
    assert "WRONG" in capsys.readouterr().out
