"""The words in a folder's name say what its files are: a split, masks, or plain images."""

import re
from functools import lru_cache

from weedsight.core.bands import KNOWN, band_name

SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLITS |= dict.fromkeys(("val", "valid", "validation", "validate"), "val")
MASK_WORDS = {"gt", "groundtruth", "mask", "masks", "segmentationclass", "label", "labels", "annotation", "annotations"}
MASK_WORDS |= {"ann", "anns", "anno", "annot", "seg", "segmentation", "segmentations", "semantics", "truth"}
IMAGE_WORDS = {"img", "imgs", "image", "images", "jpegimages", "photos", "rgb", "vis", "visible", "json", "geotiff"}
FILLERS = {"obj", "data", "dataset", "set", "split", "dir", "instances", "coco", "ground"}
"""Exporters put these around the words that count."""


@lru_cache(4096)
def words_of(name: str) -> tuple[str, ...]:
    """Split a name at marks, numbers and inner capitals: `objTrain_2017` has three words."""
    return tuple(map(str.casefold, re.findall(r"\d+|[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))))


def own_words(name: str) -> list[str]:
    """Return the words of a folder's name that tell it from others of its kind: `may` for `May_masks`."""
    return [word for word in words_of(name) if word not in (*MASK_WORDS, *IMAGE_WORDS, *FILLERS)]


def split_named(name: str) -> str | None:
    """Return the split that a name such as `obj_Train_data` or `val2017` gives. `Test weeds` gives none."""
    words = [word for word in own_words(name) if not word.isdigit()]
    return SPLITS.get(words[0]) if len(words) == 1 else None


def names_masks(name: str) -> bool:
    words = {*words_of(name), band_name(name)}
    return bool(words & MASK_WORDS) and not words & (IMAGE_WORDS - {"json", "rgb"})


def names_a_kind(name: str) -> bool:
    return not {*words_of(name), band_name(name)}.isdisjoint((*MASK_WORDS, *IMAGE_WORDS))


def is_only_a_kind(name: str) -> bool:
    return band_name(name) in (*MASK_WORDS, *IMAGE_WORDS) or (names_a_kind(name) and not own_words(name))


def holds_a_band(folder: str) -> bool:
    """Tell whether a folder's name suggests that its photos have their other bands in sibling folders."""
    return band_name(folder) in (*IMAGE_WORDS, *KNOWN)
