"""This module reads an orthomosaic as images: whole, or cut into tiles with their labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import rasterio.features
import shapely
from rasterio.windows import Window
from shapely.affinity import affine_transform

from weedsight.core.card import TILE
from weedsight.core.classes import IGNORE, Classes
from weedsight.core.environment import MAX_PHOTO_PIXELS
from weedsight.core.files import fingerprint
from weedsight.data.imagery.orthomosaic import Orthomosaic, pixel_box
from weedsight.data.imagery.photos import is_raster
from weedsight.data.labels import vectors
from weedsight.data.sources.cache import Decoded, SourceContents, cached
from weedsight.data.sources.description import Description, describe
from weedsight.data.sources.flights import field_fingerprint, fields_in, is_larger_than, open_field, pixel_size
from weedsight.data.sources.layout import files_in
from weedsight.data.sources.vocabulary import Vocabulary
from weedsight.errors import BadFilesError, DataError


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
        return is_raster(source) or bool(describe(source).pixel_size)
    return any(is_larger_than(field, 2 * TILE) for field in fields_in(source))


def label_file(source: Path, description: Description) -> Path:
    if len(found := _label_files(source, description)) != 1:
        where = "dataset.yml" if source.is_dir() else source.with_suffix(".yml").name
        raise DataError(f"{len(found)} label files lie beside {source}. Name the right one as `labels` in {where}.")
    return found[0]


def read_field(source: Path, description: Description, cache: Path, known: Classes, side: int) -> SourceContents:
    """Cut an orthomosaic into labelled tiles. Ground that nobody labelled is never trained on as background."""
    path = label_file(source, description)
    with open_field(source, description) as field:
        to_pixels = list((~field.grid.transform).to_shapely())
        labels = vectors.VectorLabels(path, field.grid.crs, to_pixels, description.label_column)
        vocabulary = Vocabulary(description.plant_classes or known)
        vocabulary.add(path, labels.names)
        if problems := vocabulary.problems():
            raise BadFilesError(problems)
        if description.labelled_area:
            outline = vectors.read_polygons(description.labelled_area, field.grid.crs).union_all()
            area = affine_transform(outline, to_pixels)
        else:
            area = shapely.GeometryCollection(labels.areas).convex_hull.buffer(16)

        found = SourceContents(classes=vocabulary.classes(), skipped=Counter(labels.skipped))
        polygons = shapely.to_wkb(labels.areas, hex=True).tolist()
        key = fingerprint((field_fingerprint(field), field.reading, labels.names, polygons, area.wkb_hex))

        def decode(window: Window) -> Decoded:
            tile, corner = read_tile(field, window), rasterio.Affine.translation(window.col_off, window.row_off)
            ignored = rasterio.features.geometry_mask([area], tile.pixels.shape[:2], corner) * np.uint8(IGNORE)
            return replace(tile, annotation=labels.annotation(window.col_off, window.row_off, ignored, tile.place))

        for window in _windows_on(area, field, side):
            name = tile_name(source, window, side)
            if not description.labelled_area and not labels.tree.query(pixel_box(window), "intersects").size:
                found.left_out[name] = "no label on it; name a `labelled_area` to teach it as bare ground"
            elif any((row := cached(cache, (key, window), found.classes, partial(decode, window)))["counts"]):
                found.rows.append(row | {"name": name, "split": None, "separate": False})
    if not found.rows:
        raise DataError(f"No polygon of {path} lies on {source}. Check their coordinate systems.")
    return found


def _windows_on(area: shapely.Geometry, field: Orthomosaic, side: int) -> list[Window]:
    shapely.prepare(area)
    windows = (window for window in field.grid.windows(side) if min(window.width, window.height) >= 32)
    return [window for window in windows if area.intersects(pixel_box(window))]
