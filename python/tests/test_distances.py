"""Every form of the result against SciPy's `cdist`, bit for bit."""

import numpy as np
import pytest
from checks import check_against, random_points
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

import nearjoin as nj

WIDTHS = [1, 2, 3, 4, 7, 8, 9, 16, 17, 33, 64, 129, 384, 1024]
DTYPES = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]


def check_against_cdist(left, right, options, *, every_form=False):
    distances = cdist(left.astype(float), (left if right is None else right).astype(float))
    check_against(distances, left, right, options, every_form=every_form)


@pytest.mark.parametrize("columns", WIDTHS)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_any_width(columns, dtype, backend):
    left = random_points(150, columns, dtype, seed=columns)
    check_against_cdist(left, None, backend)
    check_against_cdist(left, random_points(70, columns, dtype, seed=0), backend)


@pytest.mark.parametrize("columns", [1, 3, 17, 1024])
@pytest.mark.parametrize("dtype", DTYPES)
def test_any_dtype(columns, dtype, backend):
    check_against_cdist(random_points(150, columns, dtype, seed=columns), None, backend)


@pytest.mark.parametrize("columns", [1, 3, 17])
def test_graphs_and_counts(columns, backend):
    left = random_points(150, columns, "f4", seed=columns)
    check_against_cdist(left, None, backend, every_form=True)
    check_against_cdist(left, random_points(70, columns, "f4", seed=0), backend, every_form=True)


@pytest.mark.parametrize(("left", "right"), [("f4", "f8"), ("f8", "f2"), ("i1", "f4"), ("u1", "i2")])
def test_sides_of_different_dtypes(left, right, backend):
    check_against_cdist(random_points(90, 3, left, seed=1), random_points(150, 3, right, seed=2), backend)


def test_a_join_too_large_to_run_on_the_calling_thread(backend):
    check_against_cdist(random_points(2500, 3, "f4", seed=3), None, backend, every_form=True)


def test_unordered_gives_the_same_pairs(backend):
    points = random_points(2000, 3, "f4", seed=4)
    ordered = nj.range_join(points, eps=0.3, **backend)
    unordered = nj.range_join(points, eps=0.3, unordered=True, **backend)
    order = np.lexsort([unordered.right, unordered.left])
    assert len(ordered) > 0
    for name in ("left", "right", "distance"):
        assert_array_equal(getattr(unordered, name)[order], getattr(ordered, name))
