"""Scores of a segmenter's confidence: precision against recall, and AP. They keep counts, and no pixels."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from weedsight.metrics.segmentation import joint_counts

IOU_THRESHOLDS = np.arange(10, 20) / 20


class RankingScores:
    """`names` begin with the background's."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.counts = np.zeros((len(names), 2, 256), np.int64)
        self.regions: dict[int, list[tuple[float, float, bool]]] = defaultdict(list)

    def add(self, probabilities: np.ndarray, predicted: np.ndarray, labels: np.ndarray) -> None:
        count = len(self.names)
        confusion = joint_counts(labels, predicted)[:count, :count]
        for index, layer in enumerate(probabilities):
            joint = joint_counts(labels, layer)[:count]
            self.counts[index] += joint.sum(0) - joint[index], joint[index]
            true, said, right = confusion[index].sum(), confusion[:, index].sum(), confusion[index, index]
            if index and true + said:
                confidence = layer[predicted == index].mean() if said else -1
                self.regions[index].append((confidence, right / (true + said - right), true > 0))

    def results(self) -> dict[str, Any]:
        """`map_over_iou` takes a class's pixels in one image as one detection, as sure as their mean probability."""
        by_class = [_average_precision(*counts[:, ::-1]) for counts in self.counts]
        over_iou = [value for rows in self.regions.values() if (value := _over_thresholds(np.array(rows))) is not None]
        return {
            "ap": dict(zip(self.names, by_class, strict=True)),
            "macro_map": float(np.mean([value for value in by_class if value is not None])),
            "micro_auprc": _average_precision(*self.counts.sum(0)[:, ::-1]),
            "map_over_iou": float(np.mean(over_iou)) if over_iou else None,
        }

    def curves(self) -> dict[str, list[list[float]]]:
        """Each class's recalls, and its precisions."""
        curves = {}
        for name, counts in zip(self.names, self.counts, strict=True):
            false, true = counts[:, ::-1].cumsum(1)
            if true[-1]:
                curves[name] = (
                    np.array([true / true[-1], true / (true + false).clip(min=1)])[:, true > 0].round(4).tolist()
                )
        return curves


def _average_precision(false: np.ndarray, true: np.ndarray, total: float | None = None) -> float | None:
    """From counts at each confidence, the highest first."""
    total = total or true.sum()
    return float(true @ (true.cumsum() / (true + false).cumsum().clip(min=1)) / total) if total else None


def _over_thresholds(regions: np.ndarray) -> float | None:
    labelled, said = regions[:, 2].sum(), regions[regions[:, 0] >= 0]
    hits = said[np.argsort(-said[:, 0]), 1] >= IOU_THRESHOLDS[:, None]
    return float(np.mean([_average_precision(1 - row, 1 * row, labelled) or 0 for row in hits])) if labelled else None
