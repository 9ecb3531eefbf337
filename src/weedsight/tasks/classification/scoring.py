"""A classifier's scores on labelled plants, and pictures of its mistakes."""

from typing import Any

import numpy as np

from weedsight.core.classes import weed_indices
from weedsight.data.model_images import ModelImages
from weedsight.errors import DataError
from weedsight.metrics.classification import classification_scores, roc_curves, weeds_found
from weedsight.reports import pictures
from weedsight.tasks.classification.predictor import ClassificationPredictor

MISTAKES_SHOWN = 24


def evaluate(view: ModelImages, namer: ClassificationPredictor) -> dict[str, Any]:
    """`scores`, `curves`, and the `worst` mistakes: the surest first. Every plant is scored by its likeliest class."""
    view = ModelImages(view.manifest.where(view.tags() > 0), view.card)
    if not len(view):
        raise DataError(
            f"No labelled plant is of the model's classes ({', '.join(p.name for p in view.card.classes)})."
        )
    names, table = [plant.name for plant in view.card.classes], view.manifest.table
    truth, (probabilities, strangeness) = view.tags() - 1, namer(view.all_pixels())
    named = probabilities.argmax(1)
    scores = classification_scores(truth, probabilities, names, table["digest"].factorize()[0])
    scores["weeds_found"] = weeds_found(truth, named, weed_indices(view.card.classes))
    scores["unknown"] = float((strangeness > namer.strangest).mean())
    sure = probabilities.max(1)
    wrong = [index for index in np.argsort(-sure).tolist() if named[index] != truth[index]]
    worst = [
        {
            "name": f"{names[truth[i]]}, called {names[named[i]]} ({sure[i]:.0%}): {table['name'].iat[i]}",
            "picture": pictures.encoded(pictures.plant(view.manifest.array(i, "pixels"), view.manifest.about.bands)),
        }
        for i in wrong[:MISTAKES_SHOWN]
    ]
    return {"scores": scores, "curves": roc_curves(truth, probabilities, names), "worst": worst}
