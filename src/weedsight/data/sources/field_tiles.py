"""This module reads an orthomosaic as images: whole, or cut into tiles with their labels."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import rasterio.features
import shapely
from rasterio.windows import Window
from shapely.affinity import affine_transform

from weedsight.core.card import TILE
from weedsight.core.classes import IGNORE, Classes
from weedsight.core.environment import MAX_PHOTO_PIXELS
from weedsight.core.files import file_fingerprint, fingerprint
from weedsight.data.imagery.orthomosaic import Grid, Orthomosaic, pixel_box
from weedsight.data.imagery.photos import has_world_file, is_raster
from weedsight.data.labels import vectors
from weedsight.data.labels.annotation import Annotation, Place
from weedsight.data.labels.masks import UnlistedError
from weedsight.data.labels.rasters import raster_labels
from weedsight.data.s3 import RASTERS
from weedsight.data.sources.cache import Decoded, SourceContents, cached
from weedsight.data.sources.description import Description, describe
from weedsight.data.sources.flights import field_fingerprint, fields_in, is_larger_than, open_field, pixel_size
from weedsight.data.sources.layout import files_in
from weedsight.data.sources.vocabulary import Vocabulary
from weedsight.errors import BadFilesError, DataError

LEAST_BLANK = 25
"""Blank ground is at least this many pixels across. A glint or a deep shadow is smaller."""


def read_whole(path: Path, names: list[str] | None) -> Decoded:
    """Read all of a GeoTIFF or multi-band TIFF as one image of a folder."""
    with Orthomosaic({path: names}) as field:
        if field.grid.width * field.grid.height > MAX_PHOTO_PIXELS:
            raise DataError("it is too large for a photo; give this file itself as `source`")
        return read_tile(field, Window(0, 0, field.grid.width, field.grid.height))


def read_tile(field: Orthomosaic, window: Window) -> Decoded:
    bands, valid = field.read(window)
    return Decoded.of(bands, valid=valid, place=field.grid.part(window).place, pixel_size=pixel_size(field))


def tile_name(source: Path, window: Window, side: int) -> str:
    return f"{source.stem}_{window.col_off // side}_{window.row_off // side}"


def _label_files(source: Path, description: Description) -> list[Path]:
    if description.labels:
        return [description.labels]
    near = files_in(source) if source.is_dir() else [source.with_suffix(suffix) for suffix in vectors.SUFFIXES]
    return [path for path in near if path.suffix.lower() in vectors.SUFFIXES and path.exists()]


def are_unlabelled_flights(source: Path, other_files: Sequence[Path | None]) -> bool:
    """Tell whether a source is one orthomosaic or several, with no vector file beside it but these `other_files`."""
    if not source.exists() or {path.resolve() for path in _label_files(source, describe(source))} - set(other_files):
        return False
    if source.is_file():
        return is_raster(source) or has_world_file(source) or bool(describe(source).pixel_size)
    return any(is_larger_than(field, 2 * TILE) for field in fields_in(source))


def label_file(source: Path, description: Description) -> Path:
    if len(found := _label_files(source, description)) != 1:
        where = "dataset.yml" if source.is_dir() else source.with_suffix(".yml").name
        raise DataError(f"{len(found)} label files lie beside {source}. Name the right one as `labels` in {where}.")
    return found[0]


def read_field(source: Path, description: Description, cache: Path, known: Classes, side: int) -> SourceContents:
    """Cut an orthomosaic into labelled tiles. Ground that nobody labelled is never trained on as background."""
    path, vocabulary = label_file(source, description), Vocabulary(description.plant_classes or known)
    with open_field(source, description) as field, ExitStack() as opened:
        area = None
        if description.labelled_area:
            outline = vectors.read_polygons(description.labelled_area, field.grid.crs).union_all()
            area = affine_transform(outline, (~field.grid.transform).to_shapely())
        if path.suffix.lower() in (*RASTERS, ".png"):
            labels = opened.enter_context(_from_raster(path, field.grid, description, vocabulary, area, side))
        else:
            labels = _from_polygons(path, field.grid, description, vocabulary, area)
        if problems := vocabulary.problems():
            raise BadFilesError(problems, vocabulary.starter(description))
        found = SourceContents(classes=vocabulary.classes(), skipped=Counter(labels.skipped))
        key = fingerprint(field_fingerprint(field), field.reading, labels.content, labels.area.wkb_hex)

        def decode(window: Window) -> Decoded:
            tile, corner = read_tile(field, window), rasterio.Affine.translation(window.col_off, window.row_off)
            ignored = rasterio.features.geometry_mask([labels.area], tile.pixels.shape[:2], corner) * np.uint8(IGNORE)
            valid = ~_blank(tile.pixels) & (True if tile.valid is None else tile.valid)
            return replace(tile, valid=valid, annotation=labels.annotation(window, ignored, tile.place))

        for window in _windows_on(labels.area, field.grid, side):
            name = tile_name(source, window, side)
            if not (area or labels.reaches(window)):
                found.left_out[name] = "no label on it; name a `labelled_area` to teach it as bare ground"
            elif any((row := cached(cache, (key, window), found.classes, partial(decode, window)))["counts"]):
                found.rows.append(row | {"name": name, "split": None, "separate": False})
    if not found.rows:
        raise DataError(f"No label of {path} lies on {source}. Check their coordinate systems.")
    return found


class _FieldLabels(NamedTuple):
    """They cover an `area` of the flight's pixels. `annotation` gets a tile's window, ignored pixels and place."""

    area: shapely.Geometry
    content: object
    annotation: Callable[[Window, np.ndarray, Place | None], Annotation]
    reaches: Callable[[Window], bool] = lambda _: True
    skipped: dict[str, int] = {}


def _from_polygons(
    path: Path, grid: Grid, description: Description, vocabulary: Vocabulary, area: shapely.Geometry | None
) -> _FieldLabels:
    only_class = next(iter(description.classes)) if len(description.classes) == 1 else None
    labels = vectors.VectorLabels(
        path, grid.crs, list((~grid.transform).to_shapely()), description.label_column, only_class
    )
    vocabulary.add(path, labels.names)
    return _FieldLabels(
        area or shapely.GeometryCollection(labels.areas).convex_hull.buffer(16),
        (labels.names, shapely.to_wkb(labels.areas, hex=True).tolist()),
        lambda window, ignored, place: labels.annotation(window.col_off, window.row_off, ignored, place),
        lambda window: bool(labels.tree.query(pixel_box(window), "intersects").size),
        labels.skipped,
    )


@contextmanager
def _from_raster(
    path: Path, grid: Grid, description: Description, vocabulary: Vocabulary, area: shapely.Geometry | None, side: int
) -> Iterator[_FieldLabels]:
    vocabulary.add(path, None)
    values = description.mask_values or vocabulary.undescribed_mask_values()
    with raster_labels(path, grid, description.mask_colours, values) as labels:
        is_binary = len(values) == 1 and labels.is_binary(list(grid.windows(side)))

        def annotation(window: Window, ignored: np.ndarray, place: Place | None) -> Annotation:
            return Annotation(ignored.shape[::-1], labels.mask(window, is_binary) | ignored, place=place, is_tile=True)

        content = file_fingerprint(path), description.classes
        try:
            yield _FieldLabels(area or shapely.box(0, 0, grid.width, grid.height), content, annotation)
        except UnlistedError as error:
            entries = sorted([*error.entries, *error.beside * (not description.classes)])
            raise BadFilesError([f"{path}: {error}"], vocabulary.starter(description, entries)) from error


def _blank(pixels: np.ndarray) -> np.ndarray:
    """Return a mask of the wholly white or black ground that no tag marks as outside the flight."""
    white = np.iinfo(pixels.dtype).max * 0.98 if pixels.dtype.kind == "u" else np.inf
    flat = (reduce(np.minimum, cv2.split(pixels)) >= white) | (reduce(np.maximum, cv2.split(pixels)) == 0)
    return cv2.morphologyEx(flat.view(np.uint8), cv2.MORPH_OPEN, np.ones((LEAST_BLANK,) * 2, np.uint8)).view(bool)


def _windows_on(area: shapely.Geometry, grid: Grid, side: int) -> list[Window]:
    shapely.prepare(area)
    windows = (window for window in grid.windows(side) if min(window.width, window.height) >= 32)
    return [window for window in windows if area.intersects(pixel_box(window))]
