"""Pixel and plant scores of a segmenter, pooled over images at full resolution."""

from typing import Any

import cv2
import numpy as np

from weedsight.core.classes import SMALLEST_PLANT, Classes, weed_indices

FOUND_SHARE = 0.25
"""A weed plant is found when this share of its pixels is called weed."""
THRESHOLD_SLACK = 0.995
_RESAMPLES = 2000


def class_mask(labels: np.ndarray, indices: list[int]) -> np.ndarray:
    return cv2.LUT(labels, np.isin(np.arange(256), indices).astype(np.uint8)).view(bool)


def joint_counts(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """How often each pair of values meets in two 8-bit images."""
    counts = np.zeros((256, 256), np.int64)
    first, second, exact = first.ravel(), second.ravel(), 1 << 24  # OpenCV counts in float32.
    for start in range(0, first.size, exact):
        strips = [pixels[None, start : start + exact] for pixels in (first, second)]
        counts += cv2.calcHist(strips, [0, 1], None, [256, 256], [0, 256, 0, 256]).astype(np.int64)
    return counts


def weed_plants(labels: np.ndarray, plants: np.ndarray | None, weeds: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """The flat position of each labelled weed plant's pixels, and the plant's number there."""
    is_weed = class_mask(labels, weeds)
    pixels = np.flatnonzero(is_weed)
    if plants is not None:
        return pixels, plants.ravel()[pixels]
    numbers = cv2.connectedComponents(is_weed.view(np.uint8))[1].ravel()[pixels].astype(int)
    large = np.bincount(numbers)[numbers] >= SMALLEST_PLANT
    return pixels[large], numbers[large]


def best_threshold(counts: np.ndarray) -> float:
    """From pixel counts by (is weed, 8-bit probability): of the thresholds as good as the best, the nearest to 0.5."""
    false, true = counts[:, ::-1].cumsum(1)[:, ::-1]
    choices = np.arange(0.1, 0.91, 0.05).round(2)
    iou = (true / np.maximum(false + true[0], 1))[np.ceil(choices * 255).astype(int)]
    good = choices[iou >= iou.max() * THRESHOLD_SLACK]
    return float(good[np.abs(good - 0.5).argmin()])


class SegmentationScores:
    def __init__(self, classes: Classes) -> None:
        self.names, self.weeds = ["background", *(plant.name for plant in classes)], weed_indices(classes)
        self.confusion = np.zeros((len(self.names),) * 2, np.int64)
        self.images: list[dict[str, int]] = []

    def add(self, predicted: np.ndarray, labels: np.ndarray, plants: np.ndarray | None = None) -> None:
        confusion = joint_counts(labels, predicted)[: len(self.names), : len(self.names)]
        self.confusion += confusion
        hit = confusion[np.ix_(self.weeds, self.weeds)].sum()
        pixels, numbers = weed_plants(labels, plants, self.weeds)
        areas, called = np.bincount(numbers), np.bincount(numbers, class_mask(predicted, self.weeds).ravel()[pixels])
        counts = {
            "hit": hit,
            "false": confusion[:, self.weeds].sum() - hit,
            "missed": confusion[self.weeds].sum() - hit,
            "plants": np.count_nonzero(areas),
            "found": np.count_nonzero((called >= FOUND_SHARE * areas) & (areas > 0)),
        }
        self.images.append({name: int(count) for name, count in counts.items()})

    def results(self) -> dict[str, Any]:
        """A score with nothing to count, such as the IoU of a class that is neither there nor predicted, is None."""
        right, true, said = self.confusion.diagonal(), self.confusion.sum(1), self.confusion.sum(0)
        ratios = {"iou": (right, true + said - right), "precision": (right, said), "recall": (right, true)}
        ratios["f1"] = 2 * right, true + said
        scores: dict[str, Any] = {
            k: dict(zip(self.names, map(_ratio, *pair), strict=True)) for k, pair in ratios.items()
        }
        hit, false, missed, plants, found = np.array([list(image.values()) for image in self.images]).T
        union = hit + false + missed
        draws = np.random.default_rng(0).multinomial(len(hit), np.full(len(hit), 1 / len(hit)), _RESAMPLES)
        draws = draws[draws @ union > 0]
        interval = (
            np.quantile((draws @ hit) / (draws @ union), [0.025, 0.975]).tolist()
            if len(hit) > 1 and len(draws)
            else None
        )
        return {
            "weed_iou": _ratio(hit.sum(), union.sum()),
            "weed_iou_interval": interval,
            "weeds_found": _ratio(found.sum(), plants.sum()),
            "weed_plants": int(plants.sum()),
            "miou": _mean(scores["iou"]),
            "macro_f1": _mean(scores["f1"]),
            "accuracy": _ratio(right.sum(), true.sum()),
            **scores,
            "images": len(hit),
        }


def _ratio(part: float, total: float) -> float | None:
    return float(part / total) if total else None


def _mean(by_class: dict[str, float | None]) -> float | None:
    values = [value for value in by_class.values() if value is not None]
    return _ratio(sum(values), len(values))
