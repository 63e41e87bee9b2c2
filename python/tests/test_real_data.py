"""Public data sets, with the answers that SciPy gives."""

import numpy as np
import pytest

import nearjoin as nj


@pytest.mark.parametrize(
    ("name", "eps", "expected", "exactly_at_eps"),
    [
        ("uci_letter", 3, 178_237, 32_771),
        ("uci_letter", 0, 2_596, 2_596),
        ("uci_shuttle", 5, 4_009_780, 226_483),
        ("lidar_autzen_xyz", 5, 1_000_439, None),
        ("siftsmall_base", 200, 19_042, None),
    ],
)
def test_known_answers(name, eps, expected, exactly_at_eps, backend, data_folder):
    points = np.load(data_folder / f"{name}.npy", mmap_mode="r")
    pairs = nj.range_join(points, eps=eps, **backend)
    assert len(pairs) == expected
    if exactly_at_eps is not None:
        assert np.count_nonzero(pairs.distance == eps) == exactly_at_eps
    assert np.all(pairs.left < pairs.right)
    assert np.all(np.diff(pairs.left.astype(np.int64) * len(points) + pairs.right) > 0)
    assert nj.range_count(points, eps=eps, **backend) == expected
