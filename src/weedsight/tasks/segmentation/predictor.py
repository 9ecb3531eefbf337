"""This module runs a segmenter, which gives class probabilities and classes for an image of any size."""

import math
from functools import reduce
from itertools import product

import cv2
import numpy as np
import psutil

from weedsight.checks.colour import in_known_light
from weedsight.core.card import Card, Quality
from weedsight.core.classes import weed_indices
from weedsight.data.imagery.photos import resized
from weedsight.data.model_input import Photo, at_model_pixel_size
from weedsight.engine.runtimes import Runtime
from weedsight.engine.tiling import TILE, padded, spans
from weedsight.errors import DataError


class SegmentationPredictor:
    def __init__(self, runtime: Runtime, card: Card, quality: Quality, flips: bool | None = None) -> None:
        network = card.networks[quality]
        self.runtime, self.card, self.threshold = runtime, card, network.threshold
        self.flips = network.flips if flips is None else flips
        self.weeds = weed_indices(card.classes)

    def probabilities(self, image: np.ndarray, tile: int = TILE, shift: int = 0) -> np.ndarray:
        """Return (classes + 1, H, W) probabilities in 8 bits, from tiles whose grid begins `shift` pixels early."""
        height, width = image.shape[:2]
        _require_memory(len(self.card.classes) + 1, height * width)
        if self.card.resize:
            small = self._run(resized(image, (self.card.resize,) * 2))
            return np.stack([cv2.resize(layer, (width, height)) for layer in small])
        result = np.empty((len(self.card.classes) + 1, height, width), np.uint8)
        for both in product(spans(height, tile, shift), spans(width, tile, shift)):
            seen, kept, inner = zip(*both, strict=True)
            result[:, *kept] = self._run(padded(image[seen]))[:, *inner]
        return result

    def for_photo(self, photo: Photo, relight: bool = True) -> np.ndarray:
        """Predict at the model's pixel size and in its light, and return the probabilities at the photo's size."""
        pixels, pixel_size, _ = photo
        image = pixels if self.card.resize else at_model_pixel_size(self.card, pixels, pixel_size)
        layers, size = self.probabilities(in_known_light(self.card, image) if relight else image), pixels.shape[1::-1]
        return layers if layers.shape[:0:-1] == size else np.stack([cv2.resize(layer, size) for layer in layers])

    def _run(self, image: np.ndarray) -> np.ndarray:
        if not self.flips:
            return self.runtime(image[None])[0]
        total = np.full((len(self.card.classes) + 1, *image.shape[:2]), 4, np.uint16)
        for pixels, sums in ((image, total), (image.swapaxes(0, 1), total.swapaxes(1, 2))):
            for down, across in product((1, -1), repeat=2):
                sums[:, ::down, ::across] += self.runtime(np.ascontiguousarray(pixels[None, ::down, ::across]))[0]
        return (total >> 3).astype(np.uint8)

    def weed_probability(self, probabilities: np.ndarray) -> np.ndarray:
        return reduce(cv2.add, (probabilities[index] for index in self.weeds))

    def classes(self, probabilities: np.ndarray) -> np.ndarray:
        """Give each pixel the likeliest weed if weeds together reach the threshold, else the likeliest other class."""
        others = [index for index in range(len(probabilities)) if index not in self.weeds]
        is_weed = self.weed_probability(probabilities) >= math.ceil(self.threshold * 255)
        weed, other = likeliest(probabilities, self.weeds), likeliest(probabilities, others)
        return cv2.copyTo(weed, is_weed.view(np.uint8), other)


def _require_memory(layers: int, pixels: int) -> None:
    """Refuse what the system would end the process for, without a word."""
    if layers * pixels > 1e9 and (needed := 2 * layers * pixels) > (free := psutil.virtual_memory().available):
        raise DataError(
            f"{layers - 1} classes on {pixels / 1e6:.0f} megapixels need {needed / 1e9:.0f} GB, and {free / 1e9:.0f} "
            "are free. Cut the photo into parts, or map it with --pipeline=map, which works in windows."
        )


def likeliest(probabilities: np.ndarray, indices: list[int]) -> np.ndarray:
    best, top = np.full(probabilities.shape[1:], indices[0], np.uint8), probabilities[indices[0]]
    for index in indices[1:]:
        cv2.copyTo(np.full_like(best, index), (probabilities[index] > top).view(np.uint8), best)
        top = np.maximum(top, probabilities[index])
    return best
