"""A source's images are shown to a model in its own bands, units and classes."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from weedsight.core.boxes import LabelledBoxes
from weedsight.core.card import Card
from weedsight.core.classes import BACKGROUND, IGNORE, Classes, class_indices, class_key, weed_indices
from weedsight.data.model_input import Photo, in_model_units, unit_gains
from weedsight.data.sources.manifest import Manifest
from weedsight.errors import DataError


def class_table(labelled: Classes, learned: Classes) -> np.ndarray:
    """Map a source's class indices to a model's. Classes match by name; a model with one weed takes every weed."""
    table, known, weeds = np.full(256, IGNORE, np.uint8), class_indices(learned), weed_indices(labelled)
    table[BACKGROUND] = BACKGROUND
    for index, plant in enumerate(labelled, 1):
        if class_key(plant.name) in known:
            table[index] = known[class_key(plant.name)]
        elif index not in weeds:
            table[index] = BACKGROUND
        elif len(weed_indices(learned)) == 1:
            table[index] = weed_indices(learned)[0]
        else:
            names = ", ".join(plant.name for plant in learned)
            raise DataError(f"The labels have the weed '{plant.name}', but the model knows only {names}.")
    return table


@dataclass
class ModelImages:
    manifest: Manifest
    card: Card

    def __post_init__(self) -> None:
        about = self.manifest.about
        self.bands = [about.bands.index(name) for name in self.card.band_names]
        self.gains = unit_gains(self.card, about.stated_scale)
        self.table = class_table(about.classes, self.card.classes)
        self.same_classes = (self.table[: len(about.classes) + 1] == np.arange(len(about.classes) + 1)).all()

    def __len__(self) -> int:
        return len(self.manifest)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        return self.pixels(index), self.labels(index)

    def pixels(self, index: int) -> np.ndarray:
        return in_model_units(self.manifest.array(index, "pixels"), self.bands, self.gains)

    def labels(self, index: int) -> np.ndarray:
        labels = self.manifest.labels(index)
        return labels if self.same_classes else cv2.LUT(labels, self.table)

    def epoch_pixels(self) -> float:
        """Count the labelled pixels. A GAN copy counts as many as its original."""
        scales = self.manifest.table.get("enlarged", np.ones(len(self))).clip(1)
        return float((self.counts().sum(1) / scales**2).sum())

    def all_pixels(self) -> Iterator[np.ndarray]:
        return map(self.pixels, range(len(self)))

    def tags(self) -> np.ndarray:
        """Return the class index of each picture of one plant."""
        return self.counts().argmax(1) if len(self) else np.empty(0, int)

    def boxes(self, index: int) -> LabelledBoxes:
        boxes = self.manifest.boxes(index)
        boxes = boxes._replace(classes=self.table[boxes.classes].astype(int))
        return boxes.where(boxes.classes != BACKGROUND)

    def counts(self) -> np.ndarray:
        """Count each image's pixels in each of the model's classes."""
        counts = self.manifest.stack("counts")
        return counts @ (self.table[: counts.shape[1], None] == np.arange(len(self.card.classes) + 1))

    def photo(self, index: int) -> Photo:
        unseen = self.manifest.array(index, "unseen") if self.manifest.table["has_unseen"].iat[index] else None
        return Photo(self.pixels(index), self.manifest.table["pixel_size"].iat[index], unseen)
