"""A model that learns a new weed goes over some of its old images too, lest it forget their plants."""

from dataclasses import replace

import numpy as np

from weedsight.core.card import SavedModel
from weedsight.core.classes import BACKGROUND, IGNORE
from weedsight.data.imagery.vegetation import around, has_vegetation_index, vegetation
from weedsight.data.model_images import ModelImages
from weedsight.data.sampling.fair_images import shares_ground
from weedsight.data.sources.manifest import Manifest
from weedsight.data.sources.patches import limit_patches
from weedsight.data.sources.relabelling import relabelled
from weedsight.data.sources.source import training_sources

OLD_PER_NEW, LARGEST_ZOOM = 5, 1.5


def with_old_images(images: Manifest, base: SavedModel) -> Manifest:
    """Add training images of `base`, where its source is still at hand, to `images` that have all its classes."""
    old = next(iter(training_sources(base.card, images.cache)), None)
    if old is None or old.kind != "areas" or not _are_alike(old, images):
        return images
    digests = old.table["digest"]
    old = old.where(digests.isin(base.card.learned_from) & ~digests.isin(images.table["digest"]))
    if not len(old):
        return images
    names = f"{base.name}: " + old.table["name"]
    old = replace(old, table=old.table.assign(name=names, split="train", separate=False))
    old = limit_patches(old, OLD_PER_NEW * len(images.part("train")), 0)
    old = old.where(~shares_ground(images.table[images.table["split"] != "train"], old))
    in_new_classes = ModelImages(old, base.card.model_copy(update={"classes": images.about.classes}))

    def labels_of(row: int) -> np.ndarray:
        labels = np.array(in_new_classes.labels(row))
        if has_vegetation_index(old.about.bands):  # The new weed had no label then, and must not be taught as soil.
            leaves = vegetation(old.array(row, "pixels"), old.about.bands, labels != IGNORE).leaves
            labels[leaves & ~around(labels != BACKGROUND)] = IGNORE
        return labels

    return images.joined(relabelled(old, images.about.classes, "rehearsed", labels_of))


def _are_alike(old: Manifest, new: Manifest) -> bool:
    one, other = old.about, new.about
    zoom = one.pixel_size / other.pixel_size if one.pixel_size and other.pixel_size else 1
    same_units = (one.bands, one.depths, one.stated_scale) == (other.bands, other.depths, other.stated_scale)
    return same_units and 1 / LARGEST_ZOOM <= zoom <= LARGEST_ZOOM
