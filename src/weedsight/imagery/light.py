"""The range of an image's values: what counts as full scale, and how bright each band is."""

import numpy as np

from weedsight.schema import Schema

_SAMPLE = 16384


class Light(Schema):
    """One band of one image, in its own units."""

    depth: str
    mean: float
    std: float
    median: float
    peak: float


def measure(band: np.ndarray, valid: np.ndarray | None = None) -> Light:
    step = max(int((band.size / _SAMPLE) ** (1 / band.ndim)), 1)
    grid = (slice(None, None, step),) * band.ndim
    values = band[grid] if valid is None or not valid[grid].any() else band[grid][valid[grid]]
    values = np.nan_to_num(values, posinf=0, neginf=0)
    median, peak = np.quantile(values, [0.5, 0.999])
    return Light(depth=band.dtype.name, mean=values.mean(), std=values.std(), median=median, peak=peak)


def full_scale(depth: str, peak: float) -> float:
    """One value for a whole source: 8 bits, 12 or 16 bits in 16, or reflectance that may pass 1."""
    ceilings = {"uint8": [255], "uint16": [4095, 65535]}.get(depth, [2, 255, 4095, 65535])
    ceiling = next((ceiling for ceiling in ceilings if peak <= ceiling), peak)
    return 1.0 if ceiling == 2 else float(ceiling)
