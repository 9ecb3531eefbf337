"""The task of classifying names the one plant that an image shows."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from weedsight.checks.evidence import Evidence
from weedsight.core.card import Card, Quality, SavedModel
from weedsight.core.classes import SOIL, class_indices
from weedsight.data.labels.drawing import Drawing
from weedsight.data.model_images import ModelImages
from weedsight.data.model_input import Photo
from weedsight.data.sources.manifest import Manifest
from weedsight.data.sources.plants import cut_plants
from weedsight.engine.runtimes import Runtime
from weedsight.metrics.paired import Score
from weedsight.tasks.base import Evaluation, Task, Truth
from weedsight.tasks.classification.predictor import BATCH, UNKNOWN, ClassificationPredictor
from weedsight.tasks.examples import Gallery
from weedsight.tasks.prediction import Prediction

if TYPE_CHECKING:
    from torch import Tensor


class ClassPrediction(Prediction):
    def __init__(self, card: Card, row: pd.DataFrame) -> None:
        super().__init__(card)
        self._row = row

    @property
    def plants(self) -> pd.DataFrame:
        return self._row

    def summary(self) -> dict[str, Any]:
        return self._row[list(Classification.served_columns)].iloc[0].to_dict()

    def served(self) -> tuple[Any, ...]:
        return tuple(self.summary().values())

    def uncertainty(self) -> float:
        return 1 - self.summary()["confidence"]

    def draft(self, outlined: bool) -> Drawing:
        """Flag the class. An unknown plant gets no flag, and so stays out of training until it has one."""
        return Drawing(tags=tuple(plant.name for plant in self.card.classes if plant.name == self.summary()["class"]))


class Classification(Task):
    main_scores = "accuracy", "macro_f1", "weeds_found"
    summary_name = "classes"
    served_columns = {"class": "string", "likeliest": "string", "confidence": "double"}
    onnx_outputs = ["probabilities", "strangeness"]
    finds_plants = False
    batch = BATCH

    def __init__(self, model: SavedModel, quality: Quality, runtime_of: Callable[[SavedModel], Runtime]) -> None:
        super().__init__(model, quality, runtime_of)
        self.predictor = ClassificationPredictor(self.runtime, self.card)

    @staticmethod
    def scorable(images: Manifest, card: Card) -> Manifest:
        return cut_plants(images, soil=SOIL in class_indices(card.classes))

    def predict(self, photo: Photo, relight: bool = True) -> Prediction:
        return ClassPrediction(self.card, self.predictor.table(self.predictor([photo.pixels])))

    def predict_all(self, images: ModelImages) -> Iterator[tuple[Prediction, list[Evidence]]]:
        table = self.predictor.table(self.predictor(images.all_pixels()))
        return ((ClassPrediction(self.card, table.iloc[[row]]), []) for row in table.index)

    def score(self, images: ModelImages) -> Evaluation:
        from weedsight.tasks.classification.scoring import evaluate

        return evaluate(images, self.predictor)

    def explain(self, images: ModelImages) -> list[Gallery]:
        from weedsight.tasks.classification.grad_cam import grad_cams

        return [grad_cams(images, self.model)]

    def compare(self, images: ModelImages, truth: Truth) -> dict[str, Score]:
        from weedsight.tasks.classification.scoring import paired_scores

        return paired_scores(images, self.predictor, truth)

    @staticmethod
    def to_onnx(answer: Tensor, width: int, height: int, card: Card) -> tuple[Tensor, ...]:
        return answer[:, :-1], answer[:, -1]

    @staticmethod
    def from_onnx(outputs: list[np.ndarray]) -> np.ndarray:
        return np.column_stack(outputs)

    @staticmethod
    def onnx_metadata(names: list[str], threshold: float) -> dict[str, object]:
        return {"classes": names, f"{UNKNOWN}_above": threshold}


TASK = Classification
