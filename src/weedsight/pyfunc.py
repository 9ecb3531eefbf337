"""A saved model as an MLflow pyfunc. Registered models name this module, so it must stay where it is."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from weedsight.imagery import photos
from weedsight.imagery.bands import RGB
from weedsight.inference import batch, fitness
from weedsight.inference.runtimes import eager_predictor
from weedsight.metrics.segmentation import among
from weedsight.models.card import Card, SavedModel

OUTPUTS = {
    "segment": {"classes": "binary", "weed_cover": "double", "doubts": "string"},
    "classify": {"class": "string", "likeliest": "string", "confidence": "double", "doubts": "string"},
    "detect": {"plants": "string", "weeds": "long", "doubts": "string"},
}
"""The columns of each task's answer. `classes` is a PNG file, and `plants` a JSON list of boxes."""


def input_columns(card: Card) -> dict[str, list[str]]:
    """Each column holds an image file's bytes: `image` the colour photo or first band, the others a band each."""
    first = list(RGB) if set(RGB) <= set(card.band_names) else card.band_names[:1]
    return {"image": first} | {name: [name] for name in card.band_names if name not in first}


class Served:
    def __init__(self, model: SavedModel) -> None:
        self.card, self.predictor = model.card, eager_predictor(model, "best")

    def predict(self, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        rows = []
        for files in model_input.to_dict("records"):
            pixels = self._pixels(files)
            doubts = fitness.doubts_about(self.card, [pixels], None)
            rows.append((*self._answer(pixels), "; ".join(doubts)))
        return pd.DataFrame(rows, columns=list(OUTPUTS[self.card.task]))

    def _answer(self, pixels: np.ndarray) -> tuple[Any, ...]:
        predictor = self.predictor
        if self.card.task == "classify":
            return tuple(batch.name_table(predictor, predictor([pixels])).iloc[0, :3])
        if self.card.task == "detect":
            found = predictor(pixels)
            found = found.where(found.confidence >= predictor.threshold)
            weeds = np.isin(predictor.calls(found)[0], predictor.weeds).sum()
            return batch.box_table(predictor, found).to_json(orient="records"), weeds
        classes, png = predictor.classes(predictor.probabilities(pixels)), io.BytesIO()
        batch.paletted(classes, predictor).save(png, "PNG", compress_level=1)
        return png.getvalue(), among(classes, predictor.weeds).mean()

    def _pixels(self, files: dict[Any, bytes]) -> np.ndarray:
        bands: dict[str, np.ndarray] = {}
        for column, names in input_columns(self.card).items():
            read = dict(
                zip(
                    names,
                    photos.name_bands(photos.decode(bytes(files[column])), names)[0].transpose(2, 0, 1),
                    strict=True,
                )
            )
            bands |= {
                name: photos.aligned(band, next(iter(bands.values())))[0] if bands else band
                for name, band in read.items()
            }
        return np.dstack([bands[name] for name in self.card.band_names])


def _load_pyfunc(path: str) -> Served:
    return Served(SavedModel.open(Path(path)))
