"""This module fits zones to a boom. Columns of cells run along its course, and a section is on where its middle is."""

import math
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
import shapely
from rasterio import Affine

from weedsight.spraying.cells import Cells
from weedsight.spraying.course import Course
from weedsight.spraying.settings import PrescriptionSettings


@dataclass(frozen=True)
class Boom:
    """A section is `across` cells of `side` metres wide, an even number, and stays on for at least `least` cells.

    On an AB line each section has a lane of its own. Without one it may pass anywhere, so zones are half a section
    wider on either side: whichever section passes over a weed then has its middle in the zone.
    """

    course: Course
    side: float
    across: int
    least: int
    is_odd: bool

    @classmethod
    def of(cls, settings: PrescriptionSettings, course: Course) -> Self:
        side = settings.cell_side
        across, least = round((settings.section_width or 0) / side), math.ceil(round(settings.least_length / side, 6))
        return cls(course, side, across, least, bool((settings.sections or 0) % 2))

    @property
    def has_lanes(self) -> bool:
        return self.course.through is not None

    def cells_around(self, area: shapely.Geometry) -> Cells:
        """Return a grid over an area in degrees, of whole lanes, with room for sections that reach past its edge."""
        turned = Affine.translation(*self.course.through or (0, 0)) * Affine.rotation(-self.course.degrees)
        transform = turned * Affine.scale(self.side) * Affine.translation(self.is_odd * self.across / 2, 0)
        bounds = np.reshape(Cells(self.course.crs, transform, (1, 1), self.side).from_degrees(area).bounds, (2, 2))
        step, room = np.array([self.across, 1]), np.array([1, self.least + 2])
        first, last = (np.floor(bounds[0] / step) - room) * step, (np.ceil(bounds[1] / step) + room) * step
        columns, rows = (last - first).astype(int).tolist()
        return Cells(self.course.crs, transform * Affine.translation(*first), (rows, columns), self.side)

    def over(self, values: np.ndarray) -> np.ndarray:
        """Give each place of a section's middle the highest of the values that the section passes over."""
        return self._lanes(values).max(2).repeat(self.across, 1) if self.has_lanes else widened(values, self.across)

    def too_near(self, barred: np.ndarray) -> np.ndarray:
        """Return where no zone may lie, since even a section that only grazes it would spray barred ground."""
        return self.over(barred) if self.has_lanes else widened(barred, 2 * self.across)

    def under_middles(self, values: np.ndarray) -> np.ndarray:
        """Give each cell the lowest of the values that the middle of a section over it may meet."""
        if self.has_lanes:
            return self._lanes(values)[..., self.across // 2 - 1 :][..., :2].min(2).repeat(self.across, 1)
        return cv2.erode(values.view(np.uint8), np.ones((1, self.across + 1), np.uint8)).view(values.dtype)

    def _lanes(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(len(values), -1, self.across)


def widened(values: np.ndarray, across: int, along: int = 0) -> np.ndarray:
    """Spread each value over this many more columns, and rows: half of them to either side."""
    return cv2.dilate(values.view(np.uint8), np.ones((along + 1, across + 1), np.uint8)).view(values.dtype)


def lengthened(levels: np.ndarray, free: np.ndarray, least: int) -> np.ndarray:
    """Lengthen each short stretch of a column to `least` cells, within the `free` ones. One with no room is dropped."""
    if least <= 1:
        return levels
    flat, is_free = (np.pad(values.T, [(0, 0), (1, 1)]).ravel() for values in (levels, free))
    (starts, ends), (first, last) = _stretches(flat > 0), _stretches(is_free)
    level, short = np.maximum.reduceat(flat, starts), ends - starts < least
    starts, ends, level = starts[short], ends[short], level[short]
    room = np.searchsorted(first, starts, "right") - 1
    fits = last[room] - first[room] >= least
    begins = np.clip((starts + ends - least) // 2, first[room], last[room] - least)
    for step in range(least):
        np.maximum.at(flat, begins[fits] + step, level[fits])
        flat[np.minimum(starts[~fits] + step, ends[~fits])] = 0
    return np.ascontiguousarray(flat.reshape(levels.shape[1], -1)[:, 1:-1].T)


def _stretches(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where each run of a mask starts and ends. It must begin and end with False."""
    changes = np.flatnonzero(mask[1:] != mask[:-1]) + 1
    return changes[::2], changes[1::2]
