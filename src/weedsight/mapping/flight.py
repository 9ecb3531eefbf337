"""A flight is an orthomosaic converted to one model's grid, units and light."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import rasterio.features
import shapely
from rasterio.windows import Window

from weedsight.checks.colour import with_gains
from weedsight.core.card import Card, SavedModel
from weedsight.data.imagery.flaws import BLANK, Judgement, UsualGround, code_of, judge
from weedsight.data.imagery.orthomosaic import Grid, Orthomosaic, pixel_box
from weedsight.data.model_input import band_positions, unit_gains, zoom_factor
from weedsight.data.sources.description import Description
from weedsight.errors import DataError, ModelError
from weedsight.mapping.boundaries import read_boundary
from weedsight.tasks.base import Prior


class FlightWindow(NamedTuple):
    """This is a window of a flight. `flaws`, if it has any, says why pixels that the raster holds are not `seen`."""

    pixels: np.ndarray
    seen: np.ndarray
    flaws: np.ndarray | None


@dataclass(frozen=True)
class Flight:
    """This reads a `field` for a model. `pixel_size` is that of `grid`, in metres, and `gains` convert units.

    `boundary` holds the polygons to map, in pixels of `grid`. A survey adds the `usual` ground and the `colour_gains`.
    """

    field: Orthomosaic
    card: Card
    grid: Grid
    gains: np.ndarray
    pixel_size: float | None
    native_pixel_size: float | None
    boundary: tuple[shapely.Polygon, ...] = ()
    usual: UsualGround | None = None
    colour_gains: np.ndarray | None = None
    prior: Prior | None = None

    def reaches(self, window: Window) -> bool:
        """Tell whether any of a window lies inside the boundary."""
        return not self.boundary or bool(shapely.intersects(self.boundary, pixel_box(window)).any())

    def as_flown(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Read the model's bands in its units, and which pixels the raster holds. The others look like usual ground."""
        bands, held = self.field.read(window, self.grid)
        gains = zip(self.card.band_names, self.gains, strict=True)
        layers = [bands[name] if gain == 1 else bands[name] * gain for name, gain in gains]
        depth = np.result_type(*layers)
        pixels = cv2.merge([layer.astype(depth, copy=False) for layer in layers])  # NumPy stacks far more slowly.
        return self._filled(pixels.reshape(*held.shape, -1), held), held

    def screened(self, pixels: np.ndarray, held: np.ndarray, window: Window) -> FlightWindow:
        """Find a window's flaws and lighten its shade. Flaws, and all outside the boundary, do not count as seen."""
        flaws, lightening = judge(pixels, held, self.card.bands, self.usual) if self.usual else Judgement()
        pixels = pixels if lightening is None else with_gains(pixels, lightening)
        if self.boundary and not shapely.contains(self.boundary, pixel_box(window)).any():
            corner = rasterio.Affine.translation(window.col_off, window.row_off)
            inside = rasterio.features.geometry_mask(self.boundary, held.shape, corner, all_touched=True, invert=True)
            held, flaws = held & inside, None if flaws is None else flaws * inside
        return FlightWindow(pixels, held if flaws is None else held & (flaws == 0), flaws)

    def read(self, window: Window) -> FlightWindow:
        """Read a window for the network."""
        pixels, seen, flaws = self.screened(*self.as_flown(window), window)
        pixels = pixels if flaws is None else self._filled(pixels, flaws != code_of(BLANK))
        return FlightWindow(self.colour_corrected(pixels), seen, flaws)

    def colour_corrected(self, pixels: np.ndarray) -> np.ndarray:
        """Return the pixels in the light of the model's training images."""
        return pixels if self.colour_gains is None else with_gains(pixels, self.colour_gains)

    def _filled(self, pixels: np.ndarray, kept: np.ndarray) -> np.ndarray:
        if not kept.all():
            ground = self.usual.brightness if self.usual else np.array([b.mean * b.scale for b in self.card.bands])
            np.copyto(pixels, ground.astype(pixels.dtype), where=~kept[..., None])
        return pixels


def flight_for(
    model: SavedModel, field: Orthomosaic, description: Description, stated: float | None, boundary: Path | None = None
) -> Flight:
    """Fit an orthomosaic to a model. `stated` is the training pixel size that the user gives if the card has none."""
    band_positions(model, field.bands, description.synthetic)
    sides = field.grid.pixel_metres() or (description.pixel_size and (description.pixel_size,) * 2)
    card = model.card.model_copy(update={"pixel_size": model.card.pixel_size or stated})
    gains = unit_gains(card, description.scale)
    if boundary and not field.grid.pixel_metres():
        raise DataError(f"The flight has no coordinate system, so the boundary {boundary} has no place on it.")
    if not sides:
        return Flight(field, card, field.grid, gains, card.pixel_size, None)
    if not card.pixel_size:
        raise ModelError(
            f"{model.name} does not know how much ground a pixel of its training images covers. "
            f"Give that in metres, as in pixel_size=0.0025. This flight's pixels are {sides[0]:.3g} m."
        )
    grid, native = field.grid.scaled(*(zoom_factor(card, side) for side in sides)), float(np.sqrt(np.prod(sides)))
    shrink = np.sqrt(field.grid.width * field.grid.height / (grid.width * grid.height))
    polygons = _on_grid(boundary, grid) if boundary else ()
    return Flight(field, card, grid, gains, native * float(shrink), native, polygons)


def _on_grid(boundary: Path, grid: Grid) -> tuple[shapely.Polygon, ...]:
    fields = read_boundary(boundary, grid.crs).affine_transform((~grid.transform).to_shapely())
    if not (near := tuple(fields[fields.intersects(shapely.box(0, 0, grid.width, grid.height))])):
        raise DataError(f"The boundary {boundary} misses the flight. Check the file and its CRS.")
    return near
