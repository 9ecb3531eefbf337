"""This module is the single entry point for reading labelled and unlabelled images."""

import os
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from weedsight.core.card import TILE
from weedsight.core.classes import Classes, class_indices, class_key
from weedsight.data import s3
from weedsight.data.imagery import photos
from weedsight.data.imagery.light import full_scale
from weedsight.data.labels.formats import label_formats
from weedsight.data.sources.cache import SourceContents
from weedsight.data.sources.coverage import without_unlabelled_plants
from weedsight.data.sources.description import Description, describe
from weedsight.data.sources.folders import FolderReader
from weedsight.data.sources.labelling import NO_IMAGE, PAIR_THEM
from weedsight.data.sources.manifest import Manifest, SourceInfo
from weedsight.data.sources.manifest_cache import cached_manifest
from weedsight.errors import BadFilesError, DataError

MAX_BAND_FILES = 20


def is_field(source: Path) -> bool:
    """Tell whether a source is an orthomosaic: one raster, or a folder of band rasters with georeferenced polygons."""
    if source.is_file():
        try:
            return photos.is_raster(source) or photos.has_world_file(source)
        except DataError as error:
            raise DataError(f"{source}: {error}.") from error
    suffixes = {f".{name.rpartition('.')[2].lower()}" for name in os.listdir(source)}  # noqa: PTH208 - three times as fast
    labels = describe(source).labels
    has_polygons = not labels.is_dir() if labels else suffixes & {".geojson", ".gpkg", ".shp"}
    return bool(has_polygons and suffixes & set(photos.TIFF))


def is_mosaic(source: Path, side: int) -> bool:
    """Tell whether a source that needs no labels is an orthomosaic of more than one tile, and not photos."""
    if source.is_dir():  # A folder of bands has few files.
        if not 1 < len([name for name in os.listdir(source) if name.lower().endswith(photos.TIFF)]) <= MAX_BAND_FILES:  # noqa: PTH208
            return False
    elif not (source.exists() and is_field(source)):
        return False
    from weedsight.data.sources.flights import is_larger_than

    return is_larger_than(source, side)


def ingest(
    source: Path,
    cache: Path,
    labelled: bool = True,
    known: Classes = (),
    pixel_size: float | None = None,
    whole_images: bool = False,
    tile: int = TILE,
) -> Manifest:
    """Decode a source into the cache, and return its manifest. An orthomosaic is cut into tiles of `tile` pixels.

    `known` are the classes to expect where the source describes none.
    With `whole_images`, a folder per class counts as labels, and so do LabelMe's flags.
    """
    if not source.exists():
        raise DataError(f"{source} does not exist.")
    description = describe(source)
    description = description.model_copy(update={"pixel_size": pixel_size or description.pixel_size})
    if labelled and is_field(source):
        from weedsight.data.sources.field_tiles import read_field

        tiles = read_field(source, description, cache, known, tile)
        return without_unlabelled_plants(manifest_of(tiles, source, description, cache, tile))

    def read() -> Manifest:
        reader = FolderReader(source, description, cache)
        found = reader.labelled(known, whole_images) if labelled else reader.unlabelled()
        images = manifest_of(found, source, description, cache, tile, labelled)
        return without_unlabelled_plants(images) if labelled else images

    options = labelled, known, whole_images, tile
    return cached_manifest(source, description, options, cache, read) if source.is_dir() else read()


def manifest_of(
    found: SourceContents, source: Path, description: Description, cache: Path, tile: int, labelled: bool = True
) -> Manifest:
    if not found.rows:
        raise DataError(f"{source} holds no {'labelled ' * labelled}images.{_why_none(found.left_out)}")
    for row in found.rows:
        found.skipped.update(row.pop("skipped", {}))
    table = pd.DataFrame(found.rows).drop(columns=["mask_ignores", "by_model"], errors="ignore")
    table["pixel_size"] = table["pixel_size"].astype(float).fillna(description.pixel_size or np.nan)
    _check_same_bands(table)
    stems = [name.rpartition("/")[2] for name in table["name"]]
    table["group"] = [_group_of(stem, description) for stem in stems]
    if description.test:
        table.loc[[bool(description.test.search(stem)) for stem in stems], "split"] = "test"
    return Manifest(table, _source_info(source, description, table, found).model_copy(update={"tile": tile}), cache)


