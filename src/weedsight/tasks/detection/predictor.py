"""Running a detector: an image of any size to its plants, each once."""

import logging
import math
from collections.abc import Iterator
from functools import cache
from itertools import product

import numpy as np

from weedsight.core import boxes
from weedsight.core.boxes import Boxes
from weedsight.core.card import GRID, Card
from weedsight.core.classes import class_indices, class_key, weed_indices
from weedsight.data.imagery.photos import cut_out, resized
from weedsight.engine.tiling import MARGIN, TILE
from weedsight.tasks.classification.predictor import ClassificationPredictor
from weedsight.tasks.detection.merging import merge_windows, suppress_overlaps
from weedsight.tasks.segmentation.predictor import Runtime

FAINTEST, WORTH_NAMING = 0.02, 0.1
CROWDED, SURE, CLOSER = 0.6, 0.85, 0.6
"""A window is looked at in overlapping quarters, twice at most, when sure plants take this share of DETR's queries."""
log = logging.getLogger(__name__)


class DetectionPredictor:
    """`namer` is a second stage, which has an equal say in each plant's class."""

    def __init__(self, runtime: Runtime, card: Card, namer: ClassificationPredictor | None = None) -> None:
        network = card.networks["best"]
        self.runtime, self.card, self.namer, self.threshold = runtime, card, namer, network.threshold
        self.weeds = weed_indices(card.classes)
        self.queries = network.architecture.arguments.get("queries")

    def __call__(self, image: np.ndarray) -> Boxes:
        found = self._in_windows(image, self.card.window or TILE)
        if self.namer:
            sure = found.confidence >= WORTH_NAMING
            said = self.namer(cut_out(image, corners) for corners in found.corners[sure]).probabilities
            theirs = class_indices(self.namer.card.classes)
            columns = [theirs.get(class_key(plant.name), 0) for plant in self.card.classes]
            mean = found.scores[sure] / found.confidence[sure, None] + np.pad(said, [(0, 0), (1, 0)])[:, columns]
            found.scores[sure] = mean / mean.sum(1, keepdims=True) * found.confidence[sure, None]
        return found

    def _in_windows(self, image: np.ndarray, side: int) -> Boxes:
        parts, views = [], []
        for (top, bottom), (left, right) in product(*(_spans(length, side) for length in image.shape[:2])):
            parts.append(self._in_window(image[top:bottom, left:right], side).moved(left, top))
            views.append(np.tile([left, top, right, bottom], (len(parts[-1].corners), 1)))
        return parts[0] if len(parts) == 1 else merge_windows(boxes.joined(parts), np.concatenate(views))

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

    def calls(self, found: Boxes) -> tuple[np.ndarray, np.ndarray]:
        """Each box's class index, and its score for weeds of any kind. In doubt a plant is a weed."""
        is_weed = np.isin(np.arange(1, found.scores.shape[1] + 1), self.weeds)
        weed = found.scores[:, is_weed].sum(1)
        called_weed = weed >= np.minimum(self.threshold, found.confidence / 2)
        return np.where(is_weed == called_weed[:, None], found.scores, -1).argmax(1) + 1, weed

    def sure_weeds(self, found: Boxes) -> Boxes:
        return found.where(np.isin(self.calls(found)[0], self.weeds) & (found.confidence >= self.threshold))


def _spans(length: int, side: int) -> Iterator[tuple[int, int]]:
    """As few windows of `side` as cover a length and overlap enough."""
    overlap = min(2 * MARGIN, side // 4)
    count = math.ceil((length - overlap) / (side - overlap)) if length > side else 1
    for start in np.linspace(0, max(length - side, 0), count).round().astype(int).tolist():
        yield start, min(start + side, length)


@cache
def _warn_of_crowding() -> None:
    log.warning("Plants stand so densely that DETR's queries may not hold them all. The default detector has no limit.")
