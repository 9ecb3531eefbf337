"""This module detects labels that cover only some plants. The others are then ignored, and never trained on as soil."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from weedsight.core.classes import BACKGROUND, IGNORE, MIN_PLANT_PIXELS, weed_indices
from weedsight.core.files import fingerprint
from weedsight.core.hardware import thread_map
from weedsight.data.imagery.vegetation import around, has_vegetation_index, vegetation
from weedsight.data.sources.cache import cache_derived
from weedsight.data.sources.manifest import Manifest

MAX_IMAGES, MAX_PIXELS = 60, 16e6
MIN_UNLABELLED_SHARE, MIN_UNLABELLED_COUNT = 0.4, 6
"""Labels are partial where at least this share, and this number, of a source's weed-sized plants are unlabelled."""
MARGIN = 6
"""This many pixels around an unlabelled plant are ignored too, since its edge is not green."""


def without_unlabelled_plants(images: Manifest) -> Manifest:
    """Where labels prove to be partial, mark each plant that has none as ignored."""
    about = images.about
    if images.kind == "tag" or not has_vegetation_index(about.bands):
        return images
    labelled, unlabelled = count_labelled_plants(images)
    if unlabelled < max(MIN_UNLABELLED_SHARE * (labelled + unlabelled), MIN_UNLABELLED_COUNT):
        return images
    share = f"{unlabelled / (labelled + unlabelled):.0%} of the plants that are as large as a weed have no label"
    others = np.delete(images.stack("counts").sum(0), [BACKGROUND, *weed_indices(about.classes)])
    if not others.any():
        remedy = "If weeds are among them, label some crop plants too: only what is labelled is then taught."
        note = f"{share}. No crop is labelled, so they count as the crop. {remedy}"
        return replace(images, about=about.model_copy(update={"notes": [*about.notes, note]}))

    table = images.table.assign(entry=[fingerprint(entry, "partly labelled") for entry in images.table["entry"]])
    result = replace(images, table=table, about=about.model_copy(update={"partly_labelled": True}))

    def counts_of(index: int) -> list[int]:
        cache_derived(images.cache / table["entry"].iat[index], partial(_ignore_unlabelled, images, index))
        return np.bincount(result.labels(index).ravel(), minlength=256)[: len(about.classes) + 1].tolist()

    table["counts"] = list(thread_map(counts_of, range(len(table))))
    return result.noting(f"{share}, so only the labelled plants are taught and scored, and the bare soil.")


def count_labelled_plants(images: Manifest) -> tuple[int, int]:
    """Count the labelled weeds and unlabelled plants in a sample of images, from the median labelled weed's size up.

    Complete labels leave out specks too, so smaller plants say nothing.
    """
    sample_size = int(np.clip(MAX_PIXELS / (images.table["width"] * images.table["height"]).mean(), 3, MAX_IMAGES))
    weeds, counts = weed_indices(images.about.classes), images.stack("counts")
    weedy = np.flatnonzero(counts[:, weeds].any(1))
    if not len(weedy):
        return 0, 0
    sampled = weedy[np.unique(np.linspace(0, len(weedy) - 1, sample_size, dtype=int))]
    sizes = list(thread_map(partial(_plant_sizes, images, weeds), sampled.tolist()))
    labelled, unlabelled = map(np.concatenate, zip(*sizes, strict=True))
    min_area = max(np.median(labelled) if len(labelled) else np.inf, MIN_PLANT_PIXELS)
    return int((labelled >= min_area).sum()), int((unlabelled >= min_area).sum())


def _plant_sizes(images: Manifest, weeds: list[int], index: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the leaf area in pixels of each labelled weed of an image, and of each plant that touches no label."""
    pixels, labels = images[index]
    leaves = vegetation(pixels, images.about.bands, labels != IGNORE).leaves
    count, plant_ids = cv2.connectedComponents(around(leaves, 1).view(np.uint8))
    touched = np.bincount(plant_ids[labels != BACKGROUND], minlength=count) > 0
    weed_ids = cv2.connectedComponents(np.isin(labels, weeds).view(np.uint8))[1]
    weed_areas = np.bincount(weed_ids[leaves])[1:]
    return weed_areas[weed_areas > 0], np.bincount(plant_ids[leaves], minlength=count)[1:][~touched[1:]]


def _ignore_unlabelled(images: Manifest, index: int) -> dict[str, np.ndarray]:
    files = images.file(index, "pixels").parent.glob("*.npy")
    arrays = {path.stem: np.array(images.array(index, path.stem)) for path in files}
    labels = arrays["labels"]
    seen = ~arrays["unseen"] if "unseen" in arrays else None
    green = vegetation(arrays["pixels"], images.about.bands, seen, faint=True).green
    # Soil stays known right up to a labelled plant, or the network would never see an outline.
    unknown = around(green & ~around((labels != BACKGROUND) & (labels != IGNORE)), MARGIN)
    labels[unknown & (labels == BACKGROUND)] = IGNORE
    return arrays
