"""What a restorer learns to undo: blur, fewer pixels, noise and JPEG."""

import cv2
import numpy as np

from weedsight.data.imagery.photos import decode, resized

MOST_BLUR, MOST_SHRINK, MOST_NOISE, WORST_JPEG = 1.5, 3, 6, 60


def degraded(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An (H, W, bands) image from 0 to 1, spoilt and then brought back to its size by bicubic interpolation."""
    height, width, bands = image.shape
    shrink = rng.uniform(1, MOST_SHRINK)
    small = np.atleast_3d(cv2.GaussianBlur(image, (0, 0), rng.uniform(0.2, MOST_BLUR)))
    small = resized(small, (max(round(width / shrink), 1), max(round(height / shrink), 1))) * 255
    small = (small + rng.normal(0, rng.uniform(0, MOST_NOISE), small.shape)).round().clip(0, 255).astype(np.uint8)
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(WORST_JPEG, 101))]
    layers = [small] if bands == 3 else np.dsplit(small, bands)
    saved = [decode(cv2.imencode(".jpg", layer[..., ::-1], quality)[1].tobytes()) for layer in layers]
    spoilt = np.dstack(saved).astype(np.float32) / 255
    return resized(spoilt, (width, height), cv2.INTER_CUBIC)
