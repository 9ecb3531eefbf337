"""Close-ups show a map's weeds on the flight's own pixels, so that a person can judge them."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd
import rasterio
import rasterio.features
import shapely
from rasterio.errors import NotGeoreferencedWarning
from rasterio.windows import Window

from weedsight.data.imagery.display import as_rgb
from weedsight.data.imagery.orthomosaic import Grid
from weedsight.data.sources.description import describe
from weedsight.data.sources.flights import open_field
from weedsight.mapping.weed_map import WeedMap
from weedsight.reports import pictures
from weedsight.reports.overviews import outlines
from weedsight.reports.page import Section

SHOWN, SIDE, OUTLINE = 6, 320, (255, 40, 40)
LEAST_PIXELS, MOST_PIXELS = 64, 640


class CloseUp(NamedTuple):
    """This is a `window` of the map: the flight's `pixels`, which `grid` places on the map, and the map's `classes`."""

    pixels: np.ndarray
    grid: rasterio.Affine
    classes: np.ndarray
    window: Window


@contextmanager
def looking_at(weed_map: WeedMap, flight: Path, size: int) -> Iterator[Callable[[shapely.Geometry, float], CloseUp]]:
    """Yield a function that shows a plant in a picture of `size`, with at least a number of the map's pixels across."""
    with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        classes = rasterio.open(weed_map.classes)
    with classes, open_field(flight, describe(flight)) as field:
        grid = Grid(weed_map.record().crs, classes.transform, classes.width, classes.height)

        def look(plant: shapely.Geometry, least: float) -> CloseUp:
            placed = shapely.transform(plant, lambda x, y: ~grid.transform * (x, y), interleaved=False)
            across = min(5 * shapely.minimum_bounding_radius(placed), MOST_PIXELS)
            side = min(round(max(across, least)), grid.width, grid.height)
            centre = shapely.get_coordinates(shapely.point_on_surface(placed))[0]
            left, top = (centre - side / 2).clip(0, (grid.width - side, grid.height - side)).astype(int)
            bands, _ = field.read(window := Window(left, top, side, side), grid)
            pixels = cv2.resize(as_rgb(np.dstack([bands[name] for name in field.bands]), field.bands), (size, size))
            on_map = grid.part(window).transform * rasterio.Affine.scale(side / size)
            return CloseUp(pixels, on_map, classes.read(1, window=window), window)

        yield look


def weed_close_ups(weed_map: WeedMap, flight: Path) -> list[Section]:
    """Show weeds drawn at random from the surer half, and those of which the model is least sure."""
    weeds = weed_map.plant_bounds().sort_values("confidence", kind="stable")
    if weeds.empty:
        return []
    lower, upper = weeds.iloc[: len(weeds) // 2], weeds.iloc[len(weeds) // 2 :]
    sure = "These are drawn at random from the surer half. If they are crop or soil, do not spray by this map."
    unsure = "The model is least sure of these, so expect some mistakes. Its confidence is no measure of accuracy."
    groups = [("Sure weeds", sure, upper.sample(min(SHOWN, len(upper)), random_state=0))]
    groups += [("Unsure weeds", unsure, lower.head(SHOWN))] * bool(len(lower))
    metres, shown = weed_map.record().pixel_size, {}
    chosen = pd.concat(own for *_, own in groups)
    with looking_at(weed_map, flight, SIDE) as look:
        # From the top down, since a JPEG is decoded from its start again for each step back.
        rows = (~rasterio.Affine(*weed_map.record().overview_transform) * (chosen["left"], chosen["top"]))[1]
        chosen = chosen.iloc[np.argsort(rows.to_numpy())]
        for plant, (number, name, confidence) in zip(
            outlines(weed_map, chosen), chosen[["class", "confidence"]].itertuples(), strict=True
        ):
            close_up = look(plant, LEAST_PIXELS)
            across = f". The picture is {close_up.window.width * metres:.2g} m wide." if metres else ""
            shown[number] = pictures.encoded(_outlined(close_up, plant)), f"{name}, confidence {confidence:.0%}{across}"
    return [
        Section(title, [text], pictures=[shown[at] for at in own.index], gallery=True) for title, text, own in groups
    ]


def _outlined(close_up: CloseUp, plant: shapely.Geometry) -> np.ndarray:
    """Draw a line just outside a plant, which leaves its leaves in view."""
    mask = rasterio.features.rasterize([plant], (SIDE, SIDE), transform=close_up.grid, dtype="uint8")
    edges = cv2.findContours(cv2.dilate(mask, np.ones((13, 13), np.uint8)), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    return cv2.drawContours(close_up.pixels, edges, -1, OUTLINE, 2, cv2.LINE_AA)
