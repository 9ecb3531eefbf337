"""Ground on which no weed could be made out: blank, in deep shadow, burnt out or smeared. And lighter shade.

Each cell is held against the flight's usual ground, so no figure here depends on the camera or the soil.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from weedsight.core.bands import RGB, Band
from weedsight.data.imagery.photos import resized

CAUSES = (BLANK, DARK, BURNT, SMEARED, COLLAR) = "blank", "dark", "burnt out", "smeared", "collar"
"""A pixel's flaw is its place here, from 1. Whether blank ground is a collar shows only in the whole field."""
CELL = 32
DARKEST, BRIGHTEST, LEAST_DETAIL = 0.45, 1.9, 0.24
"""The shares of the usual brightness and detail past which models lose weeds."""
DEAD_BAND = 0.03
"""A band with less of its usual brightness has a gap."""
MOST_CLIPPED = 0.3
"""Ground is also burnt out where this share more of its pixels than is usual has a visible band at full scale."""
SHADE, LIGHTENED, BLUEST = 0.7, 0.9, 1.3
"""Short of a flaw, ground that is darker than the first is brought up to the second, and loses its blue cast."""
_RIPPLE = 0.15
"""Beside the imagery, JPEG moves a blank colour by up to this share of its distance from the ground's."""


class UsualGround(NamedTuple):
    """A flight's median brightness out of the shade, the detail of its sharpest quarter, and its share clipped."""

    brightness: np.ndarray
    detail: float
    clipped: float


class _Cells(NamedTuple):
    """A value for each cell. `seen` and `clipped` are shares of its pixels."""

    brightness: np.ndarray
    detail: np.ndarray
    clipped: np.ndarray
    seen: np.ndarray
    are_flat: np.ndarray


def usual_ground(spots: Sequence[tuple[np.ndarray, np.ndarray]], bands: Sequence[Band]) -> UsualGround | None:
    """Measure spots of a flight, each its pixels and which of them were seen. None if they show nothing at all."""
    measured = [_cells(pixels, seen, bands) for pixels, seen in spots]
    shown = [(cells, ~cells.are_flat & (cells.seen >= min(cells.seen.max(), 0.99))) for cells in measured]
    if not any(usable.any() for _, usable in shown):
        return None
    every = _Cells(*map(np.concatenate, zip(*([own[usable] for own in cells] for cells, usable in shown), strict=True)))
    detail, clipped = float(np.quantile(every.detail, 0.75)), float(np.median(every.clipped))
    level = every.brightness.mean(1)
    lit = level >= SHADE * np.quantile(level, 0.6) if np.median(level) > 0 else slice(None)
    return UsualGround(np.median(every.brightness[lit], 0), detail, clipped)


class Judgement(NamedTuple):
    """Each pixel's flaw or 0, and the gain that lightens its shade. Either is None where all is as usual."""

    flaws: np.ndarray | None = None
    lightening: np.ndarray | None = None


def judge(pixels: np.ndarray, seen: np.ndarray, bands: Sequence[Band], usual: UsualGround) -> Judgement:
    """Hold a window against its flight's usual ground."""
    cells = _cells(pixels, seen, bands)
    light = np.where(usual.brightness > 0, cells.brightness / usual.brightness.clip(min=1e-6), 1).astype(np.float32)
    # Plants and soil are most alike in green. Without it, a plant is dark in some bands but never in all.
    names = [band.name for band in bands]
    lit = light[..., names.index("green")] if "green" in names else light.max(2)
    darkest, clipped = light.min(2), cells.clipped > usual.clipped + MOST_CLIPPED
    blank = cells.are_flat & ((darkest < DARKEST) | (lit > BRIGHTEST) | clipped)
    unknown = blank | (cells.seen < 0.5)
    causes = {
        SMEARED: cells.detail < LEAST_DETAIL * usual.detail,
        BURNT: (darkest > BRIGHTEST) | clipped,
        DARK: (lit < DARKEST) | (darkest < DEAD_BAND),
    }
    flaws, flawed = None, _wide(np.any(list(causes.values()), 0), unknown)
    if flawed.any() or blank.any():
        by_cell = np.zeros(blank.shape, np.uint8)
        for cause, cells_with_it in causes.items():  # The rim of a flaw is half spoilt, and goes with it.
            by_cell[_grown(flawed & cells_with_it)] = code_of(cause)
        flaws = _to_pixels(by_cell, seen.shape)
        if blank.any():
            flaws[_blank(pixels, blank, usual)] = code_of(BLANK)
        flaws *= seen

    level = cv2.medianBlur(np.where(unknown, 1, lit).astype(np.float32), 3)
    if not (shaded := _wide(level < SHADE, unknown) & ~flawed).any():
        return Judgement(flaws)
    gains = np.dstack([LIGHTENED / level.clip(DARKEST, LIGHTENED)] * len(names))
    if {"red", "blue"} <= set(names):  # Blue is traded for red, which makes nothing more green or less.
        red, blue = names.index("red"), names.index("blue")
        tilt = cv2.medianBlur(np.sqrt(light[..., blue].clip(min=0) / light[..., red].clip(min=0.01)), 3)
        gains[..., red] *= tilt.clip(1, BLUEST)
        gains[..., blue] /= tilt.clip(1, BLUEST)
    return Judgement(
        flaws,
        resized(np.where(_joined_to(shaded, level < LIGHTENED)[..., None], gains, np.float32(1)), seen.shape[::-1]),
    )


