"""The cliff finder, and exact answers on its mixtures."""

import numpy as np
import pytest

import nearjoin as nj
from bench.__main__ import main
from bench.jobs import cliffs
from bench.workloads.mixtures import TRAITS, Mixture

MIXTURES = [Mixture.draw(seed, 1500) for seed in range(60)]


def test_draws_repeat_and_cover_every_trait_and_form():
    assert {trait for mixture in MIXTURES for trait in mixture.traits} == set(TRAITS)
    assert len({(mixture.has_right, mixture.group is None) for mixture in MIXTURES}) == 3
    for mixture in MIXTURES:
        np.testing.assert_equal(mixture.untidy(), Mixture.draw(mixture.seed, 1500).untidy())
        assert mixture.untidy().left.shape == mixture.tidy().left.shape


def test_neighbours_in_mixtures_equal_brute_force(device):
    for mixture in MIXTURES:
        sides = mixture.untidy()
        found = nj.knn_join(sides.left, sides.right, k=mixture.k, by=sides.by, device=device)
        assert np.isfinite(found.distances).all(), mixture
        cliffs.check(sides, found)


def test_a_wrong_neighbour_is_noticed():
    sides = MIXTURES[0].tidy()
    found = nj.knn_join(sides.left[::-1], sides.right, k=3)
    with pytest.raises(AssertionError, match="wrong neighbours"):
        cliffs.check(sides, found)


@pytest.mark.parametrize(("limit", "summary"), [("60", "of 2 are over 3"), ("0", "the worst is inf")])
def test_the_job_reports_the_worst_ratio(capsys, limit, summary):
    assert main(["cliffs", "--draws", "2", "--rows", "500", "--runs", "1", "--limit", limit]) == 0
    assert summary in capsys.readouterr().out


@pytest.mark.parametrize("job", ["dot", "hamming", "jaccard", "tree", "match"])
def test_every_job_has_an_answer(capsys, job):
    assert main(["cliffs", "--job", job, "--draws", "6", "--rows", "500", "--runs", "1"]) == 0
    assert "of 6 are over 3" in capsys.readouterr().out
