"""These functions give pixels the bands, the units and the size that a model takes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from weedsight.core.card import Card, SavedModel
from weedsight.data.imagery.photos import resized
from weedsight.errors import ModelError

SAME_SIZE = 0.1
"""Pixel sizes that differ by less than this share need no resampling."""


class Photo(NamedTuple):
    """A photo has a model's bands and units. `pixel_size` is in metres, and `unseen` marks pixels with no data."""

    pixels: np.ndarray
    pixel_size: float | None = None
    unseen: np.ndarray | None = None


def band_positions(model: SavedModel, bands: Sequence[str], synthetic: bool) -> list[int]:
    """Find the model's bands among an input's. What stops here cannot be overruled."""
    if model.card.synthetic and not synthetic:
        raise ModelError(f"{model.name} learned from the synthetic sample, and is refused on any other data.")
    if missing := [name for name in model.card.band_names if name not in bands]:
        needed = f"the band{'s' * (len(missing) > 1)} {', '.join(missing)}"
        remedy = "Name its bands under `bands` in its .yml file, or use a model for these bands."
        raise ModelError(f"{model.name} needs {needed}, but the source has only {', '.join(bands)}. {remedy}")
    return [list(bands).index(name) for name in model.card.band_names]


def unit_gains(card: Card, scale: float | None) -> np.ndarray:
    """Return the factors that give each band the model's units. Only a stated `scale` converts anything."""
    return np.array([band.scale / (scale or band.scale) for band in card.bands], np.float32)


def in_model_units(pixels: np.ndarray, positions: list[int], gains: np.ndarray) -> np.ndarray:
    if positions != list(range(pixels.shape[2])):
        pixels = np.take(pixels, positions, axis=2)
    return pixels if (gains == 1).all() else pixels * gains


def zoom_factor(card: Card, pixel_size: float | None) -> float:
    """Return how much an image must grow to have the model's pixel size. It is 1 where a size is unknown or NaN."""
    ratio = pixel_size / card.pixel_size if pixel_size and card.pixel_size else 1.0
    return ratio if abs(ratio - 1) > SAME_SIZE else 1.0


def at_model_pixel_size(card: Card, pixels: np.ndarray, pixel_size: float | None) -> np.ndarray:
    factor, (height, width) = zoom_factor(card, pixel_size), pixels.shape[:2]
    return resized(pixels, (max(round(width * factor), 1), max(round(height * factor), 1)))
