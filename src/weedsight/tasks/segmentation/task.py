"""The task of segmenting gives every pixel a class."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from weedsight.core.card import Card, Quality, SavedModel
from weedsight.core.classes import BACKGROUND
from weedsight.data.model_images import ModelImages
from weedsight.data.model_input import Photo
from weedsight.data.sources.manifest import Manifest
from weedsight.engine.runtimes import Runtime, mean_error
from weedsight.metrics.paired import Score
from weedsight.tasks.base import Evaluation, MappedWindow, Prior, Task, Truth
from weedsight.tasks.prediction import Prediction
from weedsight.tasks.segmentation.plants import find_plants
from weedsight.tasks.segmentation.prediction import PixelPrediction
from weedsight.tasks.segmentation.predictor import SegmentationPredictor
from weedsight.tasks.segmentation.scoring import evaluate, paired_scores

if TYPE_CHECKING:
    from torch import Tensor


class Segmentation(Task):
    main_scores = "weed_iou", "weeds_found", "miou"
    summary_name = "cover"
    served_columns = {"classes": "binary", "weed_cover": "double"}
    onnx_outputs = ["probabilities"]

    def __init__(self, model: SavedModel, quality: Quality, runtime_of: Callable[[SavedModel], Runtime]) -> None:
        super().__init__(model, quality, runtime_of)
        self.predictor = SegmentationPredictor(self.runtime, self.card, quality)

    @staticmethod
    def scorable(images: Manifest, card: Card) -> Manifest:
        return Task.scorable(images, card).outlined()

    def predict(self, photo: Photo, relight: bool = True) -> Prediction:
        return PixelPrediction(self.predictor, self.predictor.for_photo(photo, relight), photo.unseen)

    def score(self, images: ModelImages) -> Evaluation:
        return evaluate(images, self.predictor)

    def compare(self, images: ModelImages, truth: Truth) -> dict[str, Score]:
        return paired_scores(images, self.predictor, truth)

    def map_window(
        self, pixels: np.ndarray, seen: np.ndarray, corner: tuple[int, int], margin: int, prior: Prior | None = None
    ) -> MappedWindow:
        (height, width), predictor = seen.shape, self.predictor
        probabilities = predictor.probabilities(pixels)
        if prior:
            probabilities = prior(probabilities, (corner[0] - margin, corner[1] - margin))
        probabilities = probabilities[:, margin : margin + height, margin : margin + width]
        probabilities = probabilities if seen.all() else probabilities * seen
        classes = predictor.classes(probabilities)
        plants = find_plants(predictor, probabilities, classes, corner)
        return MappedWindow(classes, predictor.weed_probability(probabilities), plants)

    @staticmethod
    def disagreement(ours: np.ndarray, theirs: np.ndarray) -> float:
        on_plants = np.minimum(ours[:, BACKGROUND], theirs[:, BACKGROUND]) < 128
        return mean_error(np.abs(ours.astype(np.int16) - theirs).max(1) / 255, on_plants)

    @staticmethod
    def to_onnx(answer: Tensor, width: int, height: int, card: Card) -> tuple[Tensor, ...]:
        from torch.nn.functional import interpolate

        answer = answer.float() / 255
        return (interpolate(answer, (height, width), mode="bilinear") if card.resize else answer[..., :height, :width],)

    @staticmethod
    def from_onnx(outputs: list[np.ndarray]) -> np.ndarray:
        return (outputs[0] * 255).round().astype(np.uint8)

    @staticmethod
    def onnx_metadata(names: list[str], threshold: float) -> dict[str, object]:
        return Task.onnx_metadata(["background", *names], threshold)


TASK = Segmentation
