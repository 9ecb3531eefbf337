"""This module turns predicted masks into plants: outlines in pixels, each with a class and a confidence."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from weedsight.engine.patches import Patches

FEW_CORNERS, MOST_CORNERS, LEAST_KEPT = 12, 5000, 0.95
FLOOR = 0.05
"""This is the lowest weed probability that is kept, and so the lowest threshold that a prescription can use."""


class Plant(NamedTuple):
    """This is a predicted plant. `confidence` is its peak probability, capped under the threshold if it is `faint`.

    A `rim` is a faint patch with a weed inside it: it is ground to spray, but no plant of its own.
    """

    class_index: int
    faint: bool
    confidence: float
    outline: shapely.Geometry
    rim: bool = False


def simplified(shapes: np.ndarray, pixels: float) -> np.ndarray:
    """Simplify shapes. A speckled patch stays as it is: keeping its many holes apart would take minutes."""
    result, corners = shapes.copy(), shapely.get_num_coordinates(shapes)
    plain = (corners > FEW_CORNERS) & (corners <= MOST_CORNERS)
    own = shapes[plain]
    quick = shapely.simplify(own, pixels, preserve_topology=False)
    # That is eight times as fast as keeping the topology, but a thin shape may vanish, or its rings come to touch.
    spoilt = (shapely.area(quick) < LEAST_KEPT * shapely.area(own)) | ~shapely.is_simple(shapely.boundary(quick))
    quick[spoilt] = shapely.simplify(own[spoilt], pixels)
    result[plain] = quick
    return result


def outlines(mask: np.ndarray, corner: tuple[int, int]) -> list[shapely.Geometry]:
    return list(Patches(mask).outlines(corner))


def patches(mask: np.ndarray) -> Iterator[tuple[tuple[slice, slice], np.ndarray]]:
    """Yield each connected component's box, and its mask in that box. Following contours skips bare ground quickly."""
    pixels = mask.view(np.uint8)
    borders, nesting = cv2.findContours(pixels, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    for border, (*_, parent) in zip(borders, nesting[0].tolist() if borders else (), strict=True):
        if parent < 0:
            left, top, width, height = cv2.boundingRect(border)
            box = slice(top, top + height), slice(left, left + width)
            if min(width, height) == 1:
                yield box, np.ones((height, width), bool)
                continue
            patch = pixels[box].copy()
            cv2.floodFill(patch, None, (border[0, 0] - (left, top)).tolist(), 2, flags=8)
            yield box, patch == 2
