"""A model's scores on labelled images, and pictures of its worst errors."""

import heapq
from typing import Any

import numpy as np

from weedsight.inference.predictor import Predictor
from weedsight.inference.views import View
from weedsight.labels.classes import IGNORE
from weedsight.metrics.saliency import SaliencyScores
from weedsight.metrics.segmentation import SegmentationScores, among
from weedsight.models.card import Card
from weedsight.reports import pictures
from weedsight.sources.manifest import Manifest

WORST_SHOWN = 12


def held_out(images: Manifest, card: Card) -> Manifest:
    """A source's test part, or all of it if it has none, without the images that the model learned from."""
    if (images.table["split"] == "test").any():
        images = images.part("test")
    learned = images.table["digest"].isin(card.learned_from)
    if learned.all():
        return images.noting("The model learned from every one of these images, so the scores flatter it.")
    if learned.any():
        return images.where(~learned).noting(
            f"{learned.sum()} images are not scored: the model learned from them, or from their ground."
        )
    return images


def evaluate(view: View, predictor: Predictor) -> dict[str, Any]:
    """`scores`, and the `worst` images by wrong weed pixels, each with its error map."""
    scores, saliency = SegmentationScores(view.card.classes), SaliencyScores()
    worst: list[tuple[int, int, dict[str, Any]]] = []
    for index, name in enumerate(view.manifest.table["name"]):
        labels, probabilities = view.labels(index), view.probabilities(index, predictor)
        classes, known = predictor.classes(probabilities), labels != IGNORE
        truth = among(labels, predictor.weeds)
        scores.add(classes, labels, view.manifest.plants(index))
        saliency.add(predictor.weed_probability(probabilities) * known, truth)

        counts = scores.images[-1]
        wrong = counts["false"] + counts["missed"]
        if len(worst) < WORST_SHOWN or wrong > worst[0][0]:
            photo = pictures.photo(view.manifest.array(index, "pixels"), view.manifest.about.bands)
            errors = pictures.error_map(among(classes, predictor.weeds) & known, truth)
            shown = {"name": name, **counts, "picture": pictures.encoded(np.hstack([photo, errors]))}
            worst = heapq.nlargest(WORST_SHOWN, [*worst, (wrong, index, shown)])[::-1]
    return {
        "scores": scores.results() | saliency.results() | {"threshold": predictor.threshold},
        "worst": [shown for *_, shown in reversed(worst)],
    }
