"""This module finds ground where no weed could be seen (blank, deep shadow, overexposed, blurred), and corrects shade.

Each cell is compared with the flight's usual ground, so no threshold here depends on the camera or the soil.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from weedsight.core.bands import RGB, Band
from weedsight.data.imagery.photos import resized
from weedsight.data.imagery.vegetation import around

CAUSES = (BLANK, DARK, BURNT, SMEARED, COLLAR) = "blank", "dark", "burnt out", "smeared", "collar"
"""A pixel's flaw code is its position here, from 1. Only the whole field shows if blank ground is a collar (margin)."""
CELL = 32
DARKEST, BRIGHTEST, MIN_DETAIL = 0.45, 1.9, 0.24
"""Models miss weeds past these fractions of the usual brightness and detail."""
DEAD_BAND = 0.03
"""A band below this fraction of its usual brightness has a gap in its data."""
MAX_CLIPPED = 0.3
"""Ground is also burnt out where the share of pixels with a saturated visible band is this much above the usual."""
SHADE, LIGHTENED, BLUEST = 0.7, 0.9, 1.3
"""Unflawed ground darker than SHADE is brightened to LIGHTENED, and loses a blue cast of up to BLUEST."""
_JPEG_RINGING = 0.15
"""Next to imagery, JPEG ringing moves a blank colour by up to this share of its distance from the ground's colour."""


class UsualGround(NamedTuple):
    """A flight's baseline is its median unshaded brightness, upper-quartile detail and median clipped share."""

    brightness: np.ndarray
    detail: float
    clipped: float


class _CellStats(NamedTuple):
    """These statistics have a value for each cell. `seen` and `clipped` are shares of the cell's pixels."""

    brightness: np.ndarray
    detail: np.ndarray
    clipped: np.ndarray
    seen: np.ndarray
    are_flat: np.ndarray


def usual_ground(spots: Sequence[tuple[np.ndarray, np.ndarray]], bands: Sequence[Band]) -> UsualGround | None:
    """Measure a flight's baseline from sample windows, each (pixels, valid mask). Return None if they show nothing."""
    measured = [_cell_stats(pixels, seen, bands) for pixels, seen in spots]
    masked = [(cells, ~cells.are_flat & (cells.seen >= min(cells.seen.max(), 0.99))) for cells in measured]
    if not any(usable.any() for _, usable in masked):
        return None
    selected = ([statistic[usable] for statistic in cells] for cells, usable in masked)
    pooled = _CellStats(*map(np.concatenate, zip(*selected, strict=True)))
    detail, clipped = float(np.quantile(pooled.detail, 0.75)), float(np.median(pooled.clipped))
    level = pooled.brightness.mean(1)
    lit = level >= SHADE * np.quantile(level, 0.6) if np.median(level) > 0 else slice(None)
    return UsualGround(np.median(pooled.brightness[lit], 0), detail, clipped)


class Judgement(NamedTuple):
    """A judgement holds each pixel's flaw code or 0, and the gain that corrects shade. Either is None if not needed."""

    flaws: np.ndarray | None = None
    lightening: np.ndarray | None = None


def judge(pixels: np.ndarray, seen: np.ndarray, bands: Sequence[Band], usual: UsualGround) -> Judgement:
    """Find a window's flaws and shade by comparing it with its flight's usual ground."""
    cells = _cell_stats(pixels, seen, bands)
    light = np.where(usual.brightness > 0, cells.brightness / usual.brightness.clip(min=1e-6), 1).astype(np.float32)
    # Plants and soil are most alike in green. Without it, a plant is dark in some bands but never in all.
    names = [band.name for band in bands]
    lit = light[..., names.index("green")] if "green" in names else light.max(2)
    darkest, clipped = light.min(2), cells.clipped > usual.clipped + MAX_CLIPPED
    blank = cells.are_flat & ((darkest < DARKEST) | (lit > BRIGHTEST) | clipped)
    unknown = blank | (cells.seen < 0.5)
    smeared = cells.detail < MIN_DETAIL * usual.detail
    causes = {SMEARED: smeared, BURNT: (darkest > BRIGHTEST) | clipped, DARK: (lit < DARKEST) | (darkest < DEAD_BAND)}
    flaws, flawed = None, _without_isolated(np.any(list(causes.values()), 0), unknown)
    if flawed.any() or blank.any():
        by_cell = np.zeros(blank.shape, np.uint8)
        for cause, cells_with_it in causes.items():  # A flaw's border is partly affected, so it is included.
            by_cell[around(flawed & cells_with_it, 2)] = code_of(cause)
        flaws = _to_pixels(by_cell, seen.shape)
        if blank.any():
            flaws[_blank_mask(pixels, blank, usual)] = code_of(BLANK)
        flaws *= seen

    level = cv2.medianBlur(np.where(unknown, 1, lit).astype(np.float32), 3)
    if not (shaded := _without_isolated(level < SHADE, unknown) & ~flawed).any():
        return Judgement(flaws)
    gains = np.dstack([LIGHTENED / level.clip(DARKEST, LIGHTENED)] * len(names))
    if {"red", "blue"} <= set(names):  # Trading blue for red leaves the greenness unchanged.
        red, blue = names.index("red"), names.index("blue")
        blue_cast = cv2.medianBlur(np.sqrt(light[..., blue].clip(min=0) / light[..., red].clip(min=0.01)), 3)
        gains[..., red] *= blue_cast.clip(1, BLUEST)
        gains[..., blue] /= blue_cast.clip(1, BLUEST)
    to_lighten = _connected_to(shaded, level < LIGHTENED)
    return Judgement(flaws, resized(np.where(to_lighten[..., None], gains, np.float32(1)), seen.shape[::-1]))


