"""The jobs that time untidy shapes, groups and repeated calls, at tiny sizes."""

import re

import numpy as np
import pytest

import nearjoin as nj
from bench.__main__ import main
from bench.checking.shapes import OPERATIONS, Problem
from bench.workloads import radii
from bench.workloads.shapes import SHAPES, cube, halos


def problem(name, form="untidy"):
    shape = SHAPES[name]
    return Problem(getattr(shape, form)(2000 / shape.rows), shape.k, shape.metric)


@pytest.mark.parametrize("name", SHAPES)
def test_a_shape_and_its_tidy_input_are_alike_in_form_and_pairs(name):
    own, tidy = problem(name), problem(name, "tidy")
    np.testing.assert_equal(own.sides, problem(name).sides)
    assert (own.sides.left.shape, own.sides.left.dtype) == (tidy.sides.left.shape, tidy.sides.left.dtype)
    for each in (own, tidy):
        neighbours = len(each.range.call(device="cpu")) * (2 if each.sides.right is None else 1)
        assert 0.6 < neighbours / len(each.sides.left) / each.k < 1.6


@pytest.mark.parametrize("name", SHAPES)
def test_answers_on_shapes_equal_brute_force(name, device):
    own = problem(name)
    for operation in OPERATIONS:
        call, is_right = getattr(own, operation)
        assert is_right(call(device=device)), operation


@pytest.mark.parametrize("name", ["globe", "specks"])
@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_wrong_answer_is_noticed(name, operation):
    own = problem(name)
    call, is_right = getattr(own, operation)
    assert not is_right(call(**{"k": own.k + 1} if operation == "knn" else {"eps": own.eps / 20}))


def test_halos_repeat_and_are_clumped():
    points = halos(20_000)
    np.testing.assert_array_equal(points, halos(20_000))
    assert (points.dtype, points.min() >= 0, points.max() <= 1) == (np.float32, True, True)
    assert 0.6 < nj.dbscan(points, eps=0.005, min_samples=5).core.mean() < 0.7


def test_the_eps_of_a_cube_allows_for_its_faces():
    for size in (10, 500):
        pairs = nj.range_join(cube(10_000), eps=radii.cube_eps(size, 5), by=np.arange(10_000) // size)
        assert len(pairs) == pytest.approx(25_000, rel=0.05)


@pytest.mark.parametrize(
    ("words", "line", "count"),
    [
        ("shapes globe clump --scale 0.002 --runs 1 --peers", r"s = +[\d.]+  pairs .* rechecked", 8),
        ("shapes sites --scale 0.001 --operations knn --limit 0", "the worst is inf", 1),
        ("halos halos2m unif3d10m halos10m halos37m --scale 0.0002 --runs 1", "clusters  right", 4),
        ("by --rows 2001 --sizes 2 256 100000 --runs 1", "ns a row .* right", 8),
        ("by --rows 2001 --sizes 7 --shuffle --operations knn --runs 1", "ns a row .* right", 2),
        ("embeddings embed48d2k --eps 0.1 -k 3 --runs 1 --variant default bits=8", "pairs  right", 4),
        ("frames --scale 0.002 --runs 1", "pairs  right", 2),
        ("repeats --scale 0.0005 --calls 2", r"[\d.]+ \w+, [\d.]+ \w+  right", 2),
        ("queries --rows 5 1000 --queries 20", " us .* right", 4),
    ],
)
def test_the_jobs_print_a_line_for_each_row(capsys, words, line, count):
    assert main(words.split()) == 0
    assert len(re.findall(line, capsys.readouterr().out)) == count


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_halos_are_clustered_on_the_card(gpu, library):
    pytest.importorskip(library)
    assert main(["halos", "--scale", "0.005", "--places", "card", "--library", library, "--runs", "1"]) == 0
