"""What a model of any task says of one image."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import cv2
import numpy as np
import pandas as pd
import shapely

from weedsight.checks.colour import SPOT, Spot, in_known_light
from weedsight.checks.evidence import POINTS, Evidence, PredictedMasks, evidence_of
from weedsight.core.boxes import Boxes
from weedsight.core.card import Card
from weedsight.core.classes import IGNORE, SMALLEST_PLANT, weed_indices
from weedsight.data.imagery.photos import resized, spots_in
from weedsight.engine.outlines import find_plants
from weedsight.tasks.classification.predictor import ClassificationPredictor, ClassScores
from weedsight.tasks.detection.predictor import DetectionPredictor
from weedsight.tasks.segmentation.predictor import SegmentationPredictor

SAME_SIZE = 0.1
"""Pixel sizes that differ by less than this share need no resampling."""
PHOTO_SPOTS, PHOTO_POINTS = 9, 72
"""What the check looks at in one photo."""
SIDES = ["left", "top", "right", "bottom"]


@dataclass
class Prediction:
    """`classes` and `weed_probability` are a segmenter's (H, W) layers in 8 bits; 255 in `classes` was not seen.

    `unsureness` is about how many pixels, or boxes, are wrongly called weed or not by the model's own account.
    """

    card: Card = field(repr=False)
    _plants: Callable[[], pd.DataFrame] = field(repr=False)
    unsureness: Callable[[], float] = field(repr=False)
    classes: np.ndarray | None = None
    weed_probability: np.ndarray | None = None
    doubts: list[str] = field(default_factory=list)

    @cached_property
    def plants(self) -> pd.DataFrame:
        """A row for each: its `class` and `confidence`, and its box in pixels unless the image is of one plant."""
        return self._plants()

    @property
    def cover(self) -> dict[str, float]:
        """A segmenter's: each class's share of the ground that was seen."""
        if self.classes is None:
            return {}
        seen, classes = int(np.count_nonzero(self.classes != IGNORE)) or 1, enumerate(self.card.classes, 1)
        return {plant.name: int(np.count_nonzero(self.classes == index)) / seen for index, plant in classes}

    @property
    def weeds(self) -> list[str]:
        """The names of the classes that are weeds."""
        return [self.card.classes[index - 1].name for index in weed_indices(self.card.classes)]


def predicted(predictor: Any, pixels: np.ndarray, pixel_size: float | None, unseen: np.ndarray | None) -> Prediction:
    """`pixels` are the model's bands, in its units."""
    card = predictor.card
    if card.task == "classify":
        return named(predictor, predictor([pixels]))[0]
    if card.task == "detect":
        found = boxes_of(predictor, pixels, pixel_size)
        sure, weed = found.where(found.confidence >= predictor.threshold), predictor.calls(found)[1].clip(max=1)
        return Prediction(card, lambda: _box_table(predictor, sure), lambda: float(np.minimum(weed, 1 - weed).sum()))
    probabilities = probabilities_of(predictor, pixels, pixel_size)
    classes, weed = predictor.classes(probabilities), predictor.weed_probability(probabilities)
    if unseen is not None:
        classes[unseen], weed[unseen] = IGNORE, 0

    def plants() -> pd.DataFrame:
        found = [p for p in find_plants(predictor, probabilities, classes) if p.outline.area >= SMALLEST_PLANT]
        rows = [
            (card.classes[p.class_index - 1].name, round(p.confidence, 3), *shapely.bounds(p.outline), p.outline)
            for p in found
            if not p.faint
        ]
        return pd.DataFrame(rows, columns=["class", "confidence", *SIDES, "outline"])

    return Prediction(card, plants, lambda: float(np.minimum(weed, 255 - weed).sum() / 255), classes, weed)


