"""This module tells plants from soil by colour alone. Exposure and colour cast do not change the result."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

_CONTRASTS = (("nir", "red"), ("green", "red", "blue"), ("nir", "green"), ("rededge", "red"), ("green", "red"))
"""Each names a band in which leaves are bright, then those in which they are dark. The strongest contrast is first."""
MIN_DEVIATIONS, MIN_GREEN_MARGIN = 3.0, 0.08
"""A green pixel's vegetation index exceeds the soil's by this many standard deviations, and by at least this margin."""
MIN_LEAF_MARGIN = 0.15
"""A leaf's index exceeds the soil's by at least this, or twice this with NIR. The noise of bare soil stays below."""
_SAMPLE_SIZE = 16_384


class Vegetation(NamedTuple):
    """This holds a mask of all `green` pixels, a mask of clear `leaves`, and each band's median on the `soil`."""

    green: np.ndarray
    leaves: np.ndarray
    soil: np.ndarray


def greenness(colour: np.ndarray, bands: Sequence[str]) -> float:
    """Return the vegetation index of one colour, given as a value for each band."""
    return sum(weight * float(np.log(max(colour[band], 1e-6))) for band, weight in index_weights(bands).items())


def is_leaf_green(colour: np.ndarray, bands: Sequence[str]) -> bool:
    """Tell whether a colour is a leaf's rather than any soil's. Soil is no greener than it is red, and dull in NIR."""
    index, has_both = greenness(colour, bands), {"red", "green"} <= set(bands)
    least = 1.2 if "nir" in bands else 1.05  # The bands of a multispectral camera may each have a gain of their own.
    return index > 0.8 or (
        has_both and index > 0.15 and colour[bands.index("green")] > least * colour[bands.index("red")]
    )


def has_vegetation_index(bands: Sequence[str]) -> bool:
    return bool(index_weights(bands))


def vegetation(
    pixels: np.ndarray, bands: Sequence[str], seen: np.ndarray | None = None, faint: bool = False
) -> Vegetation:
    """Find the plants of an (H, W, bands) image by the log ratio of its bands. Its least green ground is its soil.

    With `faint`, `green` also takes what may be a plant, and some soil with it.
    """
    step = max(int((pixels[..., 0].size / _SAMPLE_SIZE) ** 0.5), 1)
    sampled = np.s_[::step, ::step]
    valid = seen[sampled] if seen is not None and seen[sampled].any() else np.ones(pixels[sampled].shape[:2], bool)
    colours, index = pixels[sampled][valid].astype(np.float32), np.zeros(pixels.shape[:2], np.float32)
    for band, weight in index_weights(bands).items():
        offset = max(float(np.median(colours[:, band])) / 10, 1e-6)  # Else the noise of deep shade would be green.
        layer = cv2.blur(pixels[..., band].astype(np.float32), (3, 3))
        cv2.scaleAdd(cv2.log(layer.clip(min=0) + offset), weight, index, index)
    values = index[sampled][valid]
    soil_level, soil_std = lowest_mode(values)
    green_margin = max(MIN_DEVIATIONS * soil_std, MIN_GREEN_MARGIN) * (0.6 if faint else 1)
    greener = values[values > soil_level + green_margin] - soil_level
    half_peak = float(np.quantile(greener, 0.9)) / 2 if len(greener) else 0
    leaf_margin = max(green_margin, MIN_LEAF_MARGIN * (2 if "nir" in bands else 1), half_peak)
    green = _without_specks((index > soil_level + green_margin) & (True if seen is None else seen))
    leaves = _without_specks((index > soil_level + leaf_margin) & (True if seen is None else seen))
    return Vegetation(green, leaves, np.median(colours[values <= soil_level + soil_std], 0))


def _without_specks(mask: np.ndarray) -> np.ndarray:
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)).view(bool)


def index_weights(bands: Sequence[str]) -> dict[int, float]:
    """Return the vegetation index's weight for the logarithm of each band, by the band's position."""
    for bright, *dark in _CONTRASTS:
        if {bright, *dark} <= set(bands):
            return {bands.index(bright): 1.0} | {bands.index(name): -1 / len(dark) for name in dark}
    return {}


def lowest_mode(values: np.ndarray) -> tuple[float, float]:
    """Estimate the centre and standard deviation of the lowest mode from its lower side, which alone has no plants."""
    values = np.sort(values)
    count = max(len(values) // 3, 1)
    for _ in range(12):
        centre = float(values[count // 2])
        std = centre - float(values[int(count * 0.16)])
        count = int(np.searchsorted(values, np.float32(centre + 2 * std), "right"))
    return centre, std


def around(mask: np.ndarray, pixels: int = 3) -> np.ndarray:
    """Dilate a mask by `pixels`, since nobody outlines a leaf to the pixel."""
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * pixels + 1,) * 2, np.uint8)).view(bool)
