"""Predicting a folder of photos."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from weedsight.inference.predictor import Predictor
from weedsight.inference.views import View
from weedsight.labels.classes import palette
from weedsight.reports import pictures

SHOWN = 12


def predict_photos(view: View, predictor: Predictor, folder: Path) -> list[dict[str, Any]]:
    """Write each photo's classes and weed probability as PNG. Returns its cover by class, and some pictures."""
    classes, results = view.card.classes, []
    for index, name in enumerate(view.manifest.table["name"]):
        probabilities = view.probabilities(index, predictor)
        labels = predictor.classes(probabilities)
        layers = {
            "classes": paletted(labels, predictor),
            "weed_probability": Image.fromarray(predictor.weed_probability(probabilities)),
        }
        for kind, layer in layers.items():
            path = folder / kind / f"{name}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            layer.save(path, compress_level=1)
        results.append({"name": name, "cover": {c.name: float(np.mean(labels == i)) for i, c in enumerate(classes, 1)}})
        if index < SHOWN:
            photo = pictures.photo(view.manifest.array(index, "pixels"), view.manifest.about.bands)
            results[-1]["picture"] = pictures.encoded(pictures.overlay(photo, labels, classes))
    return results


def paletted(labels: np.ndarray, predictor: Predictor) -> Image.Image:
    """Class indices that show in colour."""
    image = Image.fromarray(labels)
    image.putpalette(np.ravel(palette(predictor.card.classes)).tolist())
    return image
