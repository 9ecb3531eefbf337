"""SWNet's nine scores, as PySODMetrics defines them, from histograms instead of passes over the pixels.

S-measure: Fan et al. 2017. Weighted F-measure: Margolin et al. 2014. E-measure: Fan et al. 2018.
Each prediction is stretched to fill 0 to 1, which makes weeds of noise on a clean image: no other score does that.
"""

from collections import defaultdict
from collections.abc import Callable
from itertools import product

import cv2
import numpy as np

from weedsight.metrics.segmentation import joint_counts

NAMES = ("s", "weighted_f", "mae", "adaptive_e", "mean_e", "max_e", "adaptive_f", "mean_f", "max_f")
EPS, BETA_SQUARED, REACH = np.spacing(1), 0.3, 3
_BLUR = cv2.getGaussianKernel(2 * REACH + 1, 5)
# Offsets by distance. Of equally near pixels, SciPy's distance transform takes the leftmost, then the topmost.
_OFFSETS = sorted(product(range(-4, 5), repeat=2), key=lambda at: (at[0] ** 2 + at[1] ** 2, at[1], at[0]))


class SaliencyScores:
    def __init__(self) -> None:
        self._values: dict[str, list[float | np.ndarray]] = defaultdict(list)

    def add(self, prediction: np.ndarray, truth: np.ndarray) -> None:
        """`prediction` is 8-bit, `truth` boolean."""
        level, truth = np.arange(256) / 255, np.ascontiguousarray(truth)
        low, high = level[prediction.min()], level[prediction.max()]
        if high > low:
            level = ((level - low) / (high - low)).clip(0, 1)
        parts = _quarters(truth)
        quarters = np.array([joint_counts(truth.view(np.uint8)[part], prediction[part])[:2] for part in parts], float)
        histogram = quarters.sum(0)
        size, weeds = truth.size, histogram[1].sum()

        by_threshold = np.array([np.bincount((level * 255).astype(np.uint8), row, 256) for row in histogram])
        curve = by_threshold[:, ::-1].cumsum(1)
        adaptive = histogram[:, level >= min(2 * (histogram.sum(0) @ level) / size, 1)].sum(1)
        scores = {
            "s": _structure(quarters, level, lambda quarter: level[prediction][parts[quarter]].mean()),
            "weighted_f": _weighted_f(prediction, level, truth) if weeds else 0.0,
            "mae": (histogram[0] @ level + histogram[1] @ (1 - level)) / size,
            "adaptive_e": _alignment(adaptive, weeds, size),
            "e": _alignment(curve, weeds, size),
            "adaptive_f": _f(adaptive, weeds),
            "f": _f(curve, weeds),
        }
        for name, value in scores.items():
            self._values[name].append(value)

    def results(self) -> dict[str, float]:
        means = {name: np.mean(np.array(values), axis=0) for name, values in self._values.items()}
        for name in "ef":
            means |= {f"mean_{name}": means[name].mean(), f"max_{name}": means[name].max()}
        return {name: float(means[name]) for name in NAMES}


def _quarters(truth: np.ndarray) -> list[tuple[slice, slice]]:
    """The four parts of an image around its weeds' centroid."""
    moments = cv2.moments(truth.view(np.uint8), binaryImage=True)
    y, x = (round(moments[name] / max(moments["m00"], 1)) + 1 for name in ("m01", "m10"))
    return list(product((slice(y), slice(y, None)), (slice(x), slice(x, None))))


def _f(called: np.ndarray, weeds: float) -> np.ndarray:
    """`called` counts the false and the true weed pixels."""
    return (1 + BETA_SQUARED) * called[1] / np.maximum(BETA_SQUARED * weeds + called.sum(0), EPS)


def _alignment(called: np.ndarray, weeds: float, size: int) -> np.ndarray:
    positive = called.sum(0)
    if weeds in (0, size):
        return (positive if weeds else size - positive) / (size - 1 + EPS)
    cells = {(1, 1): called[1], (1, 0): called[0], (0, 1): weeds - called[1], (0, 0): size - weeds - called[0]}
    total = 0
    for (said, true), count in cells.items():
        a, b = said - positive / size, true - weeds / size
        total += count * (2 * a * b / (a**2 + b**2 + EPS) + 1) ** 2 / 4
    return total / (size - 1 + EPS)


def _structure(quarters: np.ndarray, level: np.ndarray, summed_mean: Callable[[int], float]) -> float:
    histogram, size = quarters.sum(0), quarters.sum()
    share = histogram[1].sum() / size
    if share in (0, 1):
        mean = histogram.sum(0) @ level / size
        return mean if share else 1 - mean
    objects = share * _evenness(histogram[1], level) + (1 - share) * _evenness(histogram[0], 1 - level)
    regions = 0.0
    for index in np.flatnonzero(quarters.any((1, 2))):
        shares = quarters[index].sum(0) / quarters[index].sum()
        mean = shares @ level
        if shares.max() == 1 and 0 < mean < 1:  # On flat grey, PySODMetrics' result hangs on how its sum rounds.
            mean = summed_mean(int(index))
        regions += _similarity(quarters[index], level, mean) * quarters[index].sum() / size
    return max(0, (objects + regions) / 2)


def _evenness(counts: np.ndarray, level: np.ndarray) -> float:
    mean = counts @ level / counts.sum()
    deviation = np.sqrt(counts @ (level - mean) ** 2 / max(counts.sum() - 1, 1))
    return 2 * mean / (mean**2 + 1 + deviation + EPS)


def _similarity(histogram: np.ndarray, level: np.ndarray, x: float) -> float:
    size, by_level, by_truth = histogram.sum(), histogram.sum(0), histogram.sum(1)
    y = by_truth[1] / size
    dx, dy, freedom = level - x, np.arange(2) - y, size - 1 + EPS
    alpha = 4 * x * y * (dy @ histogram @ dx) / freedom
    beta = (x**2 + y**2) * (by_level @ dx**2 + by_truth @ dy**2) / freedom
    return alpha / (beta + EPS) if alpha else float(beta == 0)


def _weighted_f(prediction: np.ndarray, level: np.ndarray, truth: np.ndarray) -> float:
    mask = truth.view(np.uint8)
    # A miss is judged with its neighbours, and those outside a weed take the error of its nearest pixel.
    margin = 2 * REACH + 1
    inside, spread = np.pad(truth, margin).ravel(), np.pad(prediction, margin)
    width, flat = spread.shape[1], spread.ravel()
    rim = np.flatnonzero(np.pad(cv2.dilate(mask, np.ones((margin, margin), np.uint8)) > mask, margin))
    for down, across in _OFFSETS[1:]:
        source = rim + down * width + across
        hit = inside[source]
        flat[rim[hit]] = flat[source[hit]]
        rim = rim[~hit]
    error = cv2.LUT(spread[margin:-margin, margin:-margin], 1 - level)
    missed = np.minimum(
        error[truth], cv2.sepFilter2D(error, -1, _BLUR, _BLUR, borderType=cv2.BORDER_CONSTANT)[truth]
    ).sum()

    # A false alarm counts more the farther it is from any weed.
    distance = cv2.distanceTransform(1 - mask, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    weight: np.ndarray = 2 - cv2.exp(np.minimum(distance, 200, out=distance) * np.float32(np.log(0.5) / 5))
    weight *= cv2.LUT(prediction, level.astype(np.float32))
    false = weight.sum(where=~truth, dtype=float)

    weeds = np.count_nonzero(truth)
    recall, precision = 1 - missed / weeds, (weeds - missed) / (weeds - missed + false + EPS)
    return 2 * recall * precision / (recall + precision + EPS)
