"""Predictions as label files for people to correct, in a folder that is a source like any other."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from scipy.ndimage import binary_fill_holes

from weedsight.core.card import Card
from weedsight.core.classes import SMALLEST_PLANT
from weedsight.data.imagery.photos import is_raster
from weedsight.data.labels import drawing
from weedsight.data.labels.annotation import Shape
from weedsight.data.labels.drawing import Drawing
from weedsight.data.labels.labelimg import write_labelimg
from weedsight.data.labels.labelme import write_labelme
from weedsight.data.sources.description import describe, write_description
from weedsight.data.sources.manifest import Manifest
from weedsight.engine.outlines import patches
from weedsight.tasks.prediction import SIDES, Prediction

TOLERANCE = 0.8
"""How far a polygon may stray from a patch's rim, in pixels. Fewer corners are easier to move."""


class Drafts:
    """Photos keep their paths within `source`, and so their bands and their split."""

    def __init__(self, images: Manifest, source: Path, folder: Path, as_labelme: bool) -> None:
        self.images, self.description, self.folder, self.as_labelme = images, describe(source), folder, as_labelme
        self.files = [[Path(file) for file in files] for files in images.table.get("files", ())]
        every = [file for files in self.files for file in files]
        self.as_tiles = not every or any(map(is_raster, every))
        self.root = Path(os.path.commonpath([source, *(file.parent for file in every)]))

    def add(self, index: int, prediction: Prediction) -> None:
        image, card = self._tile(index) if self.as_tiles else self._copy(index), prediction.card
        size = tuple(self.images.table[["width", "height"]].iloc[index].tolist())
        if card.task == "classify":  # An unknown plant gets no flag, and so stays out of training until it has one.
            flags = [plant.name for plant in card.classes]
            tags = tuple(name for name in flags if name == prediction.plants["class"].iat[0])
            write_labelme(Drawing(size=size, tags=tags).sealed(), image, flags)
            return
        outlined = self.as_labelme and prediction.classes is not None
        shapes = tuple(filter(None, polygons(prediction) if outlined else _boxes(prediction)))
        drawn = Drawing(shapes, size).sealed()
        write_labelme(drawn, image, ()) if self.as_labelme else write_labelimg(drawn, image)

    def describe(self, card: Card) -> None:
        classes = {p.name: p.model_dump(mode="json", exclude={"name"}, exclude_defaults=True) for p in card.classes}
        kept = {"scale", "synthetic", "group", "test", *["bands"] * (not self.as_tiles)}
        write_description(self.folder, self.description, kept, classes=classes, pixel_size=self.images.about.pixel_size)

    def _copy(self, index: int) -> Path:
        """A photo's own files. Returns the one to draw on."""
        copies = [self.folder / file.relative_to(self.root) for file in self.files[index]]
        for file, copy in zip(self.files[index], copies, strict=True):
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
        return copies[0]

    def _tile(self, index: int) -> Path:
        from weedsight.labelling.tiles import write_tile

        images = self.images
        return write_tile(images.decoded(index), self.folder / images.table["name"].iat[index])


def _boxes(prediction: Prediction) -> Iterator[Shape | None]:
    for name, corners in zip(prediction.plants["class"], prediction.plants[SIDES].to_numpy(float), strict=True):
        yield drawing.box(name, corners.round())


def polygons(prediction: Prediction) -> Iterator[Shape | None]:
    """The largest patch comes first and its holes next, so that a plant within a hole is painted over it."""
    found = [
        (plant.name, box, patch, binary_fill_holes(patch))
        for index, plant in enumerate(prediction.card.classes, 1)
        for box, patch in patches(np.equal(prediction.classes, index))  # type: ignore[arg-type]
        if patch.sum() >= SMALLEST_PLANT
    ]
    for name, box, patch, filled in sorted(found, key=lambda one: -one[3].sum()):
        yield _polygon(name, filled, box)
        for within, hole in patches(filled & ~patch):
            if hole.sum() >= SMALLEST_PLANT:
                yield _polygon("_background_", hole, box, within)


def _polygon(name: str, patch: np.ndarray, *boxes: tuple[slice, slice]) -> Shape | None:
    rim = cv2.findContours(patch.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0][0]
    corner = np.sum([(across.start, down.start) for down, across in boxes], axis=0)
    return drawing.polygon(name, cv2.approxPolyDP(rim, TOLERANCE, True)[:, 0] + corner)
