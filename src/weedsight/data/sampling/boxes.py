"""This module makes a detector's batches: crops, their bounding boxes, and a mask of where plants may be unlabelled."""

from typing import Protocol

import cv2
import numpy as np

from weedsight.core.boxes import LabelledBoxes, box_sides, joined
from weedsight.core.classes import IGNORE
from weedsight.data.sampling import warps
from weedsight.data.sampling.crops import Labelled, epoch_indices
from weedsight.data.sampling.settings import AugmentSettings

MIN_VISIBLE, RANDOM_CROP_SHARE = 0.2, 0.15
"""A plant with a smaller share inside the crop is ignored. The second is the share of crops placed at random."""


class Boxed(Labelled, Protocol):
    def boxes(self, index: int) -> LabelledBoxes: ...


class BoxCrops:
    """This sampler gives crops of `side` pixels that favour rare classes or, if `whole`, each image resized to that.

    No crop has more plants than `most`: one that would is zoomed in until they fit.
    """

    def __init__(self, images: Boxed, side: int, whole: bool, most: int | None, settings: AugmentSettings) -> None:
        self.images, self.size, self.whole, self.most = images, (side, side), whole, most
        self.settings = settings.model_copy(update={"turn": 0})  # A box stays tight only at right angles.
        self.boxes = [images.boxes(index) for index in range(len(images))]
        self.owners = np.repeat(np.arange(len(images)), [len(own.classes) for own in self.boxes])
        self.corners, classes, _ = joined(self.boxes)
        self.chances = np.bincount(classes)[classes] ** -0.5
        self.rim = int(np.quantile(box_sides(self.corners).max(1), 0.75) / 2) + 1

    def batch(self, step: int, count: int, seed: int) -> tuple[np.ndarray, ...]:
        """Return the pixels, the boxes' corners and classes (padded with 0), and the masks of pixels to ignore."""
        rng = np.random.default_rng([seed, step, 2])
        indices = epoch_indices(np.ones(len(self.images)), step, count, seed)
        pixels, boxes, unknown = zip(*(self.crop(index, rng) for index in indices), strict=True)
        most = max(*(len(own.classes) for own in boxes), 1)
        corners = np.stack([np.pad(own.corners, [(0, most - len(own.classes)), (0, 0)]) for own in boxes])
        classes = np.stack([np.pad(own.classes, (0, most - len(own.classes))) for own in boxes])
        return np.stack(pixels), corners, classes, np.stack(unknown)

    def crop(self, index: int, rng: np.random.Generator) -> tuple[np.ndarray, LabelledBoxes, np.ndarray]:
        plant = None
        if not self.whole and rng.random() > RANDOM_CROP_SHARE:
            plant = rng.choice(len(self.corners), p=self.chances / self.chances.sum())
            index = self.owners[plant]
        (image, labels), (linear, warped) = self.images[index], warps.random_transform(self.settings, rng)
        linear = linear * (min(labels.shape) / self.size[0] if self.whole else 1)
        centre = rng.uniform(0, labels.shape[::-1])
        if plant is not None:
            centre = self.corners[plant].reshape(2, 2).mean(0) + linear @ rng.uniform(-0.4, 0.4, 2) * self.size[0]
        while True:
            matrix = warps.placed(linear, centre, self.size, labels.shape)
            boxes, is_target = self._transform_boxes(self.boxes[index], matrix)
            if is_target.sum() <= (self.most or np.inf):
                break
            linear = linear * 0.8

        # People label whole plants, so what lies at an image's edge may be a cut one without a label.
        known, inner = np.zeros(labels.shape, np.uint8), (slice(self.rim, -self.rim),) * 2
        known[inner] = labels[inner] != IGNORE
        unknown = 1 - warps.cut(known, matrix, self.size, False, cv2.BORDER_CONSTANT)
        for left, top, right, bottom in boxes.corners[~is_target].round().astype(int):
            unknown[top:bottom, left:right] = 1
        pixels = warps.cut(image, matrix, self.size, warped or self.whole)
        return warps.blurred(pixels, self.settings, rng), boxes.where(is_target), unknown

    def _transform_boxes(self, boxes: LabelledBoxes, matrix: np.ndarray) -> tuple[LabelledBoxes, np.ndarray]:
        """Transform boxes into a crop's pixels. Return them, and which of them are training targets."""
        corners = (boxes.corners.reshape(-1, 2, 2) - 0.5 - matrix[:, 2]) @ np.linalg.inv(matrix[:, :2]).T + 0.5
        corners = np.sort(corners, 1)
        inside = corners.clip(0, self.size[0])
        visible = np.diff(inside, axis=1).prod((1, 2)) / np.diff(corners, axis=1).prod((1, 2))
        moved = boxes._replace(corners=inside.reshape(-1, 4).astype(np.float32))
        return moved, (visible >= MIN_VISIBLE) & ~boxes.difficult
