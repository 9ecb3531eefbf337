"""An upscaler is scored on held-out plants, by MSE and SSIM against their originals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from weedsight.data.imagery.photos import resized
from weedsight.data.sampling.crops import Crops, plant_counts
from weedsight.data.sampling.degrade import degraded
from weedsight.data.sampling.settings import AugmentSettings
from weedsight.data.sources.manifest import Manifest
from weedsight.methods.gan.upscaling import Upscaler
from weedsight.metrics.similarity import structural_similarity

CROPS, SIDE = 64, 64


class Version(NamedTuple):
    """A version holds the crops after one treatment, their SSIM maps, and their `mse` and `ssim`."""

    crops: Sequence[np.ndarray]
    ssim_maps: Sequence[np.ndarray]
    scores: dict[str, float]


def plant_crops(images: Manifest, count: int = CROPS) -> np.ndarray:
    """Cut (count, side, side, bands) crops around plants, with values from 0 to 1."""
    crops = Crops(images, plant_counts(images), (SIDE, SIDE), AugmentSettings(flips="none")).batch(0, count, 0)[0]
    return crops / np.array(images.about.scales, np.float32)


def scored_versions(originals: np.ndarray, upscaler: Upscaler, scales: Sequence[int]) -> dict[str, Version]:
    """Score degraded crops as they are and restored, and each copy shrunk back as the paper does."""
    rng, size = np.random.default_rng(0), (SIDE, SIDE)
    inputs = [degraded(crop, rng) for crop in originals]
    treated = {"Degraded, bicubic": inputs, "Degraded, restored": [upscaler.restore(crop, size) for crop in inputs]}
    for scale in scales:
        treated[f"Copy ×{scale}"] = [resized(upscaler.restore(crop, (SIDE * scale,) * 2), size) for crop in originals]
    versions = {}
    for name, crops in treated.items():
        ssim, maps = zip(*map(structural_similarity, originals, crops, strict=True), strict=True)
        scores = {"mse": float(np.square((originals - crops) * 255).mean()), "ssim": float(np.mean(ssim))}
        versions[name] = Version(crops, maps, scores)
    return versions