def _connected_to(core: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Return the connected components of `cells` that overlap `core`."""
    components = cv2.connectedComponents(cells.view(np.uint8))[1]
    return cells & np.isin(components, components[core])


def _without_isolated(anomalous: np.ndarray, unknown: np.ndarray) -> np.ndarray:
    """Return the anomalous cells with no normal neighbour. An isolated one is a clod's shadow or a broad leaf."""
    return anomalous & ~unknown & cv2.erode((anomalous | unknown).view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)


def code_of(cause: str) -> int:
    return CAUSES.index(cause) + 1


def _cell_stats(pixels: np.ndarray, seen: np.ndarray, bands: Sequence[Band]) -> _CellStats:
    position = next((at for at, band in enumerate(bands) if band.name == "green"), 0)
    layer = np.ascontiguousarray(pixels[..., position])
    shape = tuple(max(round(side / CELL), 1) for side in seen.shape)

    def cell_means(image: np.ndarray) -> np.ndarray:
        return cv2.resize(image.astype(np.float32), shape[::-1], interpolation=cv2.INTER_AREA)

    subsampled = [np.ascontiguousarray(pixels[::4, ::4, band]) for band in range(len(bands))]  # Enough for a mean.
    brightness, clipped = np.dstack([cell_means(values) for values in subsampled]), np.zeros(subsampled[0].shape, bool)
    for values, band in zip(subsampled, bands, strict=True):
        if band.name in RGB:
            clipped |= values >= 0.98 * band.scale
    detail = cell_means(cv2.absdiff(layer, cv2.blur(layer, (3, 3)))[::4]) / brightness[..., position].clip(min=1e-6)
    share_seen = cell_means(seen[::4, ::4])
    flat = (detail < 1e-5) & (share_seen > 0.99)
    for values in subsampled if flat.any() else ():  # Overexposed leaves may still show in one band.
        flat &= cell_means(cv2.absdiff(values, cv2.blur(values, (2, 2)))) < 1e-5
    return _CellStats(brightness, detail, cell_means(clipped), share_seen, flat)


def _blank_mask(pixels: np.ndarray, flat: np.ndarray, usual: UsualGround) -> np.ndarray:
    """Return a mask of the pixels in and around flat cells that have those cells' colours."""
    centres = (np.argwhere(flat) + 0.5) * pixels.shape[:2] / flat.shape
    colours, counts = np.unique(pixels[*centres.astype(int).T], axis=0, return_counts=True)
    alike = np.zeros(pixels.shape[:2], bool)
    for colour in colours[np.argsort(-counts)[:3]].astype(np.float32):
        tolerance = _JPEG_RINGING * np.abs(colour - usual.brightness).max()
        bands = zip(np.moveaxis(pixels, 2, 0), colour - tolerance, colour + tolerance, strict=True)
        alike |= np.all([(band >= low) & (band <= high) for band, low, high in bands], 0)
    alike &= _to_pixels(around(flat, 2).view(np.uint8), alike.shape).view(bool)
    solid = cv2.morphologyEx(alike.view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    # The pixels at its edge are a mixture, in which a model would see plants.
    solid = cv2.erode(cv2.dilate(solid, np.ones((15, 15), np.uint8)), np.ones((9, 9), np.uint8))
    return (solid | _to_pixels(flat.view(np.uint8), solid.shape)).view(bool)


def _to_pixels(cells: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return cv2.resize(cells, shape[::-1], interpolation=cv2.INTER_NEAREST)
