"""What an enlarger does to held-out plants: MSE, SSIM and SSIM maps."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from weedsight.data.imagery.display import as_rgb
from weedsight.data.imagery.photos import resized
from weedsight.data.sampling.crops import Crops, plant_counts
from weedsight.data.sampling.degrade import degraded
from weedsight.data.sampling.settings import AugmentSettings
from weedsight.data.sources.manifest import Manifest
from weedsight.methods.gan.upscaling import Upscaler
from weedsight.metrics.similarity import structural_similarity
from weedsight.reports import pictures

CROPS, SIDE, SHOWN = 64, 64, 4


def plant_crops(images: Manifest, count: int = CROPS) -> np.ndarray:
    """(count, side, side, bands) from 0 to 1, each around a plant."""
    crops = Crops(images, plant_counts(images), (SIDE, SIDE), AugmentSettings(flips="none")).batch(0, count, 0)[0]
    return crops / np.array(images.about.scales, np.float32)


def restoration_scores(held_out: Manifest, upscaler: Upscaler, scales: Sequence[int]) -> dict[str, Any]:
    """Against the originals: degraded crops as they are and restored, and each copy shrunk back as the paper does."""
    clean, rng = plant_crops(held_out), np.random.default_rng(0)
    spoilt = [degraded(crop, rng) for crop in clean]
    versions = {"Degraded, bicubic": spoilt, "Degraded, restored": [upscaler.restore(x, (SIDE, SIDE)) for x in spoilt]}
    for scale in scales:
        versions[f"Copy ×{scale}"] = [resized(upscaler.restore(x, (SIDE * scale,) * 2), (SIDE, SIDE)) for x in clean]
    scores, shown = {}, {}
    for name, images in versions.items():
        similar, maps = zip(*map(structural_similarity, clean, images), strict=True)
        scores[name] = {"mse": float(np.square((clean - images) * 255).mean()), "ssim": float(np.mean(similar))}
        shown[name] = _strip(clean, images, maps, held_out.about.bands)
    return {"scores": scores, "pictures": shown}


def _strip(clean: np.ndarray, images: Sequence[np.ndarray], maps: Sequence[np.ndarray], bands: Sequence[str]) -> str:
    rows = [as_rgb(np.hstack([*part[:SHOWN]]), bands, white=clean.max()) for part in (clean, images)]
    grey = (np.hstack(maps[:SHOWN]).mean(2, keepdims=True).clip(0, 1) * 255).astype(np.uint8)
    return pictures.encoded(np.vstack([*rows, grey.repeat(3, 2)]).repeat(2, 0).repeat(2, 1))
