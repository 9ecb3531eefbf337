"""This module groups a folder's files into captures. Files pair by name, never by sort order."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from weedsight.core.bands import KNOWN, band_name, visible_first
from weedsight.data.imagery import photos
from weedsight.data.sources.description import Description
from weedsight.data.sources.folder_names import MASK_FOLDERS, PLAIN_FOLDERS, SPLITS, holds_a_band

_ENDING = re.compile(r"(.+?)[ _.-](mask|gt|label|rgb|d|ms_(?:g|r|re|nir)|nir|red[ _-]?edge|red|green|blue)", re.I)
_PREFIX = re.compile(r"(?:rgb|nir|mask|gt|label)[ _-](.+)", re.I)
_DRONEWEED = re.compile(r"(?:maize|tomato)_([12])_(.+)", re.I)
_LABEL_SUFFIXES = (".json", ".xml", ".txt")
_MASK_ENDINGS = ("mask", "gt", "label")


@dataclass
class Capture:
    """A capture is the image files that show one piece of ground, and the files that label it."""

    name: str
    split: str | None
    images: dict[Path, list[str] | None] = field(default_factory=dict)
    labels: list[Path] = field(default_factory=list)
    later_stage: bool = False

    @property
    def files(self) -> list[str]:
        """Return the paths of its images, with the visible-light one first."""
        return [str(path) for path in sorted(self.images, key=lambda path: visible_first(self.images[path]))]

    @property
    def folder(self) -> str | None:
        """Return the nearest folder that names no split. In a folder-per-class layout, that is its class."""
        folders = [folder for folder in self.name.split("/")[:-1] if folder.casefold() not in SPLITS]
        return (match[2] if (match := _DRONEWEED.fullmatch(folders[-1])) else folders[-1]) if folders else None


def walk(folder: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield each folder and the names of its files, skipping hidden entries and `__MACOSX`."""
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".") and name != "__MACOSX"]
        yield parent, [name for name in names if not name.startswith(".")]


def files_in(folder: Path) -> list[Path]:
    return sorted(Path(parent, name) for parent, names in walk(folder) for name in names)


@dataclass(frozen=True)
class Folder:
    """This holds what a folder's path says of its files. `kept` are the parts that name no band or kind of file."""

    kept: list[str]
    is_renamed: bool
    band: str | None
    has_labels: bool
    split: str | None
    stages: list[str]

    @classmethod
    def at(cls, root: Path, parts: tuple[str, ...], beside_nir: set[Path], description: Description) -> Self:
        kept, band, has_labels = [], None, False
        for depth, folder in enumerate(parts):
            word = band_name(folder)
            has_labels |= word in MASK_FOLDERS
            if word in KNOWN and len(folder) <= 2 and root.joinpath(*parts[:depth]) not in beside_nir:
                word = ""  # With no `NIR` beside it, `B` is a plot and not blue.
            band = word if word in KNOWN else band
            named = folder.casefold() in map(str.casefold, description.bands)
            if not (named or word in (*MASK_FOLDERS, *PLAIN_FOLDERS, *KNOWN)):
                kept.append(folder)
        split = next((SPLITS[folder.casefold()] for folder in kept if folder.casefold() in SPLITS), None)
        stages = [match[1] for match in map(_DRONEWEED.fullmatch, parts) if match]
        return cls(kept, len(kept) < len(parts), band, has_labels, split, stages)


