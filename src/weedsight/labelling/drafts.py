"""This module writes predictions as label files for people to correct, in a folder that is a source like any other."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

from weedsight.core.card import Card
from weedsight.data import s3
from weedsight.data.imagery.photos import is_raster
from weedsight.data.labels.formats.labelimg import write_labelimg
from weedsight.data.labels.formats.labelme import write_labelme
from weedsight.data.sources.description import describe, write_description
from weedsight.data.sources.manifest import Manifest
from weedsight.tasks.loading import task_of
from weedsight.tasks.prediction import Prediction


class Drafts:
    """This writes images with draft labels. Photos keep their paths within the source, and so their bands and split."""

    def __init__(self, images: Manifest, card: Card, folder: Path, as_labelme: bool) -> None:
        self.images, self.folder, self.as_labelme = images, folder, as_labelme
        source = s3.local_path(images.about.source, images.cache)
        self.files = [[Path(file) for file in files] for files in images.table.get("files", ())]
        every = [file for files in self.files for file in files]
        self.as_tiles = not every or any(map(is_raster, every))
        self.root = Path(os.path.commonpath([source, *(file.parent for file in every)]))
        classes = {p.name: p.model_dump(mode="json", exclude={"name"}, exclude_defaults=True) for p in card.classes}
        kept = {"scale", "synthetic", "group", "test", *["bands"] * (not self.as_tiles)}
        write_description(folder, describe(source), kept, classes=classes, pixel_size=images.about.pixel_size)

    def add(self, index: int, prediction: Prediction) -> None:
        image, card = self._tile(index) if self.as_tiles else self._copy(index), prediction.card
        size = tuple(self.images.table[["width", "height"]].iloc[index].tolist())
        drawn = replace(prediction.draft(self.as_labelme), size=size).sealed()
        flags = [] if task_of(card.task).finds_plants else [plant.name for plant in card.classes]
        write_labelme(drawn, image, flags) if self.as_labelme else write_labelimg(drawn, image)

    def _copy(self, index: int) -> Path:
        """Copy a photo's files, and return the one to draw on."""
        copies = [self.folder / file.relative_to(self.root) for file in self.files[index]]
        for file, copy in zip(self.files[index], copies, strict=True):
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
        return copies[0]

    def _tile(self, index: int) -> Path:
        from weedsight.labelling.tiles import write_tile

        return write_tile(self.images.decoded(index), self.folder / self.images.table["name"].iat[index])
