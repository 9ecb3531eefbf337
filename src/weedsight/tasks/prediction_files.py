"""A folder's predictions as files. Each photo also gets a row for the report, and the first few a picture."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from weedsight.checks.evidence import Evidence, doubts_from
from weedsight.core.classes import Classes, class_indices, class_key, palette
from weedsight.data.imagery.display import as_rgb
from weedsight.data.sources.manifest import Manifest
from weedsight.reports import pictures
from weedsight.tasks.prediction import SIDES, Prediction

SHOWN, POOLED = 12, 48


class FolderCheck:
    """Whether a model fits a folder as a whole, by spots from all over it. `misfits` are the photos that fail alone."""

    def __init__(self, photos: int) -> None:
        self.evidence: list[Evidence] = []
        self.misfits: dict[str, str] = {}
        self._photos, self._added = photos, 0

    def add(self, name: str, doubts: list[str], evidence: list[Evidence]) -> None:
        self._added += 1
        self.evidence += evidence[: max(self._added * POOLED // self._photos - len(self.evidence), 0)]
        if doubts:
            self.misfits[name] = "; ".join(doubts)

    def doubts(self) -> list[str]:
        pooled = doubts_from(self.evidence, one_photo=self._photos < 5)
        if pooled or len(self.misfits) <= self._photos / 2:
            return pooled
        name, how = next(iter(self.misfits.items()))
        return [f"{len(self.misfits)} of its {self._photos} images do not fit the model; in {name}, {how}"]


class Results:
    def __init__(self, images: Manifest, folder: Path) -> None:
        self.images, self.folder = images, folder
        self.rows: list[dict[str, Any]] = []
        self._tables: list[pd.DataFrame] = []

    def add(self, index: int, prediction: Prediction) -> None:
        """A segmenter's row is its cover by class, a detector's its counts, and a classifier's its verdict."""
        name, card = self.images.table["name"].iat[index], prediction.card
        result: dict[str, Any] = {"name": name, "row": prediction.cover}
        if prediction.classes is not None:
            layers = {"classes": as_png(prediction.classes, card.classes)}
            for kind, png in (layers | {"weed_probability": as_png(prediction.weed_probability)}).items():
                (path := self.folder / kind / f"{name}.png").parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(png)
        else:
            plants = prediction.plants
            self._tables.append(plants.assign(image=name)[["image", *plants]])
            if card.task == "detect":
                result["row"] = {plant.name: int((plants["class"] == plant.name).sum()) for plant in card.classes}
            else:
                result |= {"row": plants.iloc[:, :3].to_dict("records")[0], "caption": f"{name}: {plants.iat[0, 0]}"}
        if index < SHOWN * (2 if card.task == "classify" else 1):
            result["picture"] = pictures.encoded(
                drawn(prediction, self.images.array(index, "pixels"), self.images.about.bands)
            )
        self.rows.append(result)

    def finish(self) -> list[dict[str, Any]]:
        if self._tables:
            # An apostrophe keeps a spreadsheet from running a name such as `=A1`, and the mark tells it the encoding.
            table = pd.concat(self._tables).replace(r"^([=+\-@\t\r])", r"'\1", regex=True)
            table.to_csv(self.folder / "plants.csv", index=False, encoding="utf-8-sig")
        return self.rows


def drawn(prediction: Prediction, pixels: np.ndarray, bands: list[str]) -> np.ndarray:
    """A photo with what was found in it."""
    classes = prediction.card.classes
    if prediction.classes is not None:
        return pictures.overlay(as_rgb(pixels, bands), prediction.classes, classes)
    if prediction.card.task == "classify":
        return pictures.plant(pixels, bands)
    indices = prediction.plants["class"].map(class_key).map(class_indices(classes)).to_numpy()
    return pictures.boxed(pixels, bands, prediction.plants[SIDES].to_numpy(float), indices, classes)


def as_png(layer: Any, classes: Classes = ()) -> bytes:
    """With `classes`, their indices show in colour."""
    image, png = Image.fromarray(layer), io.BytesIO()
    if classes:
        image.putpalette(np.ravel(palette(classes) + [(128, 128, 128)] * (255 - len(classes))).tolist())
    image.save(png, "PNG", compress_level=1)
    return png.getvalue()
