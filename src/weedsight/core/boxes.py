"""Found plants as boxes, and how those of overlapping windows become one list with each plant once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Boxes(NamedTuple):
    """`corners` are left, top, right and bottom in pixels. `scores` has a column for each class."""

    corners: np.ndarray
    scores: np.ndarray

    @property
    def confidence(self) -> np.ndarray:
        """That a box holds a plant, of any class."""
        return self.scores.sum(1)

    def where(self, rows: np.ndarray) -> "Boxes":
        return Boxes(self.corners[rows], self.scores[rows])

    def moved(self, across: float, down: float) -> "Boxes":
        return Boxes(self.corners + np.array([across, down] * 2), self.scores)

    def reaching(self, area: Sequence[float]) -> "Boxes":
        return self.where(sizes(shared(self.corners, np.array(area))) > 0)


def joined(parts: Sequence[Boxes]) -> Boxes:
    return Boxes(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))


def sizes(corners: np.ndarray) -> np.ndarray:
    return (corners[..., 2:] - corners[..., :2]).clip(min=0).prod(-1)


def shared(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.concatenate(
        [np.maximum(first[..., :2], second[..., :2]), np.minimum(first[..., 2:], second[..., 2:])], -1
    )


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    both = sizes(shared(first, second))
    return both / np.maximum(sizes(first) + sizes(second) - both, 1e-9)
