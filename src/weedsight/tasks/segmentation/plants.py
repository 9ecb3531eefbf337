"""The patches of a segmenter's prediction become plants."""

import math

import cv2
import numpy as np
import shapely

from weedsight.engine.outlines import FLOOR, Plant, outline_in, patches
from weedsight.tasks.segmentation.predictor import SegmentationPredictor, likeliest

BLOCK = 2
"""Faint patches are outlined in blocks of this side. A weak model finds thousands of specks in each megapixel."""


def find_plants(
    predictor: SegmentationPredictor, probabilities: np.ndarray, classes: np.ndarray, corner: tuple[int, int] = (0, 0)
) -> list[Plant]:
    """Outline the predicted plants, and every patch from `FLOOR` up. More probability never gives less ground."""
    weed, plants = predictor.weed_probability(probabilities), []
    for index in range(1, len(probabilities)):
        probability = weed if index in predictor.weeds else probabilities[index]
        for box, patch in patches(classes == index):
            plants.append(Plant(index, False, probability[box][patch].max() / 255, outline_in(box, patch, corner)))

    peaks, threshold = _block_peaks(weed), math.ceil(predictor.threshold * 255)
    species = None
    if len(predictor.weeds) > 1:
        species = likeliest(np.stack([_block_peaks(layer) for layer in probabilities]), predictor.weeds)
    rows, in_blocks = [], []
    for box, patch in patches(peaks >= FLOOR * 255):
        confidence = min(int(peaks[box][patch].max()), threshold - 1) / 255
        for index in predictor.weeds if species is None else np.unique(species[box][patch]).tolist():
            # Each species gets its own part of a patch, so that `targets` finds it whatever it touches.
            whole = np.s_[0:None, 0:None], patch
            for within, part in [whole] if species is None else patches(patch & (species[box] == index)):
                rows.append((index, confidence, bool(peaks[box][within][part].max() >= threshold)))
                in_blocks.append(outline_in(within, part, (box[1].start, box[0].start)))
    size = weed.shape[::-1]
    shapes = shapely.transform(np.array(in_blocks, object), lambda xy: np.minimum(xy * BLOCK, size) + corner)
    faint = [Plant(index, True, peak, shape, rim) for (index, peak, rim), shape in zip(rows, shapes, strict=True)]
    return plants + faint


def _block_peaks(layer: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(cv2.dilate(layer, np.ones((BLOCK, BLOCK), np.uint8), anchor=(0, 0))[::BLOCK, ::BLOCK])
