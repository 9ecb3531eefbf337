"""What a model sees in one window of a field, whether it outlines plants or boxes them."""

from dataclasses import dataclass

import numpy as np
from rasterio.windows import Window

from weedsight.core.boxes import Boxes
from weedsight.data.imagery.orthomosaic import pixel_box
from weedsight.data.imagery.photos import cut_out
from weedsight.engine.outlines import FLOOR, Plant, find_plants
from weedsight.tasks.detection.predictor import DetectionPredictor
from weedsight.tasks.segmentation.predictor import SegmentationPredictor


@dataclass(frozen=True)
class Look:
    """`classes` and `weed` (a probability in 8 bits) cover the window. Plants and boxes are in the field's pixels."""

    classes: np.ndarray
    weed: np.ndarray
    plants: list[Plant]
    boxes: Boxes | None = None


def look(
    predictor: SegmentationPredictor | DetectionPredictor,
    pixels: np.ndarray,
    seen: np.ndarray,
    window: Window,
    margin: int,
) -> Look:
    """`pixels` reach past the window by `margin`."""
    if not seen.any():
        nothing = np.zeros(seen.shape, np.uint8)
        return Look(nothing, nothing, [])
    if isinstance(predictor, DetectionPredictor):
        return _boxed(predictor, pixels, seen, window, margin)
    probabilities = predictor.probabilities(pixels)[:, margin:, margin:][:, : window.height, : window.width] * seen
    classes = predictor.classes(probabilities)
    plants = find_plants(predictor, probabilities, classes, (window.col_off, window.row_off))
    return Look(classes, predictor.weed_probability(probabilities), plants)


def _boxed(predictor: DetectionPredictor, pixels: np.ndarray, seen: np.ndarray, window: Window, margin: int) -> Look:
    """Its boxes become plants only when those of the neighbouring windows are known."""
    found = predictor(pixels).moved(window.col_off - margin, window.row_off - margin)
    found = found.where(found.confidence >= FLOOR).reaching(pixel_box(window).bounds)
    (called, weed), corners = predictor.calls(found), found.moved(-window.col_off, -window.row_off).corners.clip(min=0)
    classes, likelihood = np.zeros((2, *seen.shape), np.uint8)
    for row in np.argsort(weed):  # The likeliest weeds lie on top.
        cut_out(likelihood, corners[row])[:] = round(min(weed[row], 1) * 255)
        if found.confidence[row] >= predictor.threshold:
            cut_out(classes, corners[row])[:] = called[row]
    return Look(classes, likelihood, [], found)
