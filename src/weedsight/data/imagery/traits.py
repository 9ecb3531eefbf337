"""What plants look like, in a few numbers that no network had a part in: colour against the soil, build and texture."""

import cv2
import numpy as np

from weedsight.data.imagery.vegetation import Vegetation

NEAR, FAR = 17, 49
"""The sides, in pixels, of the two squares that are described around a point on a leaf."""


def points_on_leaves(leaves: np.ndarray, count: int) -> np.ndarray:
    """Draw (row, column) points from a mask, each with all of its larger square inside the image."""
    rim = FAR // 2
    points = np.argwhere(leaves[rim:-rim:3, rim:-rim:3]) * 3 + rim
    return points[np.random.default_rng(0).permutation(len(points))[:count]]


def traits(pixels: np.ndarray, plants: Vegetation, points: np.ndarray) -> np.ndarray:
    """Describe the plant at each point by a row of logarithms."""
    rows = np.empty((len(points), pixels.shape[2] + 6), np.float32)
    rim, near = FAR // 2, np.s_[(FAR - NEAR) // 2 : (FAR + NEAR) // 2, (FAR - NEAR) // 2 : (FAR + NEAR) // 2]
    for row, (down, across) in zip(rows, points.tolist(), strict=True):
        square = np.s_[down - rim : down + rim + 1, across - rim : across + rim + 1]
        leaves = plants.leaves[square]
        light = np.log(pixels[square].clip(min=0) / plants.soil.clip(min=1e-6) + 0.05, dtype=np.float32)
        colour, shade = light[leaves].mean(0), light.mean(2)
        slopes = [cv2.Sobel(cv2.GaussianBlur(shade, (0, 0), 1.5), -1, *axis)[leaves] for axis in ((1, 0), (0, 1))]
        weak, strong = np.linalg.eigvalsh(np.inner(slopes, slopes) / leaves.sum()).clip(min=0) + 1e-4
        edge = np.count_nonzero(leaves[1:] != leaves[:-1]) + np.count_nonzero(leaves[:, 1:] != leaves[:, :-1])
        build = leaves[near].mean(), leaves.mean(), (edge + FAR) / leaves.sum()
        row[:] = *(colour - colour.mean()), colour.mean(), *np.log([*build, (weak + strong) ** 0.5, strong / weak])
    return rows
