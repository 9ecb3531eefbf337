"""This module counts the pixels of each plot, in a flight and in its weed map. A pixel belongs where its middle is."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import cv2
import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio.features
import shapely
from rasterio.windows import Window

from weedsight.core.classes import weed_indices
from weedsight.core.hardware import thread_map
from weedsight.data import s3
from weedsight.data.imagery.orthomosaic import Grid, Orthomosaic, pixel_box
from weedsight.data.imagery.vegetation import has_vegetation_index
from weedsight.data.labels.projections import reprojected
from weedsight.data.sources.description import describe
from weedsight.data.sources.flights import open_field, pixel_size
from weedsight.errors import DataError
from weedsight.mapping.parts import NOT_SEEN
from weedsight.mapping.weed_map import WeedMap
from weedsight.trials.green import Bands, formula, green_index, shows_ground, threshold_of

WINDOW, SPOT, SPOTS = 1024, 256, 48


@dataclass(frozen=True)
class Vegetation:
    """`table` has each plot's `seen` and `vegetation_cover`. On a plant, the `formula` exceeds the `threshold`."""

    table: pd.DataFrame
    formula: str
    threshold: float | None


def vegetation_cover(flight: Path, plots: gpd.GeoSeries, threshold: float | None) -> Vegetation:
    """Measure the plots by the given `threshold`, or else by one that the soil among them sets."""
    with open_field(flight, describe(flight)) as field:
        if not pixel_size(field):
            raise DataError(f"{s3.display_name(flight)} has no coordinate system, so the plots have no place on it.")
        if not has_vegetation_index(field.bands):
            cause = f"{s3.display_name(flight)} has the bands {', '.join(field.bands)}"
            raise DataError(f"{cause}, which do not tell plants from soil. That takes red and green, or NIR.")
        shapes = _in_pixels(plots, field.grid)
        if threshold is None and (sample := _sample(field, shapes)):
            threshold = threshold_of(np.concatenate(sample), field.bands)

        def kinds(bands: Bands, valid: np.ndarray) -> np.ndarray:
            return (green_index(bands) > (threshold or 0)).view(np.uint8) | ~shows_ground(bands, valid) * np.uint8(
                NOT_SEEN
            )

        shares, seen = _shares(field, shapes, kinds, 2)
    return Vegetation(pd.DataFrame({"seen": seen, "vegetation_cover": shares[:, 1]}), formula(field.bands), threshold)


def mapped_cover(weed_map: WeedMap, plots: gpd.GeoSeries) -> pd.DataFrame:
    """Return each plot's share `seen` by a map, its cover of crop, weeds and each class, and its weeds per m²."""
    classes = weed_map.record().classes
    with Orthomosaic({weed_map.classes: ["class"]}) as raster:
        shapes = _in_pixels(plots, raster.grid)
        shares, seen = _shares(
            raster, shapes, lambda bands, valid: bands["class"] | ~valid * np.uint8(NOT_SEEN), len(classes) + 1
        )
    weeds = weed_map.plant_bounds()
    middles = shapely.points(
        *~raster.grid.transform * (weeds[["left", "right"]].mean(axis=1), weeds[["top", "bottom"]].mean(axis=1))
    )
    counts = np.bincount(shapely.STRtree(middles).query(shapes, "contains")[0], minlength=len(plots))
    crops = [index for index, plant in enumerate(classes, 1) if plant.role == "crop"]
    table = {
        "seen": seen,
        "crop_cover": shares[:, crops].sum(1) if crops else np.nan,
        "weed_cover": shares[:, weed_indices(classes)].sum(1),
        "weeds_per_m2": counts / np.where(seen > 0, seen * plots.area, np.nan),
    }
    species = {f"cover_{one.name}": shares[:, at] for at, one in enumerate(classes, 1) if one.name != one.role}
    return pd.DataFrame(table | species)


def _in_pixels(plots: gpd.GeoSeries, grid: Grid) -> np.ndarray:
    return reprojected(plots, str(grid.crs)).affine_transform((~grid.transform).to_shapely()).to_numpy()


def _sample(field: Orthomosaic, shapes: np.ndarray) -> list[np.ndarray]:
    """Return the index on spots of the trial, its alleys included: under a closed crop, only those show soil."""
    trial = shapely.GeometryCollection(list(shapes)).convex_hull.buffer(SPOT)
    windows = field.shuffled(list(field.grid.windows(SPOT)))
    spots = (field.read(window) for window in windows if trial.intersects(pixel_box(window)))
    return list(islice(filter(len, (green_index(spot[0])[shows_ground(*spot)][::7] for spot in spots)), SPOTS))


def _shares(
    raster: Orthomosaic, shapes: np.ndarray, kinds: Callable[[Bands, np.ndarray], np.ndarray], count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each plot's shares of `count` kinds of pixel among those seen, and the share of it that was seen."""
    tree, bounds, counts = shapely.STRtree(shapes), shapely.bounds(shapes), np.zeros((len(shapes), 256))

    def tally(window: Window) -> list[tuple[int, np.ndarray]]:
        if not len(here := tree.query(pixel_box(window), "intersects")):
            return []
        layer, corner, found = kinds(*raster.read(window)), np.array([window.col_off, window.row_off]), []
        for plot in here:
            box = (bounds[plot].reshape(2, 2) - corner + [[0], [1]]).clip(0, layer.shape[::-1]).astype(int)
            if (part := layer[slice(*box[:, 1]), slice(*box[:, 0])]).size:
                placed = rasterio.Affine.translation(*corner + box[0])
                inside = rasterio.features.rasterize([shapes[plot]], part.shape, transform=placed, dtype="uint8")
                found.append((plot, cv2.calcHist([part], [0], inside, [256], [0, 256]).ravel()))
        return found

    for found in thread_map(tally, raster.grid.windows(WINDOW)):
        for plot, histogram in found:
            counts[plot] += histogram
    beyond = shapely.area(shapely.difference(shapes, shapely.box(0, 0, raster.grid.width, raster.grid.height)))
    seen = counts[:, :count].sum(1)
    return counts[:, :count] / np.where(seen > 0, seen, np.nan)[:, None], seen / (counts.sum(1) + beyond).clip(min=1)
