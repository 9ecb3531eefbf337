"""The patches of a segmenter's prediction become plants."""

import math
from functools import partial

import cv2
import numpy as np
import shapely

from weedsight.engine.outlines import FLOOR, Plant
from weedsight.engine.patches import Patches
from weedsight.tasks.segmentation.predictor import SegmentationPredictor, likeliest

BLOCK = 2
"""Faint patches are outlined in blocks of this side. A weak model finds thousands of specks in each megapixel."""


def find_plants(
    predictor: SegmentationPredictor, probabilities: np.ndarray, classes: np.ndarray, corner: tuple[int, int] = (0, 0)
) -> list[Plant]:
    """Outline the predicted plants, and every patch from `FLOOR` up. More probability never gives less ground."""
    weed, plants = predictor.weed_probability(probabilities), list[Plant]()
    for index in range(1, len(probabilities)):
        patches = Patches(classes == index)
        peaks = patches.peaks(weed if index in predictor.weeds else probabilities[index]) / 255
        plants += map(partial(Plant, index, False), peaks.tolist(), patches.outlines(corner), strict=True)

    blocks, threshold, size = _block_peaks(weed), math.ceil(predictor.threshold * 255), weed.shape[::-1]
    whole = Patches(faint := blocks >= math.ceil(FLOOR * 255))
    confidence, parts = whole.peaks(blocks).clip(max=threshold - 1) / 255, dict.fromkeys(predictor.weeds, whole)
    if len(parts) > 1:  # Each species gets its own part of a patch, so that `targets` finds it whatever it touches.
        species = likeliest(np.stack([_block_peaks(layer) for layer in probabilities]), predictor.weeds)
        parts = {index: Patches(faint & (species == index)) for index in parts}
    for index, own in parts.items():
        shapes = shapely.transform(own.outlines(), lambda xy: np.minimum(xy * BLOCK, size) + corner)
        rims = own.peaks(blocks) >= threshold
        plants += map(
            partial(Plant, index, True), confidence[whole.holding(own)].tolist(), shapes, rims.tolist(), strict=True
        )
    return plants


def _block_peaks(layer: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(cv2.dilate(layer, np.ones((BLOCK, BLOCK), np.uint8), anchor=(0, 0))[::BLOCK, ::BLOCK])
