"""The task of detecting draws a box around each plant."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from weedsight.checks.evidence import PredictedMasks
from weedsight.core.boxes import Boxes, box_sides
from weedsight.core.card import Card, Quality, SavedModel
from weedsight.data.imagery.photos import crop_box
from weedsight.data.model_images import ModelImages
from weedsight.data.model_input import Photo
from weedsight.engine.outlines import FLOOR, Plant
from weedsight.engine.runtimes import Runtime, mean_error
from weedsight.metrics.paired import Score
from weedsight.tasks.base import Evaluation, MappedWindow, Prior, Task, Truth
from weedsight.tasks.classification.predictor import ClassificationPredictor
from weedsight.tasks.detection.merging import merge_windows
from weedsight.tasks.detection.predictor import DetectionPredictor
from weedsight.tasks.detection.scoring import evaluate, paired_scores
from weedsight.tasks.examples import Marks
from weedsight.tasks.prediction import SIDES, Prediction

if TYPE_CHECKING:
    from torch import Tensor


class BoxPrediction(Prediction):
    def __init__(self, predictor: DetectionPredictor, found: Boxes, shape: tuple[int, ...]) -> None:
        super().__init__(predictor.card)
        self._predictor, self._found, self._shape = predictor, found, shape
        self._boxes = predictor.confident(found)

    @cached_property
    def plants(self) -> pd.DataFrame:
        names = np.take([plant.name for plant in self.card.classes], self._boxes.classes - 1)
        confidence = self._found.confidence[self._found.confidence >= self._predictor.threshold]
        corners = dict(zip(SIDES, self._boxes.corners.T.astype(float).round(1), strict=True))
        return pd.DataFrame({"class": names, "confidence": confidence.astype(float).round(3), **corners})

    def summary(self) -> dict[str, Any]:
        return {plant.name: int((self.plants["class"] == plant.name).sum()) for plant in self.card.classes}

    def served(self) -> tuple[Any, ...]:
        return self.plants.to_json(orient="records"), self.plants["class"].isin(self.weeds).sum()

    def uncertainty(self) -> float:
        weed = self._predictor.decide(self._found)[1].clip(max=1)
        return float(np.minimum(weed, 1 - weed).sum())

    def masks(self) -> PredictedMasks:
        are_weeds = np.isin(self._boxes.classes, self._predictor.weeds)
        return PredictedMasks.of_boxes(self._boxes.corners, are_weeds, self._shape)

    def marks(self) -> Marks:
        return self._boxes


class Detection(Task):
    main_scores = "map", "map50", "weeds_found"
    summary_name = "counts"
    served_columns = {"plants": "string", "weeds": "long"}
    onnx_outputs = ["boxes", "scores"]

    def __init__(self, model: SavedModel, quality: Quality, runtime_of: Callable[[SavedModel], Runtime]) -> None:
        super().__init__(model, quality, runtime_of)
        classifiers = [ClassificationPredictor(runtime_of(one), one.card, flips=False) for one in model.second_stage]
        self.predictor = DetectionPredictor(self.runtime, self.card, classifiers)

    def predict(self, photo: Photo, relight: bool = True) -> Prediction:
        return BoxPrediction(self.predictor, self.predictor.for_photo(photo, relight), photo.pixels.shape[:2])

    def score(self, images: ModelImages) -> Evaluation:
        return evaluate(images, self.predictor)

    def compare(self, images: ModelImages, truth: Truth) -> dict[str, Score]:
        return paired_scores(images, self.predictor, truth)

    def map_window(
        self, pixels: np.ndarray, seen: np.ndarray, corner: tuple[int, int], margin: int, prior: Prior | None = None
    ) -> MappedWindow:
        """Paint the boxes. They become plants only when those of the neighbouring windows are known."""
        (left, top), (height, width) = corner, seen.shape
        found = self.predictor(pixels).moved(left - margin, top - margin)
        found = found.where(found.confidence >= FLOOR).reaching((left, top, left + width, top + height))
        (indices, weed), corners = self.predictor.decide(found), found.moved(-left, -top).corners.clip(min=0)
        classes, probability = np.zeros((2, height, width), np.uint8)
        for row in np.argsort(weed):  # The likeliest weeds lie on top.
            crop_box(probability, corners[row])[:] = round(min(weed[row], 1) * 255)
            if found.confidence[row] >= self.threshold:
                crop_box(classes, corners[row])[:] = indices[row]
        return MappedWindow(classes, probability, boxes=found)

    def join_windows(self, boxes: Boxes, windows: np.ndarray) -> list[Plant]:
        return self.predictor.plants(merge_windows(boxes, windows))

    @staticmethod
    def disagreement(ours: np.ndarray, theirs: np.ndarray) -> float:
        """Take each box's largest difference: in a score, or in a corner as a share of the box's side."""
        exact = Boxes.from_answer(theirs)
        units = np.dstack([np.tile(box_sides(exact.corners), 2).clip(min=8), np.ones_like(exact.scores)])
        return mean_error((np.abs(ours - theirs) / units).max(2), exact.confidence > 0.25)

    @staticmethod
    def to_onnx(answer: Tensor, width: int, height: int, card: Card) -> tuple[Tensor, ...]:
        import torch

        corners, scores = answer.split([4, len(card.classes)], 2)
        size = torch.stack([torch.scalar_tensor(width), torch.scalar_tensor(height)] * 2)
        return corners * size / card.resize if card.resize else corners, scores

    @staticmethod
    def from_onnx(outputs: list[np.ndarray]) -> np.ndarray:
        return np.dstack(outputs)


TASK = Detection
