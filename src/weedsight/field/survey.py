"""A first look at a flight: the grid to map it on, and whether the model can be trusted with it."""

from dataclasses import dataclass

import numpy as np
from rasterio.windows import Window

from weedsight.errors import DataError, ModelError
from weedsight.imagery.orthomosaic import Grid, Orthomosaic
from weedsight.inference import fitness
from weedsight.inference.prediction import zoom
from weedsight.models.card import Card, SavedModel
from weedsight.sources.description import Description

SPOT, ENOUGH_SPOTS = 384, 24


@dataclass(frozen=True)
class Flight:
    """An orthomosaic as one model sees it. `pixel_size` is that of `grid`, in metres."""

    field: Orthomosaic
    card: Card
    grid: Grid
    gains: np.ndarray
    pixel_size: float | None
    native_pixel_size: float | None

    def read(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """The model's bands in its units, and what was seen. Unseen pixels get the colour of mean ground."""
        bands, seen = self.field.read(window, self.grid)
        layers = [
            bands[name] if gain == 1 else bands[name] * gain
            for name, gain in zip(self.card.band_names, self.gains, strict=True)
        ]
        if not seen.all():
            for layer, band in zip(layers, self.card.bands, strict=True):
                layer[~seen] = np.float32(band.mean * band.scale).astype(layer.dtype)
        return np.dstack(layers), seen


def flight_for(model: SavedModel, field: Orthomosaic, description: Description, stated: float | None) -> Flight:
    """`stated` is the user's word on the pixel size that the model learned at."""
    fitness.band_positions(model, field.bands, description.synthetic)
    sides = field.grid.pixel_metres() or (description.pixel_size and (description.pixel_size,) * 2)
    card = model.card.model_copy(update={"pixel_size": model.card.pixel_size or stated})
    gains = fitness.gains(card, description.scale)
    if not sides:
        return Flight(field, card, field.grid, gains, card.pixel_size, None)
    if not card.pixel_size:
        raise ModelError(
            f"{model.name} does not know how much ground a pixel of its training images covers. "
            f"Give that in metres, as in pixel_size=0.0025. This flight's pixels are {sides[0]:.3g} m."
        )
    grid, native = field.grid.scaled(*(zoom(card, side) for side in sides)), float(np.sqrt(np.prod(sides)))
    shrink = np.sqrt(field.grid.width * field.grid.height / (grid.width * grid.height))
    return Flight(field, card, grid, gains, native * float(shrink), native)


def survey(flight: Flight) -> tuple[list[str], np.ndarray]:
    """Doubts about a flight from spots all over it, and the fullest spot's pixels."""
    spots, found = list(flight.grid.windows(max(SPOT, int(np.sqrt(flight.grid.width * flight.grid.height) / 300)))), []
    for index in np.random.default_rng(0).permutation(len(spots)):
        spot = spots[index]
        pixels, seen = flight.read(Window(spot.col_off, spot.row_off, min(spot.width, SPOT), min(spot.height, SPOT)))
        if seen.any():
            found.append((pixels, seen))
        if len(found) == ENOUGH_SPOTS:
            break
    if not found:
        raise DataError("Every pixel of the orthomosaic is marked as not seen. Check its nodata value and alpha band.")
    images, seen_parts = zip(*found, strict=True)
    doubts = fitness.doubts_about(flight.card, images, flight.native_pixel_size, seen_parts)
    return doubts, images[np.argmax([part.sum() for part in seen_parts])]


def the_same(flight: Flight, corner: np.ndarray) -> Flight:
    """Refuse a flight whose `survey` does not begin with the `corner` that another machine saw."""
    ours = survey(flight)[1][: corner.shape[0], : corner.shape[1]].astype(float)
    theirs = corner[: ours.shape[0], : ours.shape[1]]
    if np.abs(ours - theirs).mean() > 0.01 * np.abs(ours).mean():
        raise DataError("This node's copy of the orthomosaic is of another flight.")
    return flight
