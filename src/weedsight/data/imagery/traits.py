"""This module describes plants by a few features that need no network: colour relative to soil, shape and texture."""

import cv2
import numpy as np

from weedsight.data.imagery.vegetation import Vegetation

NEAR, FAR = 17, 49
"""These are the sides, in pixels, of the two square windows that are described around a point on a leaf."""


def points_on_leaves(leaves: np.ndarray, count: int) -> np.ndarray:
    """Sample (row, column) points from a mask, each with all of its larger window inside the image."""
    margin = FAR // 2
    points = np.argwhere(leaves[margin:-margin:3, margin:-margin:3]) * 3 + margin
    return points[np.random.default_rng(0).permutation(len(points))[:count]]


def traits(pixels: np.ndarray, plants: Vegetation, points: np.ndarray) -> np.ndarray:
    """Return a feature vector, on a log scale, for the plant at each point."""
    rows = np.empty((len(points), pixels.shape[2] + 6), np.float32)
    radius, near = FAR // 2, np.s_[(FAR - NEAR) // 2 : (FAR + NEAR) // 2, (FAR - NEAR) // 2 : (FAR + NEAR) // 2]
    for row, (y, x) in zip(rows, points.tolist(), strict=True):
        window = np.s_[y - radius : y + radius + 1, x - radius : x + radius + 1]
        leaves = plants.leaves[window]
        log_ratio = np.log(pixels[window].clip(min=0) / plants.soil.clip(min=1e-6) + 0.05, dtype=np.float32)
        colour, grey = log_ratio[leaves].mean(0), log_ratio.mean(2)
        gradients = [cv2.Sobel(cv2.GaussianBlur(grey, (0, 0), 1.5), -1, *axis)[leaves] for axis in ((1, 0), (0, 1))]
        weak, strong = np.linalg.eigvalsh(np.inner(gradients, gradients) / leaves.sum()).clip(min=0) + 1e-4
        perimeter = np.count_nonzero(leaves[1:] != leaves[:-1]) + np.count_nonzero(leaves[:, 1:] != leaves[:, :-1])
        shape = leaves[near].mean(), leaves.mean(), (perimeter + FAR) / leaves.sum()
        row[:] = *(colour - colour.mean()), colour.mean(), *np.log([*shape, (weak + strong) ** 0.5, strong / weak])
    return rows
