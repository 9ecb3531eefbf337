"""A segmenter predicts layers of pixels, from which its plants are outlined when they are asked for."""

import io
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import cv2
import numpy as np
import pandas as pd
import scipy
from PIL import Image

from weedsight.checks.evidence import PredictedMasks
from weedsight.core.classes import IGNORE, MIN_PLANT_PIXELS, Classes, palette
from weedsight.data.labels import drawing
from weedsight.data.labels.annotation import Shape
from weedsight.data.labels.drawing import Drawing
from weedsight.engine.outlines import patches
from weedsight.tasks.examples import ClassMask, Marks, subsampled
from weedsight.tasks.prediction import SIDES, Prediction
from weedsight.tasks.segmentation.plants import find_plants
from weedsight.tasks.segmentation.predictor import SegmentationPredictor

TOLERANCE = 0.8
"""A polygon may stray this many pixels from a patch's contour. Fewer corners are easier to move."""


class PixelPrediction(Prediction):
    classes: np.ndarray
    weed_probability: np.ndarray

    def __init__(self, predictor: SegmentationPredictor, probabilities: np.ndarray, unseen: np.ndarray | None) -> None:
        super().__init__(predictor.card)
        self._predictor, self._probabilities = predictor, probabilities
        self.classes = predictor.classes(probabilities)
        self.weed_probability = predictor.weed_probability(probabilities)
        if unseen is not None:
            self.classes[unseen], self.weed_probability[unseen] = IGNORE, 0

    @cached_property
    def plants(self) -> pd.DataFrame:
        rows = [
            (self.card.classes[one.class_index - 1].name, round(one.confidence, 3), *one.outline.bounds, one.outline)
            for one in find_plants(self._predictor, self._probabilities, self.classes)
            if one.outline.area >= MIN_PLANT_PIXELS and not one.faint
        ]
        return pd.DataFrame(rows, columns=["class", "confidence", *SIDES, "outline"])

    @property
    def cover(self) -> dict[str, float]:
        seen, classes = int(np.count_nonzero(self.classes != IGNORE)) or 1, enumerate(self.card.classes, 1)
        return {plant.name: int(np.count_nonzero(self.classes == index)) / seen for index, plant in classes}

    def summary(self) -> dict[str, Any]:
        return self.cover

    def served(self) -> tuple[Any, ...]:
        return _as_png(self.classes, self.card.classes), sum(map(self.cover.__getitem__, self.weeds))

    def uncertainty(self) -> float:
        return float(np.minimum(self.weed_probability, 255 - self.weed_probability).sum() / 255)

    def masks(self) -> PredictedMasks:
        return PredictedMasks.of_pixels(self.classes, self.weed_probability, self._predictor.weeds)

    def marks(self) -> Marks:
        return ClassMask(subsampled(self.classes))

    def png_files(self) -> dict[str, bytes]:
        return {"classes": _as_png(self.classes, self.card.classes), "weed_probability": _as_png(self.weed_probability)}

    def draft(self, outlined: bool) -> Drawing:
        return Drawing(tuple(filter(None, self._polygons()))) if outlined else super().draft(outlined)

    def _polygons(self) -> Iterator[Shape | None]:
        """Yield the largest patch first and its holes next, so that a plant within a hole is painted over it."""
        found = [
            (plant.name, box, patch, scipy.ndimage.binary_fill_holes(patch))
            for index, plant in enumerate(self.card.classes, 1)
            for box, patch in patches(self.classes == index)
            if patch.sum() >= MIN_PLANT_PIXELS
        ]
        for name, box, patch, filled in sorted(found, key=lambda one: -one[3].sum()):
            yield _polygon(name, filled, box)
            for within, hole in patches(filled & ~patch):
                if hole.sum() >= MIN_PLANT_PIXELS:
                    yield _polygon("_background_", hole, box, within)


def _polygon(name: str, patch: np.ndarray, *boxes: tuple[slice, slice]) -> Shape | None:
    contour = cv2.findContours(patch.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0][0]
    corner = np.sum([(across.start, down.start) for down, across in boxes], axis=0)
    return drawing.polygon(name, cv2.approxPolyDP(contour, TOLERANCE, True)[:, 0] + corner)


def _as_png(layer: np.ndarray, classes: Classes = ()) -> bytes:
    """Encode a layer. With `classes`, their indices show in colour."""
    image, png = Image.fromarray(layer), io.BytesIO()
    if classes:
        image.putpalette(np.ravel(palette(classes) + [(128, 128, 128)] * (255 - len(classes))).tolist())
    image.save(png, "PNG", compress_level=1)
    return png.getvalue()
