"""A segmenter's scores on labelled images, and pictures of its worst errors."""

import heapq
from typing import Any

import numpy as np

from weedsight.core.classes import IGNORE
from weedsight.data.imagery.display import as_rgb
from weedsight.data.model_images import ModelImages
from weedsight.metrics.ranking import RankingScores
from weedsight.metrics.saliency import SaliencyScores
from weedsight.metrics.segmentation import SegmentationScores, class_mask
from weedsight.reports import pictures
from weedsight.tasks.segmentation.predictor import SegmentationPredictor

WORST_SHOWN = 12


def evaluate(view: ModelImages, predictor: SegmentationPredictor) -> dict[str, Any]:
    """`scores`, and the `worst` images by wrong weed pixels, each with its error map."""
    scores, saliency = SegmentationScores(view.card.classes), SaliencyScores()
    ranking = RankingScores(scores.names)
    worst: list[tuple[int, int, dict[str, Any]]] = []
    for index, name in enumerate(view.manifest.table["name"]):
        labels, probabilities = view.labels(index), view.probabilities(index, predictor)
        classes, known = predictor.classes(probabilities), labels != IGNORE
        truth = class_mask(labels, predictor.weeds)
        scores.add(classes, labels, view.manifest.plants(index))
        ranking.add(probabilities, classes, labels)
        saliency.add(predictor.weed_probability(probabilities) * known, truth)

        counts = scores.images[-1]
        wrong = counts["false"] + counts["missed"]
        if len(worst) < WORST_SHOWN or wrong > worst[0][0]:
            photo = as_rgb(view.manifest.array(index, "pixels"), view.manifest.about.bands)
            errors = pictures.error_map(class_mask(classes, predictor.weeds) & known, truth)
            drawn = (labels, classes) if len(predictor.weeds) > 1 else ()
            species = [pictures.overlay(photo, layer, view.card.classes) for layer in drawn]
            shown = {"name": name, **counts, "picture": pictures.encoded(np.hstack([photo, errors, *species]))}
            worst = heapq.nlargest(WORST_SHOWN, [*worst, (wrong, index, shown)])[::-1]
    return {
        "scores": scores.results() | ranking.results() | saliency.results() | {"threshold": predictor.threshold},
        "legend": pictures.legend(view.card.classes) if len(predictor.weeds) > 1 else None,
        "curves": ranking.curves(),
        "worst": [shown for *_, shown in reversed(worst)],
    }
