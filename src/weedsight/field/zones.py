"""A grid of levels as polygons, within a terminal's limits. Patches grow and merge; none is ever dropped."""

import math
from functools import partial

import cv2
import numpy as np
import rasterio.features
import shapely

from weedsight.errors import PrescriptionError
from weedsight.field.zoning import halves
from weedsight.hardware import cores, threaded


def polygons(levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Single-part polygons in cell units that cover the whole grid, and the level of each."""
    shapes, values = zip(*rasterio.features.shapes(levels, connectivity=4), strict=True)
    return np.array([shapely.geometry.shape(shape) for shape in shapes]), np.array(values, int)


def without_holes(shapes: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cut each polygon along the western edge of its middle hole, until none has one."""
    while (holed := shapely.get_num_interior_rings(shapes) > 0).any():
        shares = np.array_split(np.flatnonzero(holed), min(cores(), holed.sum()))
        parts, owners = map(np.concatenate, zip(*threaded(partial(_cut, shapes), shares), strict=True))
        shapes, levels = np.r_[shapes[~holed], parts], np.r_[levels[~holed], levels[owners]]
    return shapes, levels


def _cut(shapes: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    edges = [np.sort(shapely.bounds(shapely.get_rings(shape)[1:])[:, 0]) for shape in shapes[rows]]
    parts, index = halves(shapes[rows], np.zeros(len(rows), int), np.array([edge[len(edge) // 2] for edge in edges]))
    return parts, rows[index]


def merged(levels: np.ndarray, allowed: np.ndarray, most: int) -> np.ndarray:
    """Close ever wider gaps between patches, until there are at most `most` zones."""
    grown, gap = levels, 1
    while _count(grown) > most:
        if gap > 2 * max(levels.shape):
            raise PrescriptionError(
                f"The boundary and no-spray areas alone need more than this terminal's {most} polygons."
            )
        gap = math.ceil(gap * 1.2)
        # Wide gaps are closed with some lasting growth, so that diagonal neighbours join too.
        grown = cv2.dilate(levels, np.ones((2 * gap - 1,) * 2, np.uint8))
        grown = cv2.erode(grown, np.ones((2 * (gap - 1 - gap // 4) + 1,) * 2, np.uint8)) * allowed
    return grown


def _count(levels: np.ndarray) -> int:
    return sum(
        cv2.connectedComponents((levels == level).view(np.uint8), connectivity=4)[0] - 1
        for level in range(levels.max() + 1)
    )
