"""This module reads an orthomosaic's labels from a raster of class values or colours."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import rasterio
from rasterio.errors import RasterioIOError
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from weedsight.core.classes import IGNORE, Colour
from weedsight.data.imagery.orthomosaic import Grid, crs_of
from weedsight.data.labels.masks import from_colours, from_values
from weedsight.errors import DataError


class RasterLabels:
    """Its pixels count as a mask's do. Nodata other than 0, and ground that it does not reach, have no label."""

    def __init__(
        self, raster: rasterio.DatasetReader, nodata: float | None, colours: dict[Colour, int], values: dict[int, int]
    ) -> None:
        self._raster, self._nodata, self._colours, self._values = raster, nodata, colours, values

    def mask(self, window: Window, is_binary: bool) -> np.ndarray:
        layers = self._raster.read(window=window)
        is_warped = isinstance(self._raster, WarpedVRT)
        known = layers[-1] > 0 if is_warped or len(layers) in (2, 4) else np.ones(layers.shape[1:], bool)
        if self._nodata:
            known &= ~np.isclose(layers[0], self._nodata, equal_nan=True)
        layers = np.where(known, layers, 0)
        if len(layers) >= 3:
            labels = from_colours(np.dstack([*layers[:3]]).astype(np.uint8), self._colours, lossy=False)
        else:
            labels = from_values(layers[0], self._values, lossy=False, indexed=not is_binary)
        return np.where(known, labels, np.uint8(IGNORE))

    def is_binary(self, windows: list[Window]) -> bool:
        """Tell whether it is black and white. Beside the value of a class, 255 means that nothing is known."""
        return not any(
            np.isin(self._raster.read(1, window=one), [*self._values.keys() - {IGNORE}]).any() for one in windows
        )


@contextmanager
def raster_labels(path: Path, grid: Grid, colours: dict[Colour, int], values: dict[int, int]) -> Iterator[RasterLabels]:
    """Open a raster of labels on a flight's grid. One with no place on the map must have the flight's size."""
    try:
        with rasterio.open(path) as file:
            if grid.crs and (crs := crs_of(file)):
                has_alpha = file.count in (2, 4)
                with WarpedVRT(
                    file, crs, src_nodata=None, nodata=None, add_alpha=not has_alpha, **grid.profile
                ) as warped:
                    yield RasterLabels(warped, file.nodata, colours, values)
            elif file.shape == (grid.height, grid.width):
                yield RasterLabels(file, file.nodata, colours, values)
            else:
                sizes = f"{file.width}×{file.height} pixels, and the flight {grid.width}×{grid.height}"
                raise DataError(f"{path} has {sizes}. Give both a coordinate system, or the same size.")
    except RasterioIOError as error:
        raise DataError(f"The labels {path} cannot be read: {error.__cause__ or error}") from error
