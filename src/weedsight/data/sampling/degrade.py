"""This module applies the degradations that a restorer learns to undo: blur, downsampling, noise and JPEG."""

import cv2
import numpy as np

from weedsight.data.imagery.photos import decode, resized

MAX_BLUR, MAX_SHRINK, MAX_NOISE, MIN_JPEG_QUALITY = 1.5, 3, 6, 60


def degraded(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Degrade an (H, W, bands) image with values from 0 to 1, and restore its size by bicubic interpolation."""
    height, width, bands = image.shape
    shrink = rng.uniform(1, MAX_SHRINK)
    small = np.atleast_3d(cv2.GaussianBlur(image, (0, 0), rng.uniform(0.2, MAX_BLUR)))
    small = resized(small, (max(round(width / shrink), 1), max(round(height / shrink), 1))) * 255
    small = (small + rng.normal(0, rng.uniform(0, MAX_NOISE), small.shape)).round().clip(0, 255).astype(np.uint8)
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(MIN_JPEG_QUALITY, 101))]
    layers = [small] if bands == 3 else np.dsplit(small, bands)
    decoded = [decode(cv2.imencode(".jpg", layer[..., ::-1], quality)[1].tobytes()) for layer in layers]
    compressed = np.dstack(decoded).astype(np.float32) / 255
    return resized(compressed, (width, height), cv2.INTER_CUBIC)
