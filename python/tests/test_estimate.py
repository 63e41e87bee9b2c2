"""Estimates, against the counts of SciPy and of the join itself."""

import csv
import gzip
import xml.etree.ElementTree as ET

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist, pdist

import nearjoin as nj

SVG = "{http://www.w3.org/2000/svg}"


def uniform(rows, columns, seed=0):
    return np.random.default_rng(seed).random((rows, columns))


def words(svg):
    return [element.text for element in ET.fromstring(svg).iter(f"{SVG}text")]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine"])
@pytest.mark.parametrize("two_sets", [False, True])
def test_a_small_input_is_counted_exactly(metric, two_sets, device):
    left, right = uniform(300, 3), uniform(200, 3, seed=1) if two_sets else None
    name = metric.replace("manhattan", "cityblock")
    distances = cdist(left, right, name) if two_sets else pdist(left, name)
    forecasts = nj.estimate(left, right, metric=metric, device=device)
    assert len(forecasts.table) == 8
    for row in [*forecasts.table, forecasts.at(0.1234), forecasts.at(0), forecasts.at(np.inf)]:
        pairs = np.count_nonzero(distances <= row.eps)
        assert row == nj.Forecast(
            row.eps, pairs * (1 if two_sets else 2) / 300, pairs, pairs, pairs, 16 * pairs
        )


@pytest.mark.parametrize("options", [{"metric": "haversine", "unit": "mi"}, {"box": 50}])
def test_units_boxes_and_skipped_rows(options):
    points = uniform(4000, 2) * 80
    points[::7, 0] = np.nan
    with pytest.raises(ValueError, match="row 0"):
        nj.estimate(points, **options)
    with pytest.warns(UserWarning, match="572"):
        forecasts = nj.estimate(points, skip_invalid=True, plot=True, **options)
    valid = points[~np.isnan(points[:, 0])]
    assert {row.low == row.high for row in forecasts.table} == {True, False}
    for row in forecasts.table:
        assert row.low <= nj.range_count(valid, eps=row.eps, **options) <= row.high
    assert ("eps (mi)" in words(forecasts.svg)) == ("unit" in options)


@pytest.mark.parametrize("right_rows", [None, 3000])
def test_the_range_is_as_wide_as_the_scatter(right_rows):
    """Shuffling the rows draws other samples. The density is uneven, so hits come in clumps."""
    rng = np.random.default_rng(0)
    left = rng.exponential(size=(4000, 4))
    right = right_rows and rng.exponential(size=(right_rows, 4))
    within = KDTree(left).count_neighbors(KDTree(right if right_rows else left), 1.0)
    pairs = within if right_rows else (within - len(left)) // 2
    rows = [
        nj.estimate(rng.permutation(left), right_rows and rng.permutation(right)).at(1.0) for _ in range(20)
    ]
    assert all(row.low <= pairs <= row.high for row in rows)
    scatter = np.sqrt(np.mean([(row.pairs - pairs) ** 2 for row in rows]))
    assert 4 < np.mean([row.high - row.low for row in rows]) / scatter < 12


def test_sorted_rows_and_a_copy_on_the_right():
    points = np.arange(300_000.0)
    for forecast, pairs in [
        (nj.estimate(points).at(1), 299_999),
        (nj.estimate(points, points).at(0), 300_000),
    ]:
        assert forecast.low <= pairs <= forecast.high < 1.02 * pairs


def test_the_answer_does_not_depend_on_the_plan(backend):
    points = np.round(uniform(3000, 3) * 40)
    usual, forced = (nj.estimate(points, plot=True, **options) for options in ({"threads": 1}, backend))
    assert (forced.table, forced.svg) == (usual.table, usual.svg)


def test_the_eps_for_a_number_of_neighbours():
    points = uniform(20_000, 3)
    forecasts = nj.estimate(points, neighbors=7)
    eps = forecasts.eps_for(7)
    assert forecasts.at(eps) in forecasts.table
    assert f"eps is {eps}." in repr(forecasts)
    assert 7 <= 2 * len(KDTree(points).query_pairs(eps)) / len(points) <= 7.07
    counts = [forecasts.at(eps).pairs for eps in np.geomspace(1e-3, 2, 5000)]
    assert counts == sorted(counts)
    assert forecasts.svg is None


