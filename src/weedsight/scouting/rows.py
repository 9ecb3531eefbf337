"""A field's rows are lines on the map. They tell how far each plant stands from where the crop was sown."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import cv2
import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from rasterio.windows import Window

from weedsight.data.imagery.orthomosaic import Grid

NO_ROWS = 1.0
"""Ground that is more than this many row spacings from any row has no rows."""
CELLS_PER_SPACING = 40


class Positions(NamedTuple):
    """For each plant pixel, these are distances from the nearest row in row spacings.

    They are its `own`, and the `least` and the `mean` in its patch. `weediness` is the cover between the rows
    nearby, over that on them: about the share of the plants on those rows that are weeds.
    """

    own: np.ndarray
    least: np.ndarray
    mean: np.ndarray
    weediness: np.ndarray


@dataclass(frozen=True)
class Rows:
    """This holds the `lines` of the rows, each with its `spacing_m`, and the polygons `without` rows, with `area_m2`.

    `spacing` is the field's usual one in metres. The crop stands within `reach` spacings of its line.
    """

    lines: gpd.GeoDataFrame
    without: gpd.GeoDataFrame
    spacing: float
    reach: float

    def write(self, path: Path) -> None:
        table = pd.concat([self.lines, self.without], ignore_index=True)
        table.assign(usual_spacing=self.spacing, reach=self.reach).to_parquet(path)

    @classmethod
    def read(cls, path: Path) -> Self:
        table = gpd.read_parquet(path)
        is_line, (spacing, reach) = table.geom_type == "LineString", table[["usual_spacing", "reach"]].iloc[0]
        return cls(
            table.loc[is_line, ["spacing_m", "geometry"]], table.loc[~is_line, ["area_m2", "geometry"]], spacing, reach
        )

    def on(self, grid: Grid, pixel_size: float) -> RowsOnGrid:
        lines = self.lines.affine_transform((~grid.transform).to_shapely()).to_numpy()
        return RowsOnGrid(lines, self.spacing / pixel_size, self.reach)


@dataclass(frozen=True)
class RowsOnGrid:
    """These are rows whose `lines` and `spacing` are in the pixels of one grid."""

    lines: np.ndarray
    spacing: float
    reach: float = 0

    @cached_property
    def _tree(self) -> shapely.STRtree:
        return shapely.STRtree(self.lines)

    def are_near(self, points: np.ndarray) -> np.ndarray:
        """Tell which points lie within the crop's reach of a row."""
        return np.isin(np.arange(len(points)), self._tree.query(points, "dwithin", self.reach * self.spacing)[0])

    def are_clear(self, positions: Positions) -> np.ndarray:
        """Tell which plant pixels stand clear of every row, and so are weeds' whatever they look like."""
        own, least, mean, weediness = positions
        is_in_mat = (own > 1.6 * self.reach) & (weediness > 0.3)  # A mat of weeds touches the rows, but is no crop.
        return ((least > 0.3 * self.reach) & (mean > self.reach)) | is_in_mat | (own > NO_ROWS)

    def distances(self, window: Window, cell: int = 1) -> np.ndarray:
        """Return how many row spacings each `cell` of a window is from the nearest row, exactly up to `NO_ROWS`."""
        margin, size = math.ceil(1.1 * NO_ROWS * self.spacing / cell), -(-np.array(window.flatten()[2:]) // cell)
        low = np.array([window.col_off, window.row_off]) - margin * cell
        box = *low, *(low + (size + 2 * margin) * cell)
        near = shapely.get_parts(shapely.clip_by_rect(self.lines[self._tree.query(shapely.box(*box))], *box))
        canvas = np.ones(size[::-1] + 2 * margin, np.uint8)
        lines = [(((shapely.get_coordinates(line) - low) / cell - 0.5) * 16).round().astype(np.int32) for line in near]
        cv2.polylines(canvas, lines, False, (0,), shift=4)
        distances = cv2.distanceTransform(canvas, cv2.DIST_L2, 5)[margin:-margin, margin:-margin]
        return distances.clip(max=2 * NO_ROWS * self.spacing / cell) * np.float32(cell / self.spacing)

    def positions(self, plants: np.ndarray, window: Window) -> tuple[tuple[np.ndarray, ...], Positions]:
        """Return the pixels of a window's mask of plants, and where they stand."""
        down, across = at = np.divmod(np.flatnonzero(plants), plants.shape[1])
        distances = self.distances(window, cell := max(round(self.spacing / CELLS_PER_SPACING), 1))
        count, numbers = cv2.connectedComponents(plants.view(np.uint8))
        own, patch = distances[down // cell, across // cell], numbers[at].astype(int)
        least = np.full(count, np.inf, np.float32)
        np.minimum.at(least, patch, own)
        mean = np.bincount(patch, own)[patch] / np.bincount(patch)[patch]

        # The cover on the rows and between them is compared in blocks, over about a row spacing.
        block, cells = 8, plants[::cell, ::cell]
        size = -(-cells.shape[1] // block), -(-cells.shape[0] // block)
        zones = distances < self.reach, distances > max(0.25, 1.1 * self.reach)
        on, between = (_nearby(cells & zone, size) / (_nearby(zone, size) + 1e-3) for zone in zones)
        weediness = (between / (on + 1e-3))[down // (cell * block), across // (cell * block)]
        return at, Positions(own, least[patch], mean, weediness)


def _nearby(mask: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return cv2.GaussianBlur(
        cv2.resize(mask.astype(np.float32), size, interpolation=cv2.INTER_AREA),
        (0, 0),
        3,
    )
