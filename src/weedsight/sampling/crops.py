"""Training batches: crops that favour rare classes, or whole images shrunk to one size."""

from collections.abc import Sequence
from typing import Protocol

import cv2
import numpy as np

from weedsight.imagery.photos import resized

SEARCH_STEP = 4
"""Crops are centred on a pixel of a grid this coarse."""


class Labelled(Protocol):
    """An image as (H, W, bands) at its own depth, and its class indices as (H, W)."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> tuple[np.ndarray, np.ndarray]: ...


class Crops:
    """Each class, background included, is as often at the centre of a crop as any other."""

    def __init__(self, images: Labelled, counts: np.ndarray, size: int, warp: float, zoom: float, blur: float) -> None:
        self.images, self.size, self.warp, self.zoom, self.blur = images, size, warp, zoom, blur
        self.classes = np.flatnonzero(counts.sum(0))
        self.appeal = np.sqrt(counts) / np.sqrt(counts).sum(0).clip(min=1)

    def batch(self, step: int, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng([seed, step])
        return stacked([self.crop(rng) for _ in range(count)])

    def crop(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        wanted = rng.choice(self.classes)
        image, labels = self.images[int(rng.choice(len(self.images), p=self.appeal[:, wanted]))]
        coarse = labels[::SEARCH_STEP, ::SEARCH_STEP]
        places = np.flatnonzero(coarse == wanted)
        row, column = divmod(rng.choice(places) if places.size else rng.integers(coarse.size), coarse.shape[1])
        centre = np.array([column, row]) * SEARCH_STEP + rng.uniform(-0.4, 0.4, 2) * self.size

        # The other crops turn by quarters only, and so keep the sharpness that prediction will meet.
        warped = rng.random() < self.warp
        angle = rng.uniform(0, 2 * np.pi) if warped else rng.integers(4) * np.pi / 2
        step = self.zoom ** rng.uniform(-1, 1) if warped else 1.0
        turn = step * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        turn[:, 0] *= rng.choice([-1, 1])
        extent = np.array(labels.shape[::-1]) - 1
        half = (self.size - 1) / 2
        reach = np.minimum(half * step, extent / 2)
        origin = (centre.clip(reach, extent - reach) - turn @ [half, half]).round()

        def cut(array: np.ndarray, interpolation: int) -> np.ndarray:
            flags, size = interpolation | cv2.WARP_INVERSE_MAP, (self.size, self.size)
            return cv2.warpAffine(array, np.c_[turn, origin], size, flags=flags, borderMode=cv2.BORDER_REFLECT)

        pixels = cut(image, cv2.INTER_LINEAR if warped else cv2.INTER_NEAREST)
        if rng.random() < self.blur:
            pixels = cv2.GaussianBlur(pixels, (5, 5), rng.uniform(0.4, 1.3))
        return pixels, cut(labels, cv2.INTER_NEAREST)


class WholeImages:
    """Every image once an epoch, resized as the paper does."""

    def __init__(self, images: Labelled, size: int) -> None:
        self.images, self.size = images, (size, size)

    def batch(self, step: int, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        pairs = []
        for position in range(step * count, (step + 1) * count):
            epoch, place = divmod(position, len(self.images))
            image, labels = self.images[int(np.random.default_rng([seed, epoch]).permutation(len(self.images))[place])]
            pairs.append(
                (resized(image, self.size), cv2.resize(labels, self.size, interpolation=cv2.INTER_NEAREST_EXACT))
            )
        return stacked(pairs)


def stacked(pairs: Sequence[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    return np.stack([np.atleast_3d(image) for image, _ in pairs]), np.stack([labels for _, labels in pairs])
