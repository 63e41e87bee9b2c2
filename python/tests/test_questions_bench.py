"""The benchmark of radii, conditions, matches and reductions, at its smallest."""

import nearjoin as nj
from bench.__main__ import main


def test_right_answers_pass_and_a_wrong_one_is_caught(monkeypatch, capsys):
    command = ["questions", "--scale", "0.001", "--runs", "1"]
    assert main([*command, "--peers"]) == 0
    assert capsys.readouterr().out.count("right") == 10
    right = nj.match
    monkeypatch.setattr(nj, "match", lambda left, others, **options: right(left, others[::-1], **options))
    assert main([*command, "one-to-one"]) == 1
