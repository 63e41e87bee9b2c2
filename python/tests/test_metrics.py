"""Each metric against an outside definition, bit for bit."""

import numpy as np
import pytest
from checks import check_against, random_points, reference
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import nearjoin as nj


@pytest.fixture(params=[2, 3, 16, 17, 65, 384])
def columns(request, device):
    if device == "gpu" and request.param not in (3, 17):
        pytest.skip("the GPU compiles kernels for each width")
    return request.param


def check_metric(metric, columns, dtype, options):
    left, right = random_points(150, columns, dtype, seed=columns), random_points(70, columns, dtype, seed=0)
    options = {**options, "metric": metric}
    check_against(reference(left, left, metric), left, None, options, every_form=True)
    check_against(reference(left, right, metric), left, right, options, every_form=True)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_metrics_with_both_kernels(metric, columns, dtype, plan):
    check_metric(metric, columns, dtype, plan)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("metric", ["manhattan", "chebyshev"])
def test_metrics_with_the_direct_kernel(metric, columns, dtype, backend):
    check_metric(metric, columns, dtype, backend)


@pytest.mark.parametrize("dtype", ["f2", "i1", "u2", "i8"])
@pytest.mark.parametrize("metric", ["cosine", "manhattan", "chebyshev"])
def test_other_dtypes(metric, dtype):
    check_metric(metric, 17, dtype, {"device": "cpu"})


@pytest.mark.parametrize("metric", ["manhattan", "chebyshev"])
def test_the_matrix_kernel_warns_where_it_cannot_run(metric, device):
    points = random_points(150, 3, "f4", seed=1)
    with pytest.warns(UserWarning, match="matrix"):
        count = nj.range_count(points, eps=1, metric=metric, device=device, tune={"kernel": "matrix"})
    assert count == np.triu(reference(points, points, metric) <= 1, 1).sum()
    assert count.stats["plan"]["kernel"] == "direct"


def test_cosine_is_scipys_within_rounding(columns, device):
    left, right = random_points(90, columns, "f8", seed=1), 1e6 * random_points(70, columns, "f8", seed=2)
    pairs = nj.range_join(left, right, eps=3, metric="cosine", device=device)
    assert_allclose(pairs.distance, cdist(left, right, "cosine").ravel(), rtol=0, atol=1e-13)


def test_equal_rows_are_at_cosine_zero(plan):
    points = np.tile(np.float32([1, 2, 3]), (300, 1))
    pairs = nj.range_join(points, eps=0, metric="cosine", **plan)
    assert len(pairs) == nj.range_count(points, eps=0, metric="cosine", **plan) == 44_850
    assert not pairs.distance.any()


def test_a_zero_vector_is_named_or_skipped(plan):
    points = [[1, 0], [0, 0], [3, 0]]
    with pytest.raises(ValueError, match=r"left input, row 1: .*skip_invalid"):
        nj.range_join(points, eps=0.1, metric="cosine", **plan)
    with pytest.raises(ValueError, match="right input, row 1: "):
        nj.range_join([[1, 1]], points, eps=0.1, metric="cosine", **plan)
    with pytest.warns(UserWarning, match=r"skipped 1 row of the left input .* zeros"):
        pairs = nj.range_join(points, eps=0.1, metric="cosine", skip_invalid=True, **plan)
    assert (pairs.left.tolist(), pairs.right.tolist(), pairs.distance.tolist()) == ([0], [2], [0])
