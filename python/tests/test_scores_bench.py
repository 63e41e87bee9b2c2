"""The benchmark of dot, hamming and jaccard, at its smallest."""

import nearjoin as nj
from bench.__main__ import main


def test_right_answers_pass_and_a_wrong_one_is_caught(monkeypatch, capsys):
    command = ["scores", "--scale", "0.002", "--runs", "1"]
    assert main(command) == 0
    assert capsys.readouterr().out.count("right") == 5
    right = nj.knn_join
    monkeypatch.setattr(nj, "knn_join", lambda points, **options: right(points[::-1], **options))
    assert main([*command, "dot"]) == 1
