"""A classifier's scores, with intervals from resampling images: the plants of one image are alike."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score, roc_curve

RESAMPLES, CURVE_POINTS, BINS = 1000, 101, 10


def f1_scores(confusion: np.ndarray) -> np.ndarray:
    """By class, for one matrix or a stack; NaN for a class that is neither there nor named."""
    with np.errstate(invalid="ignore"):
        return 2 * np.diagonal(confusion, axis1=-2, axis2=-1) / (confusion.sum(-1) + confusion.sum(-2))


def confusion_matrix(
    truth: np.ndarray, named: np.ndarray, classes: int, weights: np.ndarray | None = None
) -> np.ndarray:
    return np.bincount(truth * classes + named, weights, classes**2).reshape(classes, classes)


def classification_scores(
    truth: np.ndarray, probabilities: np.ndarray, names: Sequence[str], images: np.ndarray
) -> dict[str, Any]:
    """`truth` indexes `names`, and `images` numbers each plant's image. Means are over the classes that are there."""
    named, count = probabilities.argmax(1), len(names)
    confusion = confusion_matrix(truth, named, count)
    support, right = confusion.sum(1), confusion.diagonal()
    there = support > 0
    by_class = {"precision": right / confusion.sum(0).clip(min=1), "recall": right / support.clip(min=1)}
    by_class["f1"] = f1_scores(confusion)
    by_class["auc"] = np.array(
        [
            roc_auc_score(truth == i, probabilities[:, i]) if 0 < support[i] < len(truth) else np.nan
            for i in range(count)
        ]
    )
    scores: dict[str, Any] = {"accuracy": float(right.sum() / len(truth))}
    for kind, values in by_class.items():
        scores[f"macro_{kind}"] = _number(values[there].mean())
        scores[f"weighted_{kind}"] = _number(np.average(values[there], weights=support[there]))
        scores[kind] = {name: _number(v) if seen else None for name, v, seen in zip(names, values, there, strict=True)}

    pictures = images.max() + 1
    draws = np.random.default_rng(0).multinomial(pictures, np.full(pictures, 1 / pictures), RESAMPLES)
    drawn = np.array([confusion_matrix(truth, named, count, draw[images]) for draw in draws])
    f1 = np.ma.masked_where(drawn.sum(2) == 0, f1_scores(drawn))
    return scores | {
        "accuracy_interval": _interval(np.ma.array(np.trace(drawn, axis1=1, axis2=2) / drawn.sum((1, 2)))),
        "macro_f1_interval": _interval(f1.mean(1)),
        "f1_interval": {name: _interval(f1[:, index]) for index, name in enumerate(names)},
        "calibration_error": calibration_error(probabilities.max(1), named == truth),
        "support": dict(zip(names, support.tolist(), strict=True)),
        "confusion": confusion.tolist(),
        "plants": len(truth),
    }


def weeds_found(truth: np.ndarray, named: np.ndarray, weeds: list[int]) -> float | None:
    """The share of weeds that are called any weed. `weeds` count from 1, as class indices do."""
    is_weed = np.isin(truth + 1, weeds)
    return float(np.isin(named[is_weed] + 1, weeds).mean()) if is_weed.any() else None


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """The expected gap between confidence and accuracy."""
    bins = (confidence * BINS).astype(int).clip(max=BINS - 1)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(right))


def roc_curves(truth: np.ndarray, probabilities: np.ndarray, names: Sequence[str]) -> dict[str, list[float]]:
    """Each class's recall against the rest, at evenly spaced false alarm rates."""
    rates = np.linspace(0, 1, CURVE_POINTS)
    return {
        name: np.interp(rates, *roc_curve(truth == index, probabilities[:, index])[:2]).round(4).tolist()
        for index, name in enumerate(names)
        if 0 < (truth == index).mean() < 1
    }


def _number(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def _interval(values: np.ma.MaskedArray) -> list[float] | None:
    return np.quantile(values.compressed(), [0.025, 0.975]).tolist() if values.count() else None
