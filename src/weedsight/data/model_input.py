"""These functions give pixels the bands and the units that a model takes."""

from collections.abc import Sequence

import numpy as np

from weedsight.core.card import Card, SavedModel
from weedsight.errors import ModelError


def band_positions(model: SavedModel, bands: Sequence[str], synthetic: bool) -> list[int]:
    """Where the model's bands are among an input's. What stops here cannot be overruled."""
    if model.card.synthetic and not synthetic:
        raise ModelError(f"{model.name} learned from the synthetic sample, and is refused on any other data.")
    if missing := [name for name in model.card.band_names if name not in bands]:
        raise ModelError(
            f"{model.name} needs the band{'s' * (len(missing) > 1)} {', '.join(missing)}, but the source has only "
            f"{', '.join(bands)}. Name its bands under `bands` in its .yml file, or use a model for these bands."
        )
    return [list(bands).index(name) for name in model.card.band_names]


def unit_gains(card: Card, scale: float | None) -> np.ndarray:
    """What brings each band to the model's units. Only a `scale` that the user states converts anything."""
    return np.array([band.scale / (scale or band.scale) for band in card.bands], np.float32)


def in_model_units(pixels: np.ndarray, positions: list[int], gains: np.ndarray) -> np.ndarray:
    if positions != list(range(pixels.shape[2])):
        pixels = np.take(pixels, positions, axis=2)
    return pixels if (gains == 1).all() else pixels * gains
