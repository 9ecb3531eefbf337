"""This module scores a detector by COCO's twelve metrics and per-class AP, and by the plants found at a threshold."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster

from weedsight.core.boxes import Boxes, LabelledBoxes, box_areas, intersections, iou, joined
from weedsight.core.classes import Classes

COCO_METRICS: tuple[str, ...] = ("map", "map50", "map75", "map_small", "map_medium", "map_large")
COCO_METRICS += ("recall_1", "recall_10", "recall_100", "recall_small", "recall_medium", "recall_large")
MAX_DETECTIONS, MIN_SCORE, FOUND_SHARE = 100, 0.002, 0.5
"""COCO scores at most 100 boxes of a class in an image. A weed is found when weed boxes cover half of it."""
Record = dict[str, Any]


def coco_records(labelled: Sequence[LabelledBoxes], found: Sequence[Boxes], classes: int) -> tuple[Record, list[Any]]:
    """Return the labels and detections in COCO format. A difficult plant is `iscrowd`: no miss, no false positive."""
    plants: list[Record] = []
    results = []
    for image, (labels, (corners, scores)) in enumerate(zip(labelled, found, strict=True)):
        for box, index, difficult in zip(*(field.tolist() for field in labels), strict=True):
            extra = {"iscrowd": int(difficult), "id": len(plants) + 1, "area": float(box_areas(np.array(box)))}
            plants.append(_record(image, box, index) | extra)
        for row, column in np.argwhere(scores >= MIN_SCORE).tolist():
            results.append(_record(image, corners[row].tolist(), column + 1) | {"score": float(scores[row, column])})
    dataset = {"images": [{"id": image} for image in range(len(labelled))], "annotations": plants}
    return dataset | {"categories": [{"id": index} for index in range(1, classes + 1)]}, results


def _record(image: int, box: list[float], index: float) -> Record:
    return {"image_id": image, "category_id": int(index), "bbox": [*box[:2], box[2] - box[0], box[3] - box[1]]}


def coco_scores(labelled: Sequence[LabelledBoxes], found: Sequence[Boxes], classes: Classes) -> dict[str, Any]:
    """Return COCO's twelve metrics and each class's AP and AP50. A metric with no plants to count is None."""
    records, results = coco_records(labelled, found, len(classes))
    truth = COCO(records)
    dummy = [_record(0, [0, 0, 0, 0], 1) | {"score": 0.0}]  # The library needs one result.
    evaluation = COCOeval_faster(truth, truth.loadRes(results or dummy), "bbox", print_function=lambda *_: None)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    precision, names = evaluation.eval["precision"][..., 0, -1], [plant.name for plant in classes]
    by_class = {"ap": precision.mean((0, 1)), "ap50": precision[0].mean(0)}
    scores = {kind: dict(zip(names, _negative_to_none(values), strict=True)) for kind, values in by_class.items()}
    return dict(zip(COCO_METRICS, _negative_to_none(evaluation.stats[:12]), strict=True)) | scores


def _negative_to_none(values: np.ndarray) -> list[float | None]:
    return [float(value) if value >= 0 else None for value in values]


def covered(labelled: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Tell for each labelled box whether one of the boxes in `corners` covers at least `FOUND_SHARE` of it."""
    overlaps = box_areas(intersections(labelled[:, None], corners[None]))
    return overlaps.max(1, initial=0) >= FOUND_SHARE * box_areas(labelled)


def best_threshold(labelled: Sequence[LabelledBoxes], found: Sequence[Boxes], weeds: list[int]) -> float:
    """Return the confidence threshold with the best F2, since a missed plant costs more than a false positive.

    The F2 of the weeds counts as much as the F2 of all plants, which are mostly crop.
    """
    by_image = [
        np.where(iou(labels.corners[:, None], boxes.corners[None]) >= 0.4, boxes.confidence, 0).max(1, initial=0)
        for labels, boxes in zip(labelled, found, strict=True)
    ]
    matched = np.concatenate(by_image)  # The highest confidence among the boxes that match each labelled plant.
    thresholds, detections = np.arange(0.05, 0.91, 0.05).round(2), joined(found)

    def f2(plants: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        hits, positives = ((values[:, None] >= thresholds).sum(0) for values in (plants, boxes))
        return 5 * hits / np.maximum(4 * len(plants) + positives, 1)

    is_weed = np.isin(joined(labelled).classes, weeds)
    weed_confidence = detections.confidence[np.isin(detections.scores.argmax(1) + 1, weeds)]
    return float(thresholds[np.argmax(f2(matched, detections.confidence) + f2(matched[is_weed], weed_confidence))])
