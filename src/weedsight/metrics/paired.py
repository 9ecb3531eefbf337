"""Two models on the same images: how much worse one may be, from resampling those images for both at once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from weedsight.core.boxes import Boxes, LabelledBoxes, box_areas, intersections, iou
from weedsight.metrics.detection import LEAST_SCORE, MOST_PER_CLASS
from weedsight.metrics.ranking import IOU_THRESHOLDS

RESAMPLES, CONFIDENCE = 1000, 0.95
_RECALLS = np.linspace(0, 1, 101)

Score = Callable[[np.ndarray], np.ndarray]
"""From (draws, images), how often each image is drawn, to each draw's score; NaN where there is nothing to count."""


@dataclass(frozen=True)
class Difference:
    """`least` is the lower bound of the challenger's lead."""

    champion: float
    challenger: float
    least: float


def differences(
    champion: Mapping[str, Score], challenger: Mapping[str, Score], units: np.ndarray
) -> dict[str, Difference]:
    """`units` numbers each image's group, which is drawn as a whole."""
    count = units.max() + 1
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    weights, found = np.vstack([np.ones(count), draws])[:, units], {}
    for name in challenger:
        with np.errstate(invalid="ignore"):
            old, new = champion[name](weights), challenger[name](weights)
        least = np.nanquantile((new - old)[1:], 1 - CONFIDENCE)
        found[name] = Difference(float(old[0]), float(new[0]), float(least))
    return found


def ratio(parts: np.ndarray, totals: np.ndarray) -> Score:
    return lambda weights: weights @ parts / (weights @ totals)


def mean_iou(confusions: np.ndarray) -> Score:
    """From (images, classes, classes). The mean is over the classes that are labelled, which both models share."""
    right, true, said = confusions.diagonal(axis1=1, axis2=2), confusions.sum(2), confusions.sum(1)
    by_class = ratio(right, true + said - right)
    return lambda weights: np.nanmean(np.where(weights @ true > 0, by_class(weights), np.nan), 1)


def mean_ap(labelled: Sequence[LabelledBoxes], found: Sequence[Boxes]) -> Score:
    """COCO's mAP. Boxes are matched once, where the library would match them again for each draw."""
    by_class = []
    for index in range(1, found[0].scores.shape[1] + 1):
        own = [plants.where(plants.classes == index) for plants in labelled]
        scores, outcomes = zip(*(_matched(*pair, index) for pair in zip(own, found, strict=True)), strict=True)
        order = np.argsort(-np.concatenate(scores), kind="stable")
        images = np.repeat(np.arange(len(own)), list(map(len, scores)))[order]
        by_class.append((np.array([sum(~one.difficult) for one in own]), images, np.hstack(outcomes)[:, order]))

    def score(weights: np.ndarray) -> float:
        values = [
            _average_precision(weights[images], outcomes, weights @ plants)
            for plants, images, outcomes in by_class
            if weights @ plants
        ]
        return float(np.mean(values)) if values else np.nan

    return lambda weights: np.array([score(draw) for draw in weights])


def _matched(labelled: LabelledBoxes, found: Boxes, index: int) -> tuple[np.ndarray, np.ndarray]:
    """A class's scores in one image; and at each IoU, 1 for a hit, 0 for a false alarm and -1 for neither."""
    scores = found.scores[:, index - 1]
    kept = np.argsort(-scores, kind="stable")[: min((scores >= LEAST_SCORE).sum(), MOST_PER_CLASS)]
    corners, plants, difficult = found.corners[kept], labelled.scored([index]), labelled.corners[labelled.difficult]
    excused = box_areas(intersections(corners[:, None], difficult)).max(1, initial=0) / box_areas(corners).clip(
        min=1e-9
    )
    outcomes, free = -1 * (excused >= IOU_THRESHOLDS[:, None]), np.ones((len(IOU_THRESHOLDS), len(plants)))
    for box, overlaps in enumerate(iou(corners[:, None], plants)):
        if overlaps.max(initial=0) >= IOU_THRESHOLDS[0]:
            hits = np.flatnonzero((overlaps * free).max(1) >= IOU_THRESHOLDS)
            outcomes[hits, box], free[hits, (overlaps * free).argmax(1)[hits]] = 1, 0
    return scores[kept], outcomes


def _average_precision(weights: np.ndarray, outcomes: np.ndarray, plants: float) -> float:
    total = 0.0
    for outcome in outcomes:
        hits = np.flatnonzero(outcome == 1)
        true, called = weights[hits].cumsum(), (weights * (outcome >= 0)).cumsum()[hits]
        precision = np.maximum.accumulate(np.r_[true / called.clip(min=1), 0][::-1])[::-1]
        total += precision[np.searchsorted(true / plants, _RECALLS)].mean()
    return total / len(outcomes)
