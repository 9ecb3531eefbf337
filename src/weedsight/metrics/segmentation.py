"""This module scores a segmenter by pixel and by plant, pooled over images at full resolution."""

from typing import Any

import cv2
import numpy as np

from weedsight.core.classes import MIN_PLANT_PIXELS, Classes, weed_indices

FOUND_SHARE = 0.25
"""A weed plant is found when this share of its pixels is predicted as weed."""
THRESHOLD_SLACK = 0.995
_RESAMPLES = 2000


def class_mask(labels: np.ndarray, indices: list[int]) -> np.ndarray:
    return cv2.LUT(labels, np.isin(np.arange(256), indices).astype(np.uint8)).view(bool)


def joint_histogram(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the 256×256 joint histogram of two 8-bit images."""
    counts = np.zeros((256, 256), np.int64)
    first, second, chunk = first.ravel(), second.ravel(), 1 << 24  # OpenCV counts in float32.
    for start in range(0, first.size, chunk):
        strips = [pixels[None, start : start + chunk] for pixels in (first, second)]
        counts += cv2.calcHist(strips, [0, 1], None, [256, 256], [0, 256, 0, 256]).astype(np.int64)
    return counts


def weed_plants(labels: np.ndarray, plants: np.ndarray | None, weeds: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat indices of the pixels of labelled weed plants, and the number of the plant at each."""
    is_weed = class_mask(labels, weeds)
    pixels = np.flatnonzero(is_weed)
    if plants is not None:
        return pixels, plants.ravel()[pixels]
    numbers = cv2.connectedComponents(is_weed.view(np.uint8))[1].ravel()[pixels].astype(int)
    large = np.bincount(numbers)[numbers] >= MIN_PLANT_PIXELS
    return pixels[large], numbers[large]


def best_threshold(counts: np.ndarray) -> float:
    """Return the threshold nearest 0.5 with about the best IoU, from pixel counts by (is weed, 8-bit probability)."""
    fp, tp = counts[:, ::-1].cumsum(1)[:, ::-1]
    thresholds = np.arange(0.1, 0.91, 0.05).round(2)
    iou = (tp / np.maximum(fp + tp[0], 1))[np.ceil(thresholds * 255).astype(int)]
    good = thresholds[iou >= iou.max() * THRESHOLD_SLACK]
    return float(good[np.abs(good - 0.5).argmin()])


class SegmentationScores:
    def __init__(self, classes: Classes) -> None:
        self.names, self.weeds = ["background", *(plant.name for plant in classes)], weed_indices(classes)
        self.confusion = np.zeros((len(self.names),) * 2, np.int64)
        self.images: list[dict[str, int]] = []

    def add(self, predicted: np.ndarray, labels: np.ndarray, plants: np.ndarray | None = None) -> None:
        confusion = joint_histogram(labels, predicted)[: len(self.names), : len(self.names)]
        self.confusion += confusion
        true_positives = confusion[np.ix_(self.weeds, self.weeds)].sum()
        pixels, numbers = weed_plants(labels, plants, self.weeds)
        areas = np.bincount(numbers)
        predicted_areas = np.bincount(numbers, class_mask(predicted, self.weeds).ravel()[pixels])
        counts = {
            "hit": true_positives,
            "false": confusion[:, self.weeds].sum() - true_positives,
            "missed": confusion[self.weeds].sum() - true_positives,
            "plants": np.count_nonzero(areas),
            "found": np.count_nonzero((predicted_areas >= FOUND_SHARE * areas) & (areas > 0)),
        }
        self.images.append({name: int(count) for name, count in counts.items()})

    def results(self) -> dict[str, Any]:
        """Return the scores. One that is undefined, such as the IoU of an absent and unpredicted class, is None."""
        correct, labelled, predicted = self.confusion.diagonal(), self.confusion.sum(1), self.confusion.sum(0)
        ratios = {"iou": (correct, labelled + predicted - correct), "precision": (correct, predicted)}
        ratios |= {"recall": (correct, labelled), "f1": (2 * correct, labelled + predicted)}
        scores = {
            kind: dict(zip(self.names, map(_ratio, *pair, strict=True), strict=True)) for kind, pair in ratios.items()
        }
        tp, fp, fn, plants, found = np.array([list(image.values()) for image in self.images]).T
        union = tp + fp + fn
        draws = np.random.default_rng(0).multinomial(len(tp), np.full(len(tp), 1 / len(tp)), _RESAMPLES)
        draws = draws[draws @ union > 0]
        has_interval = len(tp) > 1 and len(draws)
        interval = np.quantile((draws @ tp) / (draws @ union), [0.025, 0.975]).tolist() if has_interval else None
        return {
            "weed_iou": _ratio(tp.sum(), union.sum()),
            "weed_iou_interval": interval,
            "weeds_found": _ratio(found.sum(), plants.sum()),
            "weed_plants": int(plants.sum()),
            "miou": _mean(scores["iou"]),
            "macro_f1": _mean(scores["f1"]),
            "accuracy": _ratio(correct.sum(), labelled.sum()),
            **scores,
            "images": len(tp),
        }


def _ratio(part: float | np.integer, total: float | np.integer) -> float | None:
    return float(part / total) if total else None


def _mean(by_class: dict[str, float | None]) -> float | None:
    values = [value for value in by_class.values() if value is not None]
    return _ratio(sum(values), len(values))
