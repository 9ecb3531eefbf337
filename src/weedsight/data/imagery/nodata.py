"""The values by which a raster says that a pixel was not seen."""

from collections.abc import Mapping
from typing import NamedTuple

import cv2
import numpy as np
import rasterio

_LOSSY = ("JPEG", "WEBP", "JXL")
_FLAT_ERROR, _RIPPLE, _BLOCK = 4, 48, 16
"""In 8 bits: how far lossy compression moves a flat value, and one within a block's side of the imagery."""


class Nodata(NamedTuple):
    """`values` has one for each band, or None. In a raster that `is_lossy`, pixels only come near them."""

    values: tuple[float | None, ...]
    is_lossy: bool

    def spares(self, layers: Mapping[int, np.ndarray]) -> np.ndarray | bool:
        """Tell which pixels hold data, from some of the raster's bands by their positions."""
        valid: np.ndarray | bool = True
        if any(layer.dtype.kind == "f" for layer in layers.values()):
            valid = np.all([np.isfinite(layer) for layer in layers.values()], axis=0)
        marked = [(layer, value) for at, layer in layers.items() if (value := self.values[at]) is not None]
        if not marked:
            return valid
        # A shadow can be 0 in one band, but no band is ever negative.
        rule = np.all if any(value < 0 for _, value in marked) else np.any
        valid &= rule([layer != value for layer, value in marked], axis=0)
        if self.is_lossy and marked[0][0].dtype == np.uint8:
            off = np.max([np.abs(layer.astype(np.int16) - int(value)) for layer, value in marked], axis=0)
            flat = cv2.erode((off <= _FLAT_ERROR).view(np.uint8), np.ones((5, 5), np.uint8))
            valid &= (off > _RIPPLE) | (cv2.dilate(flat, np.ones((2 * _BLOCK + 5,) * 2, np.uint8)) == 0)
        return valid


def nodata_of(file: rasterio.DatasetReader) -> Nodata:
    """Read each band's own value, or GDAL's NODATA_VALUES, which names one colour for all bands together."""
    colour = [float(value) for value in file.tags().get("NODATA_VALUES", "").split()]
    values = tuple(colour) if len(colour) == file.count else file.nodatavals
    compression = file.tags(ns="IMAGE_STRUCTURE").get("COMPRESSION", "")
    return Nodata(values, any(name in f"{compression} {file.driver.replace('JP2', 'JPEG')}" for name in _LOSSY))
