"""A classifier's batches: one plant to a picture."""

from collections.abc import Callable

import numpy as np

from weedsight.data.imagery.photos import squared
from weedsight.data.sampling import warps
from weedsight.data.sampling.crops import drawn_in_turn, stacked
from weedsight.data.sampling.settings import AugmentSettings

MOST_CROWDING = 4


class PlantCrops:
    """A plant comes up in proportion to its class's size to the power -`balance`: with 1, every class as often."""

    def __init__(
        self,
        pixels: Callable[[int], np.ndarray],
        labels: np.ndarray,
        side: int,
        keep_shape: bool,
        balance: float,
        settings: AugmentSettings,
    ) -> None:
        self.pixels, self.labels, self.side, self.keep_shape, self.settings = pixels, labels, side, keep_shape, settings
        self.weights = np.bincount(labels)[labels] ** -float(balance)

    def batch(self, step: int, count: int, seed: int) -> tuple[np.ndarray, ...]:
        rng, chosen = np.random.default_rng([seed, step, 2]), drawn_in_turn(self.weights, step, count, seed)
        return stacked([(self.crop(index, rng), self.labels[index]) for index in chosen])

    def crop(self, index: int, rng: np.random.Generator) -> np.ndarray:
        """A crowded one is the plant mirrored into a stand of its kind, as it will look when it has grown together."""
        crowded = rng.random() < self.settings.crowd
        side = round(self.side / MOST_CROWDING ** rng.random()) if crowded else self.side
        image, size = squared(self.pixels(index), side, self.keep_shape), (self.side, self.side)
        turn, warped = warps.random_turn(self.settings, rng)
        centre = (side - 1) / 2 + side * (
            rng.uniform(-0.5, 0.5, 2) if crowded else warped * rng.uniform(-0.06, 0.06, 2)
        )
        matrix = np.c_[turn, centre - turn @ np.full(2, (self.side - 1) / 2)]
        return warps.blurred(warps.cut(image, matrix, size, warped), self.settings, rng)
