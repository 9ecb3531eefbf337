"""This module computes SWNet's nine scores as PySODMetrics defines them, but from histograms instead of pixels.

S-measure: Fan et al. 2017. Weighted F-measure: Margolin et al. 2014. E-measure: Fan et al. 2018.
Each prediction is min-max normalised, which turns noise on a weed-free image into weeds. No other score does that.
"""

from collections.abc import Callable
from itertools import product
from typing import Any

import cv2
import numpy as np

from weedsight.metrics.segmentation import joint_histogram

NAMES = ("s", "weighted_f", "mae", "adaptive_e", "mean_e", "max_e", "adaptive_f", "mean_f", "max_f")
EPS, BETA_SQUARED, BLUR_RADIUS = np.spacing(1), 0.3, 3
_BLUR = cv2.getGaussianKernel(2 * BLUR_RADIUS + 1, 5)
# These are sorted by distance. Among ties, SciPy's distance transform takes the leftmost, then the topmost.
_OFFSETS = sorted(product(range(-4, 5), repeat=2), key=lambda at: (at[0] ** 2 + at[1] ** 2, at[1], at[0]))


class SaliencyScores:
    def __init__(self) -> None:
        self._images: list[dict[str, float | np.ndarray]] = []

    def add(self, prediction: np.ndarray, truth: np.ndarray) -> None:
        """Score one image, from its 8-bit `prediction` and its boolean `truth` mask."""
        level, truth = np.arange(256) / 255, np.ascontiguousarray(truth)
        low, high = level[prediction.min()], level[prediction.max()]
        if high > low:
            level = ((level - low) / (high - low)).clip(0, 1)
        parts = _quadrants(truth)
        mask = truth.view(np.uint8)
        quadrants = np.array([joint_histogram(mask[part], prediction[part])[:2] for part in parts], float)
        histogram = quadrants.sum(0)
        size, weeds = truth.size, histogram[1].sum()

        by_threshold = np.array([np.bincount((level * 255).astype(np.uint8), row, 256) for row in histogram])
        curve = by_threshold[:, ::-1].cumsum(1)
        adaptive = histogram[:, level >= min(2 * (histogram.sum(0) @ level) / size, 1)].sum(1)
        scores = {
            "s": _s_measure(quadrants, level, lambda index: level[prediction][parts[index]].mean()),
            "weighted_f": _weighted_f(prediction, level, truth) if weeds else 0.0,
            "mae": (histogram[0] @ level + histogram[1] @ (1 - level)) / size,
            "adaptive_e": _e_measure(adaptive, weeds, size),
            "e": _e_measure(curve, weeds, size),
            "adaptive_f": _f_measure(adaptive, weeds),
            "f": _f_measure(curve, weeds),
        }
        self._images.append(scores)

    def results(self) -> dict[str, float]:
        means: dict[str, Any] = {name: np.mean([one[name] for one in self._images], 0) for name in self._images[0]}
        for name in "ef":
            means |= {f"mean_{name}": means[name].mean(), f"max_{name}": means[name].max()}
        # OpenCV's last digits depend on where an array lies in memory, and equal runs must give equal scores.
        return {name: round(float(means[name]), 8) for name in NAMES}


def _quadrants(truth: np.ndarray) -> list[tuple[slice, slice]]:
    """Return the slices that split an image into four around the centroid of its weeds."""
    moments = cv2.moments(truth.view(np.uint8), binaryImage=True)
    y, x = (round(moments[name] / max(moments["m00"], 1)) + 1 for name in ("m01", "m10"))
    return list(product((slice(y), slice(y, None)), (slice(x), slice(x, None))))


def _f_measure(positives: np.ndarray, weeds: float) -> np.ndarray:
    """Return the F-measure. `positives` holds the counts of false positive and of true positive pixels."""
    return (1 + BETA_SQUARED) * positives[1] / np.maximum(BETA_SQUARED * weeds + positives.sum(0), EPS)