def test_a_mass_of_equal_rows_is_not_listed():
    points = uniform(200_000, 2)
    points[::2] = 0.5
    forecasts = nj.estimate(points, plot=True)
    assert forecasts.stats["pairs"] < 1e6
    assert forecasts.table == [forecasts.at(0)]
    assert forecasts.at(0).low <= 100_000 * 99_999 // 2 <= forecasts.at(0).high


@pytest.mark.parametrize(("left", "right"), [(0, None), (1, None), (0, 5), (5, 0)])
def test_no_two_rows(left, right):
    forecasts = nj.estimate(uniform(left, 2), None if right is None else uniform(right, 2), plot=True)
    assert (forecasts.table, forecasts.at(9)) == ([], nj.Forecast(9, 0, 0, 0, 0, 0))
    assert words(forecasts.svg) == [repr(forecasts)] == ["There are no two rows to pair."]


@pytest.mark.parametrize("points", [[3, 3], [0, 1], [0, 1e-150, 1e150], [0, 1, 1 + 1e-15], [7] * 2000])
def test_degenerate_plots_have_numbers(points):
    forecasts = nj.estimate(points, neighbors=1, plot=True)
    assert "Neighbours within eps" in words(forecasts.svg)
    assert not any(word in forecasts.svg + repr(forecasts) for word in ("NaN", "inf"))


@pytest.mark.parametrize("two_sets", [False, True])
def test_the_k_distance_plot_shows_the_kth_distances(two_sets):
    left, right = uniform(200, 2), uniform(500, 2, seed=1) if two_sets else None
    forecasts = nj.estimate(left, right, neighbors=2.5, plot=True)
    kth = np.sort(np.sort(cdist(left, right if two_sets else left))[:, 2 if two_sets else 3])
    panel = ET.fromstring(forecasts.svg).findall(f"{SVG}g")[1]
    curve = max((line.get("points").split() for line in panel.iter(f"{SVG}polyline")), key=len)
    heights = [float(point.split(",")[1]) for point in curve[::2]]
    assert np.corrcoef(heights, kth)[0, 1] < -0.99999
    eps = forecasts.eps_for(2.5)
    assert f"{np.count_nonzero(kth <= eps) // 2}% within eps {eps}" in words(forecasts.svg)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"neighbors": 0}, ValueError, "above 0"),
        ({"neighbors": np.nan}, ValueError, "above 0"),
        ({"neighbors": 700}, ValueError, "at most 699"),
        ({"right": [1, 2]}, ValueError, "columns"),
        ({"plot": "eps.svg"}, TypeError, "True or False"),
        ({"memory": "1M"}, ValueError, "allow more memory"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        nj.estimate(uniform(700, 2), **arguments)


def test_explain_lists_the_samples(capsys):
    nj.estimate(uniform(1000, 2), explain=True)
    assert capsys.readouterr().err.startswith(
        "Samples of 1,000 rows:\n  500 rows within inf: 124,750 pairs\n"
    )


def load(path):
    if path.suffix == ".npy":
        return np.load(path)
    with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
        lines = csv.reader(file)
        lat, lon = (
            i for i, name in enumerate(next(lines)) if name in ("lat", "lon", "latitude", "longitude")
        )
        return np.array([(float(line[lat]), float(line[lon])) for line in lines])


@pytest.mark.parametrize(
    ("names", "metric"),
    [
        (["uci_letter.npy"], "euclidean"),
        (["uci_shuttle.npy"], "euclidean"),
        (["lidar_autzen_xyz.npy"], "euclidean"),
        (["siftsmall_base.npy"], "euclidean"),
        (["minilm_tokens_384.npy"], "cosine"),
        (["airports_world.csv.gz"], "haversine"),
        (["geonames_cities500.csv.gz"], "haversine"),
        (["airports_world.csv.gz", "geonames_cities500.csv.gz"], "haversine"),
    ],
)
def test_real_counts_lie_in_their_ranges(names, metric, data_folder):
    sides = [load(data_folder / name) for name in names]
    table = nj.estimate(*sides, metric=metric).table
    assert len(table) >= 8
    for row in table:
        assert row.low <= nj.range_count(*sides, eps=row.eps, metric=metric) <= row.high
        assert row.high <= 1.6 * row.low
