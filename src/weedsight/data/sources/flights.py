"""Which rasters of a source make up a field: one file, a file for each band, or a folder of several fields."""

import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rasterio.errors import RasterioIOError

from weedsight.core.bands import ALPHA, band_of_file
from weedsight.core.environment import MOST_PHOTO_PIXELS
from weedsight.core.files import file_fingerprint, fingerprint
from weedsight.data import s3
from weedsight.data.imagery.orthomosaic import Orthomosaic
from weedsight.data.imagery.photos import TIFF
from weedsight.data.sources.description import Description, describe
from weedsight.data.sources.layout import walk
from weedsight.errors import DataError

CLOSED_FORMATS = (".ecw", ".sid")
log = logging.getLogger(__name__)


class Raster(NamedTuple):
    """`bands` are those that the user or the file's name gives it."""

    path: Path
    stated: list[str] | None
    bands: list[str]
    is_colour: bool
    is_placed: bool


def open_field(source: Path, description: Description) -> Orthomosaic:
    """`source` is a raster, or a folder with a raster per band."""
    if not source.exists():
        raise DataError(f"{source} does not exist.")
    if source.is_file():
        return Orthomosaic({source: description.bands_of(source)})
    rasters = _rasters(source, description)
    if not (parts := _band_files(rasters)):
        raise DataError(
            f"{source} holds no rasters named by band, such as result_NIR.tif. Give the orthomosaic's file."
        )
    for raster in rasters:
        if raster not in parts:
            log.warning("%s is left out: its name gives no band.", raster.path.name)
    return Orthomosaic({raster.path: raster.stated for raster in parts})


def fields_in(source: Path) -> list[Path]:
    """The source itself if it is one field. Else each orthomosaic in and below it, a folder of bands being one."""
    return survey_folder(source)[0]


def survey_folder(source: Path) -> tuple[list[Path], list[str]]:
    """Find a source's fields, and say of each other raster why it is left out."""
    fields: list[Path] = []
    left_out = []
    for folder, names in ((Path(parent), names) for parent, names in walk(source)):
        if any(folder.is_relative_to(field) for field in fields):
            if below := _raster_files(folder, names):
                left_out.append(f"{s3.named(below[0])} is left out, with all its folder: it lies below band files.")
            continue
        closed = [folder / name for name in sorted(names) if name.lower().endswith(CLOSED_FORMATS)]
        left_out += [f"{s3.named(path)} is left out: its format cannot be read. Export a GeoTIFF." for path in closed]
        rasters = _rasters(folder, describe(folder))
        if _is_one_field(rasters):
            fields.append(folder)
            continue
        for raster in rasters:
            if raster.is_placed and (raster.is_colour or len(raster.bands) > 1):
                fields.append(raster.path)
            else:
                left_out.append(f"{s3.named(raster.path)} is left out: it is no orthomosaic with a place on the map.")
    return sorted({field.resolve() for field in fields}) or [source], left_out


def _raster_files(folder: Path, names: list[str]) -> list[Path]:
    """A JPEG or PNG counts where a file beside it gives it a place on the map."""
    known = set(names)
    return sorted(
        folder / name for name in names if name.lower().endswith(s3.RASTERS) or _is_placed_picture(name, known)
    )


def _is_placed_picture(name: str, others: set[str]) -> bool:
    stem, _, suffix = name.rpartition(".")
    world_files = {f"{stem}.{ending}" for ending in ("jgw", "pgw", "wld", "prj")}
    return suffix.lower() in ("jpg", "jpeg", "png") and bool(others & {f"{name}.aux.xml", *world_files})


def _is_one_field(rasters: list[Raster]) -> bool:
    """Whether they are several, with no band twice."""
    parts = _band_files(rasters)
    bands = [band for raster in parts for band in raster.bands or ["red"] if band != ALPHA]
    return len(parts) > 1 and len(bands) == len(set(bands))


def _rasters(folder: Path, description: Description) -> list[Raster]:
    rasters = []
    for path in _raster_files(folder, next(walk(folder))[1]):
        try:
            with s3.open_raster(path) as file:
                is_colour, is_placed = file.count >= 3, bool(file.crs)
        except RasterioIOError as error:
            raise DataError(f"The raster cannot be opened: {error}") from error
        stated, ending = description.bands_of(Path(path.name)), None if is_colour else band_of_file(path)
        rasters.append(Raster(path, stated, stated or [*filter(None, [ending])], is_colour, is_placed))
    tiffs = [raster for raster in rasters if raster.path.suffix.lower() in TIFF]
    return tiffs if _is_one_field(tiffs) else rasters  # Beside band files, the others are previews.


def _band_files(rasters: list[Raster]) -> list[Raster]:
    """Those with named bands, and beside them a colour mosaic if they have no red."""
    named = [raster for raster in rasters if raster.bands]
    lacks_red = named and not any("red" in raster.bands for raster in named)
    return named + [raster for raster in rasters if lacks_red and raster.is_colour and not raster.bands]


def field_fingerprint(field: Orthomosaic) -> str:
    return fingerprint([file_fingerprint(path) for path in field.files], field.bands, field.grid)


def reading_fingerprint(field: Orthomosaic, description: Description) -> str:
    """Fingerprint what side files and field.yml say of a raster: its place, bands, mask and units."""
    return fingerprint(field.reading, description.scale, description.pixel_size, description.synthetic)


def pixel_size(field: Orthomosaic) -> float | None:
    sides = field.grid.pixel_metres()
    return sides and float(np.sqrt(np.prod(sides)))


def is_larger_than(source: Path, side: int) -> bool:
    """Whether a source is one field on the map, or too large for a photo, and more than one tile of `side`."""
    if source.is_dir() and not _is_one_field(_rasters(source, describe(source))):
        return False
    with open_field(source, describe(source)) as field:
        grid = field.grid
    return max(grid.width, grid.height) > side and (bool(grid.crs) or grid.width * grid.height > MOST_PHOTO_PIXELS)
