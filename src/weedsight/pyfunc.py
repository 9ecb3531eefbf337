"""A saved model as an MLflow pyfunc. Registered models name this module, so it must stay where it is."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from weedsight.imagery import photos
from weedsight.imagery.bands import RGB
from weedsight.inference import fitness
from weedsight.inference.batch import paletted
from weedsight.inference.runtimes import eager_predictor
from weedsight.metrics.segmentation import among
from weedsight.models.card import Card, SavedModel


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
            sample = pixels[::8, ::8].reshape(-1, pixels.shape[2])
            depths = [pixels.dtype.name] * pixels.shape[2]
            doubts = fitness.doubts(self.card, depths, np.median(sample, 0)[None], sample.std(0)[None], None)
            classes, png = self.predictor.classes(self.predictor.probabilities(pixels)), io.BytesIO()
            paletted(classes, self.predictor).save(png, "PNG", compress_level=1)
            rows.append((png.getvalue(), among(classes, self.predictor.weeds).mean(), "; ".join(doubts)))
        return pd.DataFrame(rows, columns=["classes", "weed_cover", "doubts"])

    def _pixels(self, files: dict[Any, bytes]) -> np.ndarray:
        bands: dict[str, np.ndarray] = {}
        for column, names in input_columns(self.card).items():
            read = photos.name_bands(photos.decode(bytes(files[column])), names)
            bands |= {
                name: photos.aligned(band, next(iter(bands.values())))[0] if bands else band
                for name, band in read.items()
            }
        return np.dstack([bands[name] for name in self.card.band_names])


def _load_pyfunc(path: str) -> Served:
    return Served(SavedModel.open(Path(path)))
