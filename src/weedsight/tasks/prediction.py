"""A prediction is what a model of any task says of one image."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import pandas as pd

from weedsight.checks.evidence import Evidence, PredictedMasks, doubts_from
from weedsight.checks.photos import evidence_in_photo
from weedsight.core.card import Card
from weedsight.core.classes import weed_indices
from weedsight.data.labels import drawing
from weedsight.data.labels.drawing import Drawing
from weedsight.data.model_input import Photo
from weedsight.tasks.examples import Marks

SIDES = ["left", "top", "right", "bottom"]


class Prediction(ABC):
    """A prediction holds the plants that a model found in one image.

    Attributes:
        classes: A segmenter's (H, W) class indices, with 255 where the image has no data.
        weed_probability: A segmenter's (H, W) probability of a weed, from 0 to 255.
        doubts: The ways in which the image is unlike those that the model learned from.
    """

    classes: np.ndarray | None = None
    weed_probability: np.ndarray | None = None

    def __init__(self, card: Card) -> None:
        self.card, self.doubts = card, list[str]()

    @property
    @abstractmethod
    def plants(self) -> pd.DataFrame:
        """List each plant's `class` and `confidence`, and its box in pixels unless the image is of one plant."""

    @property
    def cover(self) -> dict[str, float]:
        """Give each class's share of the ground that was seen, if the model is a segmenter."""
        return {}

    @property
    def weeds(self) -> list[str]:
        """Name the classes that are weeds."""
        return [self.card.classes[index - 1].name for index in weed_indices(self.card.classes)]

    def check(self, photo: Photo) -> list[Evidence]:
        """Check the prediction against its photo, note any `doubts`, and return the evidence."""
        evidence = evidence_in_photo(self.card, masks, photo) if (masks := self.masks()) else []
        self.doubts = doubts_from(evidence, one_photo=True)
        return evidence

    @abstractmethod
    def summary(self) -> dict[str, Any]:
        """Return the image's row in a report."""

    @abstractmethod
    def served(self) -> tuple[Any, ...]:
        """Return a value for each of the task's `served_columns`."""

    @abstractmethod
    def uncertainty(self) -> float:
        """Estimate how many pixels, or plants, are wrong by the model's own account."""

    def masks(self) -> PredictedMasks | None:
        """Return where it found plants, for the check on an input. None skips that check."""
        return None

    def marks(self) -> Marks:
        """Return what a report draws on the image."""
        return None

    def png_files(self) -> dict[str, bytes]:
        """Return its layers by name. One that has none is written as rows of `plants`."""
        return {}

    def draft(self, outlined: bool) -> Drawing:
        """Return labels for people to correct: outlines, if they are wanted and it has them, or else boxes."""
        boxes = map(drawing.box, self.plants["class"], self.plants[SIDES].to_numpy(float).round(), strict=True)
        return Drawing(tuple(filter(None, boxes)))