def evidence_for(
    prediction: Prediction, pixels: np.ndarray, pixel_size: float | None, unseen: np.ndarray | None
) -> list[Evidence]:
    """Set a prediction beside spots of its image, at the model's pixel size. A classifier has its own "unknown"."""
    card = prediction.card
    if card.task == "classify":
        return []
    if prediction.classes is None or prediction.weed_probability is None:
        table = prediction.plants
        found = PredictedMasks.of_boxes(
            table[SIDES].to_numpy(float), table["class"].isin(prediction.weeds), pixels.shape[:2]
        )
    else:
        found = PredictedMasks.of_pixels(prediction.classes, prediction.weed_probability, weed_indices(card.classes))
    seen, spots, findings = np.ones(pixels.shape[:2], bool) if unseen is None else ~unseen, [], []
    for at in spots_in(seen.shape, round(SPOT / zoom(card, pixel_size)), PHOTO_SPOTS):
        stacked = np.dstack([seen[at], *found.within(at)]).view(np.uint8) * np.uint8(255)
        own_seen, *masks = np.moveaxis(_zoomed(card, stacked, pixel_size) > 127, 2, 0).copy()
        spots.append(Spot.of(np.array(_zoomed(card, pixels[at], pixel_size)), own_seen, card))
        findings.append(PredictedMasks(*masks))
    return evidence_of(card, spots, findings, min(POINTS, PHOTO_POINTS // len(spots)))


def calls_in(predictor: SegmentationPredictor | DetectionPredictor, pixels: np.ndarray) -> PredictedMasks:
    """Run a model on an image that has its pixel size and its light."""
    if isinstance(predictor, DetectionPredictor):
        found = predictor(pixels)
        sure = found.where(found.confidence >= predictor.threshold)
        return PredictedMasks.of_boxes(
            sure.corners, np.isin(predictor.calls(sure)[0], predictor.weeds), pixels.shape[:2]
        )
    probabilities = predictor.probabilities(pixels)
    layers = predictor.classes(probabilities), predictor.weed_probability(probabilities)
    return PredictedMasks.of_pixels(*layers, predictor.weeds)


def named(namer: ClassificationPredictor, names: ClassScores) -> list[Prediction]:
    known = [plant.name for plant in namer.card.classes]
    probabilities = names.probabilities.astype(float).round(4)
    verdicts = {"class": namer.verdicts(names), "likeliest": np.take(known, probabilities.argmax(1))}
    by_class = {f"probability of {name}": column for name, column in zip(known, probabilities.T, strict=True)}
    table = pd.DataFrame(verdicts | {"confidence": probabilities.max(1)} | by_class)
    return [
        Prediction(namer.card, table.iloc[[row]].copy, (1 - table["confidence"].iat[row]).item) for row in table.index
    ]


def _box_table(predictor: DetectionPredictor, found: Boxes) -> pd.DataFrame:
    called = np.take([plant.name for plant in predictor.card.classes], predictor.calls(found)[0] - 1)
    corners = dict(zip(SIDES, found.corners.T.astype(float).round(1), strict=True))
    return pd.DataFrame({"class": called, "confidence": found.confidence.astype(float).round(3), **corners})


def zoom(card: Card, pixel_size: float | None) -> float:
    ratio = pixel_size / card.pixel_size if pixel_size and card.pixel_size else 1.0
    return ratio if abs(ratio - 1) > SAME_SIZE else 1.0  # Also where a size is NaN.


def probabilities_of(predictor: SegmentationPredictor, pixels: np.ndarray, pixel_size: float | None) -> np.ndarray:
    """Predicted at the model's pixel size and in its light, and returned at the image's."""
    card = predictor.card
    layers = predictor.probabilities(in_known_light(card, pixels if card.resize else _zoomed(card, pixels, pixel_size)))
    size = pixels.shape[1::-1]
    return layers if layers.shape[:0:-1] == size else np.stack([cv2.resize(layer, size) for layer in layers])


def boxes_of(predictor: DetectionPredictor, pixels: np.ndarray, pixel_size: float | None) -> Boxes:
    """Found at the model's pixel size and in its light, and returned at the image's."""
    corners, scores = predictor(zoomed := in_known_light(predictor.card, _zoomed(predictor.card, pixels, pixel_size)))
    return Boxes(corners * np.tile(np.divide(pixels.shape[1::-1], zoomed.shape[1::-1]), 2), scores)


def _zoomed(card: Card, pixels: np.ndarray, pixel_size: float | None) -> np.ndarray:
    factor, (height, width) = zoom(card, pixel_size), pixels.shape[:2]
    return resized(pixels, (max(round(width * factor), 1), max(round(height * factor), 1)))