def find_captures(source: Path, description: Description) -> list[Capture]:
    if source.is_dir():
        root, listed = source, {Path(parent): names for parent, names in walk(source)}
    else:
        root, listed = _companion_files(source)
    found = ((parent, name, *os.path.splitext(name)) for parent in listed for name in listed[parent])  # noqa: PTH122
    readable = (*photos.SUFFIXES, *_LABEL_SUFFIXES)
    files = [(parent, name, stem, suffix.lower()) for parent, name, stem, suffix in found if suffix.lower() in readable]
    files.sort(key=lambda file: (*file[0].parts, file[1]))
    endings = defaultdict(set)
    for _, _, stem, _ in files:
        if match := _ENDING.fullmatch(stem):
            endings[match[1]].add(match[2].casefold())

    parents = {parent for parent, *_ in files}
    beside_nir = {parent.parent for parent in parents if band_name(parent.name) == "nir"}
    folders = {parent: Folder.at(root, parent.relative_to(root).parts, beside_nir, description) for parent in parents}
    has_first_stage = any("1" in folder.stages for folder in folders.values())
    captures: dict[str, Capture] = {}
    for parent, filename, stem, suffix in files:
        path, folder, ending = parent / filename, folders[parent], ""
        # `plot_red` is a band only beside another, such as `plot_nir`; a mask's or NIR's ending leaves no doubt.
        if (match := _ENDING.fullmatch(stem)) and _is_band_or_label_ending(match[2].casefold(), endings[match[1]]):
            stem, ending = match[1], match[2].casefold()
        if ending in ("ms_g", "ms_r") and "d" in endings[stem]:
            continue  # A Mavic 3M's colour photo has red and green already.
        if folder.is_renamed and (prefixed := _PREFIX.fullmatch(stem)):
            stem = prefixed[1]  # `NIR/nir_7` goes with `RGB/rgb_7`.
        name = unicodedata.normalize("NFC", "/".join([*folder.kept, stem]))
        later = "2" in folder.stages and has_first_stage
        split = "test" if later else folder.split
        capture = captures.setdefault(name.casefold(), Capture(name, split, later_stage=later))
        if folder.has_labels or ending in _MASK_ENDINGS or suffix in _LABEL_SUFFIXES:
            capture.labels.append(path)
        else:
            band = folder.band or band_name(ending.removeprefix("ms_"))
            named = description.bands and description.bands_of(root.name / path.relative_to(root))
            capture.images[path] = named or ([band] if band in KNOWN else None)
    return _with_stray_labels(list(captures.values()))


def _with_stray_labels(captures: list[Capture]) -> list[Capture]:
    """Give label files in a separate folder, of any name, to the one unlabelled image with their stem."""
    unpaired: dict[tuple[str | None, str], list[Capture]] = defaultdict(list)
    for capture in captures:
        if not (capture.images and capture.labels):
            unpaired[capture.split, capture.name.rpartition("/")[2].casefold()].append(capture)
    for same_stem in unpaired.values():
        unlabelled, *strays = sorted(same_stem, key=lambda capture: not capture.images)
        if unlabelled.images and len(strays) == 1 and {p.suffix.lower() for p in strays[0].labels} & {".xml", ".txt"}:
            unlabelled.labels, strays[0].labels = strays[0].labels, []
    return [capture for capture in captures if capture.images or capture.labels]


def _is_band_or_label_ending(ending: str, endings: set[str]) -> bool:
    is_ambiguous = ending in ("d", "red", "green", "blue")
    return not is_ambiguous or any(other.endswith(("nir", "edge")) for other in endings)


def _companion_files(photo: Path) -> tuple[Path, dict[Path, list[str]]]:
    """Return a single photo's root and, by folder, the files of its bands and labels: beside it, or as in `NIR/`."""
    root, folders = photo.parent, [photo.parent]
    if holds_a_band(root.name):
        others = [path for path in root.parent.iterdir() if path != root and band_name(path.name) in KNOWN]
        if others := [path for path in others if len(path.name) > 2 and path.is_dir()]:
            root, folders = root.parent, [root, *others]

    def key(name: str) -> str:
        stem = name.rpartition(".")[0]
        match = _ENDING.fullmatch(stem) or (root != photo.parent and _PREFIX.fullmatch(stem))
        return match[1] if match else stem

    own = key(photo.name)
    return root, {folder: [path.name for path in folder.iterdir() if key(path.name) == own] for folder in folders}
