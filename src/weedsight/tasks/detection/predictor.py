"""This module runs a detector, which finds each plant once in an image of any size."""

import logging
import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product

import numpy as np
import shapely

from weedsight.checks.colour import in_known_light
from weedsight.core import boxes
from weedsight.core.boxes import Boxes, LabelledBoxes
from weedsight.core.card import GRID, Card
from weedsight.core.classes import class_indices, class_key, weed_indices
from weedsight.data.imagery.photos import crop_box, resized
from weedsight.data.model_input import Photo, at_model_pixel_size
from weedsight.engine.outlines import FLOOR, Plant
from weedsight.engine.runtimes import Runtime
from weedsight.engine.tiling import MARGIN, TILE
from weedsight.tasks.classification.predictor import ClassificationPredictor
from weedsight.tasks.detection.merging import merge_windows, suppress_overlaps

FAINTEST, WORTH_CLASSIFYING = 0.02, 0.15
MOST_DOUBT = 0.04
"""A box goes on to the next classifier if more of its confidence than this is left for other classes."""
CROWDED, SURE, CLOSER = 0.6, 0.85, 0.6
"""A window is split into overlapping quarters, twice at most, if confident boxes take this share of DETR's queries."""
log = logging.getLogger(__name__)


class DetectionPredictor:
    """This runs a detector. `classifiers` are its second stage, which has an equal say in each plant's class.

    They form a cascade: each sees only the boxes of which the one before is unsure.
    """

    def __init__(self, runtime: Runtime, card: Card, classifiers: Sequence[ClassificationPredictor] = ()) -> None:
        network = card.networks["best"]
        self.runtime, self.card, self.classifiers, self.threshold = runtime, card, classifiers, network.threshold
        self.weeds = weed_indices(card.classes)
        self.queries = network.architecture.arguments.get("queries")

    def __call__(self, image: np.ndarray) -> Boxes:
        found = self._in_windows(image, self.card.window or TILE)
        if self.classifiers:
            sure = found.confidence >= WORTH_CLASSIFYING
            confidence = found.confidence[sure, None]
            mean = found.scores[sure] / confidence + self._classified(image, found.where(sure))
            found.scores[sure] = mean / mean.sum(1, keepdims=True) * confidence
        return found

    def _classified(self, image: np.ndarray, found: Boxes) -> np.ndarray:
        """Return the second stage's probabilities for each box, in the detector's classes."""
        result, rows = np.zeros_like(found.scores), np.arange(len(found.corners))
        for classifier in self.classifiers:
            probabilities = classifier(crop_box(image, corners) for corners in found.corners[rows]).probabilities
            theirs = class_indices(classifier.card.classes)
            columns = [theirs.get(class_key(plant.name), 0) for plant in self.card.classes]
            result[rows] = np.pad(probabilities, [(0, 0), (1, 0)])[:, columns]
            rows = rows[found.confidence[rows] * (1 - probabilities.max(1)) > MOST_DOUBT]
        return result

    def for_photo(self, photo: Photo, relight: bool = True) -> Boxes:
        """Detect at the model's pixel size and in its light, and return the boxes in the photo's pixels."""
        image = at_model_pixel_size(self.card, photo.pixels, photo.pixel_size)
        corners, scores = self(in_known_light(self.card, image) if relight else image)
        return Boxes(corners * np.tile(np.divide(photo.pixels.shape[1::-1], image.shape[1::-1]), 2), scores)

    def _in_windows(self, image: np.ndarray, side: int) -> Boxes:
        parts, windows = [], []
        for (top, bottom), (left, right) in product(*(_spans(length, side) for length in image.shape[:2])):
            parts.append(self._in_window(image[top:bottom, left:right], side).moved(left, top))
            windows.append(np.tile([left, top, right, bottom], (len(parts[-1].corners), 1)))
        return parts[0] if len(parts) == 1 else merge_windows(boxes.joined(parts), np.concatenate(windows))

    def _in_window(self, image: np.ndarray, side: int) -> Boxes:
        if not self.queries:
            return suppress_overlaps(self._run(image, 1))
        found = self._run(image, (self.card.resize or side) / side)
        if (suppress_overlaps(found).confidence >= SURE).sum() < CROWDED * self.queries:
            return found
        if side > (self.card.window or TILE) * CLOSER**1.5:
            return self._in_windows(image, round(side * CLOSER))
        _warn_of_crowding()
        return found

    def _run(self, image: np.ndarray, zoom: float) -> Boxes:
        size = np.array(image.shape[1::-1])
        seen = np.maximum((size * zoom).round().astype(int), 1)
        missing = self.card.resize - seen if self.card.resize else -seen % GRID
        pixels = np.pad(resized(image, tuple(seen.tolist())), [(0, missing[1]), (0, missing[0]), (0, 0)], "symmetric")
        found = Boxes.from_answer(self.runtime(pixels[None])[0])
        corners, scores = found.where(found.confidence >= FAINTEST)
        corners = (corners * np.tile(size / seen, 2)).clip(0, np.tile(size, 2))
        return Boxes(corners, scores).where((corners[:, 2:] - corners[:, :2] >= 1).all(1))

    def decide(self, found: Boxes) -> tuple[np.ndarray, np.ndarray]:
        """Return each box's class index, and its score for weeds of any kind. In doubt a plant is a weed."""
        is_weed = np.isin(np.arange(1, found.scores.shape[1] + 1), self.weeds)
        weed = found.scores[:, is_weed].sum(1)
        predicted_weed = weed >= np.minimum(self.threshold, found.confidence / 2)
        return np.where(is_weed == predicted_weed[:, None], found.scores, -1).argmax(1) + 1, weed

    def confident(self, found: Boxes) -> LabelledBoxes:
        """Keep the boxes that reach the threshold, and give each its class."""
        kept = found.where(found.confidence >= self.threshold)
        return LabelledBoxes(kept.corners, self.decide(kept)[0], np.zeros(len(kept.corners), bool))

    def plants(self, found: Boxes) -> list[Plant]:
        """Turn boxes into plants. One that is too faint to count, or is classed as crop, may still be a faint weed."""
        (chosen, weed), plants = self.decide(found), []
        likeliest = np.take(self.weeds, found.scores[:, np.subtract(self.weeds, 1)].argmax(1)) if self.weeds else chosen
        shapes = shapely.box(*found.corners.T)
        for row, (box, confidence) in enumerate(zip(shapes, found.confidence.tolist(), strict=True)):
            if sure := confidence >= self.threshold:
                plants.append(Plant(int(chosen[row]), False, min(confidence, 1.0), box))
            if weed[row] >= FLOOR and not (sure and chosen[row] in self.weeds):
                plants.append(Plant(int(likeliest[row]), True, float(weed[row]), box))
        return plants


def _spans(length: int, side: int) -> Iterator[tuple[int, int]]:
    """Yield as few windows of `side` as cover a length and overlap enough."""
    overlap = min(2 * MARGIN, side // 4)
    count = math.ceil((length - overlap) / (side - overlap)) if length > side else 1
    for start in np.linspace(0, max(length - side, 0), count).round().astype(int).tolist():
        yield start, min(start + side, length)


@cache
def _warn_of_crowding() -> None:
    log.warning("Plants stand so densely that DETR's queries may not hold them all. The default detector has no limit.")
