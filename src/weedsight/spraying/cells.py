"""This module defines the grid for every format: square cells along longitude and latitude, as ISOXML needs."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyproj
import rasterio.features
import shapely

from weedsight.errors import PrescriptionError

MAX_CELLS = 200_000_000


@dataclass(frozen=True)
class Cells:
    """This is a prescription's grid. Row 0 is the southernmost. In cell units, x counts columns and y rows."""

    west: float
    south: float
    east_step: float
    north_step: float
    shape: tuple[int, int]
    side: float

    @classmethod
    def around(cls, area: shapely.Geometry, side: float) -> "Cells":
        """Return a grid of cells of `side` metres over an area in degrees, with a margin of one cell."""
        west, south, east, north = area.bounds
        middle, geod, delta = ((west + east) / 2, (south + north) / 2), pyproj.Geod(ellps="WGS84"), 1e-4
        east_step = side * delta / geod.inv(*middle, middle[0] + delta, middle[1])[2]
        north_step = side * delta / geod.inv(*middle, middle[0], middle[1] + delta)[2]
        east_step, north_step = round(east_step, 12), round(north_step, 12)
        west, south = round(west - east_step, 9), round(south - north_step, 9)
        shape = math.ceil((north - south) / north_step) + 1, math.ceil((east - west) / east_step) + 1
        if math.prod(shape) > MAX_CELLS:
            raise PrescriptionError(
                f"The field needs {math.prod(shape):,} cells of {side} m, and the limit is {MAX_CELLS:,}. "
                "Choose a larger `cell`, and check that the boundary holds this field alone."
            )
        return cls(west, south, east_step, north_step, shape, side)

    @property
    def transform(self) -> rasterio.Affine:
        """Return the way from cell units to degrees."""
        return rasterio.Affine(self.east_step, 0, self.west, 0, self.north_step, self.south)

    def from_degrees(self, shapes: Any) -> Any:
        return shapely.transform(shapes, lambda xy: (xy - (self.west, self.south)) / (self.east_step, self.north_step))

    def to_degrees(self, shapes: Any) -> Any:
        return shapely.transform(shapes, lambda xy: xy * (self.east_step, self.north_step) + (self.west, self.south))

    def touching(self, area: shapely.Geometry) -> np.ndarray:
        """Return a mask of the cells that an area in degrees overlaps, however little."""
        if area.is_empty:
            return np.zeros(self.shape, bool)
        return rasterio.features.rasterize([self.from_degrees(area)], self.shape, all_touched=True, dtype="uint8") > 0

    @property
    def precision(self) -> float:
        """Return the step, in cells, to which polygons are rounded: about 1 mm, which every format can hold."""
        return 2.0 ** -math.ceil(math.log2(self.side / 0.001))

    def hectares(self, count: float) -> float:
        return float(count * self.side**2 / 10_000)
