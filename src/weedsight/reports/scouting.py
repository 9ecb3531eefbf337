"""This module shows what `scout` found: the rows from afar, and rows and plants over close-ups of the imagery."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import geopandas as gpd
import numpy as np
import rasterio
import shapely

from weedsight.mapping.weed_map import Layer, WeedMap
from weedsight.reports import pictures
from weedsight.reports.close_ups import looking_at
from weedsight.reports.overviews import Overview, outlines
from weedsight.reports.page import Section, area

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
    field = Overview.of(weed_map)
    field = field.tinted(field.mask(without.geometry), [NO_ROWS], 0.5)
    drawn = cv2.addWeighted(field.pixels, 0.4, _with_lines(field.pixels, lines, field.grid), 0.6, 0)
    key = [(ROW, "A row"), (NO_ROWS, "No rows: every plant here counts as a weed")]
    rows = [
        ("Rows", f"{len(lines):,}, about {lines['spacing_m'].median():.2f} m apart"),
        ("Ground without rows", area(without["area_m2"].sum() / 10_000)),
    ]
    overview = field._replace(pixels=drawn).framed(), "The rows that were found."
    return [close_ups, Section("What it learned from", rows=[*rows, *facts], pictures=[overview], keys=[key])]


def _with_lines(picture: np.ndarray, lines: gpd.GeoDataFrame, grid: rasterio.Affine) -> np.ndarray:
    placed = lines.affine_transform((~grid).to_shapely()).clip_by_rect(0, 0, *picture.shape[1::-1]).to_numpy()
    points = [(shapely.get_coordinates(line) * 16).astype(np.int32) for line in shapely.get_parts(placed)]
    return cv2.polylines(picture.copy(), points, False, ROW, 1, cv2.LINE_AA, shift=4)


def _close_ups(weed_map: WeedMap, source: Path, lines: gpd.GeoDataFrame) -> list[tuple[str, str]]:
    record, shown = weed_map.record(), []
    plants = weed_map.plant_bounds([plant.name for plant in record.classes])
    with looking_at(weed_map, source, SIDE) as look:
        for plant in outlines(weed_map, plants.sample(min(CLOSE_UPS, len(plants)), random_state=0)):
            bare, grid, classes, window = look(plant, GROUND / (record.pixel_size or 1))
            mapped = pictures.overlay(bare, classes, record.classes)
            both = np.hstack([bare, mapped if lines.empty else _with_lines(mapped, lines, grid)])
            place = f"From column {window.col_off:,} and row {window.row_off:,} of the map."
            shown.append((pictures.encoded(both), place))
    return shown
