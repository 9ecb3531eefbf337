"""This module lists the folder names that say what their files are: a split, masks or images."""

from weedsight.core.bands import KNOWN, band_name

SPLITS = {"train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val"}
SPLITS |= {"test": "test", "testing": "test"}
MASK_FOLDERS = {"gt", "groundtruth", "mask", "masks", "segmentationclass"}
MASK_FOLDERS |= {"label", "labels", "annotation", "annotations"}
PLAIN_FOLDERS = {"img", "imgs", "image", "images", "jpegimages", "photos", "rgb", "vis", "visible", "json", "geotiff"}


def holds_a_band(folder: str) -> bool:
    """Tell whether a folder's name suggests that its photos have their other bands in sibling folders."""
    return band_name(folder) in (*PLAIN_FOLDERS, *KNOWN)
