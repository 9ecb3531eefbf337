"""This module computes a segmenter's precision-recall curves and average precision (AP) from counts, not pixels."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from weedsight.metrics.segmentation import joint_histogram

IOU_THRESHOLDS = np.arange(10, 20) / 20


class RankingScores:
    """This accumulates histograms of a segmenter's probabilities over images. `names` begin with the background."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.counts = np.zeros((len(names), 2, 256), np.int64)
        self.regions: dict[int, list[tuple[float, float, bool]]] = defaultdict(list)

    def add(self, probabilities: np.ndarray, predicted: np.ndarray, labels: np.ndarray) -> None:
        count = len(self.names)
        confusion = joint_histogram(labels, predicted)[:count, :count]
        for index, layer in enumerate(probabilities):
            joint = joint_histogram(labels, layer)[:count]
            self.counts[index] += joint.sum(0) - joint[index], joint[index]
            actual, positives, correct = confusion[index].sum(), confusion[:, index].sum(), confusion[index, index]
            if index and actual + positives:
                confidence = layer[predicted == index].mean() if positives else -1
                self.regions[index].append((confidence, correct / (actual + positives - correct), actual > 0))

    def results(self) -> dict[str, Any]:
        """Return the APs. For `map_over_iou`, a class in an image is one detection at its pixels' mean probability."""
        by_class = [_average_precision(*counts[:, ::-1]) for counts in self.counts]
        over_iou = [ap for rows in self.regions.values() if (ap := _mean_ap_over_iou(np.array(rows))) is not None]
        return {
            "ap": dict(zip(self.names, by_class, strict=True)),
            "macro_map": float(np.mean([value for value in by_class if value is not None])),
            "micro_auprc": _average_precision(*self.counts.sum(0)[:, ::-1]),
            "map_over_iou": float(np.mean(over_iou)) if over_iou else None,
        }

    def curves(self) -> dict[str, list[list[float]]]:
        """Return each class's precision-recall curve, as a list of recalls and a list of precisions."""
        curves = {}
        for name, counts in zip(self.names, self.counts, strict=True):
            fp, tp = counts[:, ::-1].cumsum(1)
            if tp[-1]:
                curves[name] = np.array([tp / tp[-1], tp / (tp + fp).clip(min=1)])[:, tp > 0].round(4).tolist()
        return curves


def _average_precision(fp: np.ndarray, tp: np.ndarray, total: float | None = None) -> float | None:
    """Return the AP from the false and true positives at each confidence, ordered from the highest confidence."""
    total = total or tp.sum()
    return float(tp @ (tp.cumsum() / (tp + fp).cumsum().clip(min=1)) / total) if total else None


def _mean_ap_over_iou(regions: np.ndarray) -> float | None:
    labelled, detections = regions[:, 2].sum(), regions[regions[:, 0] >= 0]
    hits = detections[np.argsort(-detections[:, 0]), 1] >= IOU_THRESHOLDS[:, None]
    return float(np.mean([_average_precision(1 - row, 1 * row, labelled) or 0 for row in hits])) if labelled else None
