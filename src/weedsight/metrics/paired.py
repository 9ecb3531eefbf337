"""This module bounds how much worse one model may be than another, by a paired bootstrap over the same images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from weedsight.core.boxes import Boxes, LabelledBoxes, box_areas, intersections, iou
from weedsight.metrics.detection import MAX_DETECTIONS, MIN_SCORE
from weedsight.metrics.ranking import IOU_THRESHOLDS

RESAMPLES, CONFIDENCE = 1000, 0.95
_RECALLS = np.linspace(0, 1, 101)

Score = Callable[[np.ndarray], np.ndarray]
"""A Score maps (resamples, images) counts of each image to a score per resample, or NaN with nothing to count."""


@dataclass(frozen=True)
class Difference:
    """This holds both models' scores and `least`, the lower confidence bound of challenger minus champion."""

    champion: float
    challenger: float
    least: float


def differences(champion: dict[str, Score], challenger: dict[str, Score], units: np.ndarray) -> dict[str, Difference]:
    """Compare two models on each score. `units` holds each image's group number, and groups are resampled whole."""
    count = units.max() + 1
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    weights, results = np.vstack([np.ones(count), draws])[:, units], {}
    for name in challenger:
        with np.errstate(invalid="ignore"):
            old, new = champion[name](weights), challenger[name](weights)
        lower_bound = np.nanquantile((new - old)[1:], 1 - CONFIDENCE)
        results[name] = Difference(float(old[0]), float(new[0]), float(lower_bound))
    return results


def ratio(parts: np.ndarray, totals: np.ndarray) -> Score:
    return lambda weights: weights @ parts / (weights @ totals)


def mean_iou(confusions: np.ndarray) -> Score:
    """Return mean IoU as a Score, from each image's confusion matrix. Only labelled classes count, in both models."""
    correct, labelled, predicted = confusions.diagonal(axis1=1, axis2=2), confusions.sum(2), confusions.sum(1)
    by_class = ratio(correct, labelled + predicted - correct)
    return lambda weights: np.nanmean(np.where(weights @ labelled > 0, by_class(weights), np.nan), 1)


def mean_ap(labelled: Sequence[LabelledBoxes], found: Sequence[Boxes]) -> Score:
    """Return COCO's mAP as a Score. Boxes are matched once, where the library would rematch them for each resample."""
    by_class = []
    for index in range(1, found[0].scores.shape[1] + 1):
        labels = [plants.where(plants.classes == index) for plants in labelled]
        scores, outcomes = zip(*(_match_boxes(*pair, index) for pair in zip(labels, found, strict=True)), strict=True)
        order = np.argsort(-np.concatenate(scores), kind="stable")
        images = np.repeat(np.arange(len(labels)), list(map(len, scores)))[order]
        by_class.append((np.array([sum(~boxes.difficult) for boxes in labels]), images, np.hstack(outcomes)[:, order]))

    def score(weights: np.ndarray) -> float:
        resampled = ((weights[images], outcomes, weights @ plants) for plants, images, outcomes in by_class)
        values = [_average_precision(counts, outcomes, plants) for counts, outcomes, plants in resampled if plants]
        return float(np.mean(values)) if values else np.nan

    return lambda weights: np.array([score(draw) for draw in weights])


def _match_boxes(labelled: LabelledBoxes, found: Boxes, index: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a class's scores in one image, and by IoU threshold 1 (true positive), 0 (false) or -1 (ignored)."""
    scores = found.scores[:, index - 1]
    kept = np.argsort(-scores, kind="stable")[: min((scores >= MIN_SCORE).sum(), MAX_DETECTIONS)]
    corners, plants, difficult = found.corners[kept], labelled.scored([index]), labelled.corners[labelled.difficult]
    difficult_area = box_areas(intersections(corners[:, None], difficult)).max(1, initial=0)
    on_difficult = difficult_area / box_areas(corners).clip(min=1e-9)
    outcomes, unmatched = -1 * (on_difficult >= IOU_THRESHOLDS[:, None]), np.ones((len(IOU_THRESHOLDS), len(plants)))
    for box, overlaps in enumerate(iou(corners[:, None], plants)):
        if overlaps.max(initial=0) >= IOU_THRESHOLDS[0]:
            hits = np.flatnonzero((overlaps * unmatched).max(1) >= IOU_THRESHOLDS)
            outcomes[hits, box], unmatched[hits, (overlaps * unmatched).argmax(1)[hits]] = 1, 0
    return scores[kept], outcomes


def _average_precision(weights: np.ndarray, outcomes: np.ndarray, plants: float) -> float:
    total = 0.0
    for outcome in outcomes:
        hits = np.flatnonzero(outcome == 1)
        true_positives, positives = weights[hits].cumsum(), (weights * (outcome >= 0)).cumsum()[hits]
        precision = np.maximum.accumulate(np.r_[true_positives / positives.clip(min=1), 0][::-1])[::-1]
        total += precision[np.searchsorted(true_positives / plants, _RECALLS)].mean()
    return total / len(outcomes)
