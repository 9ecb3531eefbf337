"""This module makes texture collages: overlapping leaves of known classes, all from one split, with exact masks."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache, partial

import cv2
import numpy as np
import pandas as pd
import scipy

from weedsight.data.imagery.photos import resized
from weedsight.data.labels.annotation import Annotation
from weedsight.data.sampling.crops import epoch_indices
from weedsight.data.sampling.settings import CollageSettings
from weedsight.data.sources.cache import Decoded, cached
from weedsight.data.sources.manifest import Manifest
from weedsight.errors import DataError

BACKGROUND_TOLERANCE, GRABCUT_SIDE = 14, 128
Leaf = tuple[np.ndarray, np.ndarray, int]
"""A leaf is its pixels, its mask and its class index."""


def make_collages(leaves: Manifest, settings: CollageSettings, seed: int) -> Manifest:
    if leaves.kind != "tag" or leaves.about.depths != ["uint8"] * 3:
        raise DataError(f"{leaves.about.source} must hold a folder of ordinary colour photos for each class of leaf.")
    rows = []
    for part, count in (("train", settings.count), ("val", settings.count // 10), ("test", settings.count // 4)):
        subset = leaves.part(part)
        leaf = cache(partial(_load_leaf, subset, settings.side))
        tags = subset.stack("counts").argmax(1)
        content = subset.fingerprint()
        for number in range(max(count, 1)):
            chosen = epoch_indices(1 / np.bincount(tags)[tags], number, settings.leaves, seed)
            rng = np.random.default_rng([seed, number])
            make = partial(_collage, map(leaf, chosen), subset.about.bands, settings.side, rng)
            row = cached(leaves.cache, (content, settings, seed, number), leaves.about.classes, make)
            used = subset.table["name"][chosen].tolist()
            rows.append(row | {"name": f"{part}/collage_{number}", "split": part, "separate": False, "leaves": used})
    table = pd.DataFrame(rows).drop(columns=["skipped", "mask_ignores"]).astype({"pixel_size": float})
    return replace(leaves, table=table, about=leaves.about.model_copy(update={"pixel_size": None}))


def leaf_mask(pixels: np.ndarray) -> np.ndarray:
    """Return the mask of the leaf in a photo, on any background. A close-up that is all leaf gives an ellipse."""
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    differs = np.abs(pixels - np.median(border, 0)).max(2) > BACKGROUND_TOLERANCE
    if np.mean([differs[0].mean(), differs[-1].mean(), differs[:, 0].mean(), differs[:, -1].mean()]) < 0.25:
        mask = differs.view(np.uint8)
    else:
        marks, inner = np.zeros((GRABCUT_SIDE,) * 2, np.uint8), (3, 3, GRABCUT_SIDE - 6, GRABCUT_SIDE - 6)
        cv2.setRNGSeed(0)
        small, models = resized(pixels, (GRABCUT_SIDE,) * 2), np.zeros((2, 1, 65))
        cv2.grabCut(small, marks, inner, models[0], models[1], 3, cv2.GC_INIT_WITH_RECT)
        mask = (cv2.resize((marks & 1) * np.uint8(255), pixels.shape[1::-1]) > 127).view(np.uint8)
    _, components, stats, _ = cv2.connectedComponentsWithStats(cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((3, 3))))
    if stats[1:, 4].max(initial=0) < 0.03 * mask.size:
        middle = tuple(side / 2 for side in mask.shape[::-1])
        return cv2.ellipse(np.zeros_like(mask), (middle, (middle[0] * 1.8, middle[1] * 1.3), 0), (1,), -1)
    largest = components == stats[1:, 4].argmax() + 1
    return cv2.erode(scipy.ndimage.binary_fill_holes(largest).view(np.uint8), np.ones((3, 3)))


def _load_leaf(leaves: Manifest, side: int, index: int) -> Leaf:
    pixels, zoom = leaves.array(index, "pixels"), side / max(leaves.table[["width", "height"]].iloc[index])
    size = max(round(pixels.shape[1] * zoom), 1), max(round(len(pixels) * zoom), 1)
    pixels = np.array(resized(pixels, size))
    if leaves.table["has_unseen"].iat[index]:  # It has an alpha channel.
        mask = cv2.resize((~leaves.array(index, "unseen")).view(np.uint8), size, interpolation=cv2.INTER_NEAREST)
    else:
        mask = leaf_mask(pixels)
    return pixels, mask, int(np.argmax(leaves.table["counts"].iat[index]))


def _collage(leaves: Iterable[Leaf], bands: list[str], side: int, rng: np.random.Generator) -> Decoded:
    pixels, labels = _background(side, rng), np.zeros((side, side), np.uint8)
    for picture, mask, index in leaves:
        centre = np.divide(mask.shape[::-1], 2)
        affine = cv2.getRotationMatrix2D(centre.tolist(), rng.uniform(0, 360), rng.uniform(0.55, 0.9))
        affine[:, 2] = affine[:, 2] + rng.uniform(0.1, 0.9, 2) * side - centre
        covered = cv2.warpAffine(mask, affine, (side, side), flags=cv2.INTER_NEAREST) > 0
        pixels[covered], labels[covered] = cv2.warpAffine(picture, affine, (side, side))[covered], index
    return Decoded(pixels, bands, Annotation((side, side), labels))


def _background(side: int, rng: np.random.Generator) -> np.ndarray:
    """Draw a background: black as in the paper's collages, or mottled like soil."""
    noise = sum(cv2.resize(rng.normal(0, 0.12, (side // size,) * 2), (side, side)) for size in (1, 4, 16))
    soil = rng.uniform(40, 190) * np.array([1, rng.uniform(0.75, 0.95), rng.uniform(0.55, 0.8)])
    colour = soil * (rng.random() > 0.3)
    return ((1 + np.atleast_3d(noise)) * colour).clip(0, 255).astype(np.uint8)
