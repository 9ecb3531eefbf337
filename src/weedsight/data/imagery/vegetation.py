"""Plants and soil, told apart by colour alone. Another exposure or colour cast changes nothing of the result."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

_CONTRASTS = (
    ("nir", ("red",)),
    ("green", ("red", "blue")),
    ("nir", ("green",)),
    ("rededge", ("red",)),
    ("green", ("red",)),
)
"""A band in which leaves are bright, and those in which they are dark; the plainest contrast first."""
SPREADS, LEAST_GREENER = 3.0, 0.08
"""A green pixel's index lies this many of the soil's deviations, and at least this much, above the soil's."""
LEAST_LEAF = 0.15
"""A leaf lies this much above the soil at least, and twice as much in NIR. The grain of bare soil stays below."""
_SAMPLE = 16_384


class Vegetation(NamedTuple):
    """Which pixels are `green` at all, which are plainly `leaves`, and each band's median on the `soil`."""

    green: np.ndarray
    leaves: np.ndarray
    soil: np.ndarray


def greenness(colour: np.ndarray, bands: Sequence[str]) -> float:
    """The index of one colour, given as a value for each band."""
    return sum(weight * float(np.log(max(colour[band], 1e-6))) for band, weight in _weights(bands).items())


def has_vegetation_index(bands: Sequence[str]) -> bool:
    return bool(_weights(bands))


def vegetation(
    pixels: np.ndarray, bands: Sequence[str], seen: np.ndarray | None = None, faint: bool = False
) -> Vegetation:
    """Find the plants of an (H, W, bands) image by the log ratio of its bands. Its least green ground is its soil.

    With `faint`, `green` also takes what may be a plant, and some soil with it.
    """
    step = max(int((pixels[..., 0].size / _SAMPLE) ** 0.5), 1)
    sampled = np.s_[::step, ::step]
    known = seen[sampled] if seen is not None and seen[sampled].any() else np.ones(pixels[sampled].shape[:2], bool)
    colours, index = pixels[sampled][known].astype(np.float32), np.zeros(pixels.shape[:2], np.float32)
    for band, weight in _weights(bands).items():
        lift = max(float(np.median(colours[:, band])) / 10, 1e-6)  # Else the noise of deep shade would be green.
        layer = cv2.blur(pixels[..., band].astype(np.float32), (3, 3))
        cv2.scaleAdd(cv2.log(layer.clip(min=0) + lift), weight, index, index)
    values = index[sampled][known]
    level, spread = _lowest_mode(values)
    least = max(SPREADS * spread, LEAST_GREENER) * (0.6 if faint else 1)
    greener = values[values > level + least] - level
    plain = max(
        least, LEAST_LEAF * (2 if "nir" in bands else 1), float(np.quantile(greener, 0.9)) / 2 if len(greener) else 0
    )
    green, leaves = (
        _without_specks((index > level + step) & (True if seen is None else seen)) for step in (least, plain)
    )
    return Vegetation(green, leaves, np.median(colours[values <= level + spread], 0))


def _without_specks(mask: np.ndarray) -> np.ndarray:
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)).view(bool)


def _weights(bands: Sequence[str]) -> dict[int, float]:
    """The index's weight for the logarithm of each band, by the band's position."""
    for bright, dark in _CONTRASTS:
        if {bright, *dark} <= set(bands):
            return {bands.index(bright): 1.0} | {bands.index(name): -1 / len(dark) for name in dark}
    return {}


def _lowest_mode(values: np.ndarray) -> tuple[float, float]:
    """The middle and the deviation of the lowest heap of values. Only its lower side is free of plants."""
    values = np.sort(values)
    count = max(len(values) // 3, 1)
    for _ in range(12):
        level = float(values[count // 2])
        spread = level - float(values[int(count * 0.16)])
        count = int(np.searchsorted(values, np.float32(level + 2 * spread), "right"))
    return level, spread


def around(mask: np.ndarray, pixels: int = 3) -> np.ndarray:
    """Widen a mask, since nobody outlines a leaf to the pixel."""
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * pixels + 1,) * 2, np.uint8)).view(bool)
