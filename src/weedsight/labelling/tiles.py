"""This module cuts an orthomosaic into tiles to label in LabelMe or LabelImg. Each keeps its bands and georeference."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np
import rasterio
from rasterio.windows import Window
from tqdm.auto import tqdm

from weedsight.core.hardware import thread_map
from weedsight.data.imagery.display import as_rgb
from weedsight.data.imagery.orthomosaic import Orthomosaic
from weedsight.data.sources.cache import Decoded
from weedsight.data.sources.description import describe, write_description
from weedsight.data.sources.field_tiles import read_tile, tile_name
from weedsight.data.sources.flights import open_field

LEAST_SEEN = 0.05


def cut_tiles(source: Path, size: int, folder: Path) -> list[Path]:
    """Write every tile, and a dataset.yml. Return the paths of the pictures."""
    description = describe(source)
    with open_field(source, description) as field:
        thumbnail = field.grid.scaled(*[min(512 / field.grid.width, 1)] * 2)
        overview = field.read(Window(0, 0, thumbnail.width, thumbnail.height), thumbnail)[0]
        white, windows = np.quantile(list(overview.values()), 0.999), list(field.grid.windows(size))
        tiles = seen_tiles(field, tqdm(windows, "Cutting", unit="tile", mininterval=1), size)
        named = ((tile, folder / tile_name(source, window, size)) for window, tile in tiles)
        written = list(thread_map(lambda pair: write_tile(*pair, white), named))
    write_description(folder, description, {"classes", "pixel_size", "scale", "synthetic"})
    return written


def seen_tiles(field: Orthomosaic, windows: Iterable[Window], size: int) -> Iterator[tuple[Window, Decoded]]:
    """Yield each window with its tile, skipping those of which the flight saw next to nothing."""
    for window in windows:
        seen = np.count_nonzero((tile := read_tile(field, window)).valid)  # type: ignore[arg-type]
        if seen >= LEAST_SEEN * min(size, field.grid.width) * min(size, field.grid.height):
            yield window, tile


def write_tile(tile: Decoded, name: Path, white: float | None = None) -> Path:
    """Write a picture to draw on into `images/`, and all bands to train on into `geotiff/`. Return the picture."""
    picture, raster = name.parent / "images" / f"{name.name}.png", name.parent / "geotiff" / f"{name.name}.tif"
    for path in (picture, raster):
        path.parent.mkdir(parents=True, exist_ok=True)
    height, width, count = tile.pixels.shape
    layout = {"width": width, "height": height, "count": count, "dtype": tile.pixels.dtype, "photometric": "minisblack"}
    if tile.place:
        layout |= {"crs": tile.place.crs, "transform": rasterio.Affine(*tile.place.transform)}
    with rasterio.open(raster, "w", compress="deflate", zlevel=1, **layout) as file:
        file.write(tile.pixels.transpose(2, 0, 1))
        if tile.valid is not None:
            file.write_mask(tile.valid)
        file.descriptions = tile.bands
    shown = as_rgb(tile.pixels, tile.bands, max(width, height), white)
    picture.write_bytes(cv2.imencode(".png", cv2.cvtColor(shown, cv2.COLOR_RGB2BGR))[1].tobytes())
    return picture
