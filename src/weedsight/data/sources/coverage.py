"""Labels that cover only some of a source's plants. The others are then unknown, and never taught as soil."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from weedsight.core.classes import BACKGROUND, IGNORE, SMALLEST_PLANT, weed_indices
from weedsight.core.files import fingerprint
from weedsight.core.hardware import thread_map
from weedsight.data.imagery.vegetation import around, has_vegetation_index, vegetation
from weedsight.data.sources.cache import cache_derived
from weedsight.data.sources.manifest import Manifest

MOST_IMAGES, MOST_PIXELS = 60, 16e6
MOST_UNLABELLED, FEWEST_UNLABELLED = 0.4, 6
"""Labels are partial where at least this share, and this number, of a source's weed-sized plants have none."""
MARGIN = 6
"""The pixels around an unlabelled plant that are unknown too, since its rim is not green."""


def without_unlabelled_plants(images: Manifest) -> Manifest:
    """Where labels prove to be partial, mark each plant that has none as ignored."""
    about = images.about
    if images.kind == "tag" or not has_vegetation_index(about.bands):
        return images
    labelled, unlabelled = plant_counts(images)
    if unlabelled < max(MOST_UNLABELLED * (labelled + unlabelled), FEWEST_UNLABELLED):
        return images
    share = f"{unlabelled / (labelled + unlabelled):.0%} of the plants that are as large as a weed have no label"
    others = np.delete(images.stack("counts").sum(0), [BACKGROUND, *weed_indices(about.classes)])
    if not others.any():
        note = (
            f"{share}. No crop is labelled, so they count as the crop. "
            "If weeds are among them, label some crop plants too: only what is labelled is then taught."
        )
        return replace(images, about=about.model_copy(update={"notes": [*about.notes, note]}))

    table = images.table.assign(entry=[fingerprint(entry, "partly labelled") for entry in images.table["entry"]])
    result = replace(images, table=table, about=about.model_copy(update={"partly_labelled": True}))

    def counts_of(index: int) -> list[int]:
        cache_derived(images.cache / table["entry"].iat[index], partial(_with_ignored, images, index))
        return np.bincount(result.labels(index).ravel(), minlength=256)[: len(about.classes) + 1].tolist()

    table["counts"] = list(thread_map(counts_of, range(len(table))))
    return result.noting(f"{share}, so only the labelled plants are taught and scored, and the bare soil.")


def plant_counts(images: Manifest) -> tuple[int, int]:
    """Count a sample's labelled weeds, and its unlabelled plants, from the size of a middling labelled weed up.

    Complete labels leave out specks too, so smaller plants say nothing.
    """
    most = int(np.clip(MOST_PIXELS / (images.table["width"] * images.table["height"]).mean(), 3, MOST_IMAGES))
    weeds, counts = weed_indices(images.about.classes), images.stack("counts")
    weedy = np.flatnonzero(counts[:, weeds].any(1))
    if not len(weedy):
        return 0, 0
    sampled = weedy[np.unique(np.linspace(0, len(weedy) - 1, most, dtype=int))]
    sizes = list(thread_map(partial(_plant_sizes, images, weeds), sampled.tolist()))
    labelled, unlabelled = map(np.concatenate, zip(*sizes, strict=True))
    least = max(np.median(labelled) if len(labelled) else np.inf, SMALLEST_PLANT)
    return int((labelled >= least).sum()), int((unlabelled >= least).sum())


def _plant_sizes(images: Manifest, weeds: list[int], index: int) -> tuple[np.ndarray, np.ndarray]:
    """The pixels of leaves in each labelled weed of an image, and in each plant that touches no label."""
    pixels, labels = images[index]
    leaves = vegetation(pixels, images.about.bands, labels != IGNORE).leaves
    count, plant = cv2.connectedComponents(around(leaves, 1).view(np.uint8))
    touched = np.bincount(plant[labels != BACKGROUND], minlength=count) > 0
    weed = cv2.connectedComponents(np.isin(labels, weeds).view(np.uint8))[1]
    in_weeds = np.bincount(weed[leaves])[1:]
    return in_weeds[in_weeds > 0], np.bincount(plant[leaves], minlength=count)[1:][~touched[1:]]


def _with_ignored(images: Manifest, index: int) -> dict[str, np.ndarray]:
    arrays = {
        path.stem: np.array(images.array(index, path.stem))
        for path in images.file(index, "pixels").parent.glob("*.npy")
    }
    labels = arrays["labels"]
    seen = ~arrays["unseen"] if "unseen" in arrays else None
    green = vegetation(arrays["pixels"], images.about.bands, seen, faint=True).green
    # Soil stays known right up to a labelled plant, or the network would never see an outline.
    unknown = around(green & ~around((labels != BACKGROUND) & (labels != IGNORE)), MARGIN)
    labels[unknown & (labels == BACKGROUND)] = IGNORE
    return arrays
