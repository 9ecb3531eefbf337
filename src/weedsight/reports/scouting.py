"""This module shows what `scout` found: the rows from afar, and rows and plants over close-ups of the imagery."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import geopandas as gpd
import numpy as np
import pyogrio
import rasterio
import rasterio.features
import shapely
from PIL import Image
from rasterio.windows import Window

from weedsight.data.imagery.display import as_rgb
from weedsight.data.imagery.orthomosaic import Grid
from weedsight.data.sources.description import describe
from weedsight.data.sources.flights import open_field
from weedsight.mapping.weed_map import Layer, WeedMap
from weedsight.reports import pictures
from weedsight.reports.maps import hectares
from weedsight.reports.page import Section

ROW, NO_ROWS = (255, 255, 255), (170, 60, 255)
CLOSE_UPS, SIDE, GROUND = 6, 480, 2.4
"""There are this many close-ups, each this many pixels and about this many metres across."""


def scouting_sections(weed_map: WeedMap, source: Path, facts: Sequence[tuple[str, str]]) -> list[Section]:
    lines, without = weed_map.layer(Layer.ROWS, ("spacing_m",)), weed_map.layer(Layer.NO_ROWS, ("area_m2",))
    text = "These are places at random, as flown and as mapped. Check that the weeds are weeds."
    legend = pictures.legend(weed_map.record().classes)
    close_ups = Section("Close-ups", [text, legend], pictures=_close_ups(weed_map, source, lines))
    if lines.empty:
        return [close_ups, *[Section("What it learned from", rows=facts)] * bool(facts)]
    picture, grid = np.array(Image.open(weed_map.overview)), rasterio.Affine(*weed_map.record().overview_transform)
    if len(without):
        unsown = rasterio.features.geometry_mask(without.geometry, picture.shape[:2], grid, invert=True)
        picture[unsown] = picture[unsown] // 2 + np.array(NO_ROWS, np.uint8) // 2
    caption = "White lines are the rows. Violet ground has none, and every plant on it counts as a weed."
    rows = [
        ("Rows", f"{len(lines):,}, about {lines['spacing_m'].median():.2f} m apart"),
        ("Ground without rows", f"{hectares(without['area_m2'].sum() / 10_000)} ha"),
    ]
    overview = pictures.encoded(cv2.addWeighted(picture, 0.4, _with_lines(picture, lines, grid), 0.6, 0)), caption
    return [close_ups, Section("What it learned from", rows=[*rows, *facts], pictures=[overview])]


def _with_lines(picture: np.ndarray, lines: gpd.GeoDataFrame, grid: rasterio.Affine) -> np.ndarray:
    placed = lines.affine_transform((~grid).to_shapely()).clip_by_rect(0, 0, *picture.shape[1::-1]).to_numpy()
    points = [(shapely.get_coordinates(line) * 16).astype(np.int32) for line in shapely.get_parts(placed)]
    return cv2.polylines(picture.copy(), points, False, ROW, 1, cv2.LINE_AA, shift=4)


def _close_ups(weed_map: WeedMap, source: Path, lines: gpd.GeoDataFrame) -> list[tuple[str, str]]:
    record, bounds = weed_map.record(), pyogrio.read_bounds(weed_map.plants, layer=Layer.PLANTS)[1]
    with rasterio.open(weed_map.classes) as classes, open_field(source, describe(source)) as field:
        grid = Grid(record.crs, classes.transform, classes.width, classes.height)
        side, shown = min(round(GROUND / (record.pixel_size or 1)), grid.width, grid.height), []
        for plant in np.random.default_rng(0).permutation(bounds.T)[:CLOSE_UPS]:
            centre = np.array(~grid.transform * tuple((plant[:2] + plant[2:]) / 2))
            left, top = (centre - side / 2).clip(0, (grid.width - side, grid.height - side)).astype(int)
            bands, _ = field.read(window := Window(left, top, side, side), grid)
            bare = cv2.resize(as_rgb(np.dstack([bands[name] for name in field.bands]), field.bands), (SIDE, SIDE))
            placed = grid.part(window).transform * rasterio.Affine.scale(side / SIDE)
            mapped = pictures.overlay(bare, classes.read(1, window=window), record.classes)
            both = np.hstack([bare, mapped if lines.empty else _with_lines(mapped, lines, placed)])
            shown.append((pictures.encoded(both), f"From column {left:,} and row {top:,} of the map."))
    return shown
