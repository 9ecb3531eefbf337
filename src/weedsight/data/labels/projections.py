"""This module reprojects shapes between coordinate systems, and reports how accurate that is."""

import math
import warnings
from functools import lru_cache
from typing import NamedTuple

import geopandas as gpd
import numpy as np
import pyproj
import shapely
from pyproj.exceptions import ProjError
from pyproj.transformer import AreaOfInterest, TransformerGroup

WGS84 = "EPSG:4326"
LONGEST_EDGE = 50
"""Edges are split to this length in metres, at which reprojection bends a straight one by under 0.1 mm."""
_EARTH = pyproj.Geod(ellps="WGS84")


@lru_cache(16)
def transformer(source: str, target: str) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(source, target, always_xy=True)


def local_crs(longitude: float, latitude: float) -> str:
    """Return a system in true metres east and north of a point."""
    return f"+proj=tmerc +lon_0={longitude:.7f} +lat_0={latitude:.7f} +k=1 +datum=WGS84 +units=m +type=crs"


def reprojected[Shapes: (gpd.GeoSeries, gpd.GeoDataFrame)](shapes: Shapes, crs: str) -> Shapes:
    """Reproject shapes into `crs`, with enough added vertices that their edges stay in place."""
    unit = shapes.crs.axis_info[0].unit_conversion_factor * (_EARTH.a if shapes.crs.is_geographic else 1)
    parts = shapes.geometry.to_numpy(copy=True)
    long = np.flatnonzero(shapely.length(parts) * unit > LONGEST_EDGE)
    crossing = long[~shapely.is_valid(parts[long])]  # Adding vertices to such a polygon would drop a part of it.
    parts[crossing] = shapely.make_valid(parts[crossing], method="structure")
    parts[long] = shapely.segmentize(parts[long], LONGEST_EDGE / unit)
    dense = gpd.GeoSeries(parts, shapes.index, shapes.crs, name=shapes.geometry.name)
    return (shapes.set_geometry(dense) if isinstance(shapes, gpd.GeoDataFrame) else dense).to_crs(crs)


class DatumShift(NamedTuple):
    """A position in WGS84 may be off by `metres` (infinite if unknown). Installing PROJ's `grid` would reduce that."""

    metres: float
    grid: str | None = None


def datum_shift(crs: pyproj.CRS, x: float, y: float) -> DatumShift:
    """Return the accuracy of PROJ's datum shift at a point. A null shift, as from ETRS89 or NAD83, counts as exact."""
    to_degrees = pyproj.Transformer.from_crs(crs, WGS84, always_xy=True)
    lon, lat = to_degrees.transform(x, y)
    try:
        used = to_degrees.get_last_used_operation()
    except ProjError:  # The transform leaves the coordinates unchanged.
        used = to_degrees
    unshifted = pyproj.Transformer.from_crs(crs, geodetic := crs.geodetic_crs, always_xy=True).transform(x, y)
    if "ballpark" in used.description.casefold():
        # A registered datum on a satellite ellipsoid with no listed shift, such as China's, needs none.
        is_modern = geodetic and geodetic.to_epsg() and crs.ellipsoid and crs.ellipsoid.semi_major_metre == _EARTH.a
        metres = 0 if is_modern else math.inf
    elif _EARTH.inv(lon, lat, *unshifted)[2] < 0.01:
        metres = 0
    else:
        metres = used.accuracy if used.accuracy >= 0 else math.inf
    if not metres:
        return DatumShift(0)
    with warnings.catch_warnings(action="ignore"):
        others = TransformerGroup(crs, WGS84, area_of_interest=AreaOfInterest(lon, lat, lon, lat))
    better = [op for op in others.unavailable_operations if op.grids and 0 <= op.accuracy < metres]
    best = min(better, key=lambda op: op.accuracy, default=None)
    return DatumShift(metres, next(iter(best.grids)).short_name if best else None)
