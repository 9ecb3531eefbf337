"""A detector is scored as COCO scores it, and by the weeds that its boxes cover."""

from typing import Any

import numpy as np

from weedsight.core.boxes import Boxes, LabelledBoxes
from weedsight.core.classes import IGNORE
from weedsight.data.model_images import ModelImages
from weedsight.metrics.detection import FOUND_SHARE, MAX_DETECTIONS, coco_scores, covered
from weedsight.metrics.paired import Score, mean_ap, ratio
from weedsight.tasks.base import Evaluation, Truth
from weedsight.tasks.detection.predictor import DetectionPredictor
from weedsight.tasks.examples import Example, Gallery

WORST_SHOWN = 8


def detections(
    images: ModelImages, predictor: DetectionPredictor, truth: ModelImages | None = None
) -> tuple[list[LabelledBoxes], list[Boxes]]:
    """Return each image's labelled boxes, and those found on its labelled ground. `truth` may give the labels."""
    found, truth = [], truth or images
    for index in range(len(images)):
        boxes = predictor.for_photo(images.photo(index))
        across, down = boxes.corners.reshape(-1, 2, 2).mean(1).astype(int).T
        found.append(boxes.where(truth.labels(index)[down, across] != IGNORE))
    return [truth.boxes(index) for index in range(len(images))], found


def _weeds_covered(
    labelled: list[LabelledBoxes], found: list[Boxes], predictor: DetectionPredictor, weeds: list[int]
) -> list[np.ndarray]:
    predicted = (predictor.confident(boxes).scored(predictor.weeds) for boxes in found)
    return list(map(covered, (own.scored(weeds) for own in labelled), predicted, strict=True))


def box_scores(labelled: list[LabelledBoxes], found: list[Boxes], predictor: DetectionPredictor) -> dict[str, Any]:
    hits, classes = np.concatenate(_weeds_covered(labelled, found, predictor, predictor.weeds)), predictor.card.classes
    counts = np.array([np.bincount(own.classes, minlength=len(classes) + 1) for own in labelled])
    return coco_scores(labelled, found, classes) | {
        "weeds_found": float(hits.mean()) if len(hits) else None,
        "weed_plants": len(hits),
        "support": {plant.name: int(count) for plant, count in zip(classes, counts.sum(0)[1:], strict=True)},
        "crowded_images": int((counts.max(1) > MAX_DETECTIONS).sum()),
        "threshold": predictor.threshold,
        "images": len(labelled),
    }


def evaluate(images: ModelImages, predictor: DetectionPredictor) -> Evaluation:
    """Score the images, and show those with the most missed weeds."""
    labelled, found = detections(images, predictor)
    scores, examples = box_scores(labelled, found, predictor), []
    missed = [sum(~hits) for hits in _weeds_covered(labelled, found, predictor, predictor.weeds)]
    for index in np.argsort(missed, kind="stable")[::-1][:WORST_SHOWN].tolist():
        caption = f"{images.manifest.table['name'].iat[index]}: {missed[index]} weeds missed"
        examples.append(Example(caption, images.pixels(index), [labelled[index], predictor.confident(found[index])]))
    method = "The first twelve figures are COCO's. A weed is found when a box that is called weed,"
    method += f" with a confidence of {predictor.threshold:g} or more, covers {FOUND_SHARE:.0%} of its own."
    if crowded := scores["crowded_images"]:
        method += f" mAP is too low: COCO scores {MAX_DETECTIONS} plants of a class, and {crowded} images hold more."
    text = "Labels are on the left, found plants on the right."
    return Evaluation(scores, method, galleries=[Gallery("Missed weeds, worst first", text, images.card, examples)])


def paired_scores(images: ModelImages, predictor: DetectionPredictor, truth: Truth) -> dict[str, Score]:
    labelled, found = detections(images, predictor, truth.images)
    ours, theirs = len(images.card.classes), len(truth.images.card.classes)
    to_theirs = truth.indices[1 : ours + 1, None] == np.arange(1, theirs + 1)
    hits = _weeds_covered(labelled, found, predictor, truth.weeds)
    precision = mean_ap(labelled, [Boxes(boxes.corners, boxes.scores @ to_theirs) for boxes in found])
    weeds_found = ratio(np.array([one.sum() for one in hits]), np.array([len(one) for one in hits]))
    return {"map": precision, "weeds_found": weeds_found}
