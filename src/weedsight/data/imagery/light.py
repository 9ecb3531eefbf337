"""This module measures the range of an image's values: what counts as full scale, and how bright each band is."""

from typing import NamedTuple

import numpy as np

_SAMPLE_SIZE, _PEAK_QUANTILE = 4096, 0.999


class Light(NamedTuple):
    """These brightness statistics have a value for each band of one image, in the image's own units."""

    mean: np.ndarray
    std: np.ndarray
    median: np.ndarray
    peak: np.ndarray


def measure(pixels: np.ndarray, valid: np.ndarray | None = None) -> Light:
    step = max(int((pixels[..., 0].size / _SAMPLE_SIZE) ** 0.5), 1)
    values = pixels[::step, ::step].transpose(2, 0, 1).astype(np.float32, order="C").reshape(pixels.shape[2], -1)
    if valid is not None and (seen := valid[::step, ::step].ravel()).any():
        values = values[:, seen]
    if pixels.dtype.kind == "f":
        values[~np.isfinite(values)] = 0
    values.sort()
    last = values.shape[1] - 1
    return Light(values.mean(1), values.std(1), values[:, last // 2], values[:, round(last * _PEAK_QUANTILE)])


def full_scale(depth: str, peak: float) -> float:
    """Return a whole source's full-scale value: that of 8, 12 or 16 bits, or 1 for reflectance, which may exceed it."""
    ceilings = {"uint8": [255], "uint16": [4095, 65535]}.get(depth, [2, 255, 4095, 65535])
    ceiling = next((ceiling for ceiling in ceilings if peak <= ceiling), peak)
    return 1.0 if ceiling == 2 else float(ceiling)
