"""This module finds a source's fields. It may be one raster, a raster for each band, or a folder of several fields."""

import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rasterio.errors import RasterioIOError

from weedsight.core.bands import ALPHA, RGB, UNUSED, band_of_file
from weedsight.core.environment import MAX_PHOTO_PIXELS
from weedsight.core.files import file_fingerprint, fingerprint
from weedsight.data.imagery.orthomosaic import Orthomosaic, crs_of
from weedsight.data.imagery.photos import TIFF, has_world_file
from weedsight.data.s3 import RASTERS, display_name, open_raster
from weedsight.data.sources.description import Description, describe
from weedsight.data.sources.layout import walk
from weedsight.errors import DataError

PROPRIETARY_FORMATS = (".ecw", ".sid")
log = logging.getLogger(__name__)


class Raster(NamedTuple):
    """This describes one raster file. `bands` are those that the user has `stated`, or else that its name gives."""

    path: Path
    stated: list[str] | None
    bands: list[str]
    is_colour: bool
    is_placed: bool


def open_field(source: Path, description: Description) -> Orthomosaic:
    """Open a raster, or a folder with a raster per band, as one orthomosaic."""
    if not source.exists():
        raise DataError(f"{source} does not exist.")
    if source.is_file():
        return Orthomosaic({source: description.bands_of(source)})
    rasters = _rasters(source, description)
    if not (parts := _band_files(rasters)):
        cause = f"{source} holds no rasters named by band, such as result_NIR.tif."
        raise DataError(f"{cause} Give the orthomosaic's file.")
    for raster in rasters:
        if raster not in parts:
            log.warning("%s is left out: its name gives no band.", raster.path.name)
    taken = {band for raster in parts for band in raster.bands} - {ALPHA}
    return Orthomosaic({one.path: one.stated if one.bands else _lacking(one.path, taken) for one in parts})


def _lacking(colour_mosaic: Path, taken: set[str]) -> list[str]:
    """Name a colour mosaic's bands, so that it gives only those that have no file of their own."""
    with Orthomosaic({colour_mosaic: None}) as mosaic:
        return [UNUSED if name in taken else name for name in mosaic.band_names()[0]]


def fields_in(source: Path) -> list[Path]:
    """Return the source if it is one field, else each orthomosaic in and below it. A folder of bands counts as one."""
    return survey_folder(source)[0]


def survey_folder(source: Path) -> tuple[list[Path], list[str]]:
    """Find a source's fields, and say of each other raster why it is left out."""
    fields: list[Path] = []
    left_out = []
    for folder, names in ((Path(parent), names) for parent, names in walk(source)):
        if any(folder.is_relative_to(field) for field in fields):
            if below := _raster_files(folder, names):
                left_out.append(f"{display_name(below[0])} is left out, with all its folder: it lies below band files.")
            continue
        closed = [display_name(folder / name) for name in sorted(names) if name.lower().endswith(PROPRIETARY_FORMATS)]
        left_out += [f"{name} is left out: its format cannot be read. Export a GeoTIFF." for name in closed]
        rasters = _rasters(folder, describe(folder))
        if _is_one_field(rasters):
            fields.append(folder)
            continue
        for raster in rasters:
            if raster.is_placed and (raster.is_colour or len(raster.bands) > 1):
                fields.append(raster.path)
            else:
                name = display_name(raster.path)
                left_out.append(f"{name} is left out: it is no orthomosaic with a place on the map.")
    return sorted({field.resolve() for field in fields}) or [source], left_out


def _raster_files(folder: Path, names: list[str]) -> list[Path]:
    """Return a folder's raster files. A JPEG or PNG counts if a sidecar file georeferences it."""
    paths = (folder / name for name in sorted(names))
    return [path for path in paths if path.suffix.lower() in RASTERS or has_world_file(path)]


def _is_one_field(rasters: list[Raster]) -> bool:
    """Tell whether the rasters are the band files of one field: there are several, and no band occurs twice."""
    parts = _band_files(rasters)
    bands = [band for raster in parts for band in raster.bands or ["colour"] if band != ALPHA]
    return len(parts) > 1 and len(bands) == len(set(bands))


def _rasters(folder: Path, description: Description) -> list[Raster]:
    rasters = []
    for path in _raster_files(folder, next(walk(folder))[1]):
        try:
            with open_raster(path) as file:
                is_colour, is_placed = file.count >= 3, bool(crs_of(file))
        except RasterioIOError as error:
            raise DataError(f"The raster cannot be opened: {error}") from error
        stated, ending = description.bands_of(Path(path.name)), None if is_colour else band_of_file(path)
        rasters.append(Raster(path, stated, stated or [*filter(None, [ending])], is_colour, is_placed))
    tiffs = [raster for raster in rasters if raster.path.suffix.lower() in TIFF]
    return tiffs if _is_one_field(tiffs) else rasters  # Beside band files, the others are previews.


def _band_files(rasters: list[Raster]) -> list[Raster]:
    """Return the rasters with named bands and, if those lack red, green or blue, the colour mosaic beside them."""
    named = [raster for raster in rasters if raster.bands]
    lacking = set(RGB).difference(*(raster.bands for raster in named)) if named else set()
    mosaics = [raster for raster in rasters if raster.is_colour and not raster.bands]
    if "red" not in lacking:  # Only one that is named as the bands are, as DJI Terra's is, is surely of their flight.
        stems = {raster.path.stem.rpartition("_")[0] for raster in named}
        mosaics = [raster for raster in mosaics if raster.path.stem in stems]
    return named + mosaics * bool(lacking)


def field_fingerprint(field: Orthomosaic) -> str:
    return fingerprint([file_fingerprint(path) for path in field.files], field.bands, field.grid)


def reading_fingerprint(field: Orthomosaic, description: Description) -> str:
    """Fingerprint what sidecar files and field.yml say of a raster: its georeference, bands, mask and units."""
    return fingerprint(field.reading, description.scale, description.pixel_size, description.synthetic)


def pixel_size(field: Orthomosaic) -> float | None:
    sides = field.grid.pixel_metres()
    return sides and float(np.sqrt(np.prod(sides)))


def is_larger_than(source: Path, side: int) -> bool:
    """Tell whether a source is one field, georeferenced or too large for a photo, that exceeds one tile of `side`."""
    if source.is_dir() and not _is_one_field(_rasters(source, describe(source))):
        return False
    with open_field(source, describe(source)) as field:
        grid = field.grid
    return max(grid.width, grid.height) > side and (bool(grid.crs) or grid.width * grid.height > MAX_PHOTO_PIXELS)
