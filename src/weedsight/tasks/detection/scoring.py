"""A detector's scores on labelled images, and pictures of its worst errors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from weedsight.core.boxes import Boxes, LabelledBoxes
from weedsight.core.classes import IGNORE
from weedsight.data.model_images import ModelImages
from weedsight.metrics.detection import MOST_PER_CLASS, coco_scores, covered
from weedsight.reports import pictures
from weedsight.tasks.detection.predictor import DetectionPredictor

WORST_SHOWN = 8


def detections(
    view: ModelImages, predictor: DetectionPredictor, truth: ModelImages | None = None
) -> tuple[list[LabelledBoxes], list[Boxes]]:
    """Each image's labelled boxes, and what is found on its labelled ground. `truth` may give the labels."""
    found, truth = [], truth or view
    for index in range(len(view)):
        boxes = view.found(index, predictor)
        across, down = ((boxes.corners[:, :2] + boxes.corners[:, 2:]) / 2).astype(int).T
        found.append(boxes.where(truth.labels(index)[down, across] != IGNORE))
    return [truth.boxes(index) for index in range(len(view))], found


def box_scores(
    labelled: Sequence[LabelledBoxes], found: Sequence[Boxes], predictor: DetectionPredictor
) -> dict[str, Any]:
    missed = np.concatenate([_missed_weeds(*pair, predictor) for pair in zip(labelled, found, strict=True)])
    counts = np.array([np.bincount(rows.classes, minlength=len(predictor.card.classes) + 1) for rows in labelled])
    return coco_scores(labelled, found, predictor.card.classes) | {
        "weeds_found": float(1 - missed.mean()) if len(missed) else None,
        "weed_plants": len(missed),
        "support": {plant.name: int(n) for plant, n in zip(predictor.card.classes, counts.sum(0)[1:], strict=True)},
        "crowded_images": int((counts.max(1) > MOST_PER_CLASS).sum()),
        "threshold": predictor.threshold,
        "images": len(labelled),
    }


def _missed_weeds(rows: LabelledBoxes, found: Boxes, predictor: DetectionPredictor) -> np.ndarray:
    return ~covered(rows.scored(predictor.weeds), predictor.sure_weeds(found).corners)


def evaluate(view: ModelImages, predictor: DetectionPredictor) -> dict[str, Any]:
    """`scores`, and the `worst` images by missed weeds: labels on the left, found plants on the right."""
    labelled, found = detections(view, predictor)
    missed, worst = [_missed_weeds(*pair, predictor).sum() for pair in zip(labelled, found, strict=True)], []
    for index in np.argsort(missed, kind="stable")[::-1][:WORST_SHOWN].tolist():
        sure, rows = found[index].where(found[index].confidence >= predictor.threshold), labelled[index]
        pixels, bands = view.manifest.array(index, "pixels"), view.manifest.about.bands
        drawn = [(rows.corners, rows.classes), (sure.corners, predictor.calls(sure)[0])]
        pair = np.hstack([pictures.boxed(pixels, bands, *boxes, view.card.classes) for boxes in drawn])
        name = view.manifest.table["name"].iat[index]
        worst.append({"name": name, "missed": int(missed[index]), "picture": pictures.encoded(pair)})
    return {
        "scores": box_scores(labelled, found, predictor),
        "worst": worst,
        "legend": pictures.legend(view.card.classes),
    }
