"""The grid of a prescription: square cells along longitude and latitude, as ISOXML needs, for every format alike."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyproj
import rasterio.features
import shapely

from weedsight.errors import PrescriptionError

MOST_CELLS = 200_000_000


@dataclass(frozen=True)
class Cells:
    """Row 0 is the southernmost. In cell units, x counts columns and y rows."""

    west: float
    south: float
    east_step: float
    north_step: float
    shape: tuple[int, int]
    side: float

    @classmethod
    def around(cls, area: shapely.Geometry, side: float) -> "Cells":
        """Cells of `side` metres over an area in degrees, with a rim of one."""
        west, south, east, north = area.bounds
        middle, earth, nudge = ((west + east) / 2, (south + north) / 2), pyproj.Geod(ellps="WGS84"), 1e-4
        east_step = side * nudge / earth.inv(*middle, middle[0] + nudge, middle[1])[2]
        north_step = side * nudge / earth.inv(*middle, middle[0], middle[1] + nudge)[2]
        east_step, north_step = round(east_step, 12), round(north_step, 12)
        west, south = round(west - east_step, 9), round(south - north_step, 9)
        shape = math.ceil((north - south) / north_step) + 1, math.ceil((east - west) / east_step) + 1
        if math.prod(shape) > MOST_CELLS:
            raise PrescriptionError(
                f"The field needs {math.prod(shape):,} cells of {side} m, and the limit is {MOST_CELLS:,}. "
                "Choose a larger `cell`, and check that the boundary holds this field alone."
            )
        return cls(west, south, east_step, north_step, shape, side)

    def from_degrees(self, shapes: Any) -> Any:
        return shapely.transform(shapes, lambda xy: (xy - (self.west, self.south)) / (self.east_step, self.north_step))

    def to_degrees(self, shapes: Any) -> Any:
        return shapely.transform(shapes, lambda xy: xy * (self.east_step, self.north_step) + (self.west, self.south))

    def touching(self, area: shapely.Geometry) -> np.ndarray:
        """The cells that an area in degrees reaches into, however little."""
        if area.is_empty:
            return np.zeros(self.shape, bool)
        return rasterio.features.rasterize([self.from_degrees(area)], self.shape, all_touched=True, dtype="uint8") > 0

    def inside(self, area: shapely.Geometry) -> np.ndarray:
        return self.touching(area) & ~self.touching(area.boundary)

    @property
    def precision(self) -> float:
        """The step, in cells, to which polygons are rounded: about a millimetre, which every format can hold."""
        return 2.0 ** -math.ceil(math.log2(self.side / 0.001))

    def hectares(self, count: float) -> float:
        return float(count * self.side**2 / 10_000)
