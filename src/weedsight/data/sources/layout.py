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
from weedsight.core.classes import class_key
from weedsight.data.imagery import photos
from weedsight.data.labels.formats import label_formats
from weedsight.data.sources.description import Description
from weedsight.data.sources.folder_names import (
    holds_a_band,
    is_only_a_kind,
    names_a_kind,
    names_masks,
    own_words,
    split_named,
)

_MASK_ENDINGS = ("mask", "masks", "gt", "label", "labels", "annotation", "anno", "seg", "segmentation")
_IMAGE_ENDINGS = ("image", "img")
_BAND_ENDINGS = ("rgb", "d", "ms_(?:g|r|re|nir)", "nir", "red[ _-]?edge", "red", "green", "blue")
_ENDING = re.compile(rf"(.+?)[ _.-]({'|'.join((*_MASK_ENDINGS, *_IMAGE_ENDINGS, *_BAND_ENDINGS))})", re.I)
_PREFIX = re.compile(r"(?:rgb|nir|mask|gt|label)[ _-](.+)", re.I)
_DRONEWEED = re.compile(r"(?:maize|tomato)_([12])_(.+)", re.I)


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
        folders = [folder for folder in self.name.split("/")[:-1] if not split_named(folder)]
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
    """This holds what a folder's path says of its files. `kept` are the parts that name more than a band or a kind.

    Files pair where the `key` is the same: those parts, without the words for a kind.
    """

    kept: list[str]
    key: list[str]
    is_renamed: bool
    band: str | None
    has_labels: bool
    split: str | None
    stages: list[str]

    @classmethod
    def at(
        cls, root: Path, parts: tuple[str, ...], beside_nir: set[Path], drawn_on: set[Path], description: Description
    ) -> Self:
        """`drawn_on` are the folders with both pictures and label files. Whatever their name, those are no masks."""
        kept, band, has_labels = list[str](), None, False
        for depth, folder in enumerate(parts):
            word, path = band_name(folder), root.joinpath(*parts[: depth + 1])
            may_be_masks = is_only_a_kind(folder) or not any(one.is_relative_to(path) for one in drawn_on)
            holds_labels = path == description.labels or (names_masks(folder) and may_be_masks)
            # In `labelled_masks/images`, the nearer name counts.
            has_labels = holds_labels or (has_labels and not (names_a_kind(folder) and kept))
            if word in KNOWN and len(folder) <= 2 and path.parent not in beside_nir:
                word = ""  # With no `NIR` beside it, `B` is a plot and not blue.
            band = word if word in KNOWN else band
            named = path == description.labels or folder.casefold() in map(str.casefold, description.bands)
            if not (named or word in KNOWN or is_only_a_kind(folder)):
                kept.append(folder)
        key = ["_".join(own_words(folder)) if names_a_kind(folder) else folder for folder in kept]
        split = next(filter(None, map(split_named, kept)), None)
        stages = [match[1] for match in map(_DRONEWEED.fullmatch, parts) if match]
        return cls(kept, key, len(kept) < len(parts) or key != kept, band, has_labels, split, stages)


def find_captures(source: Path, description: Description) -> list[Capture]:
    if source.is_dir():
        root, listed = source, {Path(parent): names for parent, names in walk(source)}
    else:
        root, listed = _companion_files(source)
    label_suffixes = {one.suffix for one in label_formats()}
    found = ((parent, name, *_stem_and_suffix(name)) for parent in listed for name in listed[parent])
    files = [file for file in found if file[3] in label_suffixes or file[3] in photos.SUFFIXES]
    files.sort(key=lambda file: (*file[0].parts, file[1]))
    endings, kinds = defaultdict(set), defaultdict(set)
    for parent, _, stem, suffix in files:
        kinds[parent, stem].add(suffix in label_suffixes)
        if match := _ENDING.fullmatch(stem):
            endings[match[1]].add(match[2].casefold())

    parents, drawn_on = {parent for parent, _ in kinds}, {parent for (parent, _), own in kinds.items() if len(own) > 1}
    beside_nir = {parent.parent for parent in parents if band_name(parent.name) == "nir"}
    folders = {one: Folder.at(root, one.relative_to(root).parts, beside_nir, drawn_on, description) for one in parents}
    has_first_stage = any("1" in folder.stages for folder in folders.values())
    only_labels = description.labels if description.labels and description.labels.is_dir() else None
    captures: dict[str, Capture] = {}
    for parent, filename, stem, suffix in files:
        path, folder, ending = parent / filename, folders[parent], ""
        stated = description.pair and description.pair.search(stem)
        # `plot_red` is a band only beside another, such as `plot_nir`; a mask's or NIR's ending leaves no doubt.
        if (match := _ENDING.fullmatch(stem)) and _is_an_ending(match[2].casefold(), endings[match[1]]):
            stem, ending = match[1], match[2].casefold()
        if ending in ("ms_g", "ms_r") and "d" in endings[stem]:
            continue  # A Mavic 3M's colour photo has red and green already.
        if folder.is_renamed and (prefixed := _PREFIX.fullmatch(stem)):
            stem = prefixed[1]  # `NIR/nir_7` goes with `RGB/rgb_7`.
        key = "/".join([*folder.key, "_".join(stated.groups("") or [stated[0]]) if stated else stem])
        name, later = (
            unicodedata.normalize("NFC", "/".join([*folder.kept, stem])),
            "2" in folder.stages and has_first_stage,
        )
        split = "test" if later else folder.split
        capture = captures.setdefault(class_key(key), Capture(name, split, later_stage=later))
        if folder.has_labels or ending in _MASK_ENDINGS or suffix in label_suffixes:
            capture.labels += [path] * (not only_labels or path.is_relative_to(only_labels))
        else:
            band = folder.band or band_name(ending.removeprefix("ms_"))
            named = description.bands and description.bands_of(root.name / path.relative_to(root))
            capture.name = capture.name if capture.images else name
            capture.images[path] = named or ([band] if band in KNOWN else None)
    return _with_stray_labels(list(captures.values()))


def _stem_and_suffix(name: str) -> tuple[str, str]:
    """Split a file's name. Some tools name the labels of `a.jpg` as `a.jpg.png`."""
    stem, suffix = os.path.splitext(name)  # noqa: PTH122
    return stem.rpartition(".")[0] if stem.lower().endswith(photos.SUFFIXES) else stem, suffix.lower()


def _with_stray_labels(captures: list[Capture]) -> list[Capture]:
    """Give labels in a folder of their own, of any name, to the one image in their split that has their stem and none.

    Where several have it, the folders below must have the same names too.
    """
    has_images = {capture.name.rpartition("/")[0] for capture in captures if capture.images}
    for depth in (1, 2, 3):
        unpaired: dict[tuple[str | None, ...], list[Capture]] = defaultdict(list)
        for capture in captures:
            is_stray = capture.labels and capture.name.rpartition("/")[0] not in has_images
            if not capture.labels if capture.images else is_stray:
                unpaired[capture.split, *class_key(capture.name).split("/")[-depth:]].append(capture)
        for same_stem in unpaired.values():
            unlabelled, *strays = sorted(same_stem, key=lambda capture: not capture.images)
            if unlabelled.images and len(strays) == 1:
                unlabelled.labels, strays[0].labels = strays[0].labels, []
    return [capture for capture in captures if capture.images or capture.labels]


def _is_an_ending(ending: str, endings: set[str]) -> bool:
    """Tell whether the end of a stem names a kind of file, given the `endings` of all that begin alike."""
    if ending in _IMAGE_ENDINGS:
        return not endings.isdisjoint(_MASK_ENDINGS)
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
