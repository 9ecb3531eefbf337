"""This module scores a classifier. Its bootstrap resamples whole images, since plants in one image are correlated."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score, roc_curve

RESAMPLES, CURVE_POINTS, BINS = 1000, 101, 10


def f1_scores(confusion: np.ndarray) -> np.ndarray:
    """Return each class's F1 from a confusion matrix or a stack of them; NaN if neither labelled nor predicted."""
    with np.errstate(invalid="ignore"):
        return 2 * np.diagonal(confusion, axis1=-2, axis2=-1) / (confusion.sum(-1) + confusion.sum(-2))


def confusion_matrix(truth: np.ndarray, named: np.ndarray, count: int, weights: np.ndarray | None = None) -> np.ndarray:
    return np.bincount(truth * count + named, weights, count**2).reshape(count, count)


def classification_scores(
    truth: np.ndarray, probabilities: np.ndarray, names: Sequence[str], images: np.ndarray
) -> dict[str, Any]:
    """Return accuracy, precision, recall, F1, AUC and calibration error, with 95% intervals for accuracy and F1.

    `truth` indexes `names`, and `images` holds each plant's image number. Means are over the classes in `truth`.
    """
    predicted, count = probabilities.argmax(1), len(names)
    confusion = confusion_matrix(truth, predicted, count)
    support, correct = confusion.sum(1), confusion.diagonal()
    present = support > 0
    by_class = {"precision": correct / confusion.sum(0).clip(min=1), "recall": correct / support.clip(min=1)}
    by_class["f1"] = f1_scores(confusion)
    has_auc = present & (support < len(truth))
    aucs = [roc_auc_score(truth == i, probabilities[:, i]) if has_auc[i] else np.nan for i in range(count)]
    by_class["auc"] = np.array(aucs)
    scores: dict[str, Any] = {"accuracy": float(correct.sum() / len(truth))}
    for kind, values in by_class.items():
        scores[f"macro_{kind}"] = _nan_to_none(values[present].mean())
        scores[f"weighted_{kind}"] = _nan_to_none(np.average(values[present], weights=support[present]))
        scores[kind] = {name: _nan_to_none(values[i]) if present[i] else None for i, name in enumerate(names)}

    image_count = images.max() + 1
    draws = np.random.default_rng(0).multinomial(image_count, np.full(image_count, 1 / image_count), RESAMPLES)
    resampled = np.array([confusion_matrix(truth, predicted, count, draw[images]) for draw in draws])
    f1 = np.ma.masked_where(resampled.sum(2) == 0, f1_scores(resampled))
    accuracies = np.ma.array(np.trace(resampled, axis1=1, axis2=2) / resampled.sum((1, 2)))
    return scores | {
        "accuracy_interval": _percentile_interval(accuracies),
        "macro_f1_interval": _percentile_interval(f1.mean(1)),
        "f1_interval": {name: _percentile_interval(f1[:, index]) for index, name in enumerate(names)},
        "calibration_error": calibration_error(probabilities.max(1), predicted == truth),
        "support": dict(zip(names, support.tolist(), strict=True)),
        "confusion": confusion.tolist(),
        "plants": len(truth),
    }


def weeds_found(truth: np.ndarray, named: np.ndarray, weeds: list[int]) -> float | None:
    """Return the share of weeds that are predicted as any weed. `weeds` are class indices, which count from 1."""
    is_weed = np.isin(truth + 1, weeds)
    return float(np.isin(named[is_weed] + 1, weeds).mean()) if is_weed.any() else None


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """Return the expected calibration error (ECE): the mean gap between confidence and accuracy, over bins."""
    bins = (confidence * BINS).astype(int).clip(max=BINS - 1)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(right))


def roc_curves(truth: np.ndarray, probabilities: np.ndarray, names: Sequence[str]) -> dict[str, list[float]]:
    """Return each class's one-against-rest ROC curve, as its recall at evenly spaced false positive rates."""
    rates = np.linspace(0, 1, CURVE_POINTS)
    has_curve = [index for index in range(len(names)) if 0 < (truth == index).mean() < 1]
    curves = {names[index]: roc_curve(truth == index, probabilities[:, index])[:2] for index in has_curve}
    return {name: np.interp(rates, *curve).round(4).tolist() for name, curve in curves.items()}


def _nan_to_none(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def _percentile_interval(values: np.ma.MaskedArray) -> list[float] | None:
    return np.quantile(values.compressed(), [0.025, 0.975]).tolist() if values.count() else None
