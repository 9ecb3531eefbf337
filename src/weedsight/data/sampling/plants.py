"""This module makes a classifier's batches, with one plant in each image."""

from collections.abc import Callable

import numpy as np

from weedsight.data.imagery.photos import squared
from weedsight.data.sampling import warps
from weedsight.data.sampling.crops import epoch_indices, stacked
from weedsight.data.sampling.settings import AugmentSettings

MAX_CROWDING = 4
Reader = Callable[[int], np.ndarray]
"""A reader returns the pixels of the plant with a given index."""


class PlantCrops:
    """This sampler weights a plant by its class's size to the power -`balance`: with 1, all classes come up equally."""

    def __init__(
        self, pixels: Reader, labels: np.ndarray, side: int, keep_shape: bool, balance: float, settings: AugmentSettings
    ) -> None:
        self.pixels, self.labels, self.side, self.keep_shape, self.settings = pixels, labels, side, keep_shape, settings
        self.weights = np.bincount(labels)[labels] ** -float(balance)

    def batch(self, step: int, count: int, seed: int) -> tuple[np.ndarray, ...]:
        rng, chosen = np.random.default_rng([seed, step, 2]), epoch_indices(self.weights, step, count, seed)
        return stacked([(self.crop(index, rng), self.labels[index]) for index in chosen])

    def crop(self, index: int, rng: np.random.Generator) -> np.ndarray:
        """Return an augmented plant. Crowding shrinks it and tiles it by mirroring, to imitate a dense stand."""
        crowded = rng.random() < self.settings.crowd
        side = round(self.side / MAX_CROWDING ** rng.random()) if crowded else self.side
        image, size = squared(self.pixels(index), side, self.keep_shape), (self.side, self.side)
        linear, warped = warps.random_transform(self.settings, rng)
        jitter = rng.uniform(-0.5, 0.5, 2) if crowded else warped * rng.uniform(-0.06, 0.06, 2)
        centre = (side - 1) / 2 + side * jitter
        matrix = np.c_[linear, centre - linear @ np.full(2, (self.side - 1) / 2)]
        return warps.blurred(warps.cut(image, matrix, size, warped), self.settings, rng)
