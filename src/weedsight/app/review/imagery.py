"""A flight is shown at any zoom: from near by its own pixels, and from afar by a smaller copy that is made once."""

import math
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import rasterio
import rasterio.warp
from rasterio.enums import Resampling
from rasterio.windows import Window

from weedsight.core.bands import RGB
from weedsight.core.environment import __version__
from weedsight.core.files import atomic_write, fingerprint
from weedsight.core.hardware import thread_map
from weedsight.data import s3
from weedsight.data.imagery.display import as_rgb
from weedsight.data.imagery.frames import Frame
from weedsight.data.imagery.greenness import Greenness, Piece
from weedsight.data.imagery.orthomosaic import Grid, Orthomosaic
from weedsight.data.imagery.vegetation import has_vegetation_index
from weedsight.data.labels.projections import WGS84, transformer
from weedsight.data.sources.description import describe
from weedsight.data.sources.flights import open_field, pixel_size, reading_fingerprint
from weedsight.errors import DataError
from weedsight.mapping.weed_map import stamps
from weedsight.spraying.cells import Cells

SHRINK, WINDOW, GREEN_PIXEL = 4, 1024, 0.01
"""The copy's pixels span this many of the flight's. Its green is found in pixels no finer than the last, in metres."""


class Imagery:
    """This draws a flight into frames, once it is prepared. It also knows which of its ground is green."""

    def __init__(self, source: Path, cache: Path) -> None:
        self.field = open_field(source, description := describe(source))
        if not (size := pixel_size(self.field)):
            raise DataError(f"{s3.display_name(source)} has no coordinate system, so it has no place on a map.")
        key = fingerprint(__version__, stamps(self.field.files), reading_fingerprint(self.field, description))
        self.pixel_size, self._folder = size, cache / f"view-{key}"
        self._small: Orthomosaic | None = None
        self._finer = next(step for step in (1, 2, SHRINK) if step == SHRINK or 2 * step * size > 1.1 * GREEN_PIXEL)
        self._grid = self.field.grid.scaled(1 / self._finer, 1 / self._finer)

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """Return the flight's west, south, east and north, in degrees."""
        grid = self.field.grid
        corners = grid.transform * (np.array([0, 0, 1, 1]) * grid.width, np.array([0, 1, 0, 1]) * grid.height)
        x, y = transformer(str(grid.crs), WGS84).transform(*corners)
        return float(min(x)), float(min(y)), float(max(x)), float(max(y))

    def prepare(self, progress: Callable[[float], None]) -> None:
        """Make the smaller copy, unless it is there, and open it."""
        if not self._folder.exists():
            with atomic_write(self._folder) as folder:
                folder.mkdir()
                self._write(folder, progress)
        self._small = Orthomosaic({self._folder / "view.tif": [*RGB, "alpha"]})
        self._white = float((self._folder / "white.txt").read_text())

    def _piece(self, window: Window) -> Piece:
        bands, valid = self.field.read(window, self._grid)
        return np.dstack([bands[name] for name in self.field.bands]), valid

    def _write(self, folder: Path, progress: Callable[[float], None]) -> None:
        bands, grid, step = self.field.bands, self._grid, SHRINK // self._finer
        pieces = map(self._piece, self.field.shuffled(list(grid.windows(256))))
        if not (sample := list(islice((piece for piece in pieces if piece[1].any()), 48))):
            raise DataError(
                "Every pixel of the orthomosaic is marked as not seen. Check its nodata value and alpha band."
            )
        white = float(np.quantile(np.concatenate([pixels[valid][::7] for pixels, valid in sample]), 0.998))
        greenness = Greenness.of(sample, bands, self.pixel_size * self._finer) if has_vegetation_index(bands) else None

        def shrunk(window: Window) -> tuple[np.ndarray, np.ndarray]:
            pixels, valid = self._piece(window)
            green = greenness.plants(pixels, valid) > 0.3 if greenness and valid.any() else valid
            layers = [
                *cv2.split(as_rgb(pixels.astype(np.float32), bands, WINDOW, white)),
                *(one.view(np.uint8) * 255 for one in (valid, green)),
            ]
            size = math.ceil(window.width / step), math.ceil(window.height / step)
            *shown, alpha, green = (cv2.resize(layer, size, interpolation=cv2.INTER_AREA) for layer in layers)
            return np.stack([*shown, (alpha > 250).view(np.uint8) * 255]), green

        transform = grid.transform * rasterio.Affine.scale(step)
        small = Grid(grid.crs, transform, math.ceil(grid.width / step), math.ceil(grid.height / step))
        layout = {
            "dtype": "uint8",
            "tiled": True,
            "compress": "zstd",
            "zstd_level": 1,
            "bigtiff": "if_safer",
            **small.profile,
        }
        windows = list(grid.windows(WINDOW))
        with (
            rasterio.open(folder / "view.tif", "w", count=4, **layout) as view,
            rasterio.open(folder / "green.tif", "w", count=1, **layout) as greens,
        ):
            for number, (window, (shown, green)) in enumerate(zip(windows, thread_map(shrunk, windows), strict=True)):
                at = Window(window.col_off // step, window.row_off // step, *green.shape[::-1])
                view.write(shown, window=at)
                greens.write(green, 1, window=at)
                progress(number / len(windows))
            levels = range(1, max(math.ceil(math.log2(max(small.width, small.height) / 256)), 1) + 1)
            view.build_overviews([2**level for level in levels], Resampling.average)
        (folder / "white.txt").write_text(str(white))

    def picture(self, frame: Frame) -> np.ndarray:
        """Return the frame in RGBA."""
        is_near = frame.shrink_of(self.field.grid) < SHRINK
        raster = self.field if is_near else self._small
        if not (raster and (read := frame.read(raster))):
            return np.zeros((frame.side, frame.side, 4), np.uint8)
        pixels = read[0].astype(np.float32) if is_near else read[0]  # Dark 8-bit flights are brightened too.
        return np.dstack([as_rgb(pixels, raster.bands, frame.side, self._white), read[1].view(np.uint8) * 255])

    def green_cells(self, cells: Cells) -> np.ndarray:
        """Tell which cells of a prescription's grid hold anything green."""
        green = np.zeros(cells.shape, np.uint8)
        with rasterio.open(self._folder / "green.tif") as file:
            place = {"dst_crs": cells.crs, "dst_transform": cells.transform}
            rasterio.warp.reproject(rasterio.band(file, 1), green, resampling=Resampling.max, **place)
        return green > 0
