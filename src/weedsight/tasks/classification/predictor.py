"""Running a classifier: a picture of one plant to its class."""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

import numpy as np

from weedsight.core.card import Card
from weedsight.data.imagery.photos import squared
from weedsight.tasks.segmentation.predictor import Runtime

BATCH, UNKNOWN = 8, "unknown"


class ClassScores(NamedTuple):
    """A row for each plant. `strangeness` is how unlike every class it is."""

    probabilities: np.ndarray
    strangeness: np.ndarray


class ClassificationPredictor:
    def __init__(self, runtime: Runtime, card: Card, flips: bool | None = None) -> None:
        self.runtime, self.card, self.strangest = runtime, card, card.networks["best"].threshold
        self.flips = card.networks["best"].flips if flips is None else flips

    def __call__(self, plants: Iterable[np.ndarray]) -> ClassScores:
        pictures = (squared(plant, self.card.resize or 0, self.card.keep_shape) for plant in plants)
        views = (view for picture in pictures for view in self._views(picture))
        answers = [np.empty((0, len(self.card.classes) + 1), np.float32)]
        while batch := list(islice(views, BATCH)):  # Every batch has one shape, so that it is compiled once.
            answers.append(self.runtime(np.stack(batch + batch[:1] * (BATCH - len(batch))))[: len(batch)])
        mean = np.concatenate(answers).reshape(-1, 4 if self.flips else 1, answers[0].shape[1]).mean(1)
        return ClassScores(mean[:, :-1], mean[:, -1])

    def _views(self, picture: np.ndarray) -> list[np.ndarray]:
        turned = picture.swapaxes(0, 1)
        return [picture, picture[::-1, ::-1], turned, turned[::-1, ::-1]] if self.flips else [picture]

    def verdicts(self, names: ClassScores) -> list[str]:
        known = np.array([plant.name for plant in self.card.classes])[names.probabilities.argmax(1)]
        return np.where(names.strangeness > self.strangest, UNKNOWN, known).tolist()
