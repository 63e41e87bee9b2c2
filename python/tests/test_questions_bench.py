"""The benchmarks of conditions, matches, reductions, trees and atoms, at their smallest."""

import nearjoin as nj
from bench.__main__ import main


def test_right_answers_pass_and_a_wrong_one_is_caught(monkeypatch, capsys):
    command = ["questions", "--scale", "0.001", "--runs", "1"]
    assert main([*command, "--peers"]) == 0
    assert capsys.readouterr().out.count("right") == 10
    right = nj.match
    monkeypatch.setattr(nj, "match", lambda left, others, **options: right(left, others[::-1], **options))
    assert main([*command, "one-to-one"]) == 1


def test_trees_and_atoms(monkeypatch, capsys):
    trees, atoms = (["--scale", "0.002", "--runs", "1", row] for row in ("halos1m", "sheared"))
    assert main(["trees", *trees]) == main(["atoms", *atoms, "batch", "--peers"]) == 0
    assert capsys.readouterr().out.count("right") == 3
    for name in "spanning_tree", "neighbor_list":
        right = getattr(nj, name)
        monkeypatch.setattr(nj, name, lambda points, right=right, **own: right(points * 1.1, **own))
    assert main(["trees", *trees]) == main(["atoms", *atoms]) == 1
