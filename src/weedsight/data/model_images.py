"""A source's images as one model needs them: its bands, its units, its pixel size and its classes."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from weedsight.checks.evidence import Evidence, doubts_from
from weedsight.checks.light import light_doubts
from weedsight.checks.misfit import stop_unless_overruled
from weedsight.core.boxes import Boxes, LabelledBoxes
from weedsight.core.card import Card, Quality, SavedModel
from weedsight.core.classes import BACKGROUND, IGNORE, Classes, class_indices, class_key, weed_indices
from weedsight.core.hardware import cores, thread_map
from weedsight.data.model_input import band_positions, in_model_units, unit_gains
from weedsight.data.sources.manifest import Manifest
from weedsight.engine.runtimes import fastest_predictor
from weedsight.errors import DataError
from weedsight.tasks.detection.predictor import DetectionPredictor
from weedsight.tasks.prediction import Prediction, boxes_of, evidence_for, named, predicted, probabilities_of
from weedsight.tasks.segmentation.predictor import SegmentationPredictor


def class_table(labelled: Classes, learned: Classes) -> np.ndarray:
    """The model's index for each of a source's. Classes match by name; a model of weeds alone takes every weed."""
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
        """The labelled pixels, a GAN copy counting as many as its original."""
        scales = self.manifest.table.get("enlarged", np.ones(len(self))).clip(1)
        return float((self.counts().sum(1) / scales**2).sum())

    def all_pixels(self) -> Iterator[np.ndarray]:
        return map(self.pixels, range(len(self)))

    def tags(self) -> np.ndarray:
        """The class index of each picture of one plant."""
        return self.counts().argmax(1) if len(self) else np.empty(0, int)

    def boxes(self, index: int) -> LabelledBoxes:
        boxes = self.manifest.boxes(index)
        boxes = boxes._replace(classes=self.table[boxes.classes].astype(int))
        return boxes.where(boxes.classes != BACKGROUND)

    def counts(self) -> np.ndarray:
        """Each image's pixels in each of the model's classes."""
        counts = self.manifest.stack("counts")
        return counts @ (self.table[: counts.shape[1], None] == np.arange(len(self.card.classes) + 1))

    def probabilities(self, index: int, predictor: SegmentationPredictor) -> np.ndarray:
        return probabilities_of(predictor, self.pixels(index), self._pixel_size(index))

    def found(self, index: int, predictor: DetectionPredictor) -> Boxes:
        return boxes_of(predictor, self.pixels(index), self._pixel_size(index))

    def predictions(self, predictor: Any) -> Iterator[tuple[Prediction, list[Evidence]]]:
        """Each image's, in order, with the evidence to check it by. A few are worked on at once."""
        if self.card.task == "classify":
            return ((prediction, []) for prediction in named(predictor, predictor(self.all_pixels())))

        def one(index: int) -> tuple[Prediction, list[Evidence]]:
            unseen = self.manifest.array(index, "unseen") if self.manifest.table["has_unseen"].iat[index] else None
            image = self.pixels(index), self._pixel_size(index), unseen
            prediction = predicted(predictor, *image)
            evidence = evidence_for(prediction, *image)
            prediction.doubts += doubts_from(evidence, one_photo=True)
            return prediction, evidence

        return thread_map(one, range(len(self)))

    def _pixel_size(self, index: int) -> float:
        return self.manifest.table["pixel_size"].iat[index]


def applied(
    model: SavedModel, quality: Quality, images: Manifest, cache: Path, overrule: bool, at_once: bool = False
) -> tuple[ModelImages, Any, list[str]]:
    """Check that a model suits some images, and make it ready for them. Also returns the doubts that were overruled.

    `at_once`, each core gets an image of its own, which is faster where there are many.
    """
    about, card = images.about, model.card
    positions, gains = (
        band_positions(model, about.bands, about.synthetic),
        unit_gains(card, about.stated_scale),
    )
    median, std = (images.stack(column)[:, positions] * gains for column in ("median", "std"))
    doubts = light_doubts(card, [about.depths[at] for at in positions], median, std, about.pixel_size)
    stop_unless_overruled(doubts, overrule, "The source")
    view, pixels = ModelImages(images, card), (images.table["width"] * images.table["height"]).sum()
    streams = cores() if at_once and card.task != "classify" and len(images) >= 2 * cores() else 1
    return view, fastest_predictor(model, quality, cache, view.pixels(0), pixels, streams), doubts
