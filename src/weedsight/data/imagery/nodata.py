"""This module reads a raster's nodata values, which mark the pixels that hold no data."""

from collections.abc import Mapping
from typing import NamedTuple

import cv2
import numpy as np
import rasterio

_LOSSY = ("JPEG", "WEBP", "JXL")
_FLAT_ERROR, _RINGING, _BLOCK = 4, 48, 16
"""Lossy compression moves a flat 8-bit value by up to the first, or by the second within a block of the imagery."""


class Nodata(NamedTuple):
    """This holds each band's nodata value, or None. In a raster that `is_lossy`, pixels only come near those values."""

    values: tuple[float | None, ...]
    is_lossy: bool

    def valid_mask(self, layers: Mapping[int, np.ndarray]) -> np.ndarray | bool:
        """Return a mask of the pixels that hold data, given some of the raster's bands by their positions."""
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
            distance = np.max([np.abs(layer.astype(np.int16) - int(value)) for layer, value in marked], axis=0)
            flat = cv2.erode((distance <= _FLAT_ERROR).view(np.uint8), np.ones((5, 5), np.uint8))
            valid &= (distance > _RINGING) | (cv2.dilate(flat, np.ones((2 * _BLOCK + 5,) * 2, np.uint8)) == 0)
        return valid


def nodata_of(file: rasterio.DatasetReader) -> Nodata:
    """Read each band's own value, or GDAL's NODATA_VALUES, which names one colour for all bands together."""
    colour = [float(value) for value in file.tags().get("NODATA_VALUES", "").split()]
    values = tuple(colour) if len(colour) == file.count else file.nodatavals
    compression = file.tags(ns="IMAGE_STRUCTURE").get("COMPRESSION", "")
    return Nodata(values, any(name in f"{compression} {file.driver.replace('JP2', 'JPEG')}" for name in _LOSSY))