def _joined_to(core: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Those patches of some cells that hold a part of the core."""
    patch = cv2.connectedComponents(cells.view(np.uint8))[1]
    return cells & np.isin(patch, patch[core])


def _wide(odd: np.ndarray, unknown: np.ndarray) -> np.ndarray:
    """The odd cells with no ordinary neighbour. A single one is a clod's shadow or a broad leaf."""
    return odd & ~unknown & cv2.erode((odd | unknown).view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)


def code_of(cause: str) -> int:
    return CAUSES.index(cause) + 1


def _cells(pixels: np.ndarray, seen: np.ndarray, bands: Sequence[Band]) -> _Cells:
    position = next((at for at, band in enumerate(bands) if band.name == "green"), 0)
    layer = np.ascontiguousarray(pixels[..., position])
    shape = tuple(max(round(side / CELL), 1) for side in seen.shape)

    def means(values: np.ndarray) -> np.ndarray:
        return cv2.resize(values.astype(np.float32), shape[::-1], interpolation=cv2.INTER_AREA)

    few = [np.ascontiguousarray(pixels[::4, ::4, band]) for band in range(len(bands))]  # They are plenty for a mean.
    brightness, clipped = np.dstack([means(own) for own in few]), np.zeros(few[0].shape, bool)
    for own, band in zip(few, bands, strict=True):
        if band.name in RGB:
            clipped |= own >= 0.98 * band.scale
    detail = means(cv2.absdiff(layer, cv2.blur(layer, (3, 3)))[::4]) / brightness[..., position].clip(min=1e-6)
    share_seen = means(seen[::4, ::4])
    flat = (detail < 1e-5) & (share_seen > 0.99)
    for own in few if flat.any() else ():  # Overexposed leaves may still show in one band.
        flat &= means(cv2.absdiff(own, cv2.blur(own, (2, 2)))) < 1e-5
    return _Cells(brightness, detail, means(clipped), share_seen, flat)


def _blank(pixels: np.ndarray, flat: np.ndarray, usual: UsualGround) -> np.ndarray:
    """The pixels in and around flat cells that have those cells' colours."""
    middles = (np.argwhere(flat) + 0.5) * pixels.shape[:2] / flat.shape
    colours, counts = np.unique(pixels[*middles.astype(int).T], axis=0, return_counts=True)
    alike = np.zeros(pixels.shape[:2], bool)
    for colour in colours[np.argsort(-counts)[:3]].astype(np.float32):
        leeway = _RIPPLE * np.abs(colour - usual.brightness).max()
        bands = zip(np.moveaxis(pixels, 2, 0), colour - leeway, colour + leeway, strict=True)
        alike |= np.all([(band >= low) & (band <= high) for band, low, high in bands], 0)
    alike &= _to_pixels(_grown(flat).view(np.uint8), alike.shape).view(bool)
    solid = cv2.morphologyEx(alike.view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    # The pixels at its edge are a mixture, in which a model would see plants.
    solid = cv2.erode(cv2.dilate(solid, np.ones((15, 15), np.uint8)), np.ones((9, 9), np.uint8))
    return (solid | _to_pixels(flat.view(np.uint8), solid.shape)).view(bool)


def _grown(cells: np.ndarray) -> np.ndarray:
    return cv2.dilate(cells.view(np.uint8), np.ones((5, 5), np.uint8)).view(bool)


def _to_pixels(cells: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return cv2.resize(cells, shape[::-1], interpolation=cv2.INTER_NEAREST)
