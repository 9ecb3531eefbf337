"""A network sees a large image in overlapping tiles."""

import math
from collections.abc import Iterator

import numpy as np

from weedsight.core.card import GRID

TILE, MARGIN = 1408, 64
"""A network sees at most `TILE` pixels a side, of which the outer `MARGIN` serve only as context."""


def padded(image: np.ndarray, side: int | None = None) -> np.ndarray:
    """Pad an image by mirroring its far edges, up to `side` or else to sides that a network takes."""
    missing = [side - length if side else -length % GRID for length in image.shape[:2]]
    return np.pad(image, [(0, missing[0]), (0, missing[1]), (0, 0)], "symmetric") if any(missing) else image


def spans(length: int, tile: int, shift: int = 0) -> Iterator[tuple[slice, slice, slice]]:
    """Yield for each tile along one axis what it sees, what is kept of it, and where that lies in the tile.

    All are of one size once padded, so that the network is compiled once.
    """
    count = 1 if length <= tile and not shift else math.ceil((length + shift) / (tile - 2 * MARGIN))
    step = math.ceil((length + shift) / count / GRID) * GRID
    size = step + 2 * MARGIN
    for start in range(-shift, length, step):
        low, high = max(start, 0), min(start + step, length)
        first = max(min(low - MARGIN, length + -length % GRID - size), 0)
        yield slice(first, min(first + size, length)), slice(low, high), slice(low - first, high - first)