def _why_none(left_out: dict[str, str]) -> str:
    examples = {cause: name for name, cause in reversed(left_out.items())}
    counts = Counter(left_out.values()).items()
    causes = "".join(f"\n  {count:,} × {cause}, such as {examples[cause]}" for cause, count in counts)
    formats = ", ".join(one.name for one in label_formats())
    mend = f"Labels are masks, or files of {formats}. From another tool, export COCO"
    return f"{causes}\n{PAIR_THEM if NO_IMAGE in examples else mend}. See docs/data.md for the layouts."


def with_test_set(learned: Manifest, test: Manifest) -> Manifest:
    """Set another source aside as the test set. The source's own test part stays out of training."""
    ours, theirs = learned.about, test.about
    for what in ("bands", "depths", "stated_scale"):
        own, other = getattr(ours, what), getattr(theirs, what)
        if own != other:
            raise DataError(f"The {what} of `test` are {other}, but `source` has {own}.")
    if (learned.kind == "tag") != (test.kind == "tag"):
        remedy = "Train without `test`, and score the classifier on it with --pipeline=evaluate."
        raise DataError(f"Only one of `source` and `test` has a class for each whole image. {remedy}")
    indices = class_indices(ours.classes)
    if [indices.get(class_key(plant.name)) for plant in theirs.classes] != list(range(1, len(ours.classes) + 1)):
        raise DataError("`test` and `source` must list the same classes, in the same order, in their dataset.yml.")
    own_test = learned.table["split"] == "test"
    added = test.table.assign(split="test", separate=True, name="test: " + test.table["name"])
    table = pd.concat([learned.table[~own_test], added], ignore_index=True)
    unused = dict.fromkeys(learned.table["name"][own_test], "in the source's test part, which `test` replaces")
    synthetic = ours.synthetic or theirs.synthetic
    by_model = ours.model_labelled + theirs.model_labelled
    about = ours.model_copy(update={"synthetic": synthetic, "model_labelled": by_model, "test": theirs.source})
    return replace(learned, table=table, about=about).noting(left_out=unused | theirs.left_out)


def _check_same_bands(table: pd.DataFrame) -> None:
    formats = [
        ", ".join(map("{} ({})".format, *pair, strict=True))
        for pair in zip(table["bands"], table["depth"], strict=True)
    ]
    usual = max(Counter(formats).items(), key=lambda item: (item[1], len(item[0])))[0]
    named = zip(table["name"], formats, strict=True)
    if mismatches := [f"{name}: it has {own}, but the others {usual}" for name, own in named if own != usual]:
        raise BadFilesError(mismatches)


def _group_of(stem: str, description: Description) -> str | None:
    match = description.group and description.group.search(stem)
    return "/".join(match.groups("") or [match[0]]) if match else None


def _source_info(source: Path, description: Description, table: pd.DataFrame, found: SourceContents) -> SourceInfo:
    depths, peaks = table["depth"][0], np.max(table["peak"].tolist(), axis=0)
    peak_of = {depth: peaks[np.equal(depths, depth)].max() for depth in depths}
    notes = [f"{count} × {kind} left out of the labels: no area." for kind, count in found.skipped.items()]
    notes += found.notes
    if description.test and not (table["split"] == "test").any():
        notes.append(f"The `test` pattern {description.test.pattern} matches no image.")
    warnings, shifts = [], table["shift"][np.isfinite(table["shift"])]
    if len(shifts):
        offset = f"{shifts.median():.1f} px apart after alignment (median; at most {shifts.max():.1f} px)"
        notes.append(f"The bands lie {offset}, measured on {len(shifts)} of {len(table)} images.")
    if (unaligned := np.isinf(table["shift"]).sum()) > len(table) / 2:
        fault = f"The bands of {unaligned} of {len(table)} images could not be matched, and may show different ground."
        warnings.append(f"{fault} Lenses with different fields of view need aligning first.")
    if len(found.classes) > 1 and not any(plant.role for plant in found.classes):
        warnings.append("No class has a `role` in dataset.yml, so every plant is scored as a weed, any crop too.")
    if by_model := [row["digest"] for row in found.rows if row.get("by_model")]:
        share = f"{len(by_model)} of {len(table)}"
        warnings.append(f"{share} images are model-labelled: their files are as `predict` wrote them.")
    measured = table["pixel_size"].dropna()
    return SourceInfo(
        source=s3.display_name(source),
        classes=found.classes,
        bands=table["bands"][0],
        depths=depths,
        scales=[description.scale or full_scale(depth, peak_of[depth]) for depth in depths],
        stated_scale=description.scale,
        pixel_size=measured.median() if len(measured) else None,
        synthetic=description.synthetic,
        left_out=found.left_out,
        model_labelled=by_model,
        notes=notes,
        warnings=warnings,
    )
