"""A frame is a square picture of the ground with north up, such as a map tile. Any raster can be drawn into it."""

import math
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from rasterio import Affine
from rasterio.windows import Window

from weedsight.data.imagery.orthomosaic import Grid, Orthomosaic
from weedsight.data.labels.projections import WGS84, transformer

TILE, METRES_PER_DEGREE = 256, 111_320


@dataclass(frozen=True)
class Frame:
    """This is `side` pixels across. Its edges are in degrees."""

    west: float
    south: float
    east: float
    north: float
    side: int = TILE

    @classmethod
    def of_tile(cls, zoom: int, column: int, row: int) -> Self:
        """Return the frame of a web map's tile."""
        west, east = (360 * x / 2**zoom - 180 for x in (column, column + 1))
        north, south = (math.degrees(math.atan(math.sinh(math.pi * (1 - 2 * y / 2**zoom)))) for y in (row, row + 1))
        return cls(west, south, east, north)

    @classmethod
    def around(cls, longitude: float, latitude: float, metres: float, side: int) -> Self:
        up = metres / 2 / METRES_PER_DEGREE
        across = up / math.cos(math.radians(latitude))
        return cls(longitude - across, latitude - up, longitude + across, latitude + up, side)

    @property
    def pixel_size(self) -> float:
        return (self.north - self.south) * METRES_PER_DEGREE / self.side

    def transform(self, crs: str = WGS84) -> Affine:
        """Return the way from its pixels to a coordinate system. Over one field, that is as good as affine."""
        x, y = np.array(
            transformer(WGS84, crs).transform([self.west, self.east, self.west], [self.north] * 2 + [self.south])
        )
        return Affine(*(x[1:] - x[0]) / self.side, x[0], *(y[1:] - y[0]) / self.side, y[0])

    def drawn(self, values: np.ndarray, to_values: Affine, smooth: bool = False) -> np.ndarray:
        """Draw an array into the frame, given the way from the frame's pixels to the array's. Beyond it lies 0."""
        centred = Affine.translation(-0.5, -0.5) * to_values * Affine.translation(0.5, 0.5)
        flags = (cv2.INTER_LINEAR if smooth else cv2.INTER_NEAREST) | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(values, np.reshape(centred[:6], (2, 3)), (self.side,) * 2, flags=flags)

    def shrink_of(self, grid: Grid) -> float:
        """Return how many of a grid's pixels one of the frame's spans."""
        return math.sqrt(abs((~grid.transform * self.transform(str(grid.crs))).determinant))

    def read(self, raster: Orthomosaic, average: bool = True) -> tuple[np.ndarray, np.ndarray] | None:
        """Return a raster's bands in this frame and where it has data, or None if the frame misses it."""
        shrink = max(self.shrink_of(raster.grid), 1) if average else 1
        grid = raster.grid.scaled(1 / shrink, 1 / shrink) if shrink > 1.5 else raster.grid
        to_grid = ~grid.transform * self.transform(str(grid.crs))
        corners = np.transpose(to_grid * (np.array([0, 0, 1, 1]) * self.side, np.array([0, 1, 0, 1]) * self.side))
        low, high = (
            np.clip(end, 0, (grid.width, grid.height)).astype(int) for end in (corners.min(0) - 1, corners.max(0) + 2)
        )
        if (high <= low).any():
            return None
        bands, valid = raster.read(Window(*low.tolist(), *(high - low).tolist()), grid)
        to_window, pixels = Affine.translation(*-low) * to_grid, np.dstack([bands[name] for name in raster.bands])
        drawn = np.dstack([self.drawn(layer, to_window, average) for layer in cv2.split(pixels)])
        return drawn, self.drawn(valid.view(np.uint8), to_window) > 0
