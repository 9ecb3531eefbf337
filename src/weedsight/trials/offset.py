"""Two flights of a field seldom lie exactly on each other. Their offset is measured by phase correlation, on spots."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from rasterio import Affine
from scipy import fft

from weedsight.core.hardware import thread_map
from weedsight.data.imagery.frames import Frame
from weedsight.data.imagery.orthomosaic import Orthomosaic
from weedsight.data.imagery.vegetation import has_vegetation_index
from weedsight.data.labels.projections import WGS84, transformer
from weedsight.errors import DataError
from weedsight.trials.green import green_index

SIDE, METRES, SPOTS = 512, 10.24, 12
"""A spot has this many pixels across this many metres. Offsets of up to 40% of it are found."""
LEAST_PEAK, LEAST_LEAD, NEAR, AGREEING = 8, 1.25, 0.6, 0.05
"""The best match stands out by so many deviations, and so many times any other: rows also match a row further on.
A spot's own match is sought within the third, in metres, and agrees with the others within the last."""


class Offset(NamedTuple):
    """`transform` takes the earlier flight's metres to the later's. It is `off` by so much, if measured on `spots`."""

    transform: Affine
    off: float = AGREEING
    spots: int | None = None

    @property
    def at_middle(self) -> tuple[float, float]:
        return self.transform.c, self.transform.f


def measure_offset(before: Orthomosaic, after: Orthomosaic, shared: shapely.Geometry, crs: str) -> Offset:
    """Measure the offset on the ground that both flights show, given in a `crs` of metres around its middle.

    Large spots together give a shift. Small ones then add a turn and a stretch, where enough of them agree.
    """
    metres = float(np.clip(np.sqrt(shared.area), METRES / 4, METRES))

    def matches(places: np.ndarray, side: int, shift: np.ndarray) -> list[np.ndarray]:
        def frame(place: np.ndarray) -> Frame:
            longitude, latitude = transformer(crs, WGS84).transform(*place)
            return Frame.around(longitude, latitude, side * metres / SIDE, side)

        return list(
            thread_map(lambda at: _match(_spectra(frame(at), before), _spectra(frame(at + shift), after), side), places)
        )

    together = np.sum(matches(_spread_over(shared, metres, SPOTS), SIDE, np.zeros(2)), 0)
    if (shift := _clear_peak(together, 0.4 * metres, metres / SIDE)) is None:
        raise DataError(
            f"The two flights match nowhere within {0.4 * metres:.1f} m, so their offset is unknown. In QGIS, measure "
            "how far a fixed point moves east and north from the earlier to the later, and give that in metres, as "
            "in offset=0.3,-1.2. Flights with RTK positions need only offset=0,0."
        )
    places, transform = _spread_over(shared, metres / 2, 2 * SPOTS), Affine.translation(*shift)
    peaks = [_clear_peak(surface, NEAR, metres / SIDE) for surface in matches(places, SIDE // 2, shift)]
    if not (pairs := [(at, at + shift + peak) for at, peak in zip(places, peaks, strict=True) if peak is not None]):
        return Offset(transform, spots=0)
    starts, ends = np.swapaxes(pairs, 0, 1).copy()
    if len(starts) >= 6 and np.linalg.svd(starts - starts.mean(0), compute_uv=False)[1] > metres / 2:
        fitted, agree = cv2.estimateAffine2D(starts, ends, ransacReprojThreshold=AGREEING)
        transform = Affine(*fitted.ravel()) if agree.mean() > 0.6 else transform
    misses = np.hypot(*(np.array(transform * tuple(starts.T)) - ends.T))
    return Offset(transform, float(np.quantile(misses, 0.75)), len(starts))


def _spread_over(ground: shapely.Geometry, metres: float, count: int) -> np.ndarray:
    inner = ground.buffer(-metres / 3)
    inner = ground if inner.is_empty else inner
    tries = np.random.default_rng(0).uniform(inner.bounds[:2], inner.bounds[2:], (4000, 2))
    tries = np.r_[tries[shapely.contains_xy(inner, *tries.T)], inner.point_on_surface().coords]
    chosen, gaps = [], np.full(len(tries), np.inf)
    for _ in range(min(count, len(tries))):  # Each is the farthest from those before it.
        chosen.append(tries[gaps.argmax()])
        gaps = np.minimum(gaps, np.hypot(*(tries - chosen[-1]).T))
    return np.array(chosen)


def _match(before: Iterator[np.ndarray], after: Iterator[np.ndarray], side: int) -> np.ndarray:
    """Return how well two spots' spectra match at each shift. The shift of 0 is in the middle."""
    total = np.zeros((side, side), np.float32)
    for earlier, later in zip(before, after, strict=False):
        product = later * earlier.conj()
        total += fft.irfft2(product / (np.abs(product) + 1e-9))
    return cv2.GaussianBlur(fft.fftshift(total), (0, 0), 1.5)


def _spectra(frame: Frame, raster: Orthomosaic) -> Iterator[np.ndarray]:
    """Yield the spectrum of the brightness, which soil keeps for days, and of the green, which a crop keeps longer."""
    if not (read := frame.read(raster)) or not read[1].any():
        return
    pixels, seen = read
    layers = [np.log(pixels.mean(2, dtype=np.float32).clip(min=1e-4))]
    if has_vegetation_index(raster.bands):
        layers.append(green_index(dict(zip(raster.bands, np.moveaxis(pixels, 2, 0), strict=True))))
    # Edges would match each other, so the picture fades out towards its own and towards unseen ground.
    inner = cv2.erode(seen.view(np.uint8), np.ones((33, 33), np.uint8), borderValue=(0,))
    fade = cv2.blur(inner.astype(np.float32), (31, 31))
    for layer in layers:
        yield fft.rfft2((layer - layer[seen].mean()) * fade)


def _clear_peak(surface: np.ndarray, within: float, pixel: float) -> np.ndarray | None:
    """Return the best shift `within` some metres, as metres east and north, if it stands out."""
    south, east = (np.indices(surface.shape) - len(surface) // 2) * pixel
    searched = np.hypot(east, south) < within
    best = np.where(searched, surface, -np.inf).argmax()
    top, apart = surface.flat[best], np.hypot(east - east.flat[best], south - south.flat[best])
    if top <= max(LEAST_PEAK * surface.std(), LEAST_LEAD * surface[searched & (apart > 0.2)].max(initial=0)):
        return None
    weights = (surface - top / 2).clip(min=0) * (apart < 4 * pixel)
    return np.array([np.average(east, weights=weights), -np.average(south, weights=weights)])
