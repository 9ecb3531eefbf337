"""Which files of a folder belong together. They pair by key, never by sort order."""

import os
import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from weedsight.imagery import photos
from weedsight.imagery.bands import KNOWN, band_name
from weedsight.sources.description import Description

SPLITS = {"train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val"}
SPLITS |= {"test": "test", "testing": "test"}
MASK_FOLDERS = {
    "gt",
    "groundtruth",
    "mask",
    "masks",
    "label",
    "labels",
    "annotation",
    "annotations",
    "segmentationclass",
}
PLAIN_FOLDERS = {"img", "imgs", "image", "images", "jpegimages", "photos", "rgb", "vis", "visible", "json", "geotiff"}
_ENDING = re.compile(r"(.+?)[ _.-](mask|gt|label|rgb|d|ms_(?:g|r|re|nir)|nir|red[ _-]?edge|red|green|blue)", re.I)
_OPENING = re.compile(r"(?:rgb|nir|mask|gt|label)[ _-](.+)", re.I)
_DRONEWEED = re.compile(r"(?:maize|tomato)_([12])_(.+)", re.I)
_LABEL_SUFFIXES = (".json", ".xml", ".txt")
_MASK_ENDINGS = ("mask", "gt", "label")


@dataclass
class Capture:
    """The files that show one piece of ground, and those that label it."""

    name: str
    split: str | None
    images: dict[Path, list[str] | None] = field(default_factory=dict)
    labels: list[Path] = field(default_factory=list)
    later_stage: bool = False

    @property
    def folder(self) -> str | None:
        """The nearest folder that names no split: its class, in a folder per class."""
        folders = [folder for folder in self.name.split("/")[:-1] if folder.casefold() not in SPLITS]
        return (match[2] if (match := _DRONEWEED.fullmatch(folders[-1])) else folders[-1]) if folders else None


def files_in(folder: Path) -> list[Path]:
    """Every file but the litter of operating systems."""
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".") and name != "__MACOSX"]
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(found)


def find_captures(source: Path, description: Description) -> list[Capture]:
    root, paths = (source, files_in(source)) if source.is_dir() else (source.parent, _with_its_bands(source))
    paths = [path for path in paths if path.suffix.lower() in (*photos.SUFFIXES, *_LABEL_SUFFIXES)]
    endings = defaultdict(set)
    for path in paths:
        if match := _ENDING.fullmatch(path.stem):
            endings[match[1]].add(match[2].casefold())

    beside_nir = {path.parent.parent for path in paths if band_name(path.parent.name) == "nir"}
    folders = {path.parent.relative_to(root) for path in paths}
    stages = {folder: [m[1] for m in map(_DRONEWEED.fullmatch, folder.parts) if m] for folder in folders}
    captures: dict[str, Capture] = {}
    for path in paths:
        relative = path.relative_to(root)
        stem, ending = path.stem, ""
        # `plot_red` is a band only beside another, such as `plot_nir`; a mask's or NIR's ending leaves no doubt.
        if (match := _ENDING.fullmatch(stem)) and _is_part(match[2].casefold(), endings[match[1]]):
            stem, ending = match[1], match[2].casefold()
        if ending in ("ms_g", "ms_r") and "d" in endings[stem]:
            continue  # A Mavic 3M's colour photo has red and green already.

        kept, band, is_label = [], band_name(ending.removeprefix("ms_")), ending in _MASK_ENDINGS
        above: list[str] = []
        for folder in relative.parent.parts:
            word = band_name(folder)
            is_label |= word in MASK_FOLDERS
            if word in KNOWN and len(folder) <= 2 and root.joinpath(*above) not in beside_nir:
                word = ""  # With no `NIR` beside it, `B` is a plot and not blue.
            above.append(folder)
            band = word if word in KNOWN else band
            named = folder.casefold() in map(str.casefold, description.bands)
            if not (named or word in (*MASK_FOLDERS, *PLAIN_FOLDERS, *KNOWN)):
                kept.append(folder)
        if kept != list(relative.parent.parts) and (opening := _OPENING.fullmatch(stem)):
            stem = opening[1]  # `NIR/nir_7` goes with `RGB/rgb_7`.
        name = unicodedata.normalize("NFC", "/".join([*kept, stem]))
        split = next((SPLITS[folder.casefold()] for folder in kept if folder.casefold() in SPLITS), None)
        later = "2" in stages[relative.parent] and any("1" in found for found in stages.values())
        capture = captures.setdefault(name.casefold(), Capture(name, "test" if later else split, later_stage=later))
        if is_label or path.suffix.lower() in _LABEL_SUFFIXES:
            capture.labels.append(path)
        else:
            capture.images[path] = description.bands_of(root.name / relative) or ([band] if band in KNOWN else None)
    return _with_stray_labels(list(captures.values()))


def _with_stray_labels(captures: list[Capture]) -> list[Capture]:
    """Label files in a folder of their own, of any name, go to the one unlabelled image with their stem."""
    waiting: dict[tuple[str | None, str], list[Capture]] = defaultdict(list)
    for capture in captures:
        if not (capture.images and capture.labels):
            waiting[capture.split, capture.name.rpartition("/")[2].casefold()].append(capture)
    for namesakes in waiting.values():
        bare, *strays = sorted(namesakes, key=lambda capture: not capture.images)
        if bare.images and len(strays) == 1 and {p.suffix.lower() for p in strays[0].labels} & {".xml", ".txt"}:
            bare.labels, strays[0].labels = strays[0].labels, []
    return [capture for capture in captures if capture.images or capture.labels]


def _is_part(ending: str, endings: set[str]) -> bool:
    if ending in ("d", "red", "green", "blue"):
        return any(other.endswith(("nir", "edge")) for other in endings)
    return True


def _with_its_bands(photo: Path) -> list[Path]:
    """A single photo, and the files beside it that hold its other bands or its labels."""
    stems = {path: (m[1] if (m := _ENDING.fullmatch(path.stem)) else path.stem) for path in photo.parent.iterdir()}
    return sorted(path for path, stem in stems.items() if stem == stems[photo] and path.is_file())
