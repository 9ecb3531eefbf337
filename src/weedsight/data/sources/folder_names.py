"""The names of folders that say what their files are."""

from weedsight.core.bands import KNOWN, band_name

SPLITS = {"train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val"}
SPLITS |= {"test": "test", "testing": "test"}
MASK_FOLDERS = {"gt", "groundtruth", "mask", "masks", "segmentationclass"}
MASK_FOLDERS |= {"label", "labels", "annotation", "annotations"}
PLAIN_FOLDERS = {"img", "imgs", "image", "images", "jpegimages", "photos", "rgb", "vis", "visible", "json", "geotiff"}


def holds_a_band(folder: str) -> bool:
    """Whether its photos may have their other bands in the folders beside it."""
    return band_name(folder) in (*PLAIN_FOLDERS, *KNOWN)
