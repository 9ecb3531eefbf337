"""The crests of a block's wave become lines, which are moved onto the plants and kept only where a row was sown."""

from collections.abc import Iterator

import contourpy
import cv2
import numpy as np
import shapely
from scipy import ndimage, signal

from weedsight.data.imagery.vegetation import around
from weedsight.scouting.row_waves import PERIOD, Wave, evened, strongest_wave

LEAST_CLARITY, CLEAR = 5.5, 14
"""Rows go on while their wave has the first clarity, and must reach the second somewhere. Noise has up to 9."""
LONGEST_GAP, SHORTEST = 10 * PERIOD, 3 * PERIOD
"""In cells: a row goes on through a gap of up to the first length, and is no row below the second."""
LEAST_EXCESS = 2
"""A sown row's cover exceeds that beside it by about four times the wave's amplitude, and at least by this."""
_ACROSS = np.linspace(-0.5, 0.5, 21, dtype=np.float32)


def rows_in(cover: np.ndarray, seen: np.ndarray) -> Iterator[tuple[shapely.LineString, float]]:
    """Yield each row on the `seen` cells of a block of plant cover, with its spacing. Both are in cells."""
    wave, cover = strongest_wave(cover), evened(cover, PERIOD / 2)
    amplitude, clear = np.abs(wave.phase), (wave.clarity > CLEAR) & seen
    if not clear.any():
        return
    least = np.average(amplitude[clear], weights=cover[clear] + 1e-9) / 4
    for points in _crests(wave, cover, around(seen, PERIOD // 2)):
        spacing = float(np.median(_at(wave.spacing, points)))
        expected = _at(amplitude, points).clip(min=least)
        points, profile = _centred(points, spacing, cover, expected)
        on, *sides = (profile[:, zone].mean(1) for zone in (np.abs(_ACROSS) < 0.16, _ACROSS < -0.29, _ACROSS > 0.29))
        excess = (on - np.mean(sides, 0)) / expected
        for run in _sown(excess):
            # The edge of a mat of weeds has less cover on one side only. A faint row needs a clear wave around it.
            is_ridge = on[run].mean() > 1.25 * max(side[run].mean() for side in sides)
            is_likely = _at(wave.clarity, points[run]).mean() > CLEAR or on[run].mean() > 5 * least
            if len(points[run]) >= SHORTEST and is_ridge and is_likely and excess[run].mean() >= LEAST_EXCESS:
                yield shapely.linestrings(points[run] + 0.5).simplify(0.15), spacing


def _crests(wave: Wave, cover: np.ndarray, seen: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the crests as points a cell apart. They end where the rows turn sharply, as at a headland."""
    turned = np.exp(2j * wave.direction).astype(np.complex64).view(np.float32).reshape(*wave.phase.shape, 2)
    straight = np.square(cv2.blur(turned, (5, 5))).sum(2) > 0.93
    count, region = cv2.connectedComponents(((wave.clarity > LEAST_CLARITY) & straight).astype(np.uint8))
    has_rows = np.bincount(region.ravel(), (cover * (wave.clarity > CLEAR)).ravel(), count) > PERIOD**2
    on_crest = (wave.phase.real > 0) & seen & (region > 0) & has_rows[region]
    contours = contourpy.contour_generator(z=np.ma.array(wave.phase.imag, mask=~on_crest))
    for crest in map(np.asarray, contours.lines(0)):
        along = np.r_[0, np.hypot(*np.diff(crest, axis=0).T).cumsum()]
        if along[-1] >= SHORTEST:
            yield _smoothed(np.c_[*(np.interp(np.arange(along[-1]), along, axis) for axis in crest.T)])


def _smoothed(points: np.ndarray) -> np.ndarray:
    """Smooth a line without drawing in its ends, or flattening its curves."""
    return signal.savgol_filter(points, min(6 * PERIOD, len(points) - 1) | 1, 2, axis=0)


def _centred(points: np.ndarray, spacing: float, cover: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, ...]:
    """Move a crest onto its own plants, which at a join of drill passes lie beside it. Add the cover across it."""
    along = np.gradient(points, axis=0)
    normals = along[:, ::-1] * [1, -1] / np.hypot(*along.T)[:, None] * spacing
    near = np.exp(-0.5 * (_ACROSS / 0.2) ** 2)
    for _ in range(3):
        profile = _at(cover, points[:, None] + normals[:, None] * _ACROSS[:, None])
        pull, weight = ndimage.gaussian_filter1d([profile @ (near * _ACROSS), profile @ near], 3 * PERIOD)
        points = points + normals * (pull / (weight + expected * near.sum() / 2))[:, None]
    return points, profile


def _sown(excess: np.ndarray) -> list[slice]:
    """Find the stretches that have more plants on the line than beside it, both ahead and behind."""
    keep = np.exp(-1 / (3 * PERIOD))
    ahead, behind = (signal.lfilter([1 - keep], [1, -keep], excess[::way])[::way] for way in (-1, 1))
    sown = np.pad(np.minimum(ahead, behind) > 0.3, LONGEST_GAP)
    sown = ndimage.minimum_filter1d(ndimage.maximum_filter1d(sown, LONGEST_GAP + 1), LONGEST_GAP + 1)
    sown = ndimage.maximum_filter1d(sown, PERIOD + 1)[LONGEST_GAP:-LONGEST_GAP]
    return [run for (run,) in ndimage.find_objects(ndimage.label(sown)[0])]


def _at(layer: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Interpolate a layer at points of x and y."""
    return ndimage.map_coordinates(layer, np.moveaxis(points, -1, 0)[::-1], order=1, mode="nearest")


def joined(lines: np.ndarray, spacings: np.ndarray, within: float) -> tuple[np.ndarray, np.ndarray]:
    """Join the rows of neighbouring blocks whose ends lie `within` a distance. Return them and their spacings."""
    points, line = shapely.get_coordinates(lines, return_index=True)
    ends = np.flatnonzero((np.diff(line, prepend=-1) != 0) | (np.diff(line, append=-1) != 0))
    tips = shapely.points(points[ends])
    pairs = ends[shapely.STRtree(tips).query(tips, "dwithin", within)]
    first, second = pairs[:, line[pairs[0]] < line[pairs[1]]]
    points[first] = points[second] = (points[first] + points[second]) / 2
    pieces = shapely.linestrings(points, indices=line)
    rows = shapely.get_parts(shapely.line_merge(shapely.multilinestrings(pieces)))
    middles = shapely.line_interpolate_point(rows, 0.5, normalized=True)
    return rows, spacings[shapely.STRtree(pieces).nearest(middles)]
