"""This module turns a grid of rate levels into polygons within a terminal's limits. It never drops a patch."""

import math
from functools import partial

import cv2
import numpy as np
import rasterio.features
import shapely

from weedsight.core.hardware import cores, thread_map
from weedsight.errors import PrescriptionError
from weedsight.spraying.zoning import halves, polygon_parts

_OUTER = 255


def polygons(levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return single-part polygons in cell units that cover the whole grid, and the level of each."""
    shapes, values = zip(*rasterio.features.shapes(levels, connectivity=4), strict=True)
    rings = [ring for shape in shapes for ring in shape["coordinates"]]
    offsets = [np.cumsum([0, *map(len, parts)]) for parts in (rings, [shape["coordinates"] for shape in shapes])]
    corners = np.array([corner for ring in rings for corner in ring], float)
    return shapely.from_ragged_array(shapely.GeometryType.POLYGON, corners, offsets), np.array(values, int)


def clipped(levels: np.ndarray, field: shapely.Geometry, inside: np.ndarray, step: float) -> tuple[np.ndarray, ...]:
    """Return `polygons(levels)` with the sprayed ones clipped to `field`, to within `step`.

    Cells `inside` lie wholly in the field. What is clipped off joins the unsprayed cells at and past the edge.
    The inner zone of level 0, which has a hole for every patch, takes no part in that union.
    """
    shapes, values = polygons(np.where(inside | (levels > 0), levels, np.uint8(_OUTER)))
    shapely.prepare(field)
    outer = values == _OUTER
    cut = (values > 0) & ~outer & ~shapely.contains(field, shapes)
    within, sources = polygon_parts(shapely.intersection(shapes[cut], field, grid_size=step))
    offcuts = shapely.difference(shapes[cut], field, grid_size=step)
    union = shapely.union_all([*shapes[outer], *polygon_parts(offcuts)[0]], grid_size=step)
    unsprayed = polygon_parts(np.array([union]))[0]
    kept = ~(cut | outer)
    zone_levels = np.r_[values[kept], values[cut][sources], np.zeros(len(unsprayed), int)]
    return np.r_[shapes[kept], within, unsprayed], zone_levels


def without_holes(shapes: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cut each polygon through its middle hole, until none has one."""
    while (has_holes := shapely.get_num_interior_rings(shapes) > 0).any():
        batches = np.array_split(np.flatnonzero(has_holes), min(cores(), has_holes.sum()))
        results = thread_map(partial(_split_at_middle_hole, shapes), batches)
        parts, sources = map(np.concatenate, zip(*results, strict=True))
        shapes, levels = np.r_[shapes[~has_holes], parts], np.r_[levels[~has_holes], levels[sources]]
    return shapes, levels


def _split_at_middle_hole(shapes: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    middles = [np.sort(shapely.bounds(shapely.get_rings(shape)[1:])[:, ::2].mean(1)) for shape in shapes[rows]]
    parts, index = halves(shapes[rows], np.zeros(len(rows), int), np.array([xs[len(xs) // 2] for xs in middles]))
    return parts, rows[index]


def merge_zones(levels: np.ndarray, allowed: np.ndarray, most: int) -> np.ndarray:
    """Grow and merge patches by closing ever wider gaps, until there are at most `most` zones."""
    grown, gap = levels, 1
    while _count_zones(grown) > most:
        if gap > 2 * max(levels.shape):
            cause = "The boundary and no-spray areas alone need more polygons than Case IH takes."
            raise PrescriptionError(f"{cause} Name your `terminal`.")
        gap = math.ceil(gap * 1.2)
        # For wide gaps the closing erodes less than it dilates, so that diagonal neighbours join too.
        grown = cv2.dilate(levels, np.ones((2 * gap - 1,) * 2, np.uint8))
        grown = cv2.erode(grown, np.ones((2 * (gap - 1 - gap // 4) + 1,) * 2, np.uint8)) * allowed
    return grown


def _count_zones(levels: np.ndarray) -> int:
    masks = ((levels == level).view(np.uint8) for level in range(levels.max() + 1))
    return sum(cv2.connectedComponents(mask, connectivity=4)[0] - 1 for mask in masks)
