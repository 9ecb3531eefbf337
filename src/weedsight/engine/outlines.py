"""This module turns predicted masks into plants: outlines in pixels, each with a class and a confidence."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
import shapely

FEW_CORNERS, MOST_CORNERS = 12, 5000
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
    result[plain] = shapely.simplify(shapes[plain], pixels)
    return result


def outlines(mask: np.ndarray, corner: tuple[int, int]) -> list[shapely.Geometry]:
    return [outline_in(box, patch, corner) for box, patch in patches(mask)]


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


def outline_in(box: tuple[slice, slice], patch: np.ndarray, corner: tuple[int, int]) -> shapely.Geometry:
    left, top = box[1].start + corner[0], box[0].start + corner[1]
    if patch.all():
        return shapely.box(left, top, left + patch.shape[1], top + len(patch))
    offset = np.array([left, top])
    outer, *holes = _rings(patch, offset)
    if shapely.is_valid(outline := _polygon(outer, holes)):
        return outline
    # Pixels meet at a corner. GEOS takes minutes to mend a speckled patch; pieces that share sides are valid.
    polygons = []
    for at, piece in _pieces(patch):
        _, *gaps = _pieces(~np.pad(piece, 1))  # The first lies around it.
        for (left, top), gap in gaps:
            piece[top - 1 : top - 1 + len(gap), left - 1 : left - 1 + gap.shape[1]] |= gap
        holes = [_rings(gap, offset + at + within - 1)[0] for within, gap in gaps]
        polygons.append(_polygon(_rings(piece, offset + at)[0], holes))
    return shapely.multipolygons(polygons) if len(polygons) > 1 else polygons[0]


def _polygon(outer: np.ndarray, holes: list[np.ndarray]) -> shapely.Polygon:
    """Build a polygon without `shapely.Polygon`, which walks the corners in Python."""
    return shapely.polygons(outer, [shapely.linearrings(hole) for hole in holes] or None)


def _rings(patch: np.ndarray, offset: np.ndarray) -> list[np.ndarray]:
    """Trace contours along the pixels' edges. OpenCV follows their centres, so it gets each pixel as two by two."""
    doubled = patch.view(np.uint8).repeat(2, 0).repeat(2, 1)
    borders = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)[0]
    return [(border[:, 0] + 1) // 2 + offset for border in borders]


def _pieces(mask: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the corner and the mask of each 4-connected component, from the top."""
    _, numbers, boxes, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=4)
    for number, (left, top, width, height, _) in enumerate(boxes[1:].tolist(), 1):
        yield np.array([left, top]), numbers[top : top + height, left : left + width] == number
