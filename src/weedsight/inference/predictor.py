"""Running a segmenter: class probabilities and classes for an image of any size."""

import math
from collections.abc import Iterator
from itertools import product
from typing import Protocol

import cv2
import numpy as np
import xxhash

from weedsight.imagery.photos import resized
from weedsight.labels.classes import weed_indices
from weedsight.models.architectures import GRID
from weedsight.models.card import Card, Quality

TILE, MARGIN = 1408, 64
"""A network sees at most `TILE` pixels a side, of which the outer `MARGIN` serve only as context."""


class Runtime(Protocol):
    name: str

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """From (N, H, W, bands) pixels to what the network's `answer` gives."""


class Predictor:
    def __init__(self, runtime: Runtime, card: Card, quality: Quality, flips: bool | None = None) -> None:
        network = card.networks[quality]
        self.runtime, self.card, self.threshold = runtime, card, network.threshold
        self.flips = network.flips if flips is None else flips
        self.weeds = weed_indices(card.classes)

    def probabilities(self, image: np.ndarray, tile: int = TILE, shift: int = 0) -> np.ndarray:
        """(classes + 1, H, W) in 8 bits, by tiles whose grid begins `shift` pixels early."""
        height, width = image.shape[:2]
        if self.card.resize:
            small = self._run(resized(image, (self.card.resize,) * 2))
            return np.stack([cv2.resize(layer, (width, height)) for layer in small])
        result = np.empty((len(self.card.classes) + 1, height, width), np.uint8)
        for both in product(spans(height, tile, shift), spans(width, tile, shift)):
            seen, kept, inner = zip(*both, strict=True)
            result[:, *kept] = self._run(padded(image[seen]))[:, *inner]
        return result

    def _run(self, image: np.ndarray) -> np.ndarray:
        if not self.flips:
            return self.runtime(image[None])[0]
        total = np.full((len(self.card.classes) + 1, *image.shape[:2]), 4, np.uint16)
        for pixels, sums in ((image, total), (image.swapaxes(0, 1), total.swapaxes(1, 2))):
            for down, across in product((1, -1), repeat=2):
                sums[:, ::down, ::across] += self.runtime(np.ascontiguousarray(pixels[None, ::down, ::across]))[0]
        return (total >> 3).astype(np.uint8)

    def weed_probability(self, probabilities: np.ndarray) -> np.ndarray:
        total = probabilities[self.weeds[0]]
        for index in self.weeds[1:]:
            total = cv2.add(total, probabilities[index])
        return total

    def classes(self, probabilities: np.ndarray) -> np.ndarray:
        """The likeliest weed where weeds together reach the threshold, else the likeliest other class."""
        others = [index for index in range(len(probabilities)) if index not in self.weeds]
        is_weed = self.weed_probability(probabilities) >= math.ceil(self.threshold * 255)
        return cv2.copyTo(
            likeliest(probabilities, self.weeds), is_weed.view(np.uint8), likeliest(probabilities, others)
        )


class Remembering(Predictor):
    """For several passes over the same images. It keeps as many answers as fit into `room` bytes."""

    def __init__(self, runtime: Runtime, card: Card, quality: Quality, room: int = 40_000_000) -> None:
        super().__init__(runtime, card, quality)
        self._room, self._kept = room, dict[object, np.ndarray]()

    def _run(self, image: np.ndarray) -> np.ndarray:
        key = image.shape, xxhash.xxh3_128_digest(np.ascontiguousarray(image).data)
        if key in self._kept:
            return self._kept[key]
        if (answer := super()._run(image)).nbytes <= self._room:
            self._kept[key], self._room = answer, self._room - answer.nbytes
        return answer


def padded(image: np.ndarray, side: int | None = None) -> np.ndarray:
    """Mirrored at its far edges, up to `side` or else to sides that a network takes."""
    missing = [side - length if side else -length % GRID for length in image.shape[:2]]
    return np.pad(image, [(0, missing[0]), (0, missing[1]), (0, 0)], "symmetric") if any(missing) else image


def likeliest(probabilities: np.ndarray, indices: list[int]) -> np.ndarray:
    best, top = np.full(probabilities.shape[1:], indices[0], np.uint8), probabilities[indices[0]]
    for index in indices[1:]:
        np.putmask(best, probabilities[index] > top, index)
        top = np.maximum(top, probabilities[index])
    return best


def spans(length: int, tile: int, shift: int = 0) -> Iterator[tuple[slice, slice, slice]]:
    """Along one axis: what each tile sees, what is kept of it, and where that lies in the tile.

    All are of one size once padded, so that the network is compiled once.
    """
    count = 1 if length <= tile and not shift else math.ceil((length + shift) / (tile - 2 * MARGIN))
    step = math.ceil((length + shift) / count / GRID) * GRID
    size = step + 2 * MARGIN
    for start in range(-shift, length, step):
        low, high = max(start, 0), min(start + step, length)
        first = max(min(low - MARGIN, length + -length % GRID - size), 0)
        yield slice(first, min(first + size, length)), slice(low, high), slice(low - first, high - first)
