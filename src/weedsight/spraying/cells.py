"""This module defines a prescription's grid: square cells that face north, or that lie along a boom's course."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import geopandas as gpd
import numpy as np
import pyproj
import rasterio.features
import shapely
from rasterio import Affine

from weedsight.data.labels.projections import WGS84, reprojected, transformer
from weedsight.errors import PrescriptionError

MAX_CELLS, CELLS_AT_ONCE = 200_000_000, 2_000_000
_GRAZE = 1e-3
"""A cell that reaches less far than this into one of another grid only shares its edge."""


@dataclass(frozen=True)
class Cells:
    """In cell units, x counts columns and y rows. `transform` takes those to `crs`. A cell's `side` is in metres."""

    crs: str
    transform: Affine
    shape: tuple[int, int]
    side: float

    def __post_init__(self) -> None:
        if math.prod(self.shape) > MAX_CELLS:
            raise PrescriptionError(
                f"The field needs {math.prod(self.shape):,} cells of {self.side:g} m, and the limit is {MAX_CELLS:,}. "
                "Choose a larger `cell` or `section_width`, and check that the boundary holds this field alone."
            )

    @classmethod
    def around(cls, area: shapely.Geometry, side: float) -> Self:
        """Return a grid along longitude and latitude, as ISOXML needs, with row 0 one cell south of an area."""
        west, south, east, north = area.bounds
        middle, geod, delta = ((west + east) / 2, (south + north) / 2), pyproj.Geod(ellps="WGS84"), 1e-4
        east_step = side * delta / geod.inv(*middle, middle[0] + delta, middle[1])[2]
        north_step = side * delta / geod.inv(*middle, middle[0], middle[1] + delta)[2]
        east_step, north_step = round(east_step, 12), round(north_step, 12)
        west, south = round(west - east_step, 9), round(south - north_step, 9)
        shape = math.ceil((north - south) / north_step) + 1, math.ceil((east - west) / east_step) + 1
        return cls(WGS84, Affine(east_step, 0, west, 0, north_step, south), shape, side)

    def coarser(self, times: int) -> Self:
        """Return the grid in which each cell is `times` of these across."""
        shape = -(-self.shape[0] // times), -(-self.shape[1] // times)
        return type(self)(self.crs, self.transform * Affine.scale(times), shape, self.side * times)

    def from_degrees(self, shapes: Any) -> Any:
        origin, back = (self.transform.c, self.transform.f), np.reshape((~self.transform)[:6], (2, 3))[:, :2]
        return shapely.transform(_projected(shapes, WGS84, self.crs), lambda xy: (xy - origin) @ back.T)

    def to_degrees(self, shapes: Any) -> Any:
        placed = shapely.transform(shapes, lambda x, y: self.transform * (x, y), interleaved=False)
        return _projected(placed, self.crs, WGS84)

    def locate(self, x: Any, y: Any, *, crs: str = WGS84) -> np.ndarray:
        """Return the x and the y, in cell units, of points in some coordinate system."""
        return np.array(~self.transform * transformer(crs, self.crs).transform(x, y))

    def touching(self, area: shapely.Geometry) -> np.ndarray:
        """Return a mask of the cells that a shape in cell units overlaps, however little."""
        if area.is_empty:
            return np.zeros(self.shape, bool)
        return rasterio.features.rasterize([area], self.shape, all_touched=True, dtype="uint8") > 0

    def inside(self, area: shapely.Geometry) -> np.ndarray:
        """Return a mask of the cells that lie wholly in an area in cell units."""
        return self.touching(area) & ~self.touching(area.boundary)

    def onto(self, other: Cells, values: np.ndarray) -> np.ndarray:
        """Give each cell of another grid the highest of the values that reach into it, so that none is lost."""
        result, last = np.zeros(other.shape, values.dtype), np.array(other.shape[::-1])[:, None] - 1
        corners = other.locate(*self.transform * (np.array([0, 1, 0]), np.array([0, 0, 1])), crs=self.crs)
        reach = np.abs(corners[:, 1:] - corners[:, :1]).sum(1, keepdims=True) / 2 - _GRAZE
        chosen = np.flatnonzero(values)
        for start in range(0, len(chosen), CELLS_AT_ONCE):
            row, column = np.divmod(chosen[start : start + CELLS_AT_ONCE], self.shape[1])
            middles = other.locate(*self.transform * (column + 0.5, row + 0.5), crs=self.crs)
            low, high = (np.floor(middles + way * reach).astype(np.int32) for way in (-1, 1))
            on_grid = ((high >= 0) & (low <= last)).all(0)
            low, high, own = (
                low[:, on_grid].clip(min=0),
                np.minimum(high[:, on_grid], last),
                values[row, column][on_grid],
            )
            for step in product(*map(range, (high - low).max(1, initial=0) + 1)):
                x, y = np.minimum(low + np.array(step, np.int32)[:, None], high)
                np.maximum.at(result.reshape(-1), y * other.shape[1] + x, own)
        return result

    @property
    def precision(self) -> float:
        """Return the step, in cells, to which polygons are rounded: about 1 mm, which every format can hold."""
        return 2.0 ** -math.ceil(math.log2(self.side / 0.001))

    def hectares(self, count: float) -> float:
        return float(count * self.side**2 / 10_000)


def _projected(shapes: Any, source: str, target: str) -> Any:
    """Reproject one shape, or an array of them."""
    if source == target:
        return shapes
    result = reprojected(gpd.GeoSeries(np.atleast_1d(shapes), crs=source), target).to_numpy()
    return result if isinstance(shapes, np.ndarray) else result[0]
