"""This module makes a segmenter's batches: crops that favour rare classes, or whole images resized to one size."""

from collections.abc import Sequence
from typing import Protocol

import cv2
import numpy as np

from weedsight.data.imagery.photos import resized
from weedsight.data.sampling import warps
from weedsight.data.sampling.settings import AugmentSettings
from weedsight.data.sources.manifest import Manifest

SEARCH_STEP = 4
"""Crop centres are sought on a grid with this stride, in pixels."""


class Labelled(Protocol):
    """A labelled dataset gives each image as (H, W, bands) at its own bit depth, and its class indices as (H, W)."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> tuple[np.ndarray, np.ndarray]: ...


class Crops:
    """This sampler centres crops equally often on each class that has `counts`, background included."""

    def __init__(self, images: Labelled, counts: np.ndarray, size: tuple[int, int], settings: AugmentSettings) -> None:
        self.images, self.size, self.settings = images, size, settings
        self.classes = np.flatnonzero(counts.sum(0))
        self.appeal = np.sqrt(counts) / np.sqrt(counts).sum(0).clip(min=1)

    def batch(self, step: int, count: int, seed: int) -> tuple[np.ndarray, ...]:
        rng = np.random.default_rng([seed, step])
        return stacked([self.crop(rng) for _ in range(count)])

    def crop(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        wanted = int(rng.choice(self.classes))
        return self.around(int(rng.choice(len(self.images), p=self.appeal[:, wanted])), wanted, rng)

    def around(self, index: int, wanted: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return a random crop of one image and of its mask, placed around a pixel of the class `wanted`."""
        image, labels = self.images[index]
        coarse = labels[::SEARCH_STEP, ::SEARCH_STEP]
        candidates = np.flatnonzero(coarse == wanted)
        row, column = divmod(rng.choice(candidates) if candidates.size else rng.integers(coarse.size), coarse.shape[1])
        centre = np.array([column, row]) * SEARCH_STEP + rng.uniform(-0.4, 0.4, 2) * self.size
        linear, warped = warps.random_transform(self.settings, rng)
        matrix = warps.placed(linear, centre, self.size, labels.shape)
        pixels = warps.blurred(warps.cut(image, matrix, self.size, warped), self.settings, rng)
        return pixels, warps.cut(labels, matrix, self.size, False)


def plant_counts(images: Manifest) -> np.ndarray:
    """Return the class pixel counts, with the background's zeroed if there is any plant, so crops centre on plants."""
    counts = images.stack("counts")
    counts[:, 0] *= not counts[:, 1:].any()
    return counts


class WholeImages:
    """This sampler gives every image once an epoch, resized as in SWNet's paper."""

    def __init__(self, images: Labelled, size: int) -> None:
        self.images, self.size = images, (size, size)

    def batch(self, step: int, count: int, seed: int) -> tuple[np.ndarray, ...]:
        pairs = (self.images[index] for index in epoch_indices(np.ones(len(self.images)), step, count, seed))
        nearest = cv2.INTER_NEAREST_EXACT
        return stacked([(resized(a, self.size), cv2.resize(b, self.size, interpolation=nearest)) for a, b in pairs])


def epoch_indices(weights: np.ndarray, step: int, count: int, seed: int) -> list[int]:
    """Return a step's indices from shuffled epochs, in each of which an item comes up in proportion to its weight."""
    epochs, positions = np.divmod(np.arange(step * count, (step + 1) * count), len(weights))
    chosen: list[int] = []
    for epoch in np.unique(epochs):
        rng = np.random.default_rng([seed, epoch])
        quantiles = (rng.permutation(len(weights))[positions[epochs == epoch]] + rng.random()) / len(weights)
        chosen += np.searchsorted(weights.cumsum() / weights.sum(), quantiles).clip(max=len(weights) - 1).tolist()
    return chosen


def stacked(samples: Sequence[tuple[np.ndarray, ...]]) -> tuple[np.ndarray, ...]:
    return tuple(np.stack(parts) for parts in zip(*samples, strict=True))
