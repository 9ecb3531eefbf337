"""Predicting a folder of photos."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from weedsight.inference.predictor import Predictor
from weedsight.inference.views import View
from weedsight.labels.classes import IGNORE, palette
from weedsight.reports import pictures

SHOWN = 12


def predict_photos(view: View, predictor: Predictor, folder: Path) -> list[dict[str, Any]]:
    """Write each photo's classes and weed probability as PNG. Returns its cover by class, and some pictures."""
    classes, results = view.card.classes, []
    for index, name in enumerate(view.manifest.table["name"]):
        probabilities = view.probabilities(index, predictor)
        labels = predictor.classes(probabilities)
        weed = predictor.weed_probability(probabilities)
        if view.manifest.table["has_unseen"].iat[index]:
            unseen = view.manifest.array(index, "unseen")
            labels[unseen], weed[unseen] = IGNORE, 0
        layers = {
            "classes": paletted(labels, predictor),
            "weed_probability": Image.fromarray(weed),
        }
        for kind, layer in layers.items():
            path = folder / kind / f"{name}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            layer.save(path, compress_level=1)
        seen = max((labels != IGNORE).sum(), 1)
        cover = {plant.name: float((labels == number).sum() / seen) for number, plant in enumerate(classes, 1)}
        results.append({"name": name, "cover": cover})
        if index < SHOWN:
            photo = pictures.photo(view.manifest.array(index, "pixels"), view.manifest.about.bands)
            results[-1]["picture"] = pictures.encoded(pictures.overlay(photo, labels, classes))
    return results


def paletted(labels: np.ndarray, predictor: Predictor) -> Image.Image:
    """Class indices that show in colour."""
    image = Image.fromarray(labels)
    colours = palette(predictor.card.classes)
    image.putpalette(np.ravel(colours + [(128, 128, 128)] * (256 - len(colours))).tolist())
    return image
