"""A survey samples spots all over a flight, for its ground, its light and the fit of a model. A plan adds parts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from weedsight.checks.colour import SPOT, Spot, colour_gains
from weedsight.checks.evidence import Evidence, evidence_of
from weedsight.checks.light import doubts_about_images
from weedsight.core.hardware import thread_map
from weedsight.data.imagery.flaws import usual_ground
from weedsight.data.model_input import Photo
from weedsight.engine.tiling import padded
from weedsight.errors import DataError
from weedsight.mapping.flight import Flight, FlightWindow
from weedsight.mapping.parts import Part, window_sizes
from weedsight.tasks.base import Task

FEWEST_SPOTS, MOST_SPOTS, PIXELS_PER_SPOT = 16, 64, 8e6
OVERSAMPLING = 1.5
"""This many times the needed spots are read, since some lie on flaws or on the flight's edge."""


@dataclass(frozen=True)
class Survey:
    """This holds a `flight` with its usual ground and colour gains, and its `spots` as flown, the fullest first."""

    flight: Flight
    spots: list[Spot]
    doubts: list[str]

    @property
    def side(self) -> int:
        """Return the side of the network's input: a window with its margins."""
        core, margin = window_sizes(self.flight.card, self.flight.grid)
        return core + 2 * margin

    def sample(self) -> np.ndarray:
        """Return one window of the flight, as the network gets it."""
        return padded(self.flight.colour_corrected(self.spots[0].pixels)[: self.side, : self.side], self.side)

    def evidence(self, task: Task) -> list[Evidence]:
        """Run the model on the spots, laid side by side in windows of the map's own size: no other is compiled."""
        side, spots = self.side, self.spots
        if side < SPOT:
            spots = [Spot.of(spot.pixels[:side, :side], spot.seen[:side, :side], self.flight.card) for spot in spots]
        across = max(side // SPOT, 1)
        step, findings = side // across, []
        for first in range(0, len(spots), across**2):
            group = spots[first : first + across**2]
            filled = islice(cycle(group), across**2)
            tiles = [padded(self.flight.colour_corrected(spot.pixels), step) for spot in filled]
            rows = [np.hstack(tiles[row : row + across]) for row in range(0, len(tiles), across)]
            if not (found := task.predict(Photo(padded(np.vstack(rows), side)), relight=False).masks()):
                return []
            for number, spot in enumerate(group):
                (top, left), (height, width) = np.multiply(divmod(number, across), step), spot.seen.shape
                findings.append(found.within(np.s_[top : top + height, left : left + width]))
        return evidence_of(self.flight.card, spots, findings)


def sampled(flight: Flight, count: int) -> tuple[Flight, list[FlightWindow]]:
    """Return the flight with its usual ground, and up to `count` spots of it, the fullest first."""
    found = list(islice(_spots(flight), round(count * OVERSAMPLING)))
    usual = usual_ground([(pixels, held) for pixels, held, _ in found], flight.card.bands) if found else None
    flight = replace(flight, usual=usual)
    pieces = sorted((flight.screened(*one) for one in found), key=lambda piece: -round(piece.seen.sum() / SPOT**2, 1))
    if not (usual and pieces[0].seen.any()):
        where = " inside the boundary" * bool(flight.boundary)
        advice = "Check its nodata value and alpha band."
        raise DataError(f"Every pixel of the orthomosaic{where} is blank, or marked as not seen. {advice}")
    return flight, [piece for piece in pieces[:count] if piece.seen.any()]


def survey(flight: Flight) -> Survey:
    card, size = flight.card, flight.grid.width * flight.grid.height
    flight, pieces = sampled(flight, int(np.clip(size / PIXELS_PER_SPOT, FEWEST_SPOTS, MOST_SPOTS)))
    spots = list(thread_map(lambda piece: Spot.of(*piece[:2], card), pieces))
    images, masks = [spot.pixels for spot in spots], [spot.seen for spot in spots]
    doubts = doubts_about_images(card, images, flight.native_pixel_size, masks)
    return Survey(replace(flight, colour_gains=colour_gains(card, spots)), spots, doubts)


def _spots(flight: Flight) -> Iterator[tuple[np.ndarray, np.ndarray, Window]]:
    """Yield spots in a random order, skipping those that show nothing."""
    windows = list(flight.grid.windows(max(SPOT, int(np.sqrt(flight.grid.width * flight.grid.height) / 300))))
    for left, top, width, height in map(Window.flatten, flight.field.shuffled(windows)):
        if flight.reaches(window := Window(left, top, min(width, SPOT), min(height, SPOT))):
            pixels, held = flight.as_flown(window)
            if held.any() and (pixels[::4, ::4] != pixels[0, 0]).any():
                yield pixels, held, window


def signature(flight: Flight) -> np.ndarray:
    """Return a few pixels by which another machine can tell that it has the same flight."""
    return next((pixels[::5, ::5].astype(float) for pixels, _, _ in _spots(flight)), np.zeros(1))


def checked_against_signature(flight: Flight, theirs: np.ndarray) -> Flight:
    """Return the flight, or raise if its `signature` is not the one that another machine saw."""
    ours = signature(flight)
    if ours.shape != theirs.shape or np.abs(ours - theirs).mean() > 0.01 * np.abs(ours).mean():
        raise DataError("This node's copy of the orthomosaic is of another flight.")
    return flight


@dataclass(frozen=True)
class MapPlan:
    """This is a map to make. `folder` keeps its finished parts, and `content` and `reading` are fingerprints."""

    source: Path
    survey: Survey
    synthetic: bool
    content: str
    reading: str
    stamps: dict[str, tuple[int, int]]
    folder: Path
    parts: list[Part]
    seconds: float  # The time that planning took.

    @property
    def flight(self) -> Flight:
        return self.survey.flight

    @property
    def pending(self) -> list[Part]:
        return [part for part in self.parts if not part.folder.exists()]
