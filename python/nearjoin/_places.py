"""The geometries of GeoPandas and the sky coordinates of astropy, as columns that know their system."""

import json
import sys
from typing import Any

import numpy as np

from nearjoin import _arrow, _native
from nearjoin._foreign import is_a

_POINT = 0


def is_sky(values: object) -> bool:
    return is_a(values, "astropy.coordinates", "SkyCoord")


def is_geometry(array: object) -> bool:
    return is_a(array, "geopandas.array", "GeometryArray")


def from_sky(coordinates: Any, name: str) -> _native.Column:
    """astropy converts every frame to ICRS, so any two can be joined."""
    angles = coordinates.icrs.spherical
    rows = np.ma.column_stack([_degrees(angles.lon), _degrees(angles.lat)]).filled(np.nan)
    return _arrow.from_rows(rows, name).with_metadata(
        {"nearjoin:axes": "ra,dec", "reference_system": "ICRS", "unit": "deg"}
    )


def _degrees(angles: Any) -> Any:
    values = angles.deg
    return np.ma.MaskedArray(getattr(values, "unmasked", values), getattr(values, "mask", False)).ravel()


def from_geometries(array: Any, name: str) -> _native.Column:
    """As GeoArrow has them: points as two numbers, which is quick, and anything else as WKB."""
    shapely, geometries = sys.modules["shapely"], np.asarray(array)
    system = json.dumps({} if array.crs is None else {"crs": array.crs.to_json_dict()})
    if (shapely.get_type_id(geometries) > _POINT).any():
        column = _arrow.from_values(shapely.to_wkb(geometries), name)
        return column.with_metadata({"nearjoin:shapes": "", **_arrow.extension("geoarrow.wkb", system)})
    points = np.full((len(geometries), 2), np.nan)
    found, rows = shapely.get_coordinates(geometries, return_index=True)
    points[rows] = found
    return _arrow.from_rows(points, name).with_metadata(_arrow.extension("geoarrow.point", system))
