"""A grid of levels as polygons, within a terminal's limits. Patches grow and merge; none is ever dropped."""

import math
from functools import partial

import cv2
import numpy as np
import rasterio.features
import shapely

from weedsight.core.hardware import cores, thread_map
from weedsight.errors import PrescriptionError
from weedsight.spraying.zoning import halves

_OUTER = 255


def polygons(levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Single-part polygons in cell units that cover the whole grid, and the level of each."""
    shapes, values = zip(*rasterio.features.shapes(levels, connectivity=4), strict=True)
    return np.array([shapely.geometry.shape(shape) for shape in shapes]), np.array(values, int)


def clipped(levels: np.ndarray, field: shapely.Geometry, inside: np.ndarray, step: float) -> tuple[np.ndarray, ...]:
    """As `polygons`, but spraying ends at the edge of the `field`, to within `step`. Cells `inside` lie wholly in it.

    What is cut off joins the unsprayed cells at and past the edge. The zone of level 0 within, which has a hole for
    every patch, takes no part in that.
    """
    shapes, values = polygons(np.where(inside | (levels > 0), levels, np.uint8(_OUTER)))
    shapely.prepare(field)
    outer = values == _OUTER
    cut = (values > 0) & ~outer & ~shapely.contains(field, shapes)
    on, owners = _polygons_of(shapely.intersection(shapes[cut], field, grid_size=step))
    offcuts = shapely.difference(shapes[cut], field, grid_size=step)
    off = _polygons_of(np.array([shapely.union_all([*shapes[outer], *_polygons_of(offcuts)[0]], grid_size=step)]))[0]
    kept = ~(cut | outer)
    return np.r_[shapes[kept], on, off], np.r_[values[kept], values[cut][owners], np.zeros(len(off), int)]


def _polygons_of(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    parts, owners = shapely.get_parts(shapes, return_index=True)
    return parts[shapely.area(parts) > 0], owners[shapely.area(parts) > 0]


def without_holes(shapes: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cut each polygon through its middle hole, until none has one."""
    while (holed := shapely.get_num_interior_rings(shapes) > 0).any():
        shares = np.array_split(np.flatnonzero(holed), min(cores(), holed.sum()))
        parts, owners = map(np.concatenate, zip(*thread_map(partial(_cut, shapes), shares), strict=True))
        shapes, levels = np.r_[shapes[~holed], parts], np.r_[levels[~holed], levels[owners]]
    return shapes, levels


def _cut(shapes: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    middles = [np.sort(shapely.bounds(shapely.get_rings(shape)[1:])[:, ::2].mean(1)) for shape in shapes[rows]]
    parts, index = halves(shapes[rows], np.zeros(len(rows), int), np.array([own[len(own) // 2] for own in middles]))
    return parts, rows[index]


def merged(levels: np.ndarray, allowed: np.ndarray, most: int) -> np.ndarray:
    """Close ever wider gaps between patches, until there are at most `most` zones."""
    grown, gap = levels, 1
    while _count(grown) > most:
        if gap > 2 * max(levels.shape):
            raise PrescriptionError(
                "The boundary and no-spray areas alone need more polygons than Case IH takes. Name your `terminal`."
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
