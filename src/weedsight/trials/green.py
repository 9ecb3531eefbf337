"""Vegetation cover goes by one plain rule for each pixel, so that anyone can count it again."""

from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np

from weedsight.data.imagery.vegetation import index_weights, lowest_mode

Bands = Mapping[str, np.ndarray]
ABOVE_SOIL, GREENEST_SOIL = {True: 0.2, False: 0.08}, {True: 0.3, False: 0.06}
"""A plant's index is the first above the soil's, which is at most the second. The key says whether it is NDVI."""


def _weights(names: Sequence[str]) -> dict[str, float]:
    weights = index_weights(names)
    return {names[band]: weight * (len(weights) - 1) for band, weight in weights.items()}


def formula(names: Sequence[str]) -> str:
    (bright, weight), *dark = (weights := _weights(names)).items()
    return f"({'2 × ' * (weight > 1)}{' - '.join([bright, *dict(dark)])}) / ({' + '.join(weights)})"


def green_index(bands: Bands) -> np.ndarray:
    """Return NDVI where there is NIR, and else the excess of green as a share of the brightness."""
    weights = _weights(list(bands))
    layers = [bands[name].astype(np.float32) for name in weights]
    excess = reduce(np.add, map(np.multiply, layers, weights.values(), strict=True))
    return excess / np.maximum(reduce(np.add, layers), np.float32(1e-9))


def threshold_of(values: np.ndarray, names: Sequence[str]) -> float:
    """Set the index from which a pixel is a plant, by a sample of a flight. Its least green ground is its soil."""
    is_ndvi = not {"nir", "rededge"}.isdisjoint(_weights(names))
    return round(min(lowest_mode(values)[0], GREENEST_SOIL[is_ndvi]) + ABOVE_SOIL[is_ndvi], 3)


def shows_ground(bands: Bands, valid: np.ndarray) -> np.ndarray:
    """Leave out pixels that are wholly black or white, as a collar is that no tag marks."""
    layers = list(bands.values())
    white = np.iinfo(layers[0].dtype).max if layers[0].dtype.kind == "u" else np.inf
    return valid & (reduce(np.maximum, layers) > 0) & (reduce(np.minimum, layers) < white)
