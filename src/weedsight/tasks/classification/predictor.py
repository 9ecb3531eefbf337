"""This module runs a classifier, which predicts the class of an image of one plant."""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from weedsight.core.card import Card
from weedsight.data.imagery.photos import squared
from weedsight.engine.runtimes import Runtime

BATCH, UNKNOWN = 8, "unknown"


class ClassScores(NamedTuple):
    """These scores have a row for each plant. `strangeness` is how unlike every class it is (out of distribution)."""

    probabilities: np.ndarray
    strangeness: np.ndarray

    @classmethod
    def from_answer(cls, answer: np.ndarray) -> ClassScores:
        return cls(answer[:, :-1], answer[:, -1])


class ClassificationPredictor:
    def __init__(self, runtime: Runtime, card: Card, flips: bool | None = None) -> None:
        self.runtime, self.card, self.unknown_above = runtime, card, card.networks["best"].threshold
        self.flips = card.networks["best"].flips if flips is None else flips

    def __call__(self, plants: Iterable[np.ndarray]) -> ClassScores:
        if getattr(self.runtime, "resizes_itself", False):  # An exported graph does, and that must be checked too.
            return ClassScores.from_answer(np.concatenate([self.runtime(plant[None]) for plant in plants]))
        pictures = (squared(plant, self.card.resize or 0, self.card.keep_shape) for plant in plants)
        inputs = (flipped for picture in pictures for flipped in self._with_flips(picture))
        answers = [np.empty((0, len(self.card.classes) + 1), np.float32)]
        while batch := list(islice(inputs, BATCH)):
            # What does not fill a batch goes singly, so that only two shapes are compiled and no filler is computed.
            answers += map(self.runtime, [np.stack(batch)] if len(batch) == BATCH else np.stack(batch)[:, None])
        by_plant = np.concatenate(answers).reshape(-1, 4 if self.flips else 1, answers[0].shape[1])
        return ClassScores.from_answer(by_plant.mean(1))

    def _with_flips(self, picture: np.ndarray) -> list[np.ndarray]:
        transposed = picture.swapaxes(0, 1)
        return [picture, picture[::-1, ::-1], transposed, transposed[::-1, ::-1]] if self.flips else [picture]

    def table(self, scores: ClassScores) -> pd.DataFrame:
        """List each plant's `class`, which may be unknown, its `likeliest` class, and its probabilities."""
        names, probabilities = [plant.name for plant in self.card.classes], scores.probabilities.astype(float).round(4)
        likeliest = np.take(names, scores.probabilities.argmax(1))
        table = {"class": np.where(scores.strangeness > self.unknown_above, UNKNOWN, likeliest), "likeliest": likeliest}
        by_class = {f"probability of {name}": column for name, column in zip(names, probabilities.T, strict=True)}
        return pd.DataFrame(table | {"confidence": probabilities.max(1)} | by_class)
