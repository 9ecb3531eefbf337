"""This module holds detected and labelled bounding boxes, and their geometry."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Boxes(NamedTuple):
    """These are detections. `corners` are left, top, right and bottom in pixels; `scores` has a column per class."""

    corners: np.ndarray
    scores: np.ndarray

    @classmethod
    def from_answer(cls, answer: np.ndarray) -> Boxes:
        """Split a detector's answer, which has each box's corners and then its scores."""
        return cls(*np.split(answer, [4], -1))

    @property
    def confidence(self) -> np.ndarray:
        """Return the probability that each box holds a plant of any class."""
        return self.scores.sum(-1)

    def where(self, rows: np.ndarray) -> Boxes:
        return Boxes(self.corners[rows], self.scores[rows])

    def moved(self, across: float, down: float) -> Boxes:
        return Boxes(self.corners + np.array([across, down] * 2), self.scores)

    def reaching(self, area: Sequence[float]) -> Boxes:
        """Return the boxes that overlap an area, which is given by its corners."""
        return self.where(box_areas(intersections(self.corners, np.array(area))) > 0)


class LabelledBoxes(NamedTuple):
    """These are ground-truth boxes with a class index each. A `difficult` one is neither trained on nor scored."""

    corners: np.ndarray
    classes: np.ndarray
    difficult: np.ndarray

    @classmethod
    def from_rows(cls, rows: ArrayLike) -> LabelledBoxes:
        """Read rows of left, top, right, bottom, class index and whether difficult, as the cache keeps them."""
        *corners, classes, difficult = np.array(rows, np.float32).reshape(-1, 6).T
        return cls(np.stack(corners, 1), classes.astype(int), difficult > 0)

    def as_rows(self) -> np.ndarray:
        return np.column_stack(self).astype(np.float32)

    def where(self, rows: np.ndarray) -> LabelledBoxes:
        return LabelledBoxes(*(field[rows] for field in self))

    def scored(self, classes: Sequence[int]) -> np.ndarray:
        """Return the corners of those boxes of some classes that are not difficult."""
        return self.corners[np.isin(self.classes, classes) & ~self.difficult]


def joined[AnyBoxes: (Boxes, LabelledBoxes)](parts: Sequence[AnyBoxes]) -> AnyBoxes:
    return type(parts[0])(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))


def box_sides(corners: np.ndarray) -> np.ndarray:
    return corners[..., 2:] - corners[..., :2]


def box_areas(corners: np.ndarray) -> np.ndarray:
    return box_sides(corners).clip(min=0).prod(-1)


def intersections(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    top_left = np.maximum(first[..., :2], second[..., :2])
    return np.concatenate([top_left, np.minimum(first[..., 2:], second[..., 2:])], -1)


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    overlap = box_areas(intersections(first, second))
    return overlap / np.maximum(box_areas(first) + box_areas(second) - overlap, 1e-9)
