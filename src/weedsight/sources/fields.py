"""An orthomosaic as a source: opened for mapping, or cut into tiles with its labels."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import rasterio.features
import shapely
from rasterio.windows import Window
from shapely.affinity import affine_transform

from weedsight import MOST_PHOTO_PIXELS
from weedsight.errors import BadFilesError, DataError
from weedsight.files import file_fingerprint, fingerprint
from weedsight.imagery.bands import band_of_file
from weedsight.imagery.orthomosaic import Orthomosaic, pixel_box
from weedsight.imagery.photos import TIFF
from weedsight.labels import vectors
from weedsight.labels.classes import IGNORE, PlantClass
from weedsight.sources.cache import Decoded, cached
from weedsight.sources.description import Description
from weedsight.sources.findings import Findings
from weedsight.sources.layout import files_in
from weedsight.sources.vocabulary import Vocabulary

log = logging.getLogger(__name__)


def open_field(source: Path, description: Description) -> Orthomosaic:
    """`source` is a raster, or a folder with a raster per band."""
    if not source.exists():
        raise DataError(f"{source} does not exist.")
    if source.is_file():
        return Orthomosaic({source: description.bands_of(source)})
    rasters = [path for path in files_in(source) if path.parent == source and path.suffix.lower() in TIFF]
    bands = {path: description.bands_of(Path(path.name)) for path in rasters}
    named = {path: names for path, names in bands.items() if names or band_of_file(path)}
    if named and not any("red" in names if names else band_of_file(path) == "red" for path, names in named.items()):
        named |= {path: None for path in rasters if path not in named and _band_count(path) >= 3}
    for path in sorted(set(rasters) - set(named)):
        log.warning("%s is left out: its name gives no band.", path.name)
    if not named:
        raise DataError(
            f"{source} holds no rasters named by band, such as result_NIR.tif. Give the orthomosaic's file."
        )
    return Orthomosaic(named)


def _band_count(path: Path) -> int:
    with rasterio.open(path) as file:
        return file.count


def field_fingerprint(field: Orthomosaic) -> str:
    return fingerprint([file_fingerprint(path) for path in field.files], field.bands, field.grid)


def pixel_size(field: Orthomosaic) -> float | None:
    sides = field.grid.pixel_metres()
    return sides and float(np.sqrt(np.prod(sides)))


def read_whole(path: Path, names: list[str] | None) -> Decoded:
    """A GeoTIFF or multi-band TIFF that is one image of a folder."""
    with Orthomosaic({path: names}) as field:
        if field.grid.width * field.grid.height > MOST_PHOTO_PIXELS:
            raise DataError("it is too large for a photo; give this file itself as `source`")
        return read_tile(field, Window(0, 0, field.grid.width, field.grid.height))


def read_tile(field: Orthomosaic, window: Window) -> Decoded:
    bands, valid = field.read(window)
    return Decoded.of(bands, valid=valid, place=field.grid.part(window).place, pixel_size=pixel_size(field))


def label_file(source: Path, description: Description) -> Path:
    if description.labels:
        return description.labels
    near = files_in(source) if source.is_dir() else [source.with_suffix(suffix) for suffix in vectors.SUFFIXES]
    found = [path for path in near if path.suffix.lower() in vectors.SUFFIXES and path.exists()]
    if len(found) != 1:
        where = "dataset.yml" if source.is_dir() else source.with_suffix(".yml").name
        raise DataError(f"{len(found)} label files lie beside {source}. Name the right one as `labels` in {where}.")
    return found[0]


def read_field(source: Path, description: Description, cache: Path, known: list[PlantClass], side: int) -> Findings:
    """The labelled tiles of an orthomosaic. Ground that nobody labelled is never taught as background."""
    path = label_file(source, description)
    with open_field(source, description) as field:
        to_pixels = list((~field.grid.transform).to_shapely())
        labels = vectors.VectorLabels(path, field.grid.crs, to_pixels, description.label_column)
        vocabulary = Vocabulary(description.plant_classes or known)
        vocabulary.add(path, labels.names)
        if problems := vocabulary.problems():
            raise BadFilesError(problems)
        if description.labelled_area:
            area = affine_transform(
                shapely.union_all(vectors.read_polygons(description.labelled_area, field.grid.crs)), to_pixels
            )
        else:
            area = shapely.GeometryCollection(labels.areas).convex_hull.buffer(16)

        found = Findings(classes=vocabulary.classes(), skipped=Counter(labels.skipped))
        content = field_fingerprint(field), labels.names, shapely.to_wkb(labels.areas, hex=True).tolist(), area.wkb_hex
        key = fingerprint(content)

        def decode(window: Window) -> Decoded:
            tile, corner = read_tile(field, window), rasterio.Affine.translation(window.col_off, window.row_off)
            ignored = rasterio.features.geometry_mask([area], tile.pixels.shape[:2], corner) * np.uint8(IGNORE)
            return replace(tile, annotation=labels.annotation(window.col_off, window.row_off, ignored, tile.place))

        for window, tile in _tiles(field, area, side):
            name = f"{source.stem}_{window.col_off // side}_{window.row_off // side}"
            if not description.labelled_area and not labels.tree.query(tile, "intersects").size:
                found.left_out[name] = "no label on it; name a `labelled_area` to teach it as bare ground"
            elif any((row := cached(cache, (key, window), found.classes, partial(decode, window)))["counts"]):
                found.rows.append(row | {"name": name, "split": None, "separate": False})
    if not found.rows:
        raise DataError(f"No polygon of {path} lies on {source}. Check their coordinate systems.")
    return found


def _tiles(field: Orthomosaic, area: shapely.Geometry, side: int) -> Iterator[tuple[Window, shapely.Polygon]]:
    shapely.prepare(area)
    for window in field.grid.windows(side):
        tile = pixel_box(window)
        if min(window.width, window.height) >= 32 and area.intersects(tile):
            yield window, tile
