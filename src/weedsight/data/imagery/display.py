"""This module converts any bands, at any bit depth, to 8-bit RGB for display."""

from collections.abc import Sequence

import numpy as np

from weedsight.core.bands import RGB
from weedsight.data.imagery.photos import resized

SIDE = 640


def size_within(shape: tuple[int, ...], side: int) -> tuple[int, int]:
    shrink = max(max(shape[:2]) / side, 1)
    return max(round(shape[1] / shrink), 1), max(round(shape[0] / shrink), 1)


def shown_bands(bands: Sequence[str]) -> list[int]:
    """Return the band indices to show as RGB: natural colour if present, else NIR as green, to keep plants green."""
    if set(RGB) <= set(bands):
        return [bands.index(name) for name in RGB]
    return [0, bands.index("nir") if "nir" in bands else len(bands) - 1, 0]


def as_rgb(pixels: np.ndarray, bands: Sequence[str], side: int = SIDE, white: float | None = None) -> np.ndarray:
    small = resized(np.take(pixels, shown_bands(bands), axis=2), size_within(pixels.shape, side))
    if small.dtype == np.uint8:
        return small
    return (small / (white or max(np.quantile(small, 0.995), 1e-6)) * 255).clip(0, 255).astype(np.uint8)
