"""From a predicted image to plants: outlines in pixels, each with a class and a confidence."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from weedsight.core.boxes import Boxes
from weedsight.tasks.detection.predictor import DetectionPredictor
from weedsight.tasks.segmentation.predictor import SegmentationPredictor, likeliest

FEW_CORNERS, MOST_CORNERS = 12, 5000
FLOOR = 0.05
"""The lowest weed probability that is kept, and so the lowest threshold that a prescription can use."""
BLOCK = 2
"""Faint patches are outlined in blocks of this side. A weak model finds thousands of specks in each megapixel."""


class Plant(NamedTuple):
    """`confidence` is the peak probability, which for a `faint` weed is kept under the model's threshold.

    A `rim` is a faint patch with a weed inside it: it is ground to spray, but no plant of its own.
    """

    class_index: int
    faint: bool
    confidence: float
    outline: shapely.Geometry
    rim: bool = False


def find_plants(
    predictor: SegmentationPredictor, probabilities: np.ndarray, classes: np.ndarray, corner: tuple[int, int] = (0, 0)
) -> list[Plant]:
    """Outline what is called a plant, and every patch from `FLOOR` up. More probability never gives less ground."""
    weed, plants = predictor.weed_probability(probabilities), []
    for index in range(1, len(probabilities)):
        sureness = weed if index in predictor.weeds else probabilities[index]
        for box, patch in patches(classes == index):
            plants.append(Plant(index, False, sureness[box][patch].max() / 255, _outline(box, patch, corner)))

    peaks, called_from = _block_peaks(weed), math.ceil(predictor.threshold * 255)
    species = None
    if len(predictor.weeds) > 1:
        species = likeliest(np.stack([_block_peaks(layer) for layer in probabilities]), predictor.weeds)
    rows, in_blocks = [], []
    for box, patch in patches(peaks >= FLOOR * 255):
        confidence = min(int(peaks[box][patch].max()), called_from - 1) / 255
        for index in predictor.weeds if species is None else np.unique(species[box][patch]).tolist():
            # Each species gets its own part of a patch, so that `targets` finds it whatever it touches.
            whole = np.s_[0:None, 0:None], patch
            for within, part in [whole] if species is None else patches(patch & (species[box] == index)):
                rows.append((index, confidence, bool(peaks[box][within][part].max() >= called_from)))
                in_blocks.append(_outline_at(part, box[1].start + within[1].start, box[0].start + within[0].start))
    shapes = shapely.transform(
        np.array(in_blocks, object), lambda xy: np.minimum(xy * BLOCK, weed.shape[::-1]) + corner
    )
    return plants + [
        Plant(index, True, sure, shape, rim) for (index, sure, rim), shape in zip(rows, shapes, strict=True)
    ]


def _block_peaks(layer: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(cv2.dilate(layer, np.ones((BLOCK, BLOCK), np.uint8), anchor=(0, 0))[::BLOCK, ::BLOCK])


def boxed_plants(predictor: DetectionPredictor, found: Boxes) -> list[Plant]:
    """A box that is too faint to count, or is called crop, may still be a faint weed."""
    (called, weed), plants = predictor.calls(found), []
    likeliest = (
        np.take(predictor.weeds, found.scores[:, np.subtract(predictor.weeds, 1)].argmax(1))
        if predictor.weeds
        else called
    )
    for row, (box, confidence) in enumerate(zip(shapely.box(*found.corners.T), found.confidence.tolist(), strict=True)):
        if sure := confidence >= predictor.threshold:
            plants.append(Plant(int(called[row]), False, min(confidence, 1.0), box))
        if weed[row] >= FLOOR and not (sure and called[row] in predictor.weeds):
            plants.append(Plant(int(likeliest[row]), True, float(weed[row]), box))
    return plants


def simplified(shapes: np.ndarray, pixels: float) -> np.ndarray:
    """With fewer corners. A speckled patch stays as it is: keeping its many holes apart would take minutes."""
    result, corners = shapes.copy(), shapely.get_num_coordinates(shapes)
    plain = (corners > FEW_CORNERS) & (corners <= MOST_CORNERS)
    result[plain] = shapely.simplify(shapes[plain], pixels)
    return result


def outlines(mask: np.ndarray, corner: tuple[int, int]) -> list[shapely.Geometry]:
    return [_outline(box, patch, corner) for box, patch in patches(mask)]


def patches(mask: np.ndarray) -> Iterator[tuple[tuple[slice, slice], np.ndarray]]:
    """Each connected patch: its box, and its pixels in that box. Following borders skips bare ground quickly."""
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


def _outline(box: tuple[slice, slice], patch: np.ndarray, corner: tuple[int, int]) -> shapely.Geometry:
    return _outline_at(patch, box[1].start + corner[0], box[0].start + corner[1])


def _outline_at(patch: np.ndarray, left: int, top: int) -> shapely.Geometry:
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
    """The class's own constructor walks the corners in Python."""
    return shapely.polygons(outer, [shapely.linearrings(hole) for hole in holes] or None)


def _rings(patch: np.ndarray, offset: np.ndarray) -> list[np.ndarray]:
    """Along the pixels' edges: OpenCV follows their centres, so it is given each pixel as two by two."""
    doubled = patch.view(np.uint8).repeat(2, 0).repeat(2, 1)
    borders = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)[0]
    return [(border[:, 0] + 1) // 2 + offset for border in borders]


def _pieces(mask: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The corner and the pixels of each part whose pixels share sides, from the top."""
    _, numbers, boxes, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=4)
    for number, (left, top, width, height, _) in enumerate(boxes[1:].tolist(), 1):
        yield np.array([left, top]), numbers[top : top + height, left : left + width] == number
