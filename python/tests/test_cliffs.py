"""Limits on the work that untidy inputs take."""

import numpy as np
import pytest
from scipy.spatial import KDTree

import nearjoin as nj


@pytest.mark.parametrize(("width", "k"), [(2, 1), (3, 16), (4, 5)])
def test_the_nearest_rows_in_a_small_region_are_not_found_by_a_scan(width, k):
    left, right = np.random.default_rng(width).random((2, 60_000, width))
    right = 0.4 + right / 20
    found = nj.knn_join(left, right, k=k, device="cpu")
    assert found.stats["counters"]["evaluated"] < len(left) * len(right) / 20
    expected = KDTree(right).query(left[:500], k=range(1, k + 1))[1]
    np.testing.assert_array_equal(found.indices[:500], expected)