def _e_measure(positives: np.ndarray, weeds: float, size: int) -> np.ndarray:
    predicted = positives.sum(0)
    if weeds in (0, size):
        return (predicted if weeds else size - predicted) / (size - 1 + EPS)
    fp, tp = positives
    cells = {(1, 1): tp, (1, 0): fp, (0, 1): weeds - tp, (0, 0): size - weeds - fp}
    total = 0
    for (prediction, truth), count in cells.items():
        a, b = prediction - predicted / size, truth - weeds / size
        total += count * (2 * a * b / (a**2 + b**2 + EPS) + 1) ** 2 / 4
    return total / (size - 1 + EPS)


def _s_measure(quadrants: np.ndarray, level: np.ndarray, pixel_mean: Callable[[int], float]) -> float:
    histogram, size = quadrants.sum(0), quadrants.sum()
    share = histogram[1].sum() / size
    if share in (0, 1):
        mean = histogram.sum(0) @ level / size
        return mean if share else 1 - mean
    objects = share * _object_score(histogram[1], level) + (1 - share) * _object_score(histogram[0], 1 - level)
    regions = 0.0
    for index in np.flatnonzero(quadrants.any((1, 2))):
        shares = quadrants[index].sum(0) / quadrants[index].sum()
        mean = shares @ level
        if shares.max() == 1 and 0 < mean < 1:  # On flat grey, PySODMetrics' result depends on rounding.
            mean = pixel_mean(int(index))
        regions += _region_ssim(quadrants[index], level, mean) * quadrants[index].sum() / size
    return max(0, (objects + regions) / 2)


def _object_score(counts: np.ndarray, level: np.ndarray) -> float:
    mean = counts @ level / counts.sum()
    deviation = np.sqrt(counts @ (level - mean) ** 2 / max(counts.sum() - 1, 1))
    return 2 * mean / (mean**2 + 1 + deviation + EPS)


def _region_ssim(histogram: np.ndarray, level: np.ndarray, x: float) -> float:
    size, by_level, by_truth = histogram.sum(), histogram.sum(0), histogram.sum(1)
    y = by_truth[1] / size
    dx, dy, dof = level - x, np.arange(2) - y, size - 1 + EPS
    alpha = 4 * x * y * (dy @ histogram @ dx) / dof
    beta = (x**2 + y**2) * (by_level @ dx**2 + by_truth @ dy**2) / dof
    return alpha / (beta + EPS) if alpha else float(beta == 0)


def _weighted_f(prediction: np.ndarray, level: np.ndarray, truth: np.ndarray) -> float:
    mask = truth.view(np.uint8)
    # A false negative's error is blurred with its neighbours'. Those outside a weed take the nearest weed pixel's.
    margin = 2 * BLUR_RADIUS + 1
    inside, padded = np.pad(truth, margin).ravel(), np.pad(prediction, margin)
    width, flat = padded.shape[1], padded.ravel()
    border = np.flatnonzero(np.pad(cv2.dilate(mask, np.ones((margin, margin), np.uint8)) > mask, margin))
    for dy, dx in _OFFSETS[1:]:
        source = border + dy * width + dx
        hit = inside[source]
        flat[border[hit]] = flat[source[hit]]
        border = border[~hit]
    error = cv2.LUT(padded[margin:-margin, margin:-margin], 1 - level)
    blurred = cv2.sepFilter2D(error, -1, _BLUR, _BLUR, borderType=cv2.BORDER_CONSTANT)[truth]
    missed = np.minimum(error[truth], blurred).sum()

    # A false positive counts more the farther it is from any weed.
    distance = cv2.distanceTransform(1 - mask, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    weight: np.ndarray = 2 - cv2.exp(np.minimum(distance, 200, out=distance) * np.float32(np.log(0.5) / 5))
    weight *= cv2.LUT(prediction, level.astype(np.float32))
    false_positives = weight.sum(where=~truth, dtype=float)

    weeds = np.count_nonzero(truth)
    recall, precision = 1 - missed / weeds, (weeds - missed) / (weeds - missed + false_positives + EPS)
    return 2 * recall * precision / (recall + precision + EPS)
