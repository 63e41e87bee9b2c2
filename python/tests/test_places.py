"""Geometries and sky coordinates bring their own metric, axes and reference system."""

import pickle
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearjoin as nj

geopandas, shapely = pytest.importorskip("geopandas"), pytest.importorskip("shapely")
LON, LAT = np.random.default_rng(0).uniform([5, 47], [15, 55], (200, 2)).T
PLACES = geopandas.GeoDataFrame(
    {"name": [f"place {row}" for row in range(200)], "area": LAT * LON},
    geometry=geopandas.points_from_xy(LON, LAT, z=LAT),
    crs=4326,
)
ON_SPHERE = nj.knn_join(np.column_stack([LAT, LON]), k=2, metric="haversine")


def assert_same(found, expected):
    assert_array_equal([found.indices, found.distances], [expected.indices, expected.distances])


def saved(frame, path, **how):
    frame.to_parquet(path, **how)
    return path


FORMS = {
    "frame": lambda frame, _: frame,
    "series": lambda frame, _: frame.geometry,
    "wkb": saved,
    "native": lambda frame, path: saved(frame, path, geometry_encoding="geoarrow", write_covering_bbox=True),
    "feather": lambda frame, path: frame.to_feather(path) or path,
    "arrow": lambda frame, _: pa.table(frame.to_arrow()),
    "interleaved": lambda frame, _: pa.table(frame.to_arrow(geometry_encoding="geoarrow")),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_the_system_settles_the_metric_and_the_axes(tmp_path, form):
    places, named = form(PLACES, tmp_path / "a"), pd.DataFrame({"lat": LAT, "lon": LON})
    assert_same(nj.knn_join(places, k=2), ON_SPHERE)
    assert nj.range_count(named, places, eps="1m") == 200
    for sides in [named, places], [places, named]:
        assert nj.range_count(*sides, eps=0, metric="euclidean") == 200
    index = pickle.loads(pickle.dumps(nj.Index(places)))
    assert_array_equal(index.knn_join(named, k=2).distances[:, 1], ON_SPHERE.distances[:, 0])

    flat = PLACES.to_crs(25832).assign(x=LON, y=LAT)
    projected = form(flat, tmp_path / "b")
    assert_same(nj.knn_join(projected, k=2), nj.knn_join(shapely.get_coordinates(flat.geometry), k=2))
    with pytest.raises(ValueError, match=r"in EPSG:4326, but .* in EPSG:25832"):
        nj.knn_join(places, projected, k=1)
    with pytest.raises(ValueError, match="in metre, but haversine takes angles"):
        nj.knn_join(projected, k=1, metric="haversine")


@pytest.mark.parametrize("form", ["frame", "series", "wkb", "arrow"])
def test_a_geometry_that_is_no_point_is_refused_by_row(tmp_path, form):
    places = PLACES.set_geometry(PLACES.force_2d())
    places.loc[[3, 4], "geometry"] = [None, shapely.Point()]
    given = FORMS[form](places, tmp_path / "a")
    with pytest.raises(ValueError, match="row 3"):
        nj.knn_join(given, k=1)
    with pytest.warns(UserWarning, match="skipped 2 rows"):
        nj.knn_join(given, k=1, skip_invalid=True)
    places.loc[7, "geometry"] = shapely.box(0, 0, 1, 1)
    with pytest.raises(ValueError, match=r"row 7, .* is a Polygon.* centroid"):
        nj.knn_join(FORMS[form](places, tmp_path / "b"), k=1, skip_invalid=True)


def test_other_coordinates_come_before_shapes_only_if_they_are_plainly_that(tmp_path):
    rows = np.column_stack([LON, LAT])
    shapes = geopandas.GeoDataFrame({"x": LON, "y": LAT}, geometry=shapely.box(LON, LAT, 20, 60), crs=4326)
    embedded = PLACES.assign(embedding=list(rows))
    for form in FORMS["frame"], saved:
        assert_same(nj.knn_join(form(shapes, tmp_path / "a"), k=2), nj.knn_join(rows, k=2))
        with pytest.raises(ValueError, match="is a Polygon"):
            nj.knn_join(form(shapes.rename(columns={"x": "area", "y": "people"}), tmp_path / "b"), k=2)
        given = form(embedded, tmp_path / "c")
        assert_same(*(nj.knn_join(own, k=2, metric="cosine") for own in (given, rows)))
        with pytest.raises(ValueError, match='has points, and column "embedding" has lists'):
            nj.knn_join(given, k=2)
    flat = PLACES.to_crs(3857).assign(lat=LAT, lon=LON)
    assert_same(nj.knn_join(flat, k=2, metric="haversine"), ON_SPHERE)


@pytest.mark.parametrize("crs", [4326, None])
def test_names_pair_up_with_a_geometrys_axes(crs):
    places = PLACES.set_crs(crs, allow_override=True)
    for north, east in ("y", "x"), ("lat", "lon"), ("northing", "easting"):
        for other in pd.DataFrame({north: LAT, east: LON}), pd.DataFrame({east: LON, north: LAT}):
            assert nj.range_count(places, other, eps=0, metric="euclidean") == 200
            assert nj.range_count(other, places, eps=0, metric="euclidean") == 200
            assert nj.Index(places, metric="euclidean").range_count(other, eps=0) == 200
    rows = np.column_stack([LON, LAT])
    for join in partial(nj.knn_join, places, metric="haversine"), nj.Index(PLACES).knn_join:
        with pytest.raises(ValueError, match="its order is unclear; name its columns lat and lon"):
            join(rows, k=1)


@pytest.mark.parametrize("crs", ["IAU_2015:49900", "EPSG:4978"])
def test_mars_and_the_earths_centre_have_no_default_metric(crs):
    with pytest.raises(ValueError, match="may be no map of the Earth"):
        nj.knn_join(PLACES.set_crs(crs, allow_override=True), k=1)


def test_a_result_can_be_joined_again():
    result = nj.dedup(PLACES, eps=0, select="all")
    for again in result.to_pandas(), result.to_arrow():
        assert_same(nj.knn_join(again, k=2), ON_SPHERE)


def test_wkb_that_says_little(tmp_path):
    cells = shapely.to_wkb(shapely.set_srid(shapely.points(LON, LAT), 4326), byte_order=0, include_srid=True)
    table = pa.table({"geom": cells})
    assert_same(nj.knn_join(table, k=2, columns="geom", metric="haversine"), ON_SPHERE)
    marks = {"ARROW:extension:name": "geoarrow.wkb", "ARROW:extension:metadata": '{"crs": "EPSG:4269"}'}
    pq.write_table(table.cast(pa.schema([table.field(0).with_metadata(marks)])), tmp_path / "a.parquet")
    with pytest.raises(ValueError, match="EPSG:4269, which may be no map"):
        nj.knn_join(tmp_path / "a.parquet", k=2)


def test_geopandas_reads_the_geoparquet_that_is_written(tmp_path):
    saved(PLACES, tmp_path / "a.parquet")
    words = "match a.parquet a.parquet --eps 1m --select all -o b.parquet"
    subprocess.run([sys.executable, "-m", "nearjoin", *words.split()], cwd=tmp_path, check=True)
    for found in (
        geopandas.read_parquet(tmp_path / "b.parquet"),
        geopandas.GeoDataFrame(nj.match(PLACES, PLACES, eps="1m", select="all").to_pandas()),
    ):
        assert found.crs == found["geometry_right"].crs == PLACES.crs
        assert list(found.geometry) == list(found["geometry_right"]) == list(PLACES.geometry)


@pytest.mark.usefixtures("dask_client")
def test_dask_takes_geoparquet(tmp_path):
    from nearjoin import dask

    path = saved(PLACES, tmp_path / "a.parquet")
    with pytest.raises(ValueError, match='geographic; give metric="haversine"'):
        dask.range_count(path, eps=50)
    expected = nj.range_count(path, eps=50)
    assert dask.range_count(path, eps=50, metric="haversine") == expected > 0
    pd.DataFrame({"lat": LAT, "lon": LON}).to_parquet(tmp_path / "b.parquet")
    assert dask.range_count(tmp_path / "b.parquet", path, eps=0, metric="euclidean") == 200


def test_sky_coordinates_in_any_frame():
    coordinates, units = pytest.importorskip("astropy.coordinates"), pytest.importorskip("astropy.units")
    stars, others = (coordinates.SkyCoord(LON[own::2], LAT[own::2], unit="deg") for own in (0, 1))
    rows, separations, _ = stars.match_to_catalog_sky(others)
    table = pytest.importorskip("astropy.table").Table({"id": range(100), "place": others.fk4})
    for right in others, others.galactic, table, {"ra": LON[1::2], "dec": LAT[1::2]}:
        found = nj.knn_join(stars, right, k=1)
        assert_array_equal(found.indices[:, 0], rows)
        assert_allclose(found.distances[:, 0], separations.deg, rtol=1e-8)
    assert nj.range_count(stars, others, eps=20 * units.arcmin) == len(
        stars.search_around_sky(others, 20 * units.arcmin)[0]
    )
    assert_allclose(nj.Index(others).knn_join(stars[0], k=1).distances, separations.deg[0])
    again = nj.dedup(table, eps=0, select="place").to_arrow()
    assert_array_equal(nj.knn_join(stars, again, k=1).indices[:, 0], rows)
    with pytest.raises(ValueError, match=r"equatorial.*galactic"):
        nj.knn_join(stars, {"glon": LON, "glat": LAT}, k=1)
