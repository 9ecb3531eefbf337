"""A whole field's rows are found block by block, in a raster of its plant cover, so memory does not grow with it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import cv2
import geopandas as gpd
import numpy as np
import rasterio
import shapely
from rasterio.windows import Window
from tqdm.auto import tqdm

from weedsight.core.card import Card
from weedsight.core.environment import __version__
from weedsight.core.files import atomic_write, fingerprint
from weedsight.core.hardware import thread_map
from weedsight.data import s3
from weedsight.data.imagery.greenness import Greenness
from weedsight.data.imagery.orthomosaic import Grid
from weedsight.engine.outlines import outlines
from weedsight.errors import ScoutingError
from weedsight.mapping.boundaries import read_boundary
from weedsight.mapping.flight import Flight
from weedsight.scouting.colour_model import opened
from weedsight.scouting.row_lines import joined, rows_in
from weedsight.scouting.row_waves import BLOCK, PERIOD, usual_spacing
from weedsight.scouting.rows import NO_ROWS, Rows, RowsOnGrid

PIXEL, WINDOW, BLOCK_MARGIN = 0.01, 1024, 80
"""Rows are sought in pixels no finer than the first, in metres. The others are in pixels and in cells."""
UNSEEN, SOIL, PLANT = range(3)
LEAST_IN_ROWS = 0.2
"""At least this share of the plant cover must be on ground with rows."""
MOST_SAMPLES, SAMPLE_SIDE = 24, 10
"""The usual spacing is measured on this many squares of this many metres."""


def find_rows(source: Path, card: Card, boundary: Path | None, stated: float | None, cache: Path) -> Rows:
    """Find the rows of a flight, `stated` metres apart if that is known, or stop if it has none.

    The plant cover and the rows are kept in the `cache`, for a run that is killed or that has new marks.
    """
    key = fingerprint(
        card.data_fingerprint, boundary and read_boundary(boundary, None).to_wkb(hex=True).tolist(), __version__
    )
    if (kept := cache / f"rows-{fingerprint(key, stated)}.parquet").exists():
        return Rows.read(kept)
    with opened(source, card, boundary, max(card.pixel_size or 0, PIXEL)) as (flight, spots):
        cover, size = _Cover(cache / f"cover-{key}.tif", flight.grid), flight.pixel_size or PIXEL
        if not cover.path.exists():
            _write_cover(flight, Greenness.of(spots, card.band_names, size), cover.path)
    side = round(SAMPLE_SIDE / size)
    spacing = stated or usual_spacing(cover.samples(side, BLOCK), side * size / BLOCK)
    if not (rows := _rows_at(cover, spacing, size) if spacing else None):
        advice = (
            f"Check row_spacing={stated:g}, which is in metres" if stated else "If it has, give row_spacing in metres"
        )
        raise ScoutingError(
            f"{s3.display_name(source)} shows no clear crop rows. {advice}, and the field's `boundary` if the flight "
            "shows much else. For fallow or stubble, where every plant is a weed, give crop=none. For a crop "
            "without rows, mark some crop plants and weeds, and give crop=marks,marks=FILE."
        )
    with atomic_write(kept) as path:
        rows.write(path)
    return rows


def _write_cover(flight: Flight, greenness: Greenness, path: Path) -> None:
    def cover_in(window: Window) -> np.ndarray:
        pixels, seen, _ = flight.read(window)
        return seen.view(np.uint8) + (greenness.plants(pixels, seen) > 0.5) if seen.any() else seen.view(np.uint8)

    windows = list(filter(flight.reaches, flight.grid.windows(WINDOW)))
    layout = {"count": 1, "dtype": "uint8", "tiled": True, "compress": "zstd", "zstd_level": 1, "bigtiff": "if_safer"}
    with atomic_write(path) as scratch, rasterio.open(scratch, "w", **layout, **flight.grid.profile) as file:
        covers = tqdm(thread_map(cover_in, windows), "Finding plants", len(windows), unit="window", mininterval=1)
        for window, cover in zip(windows, covers, strict=True):
            file.write(cover, 1, window=window)


@dataclass(frozen=True)
class _Cover:
    """This reads the raster that says of each pixel whether it is `UNSEEN`, `SOIL` or `PLANT`."""

    path: Path
    grid: Grid

    def read(self, window: Window) -> np.ndarray:
        """Read a window that may reach past the raster's edges."""
        cover = np.zeros((window.height, window.width), np.uint8)
        inside = window.intersection(Window(0, 0, self.grid.width, self.grid.height))
        top, left = inside.row_off - window.row_off, inside.col_off - window.col_off
        with rasterio.open(self.path) as file:
            cover[top : top + inside.height, left : left + inside.width] = file.read(1, window=inside)
        return cover

    def pieces(self, side: int) -> Iterator[tuple[Window, np.ndarray]]:
        """Yield some square pieces with plants, from all over the field."""
        last = np.maximum(np.subtract((self.grid.width, self.grid.height), side), 0)
        corners = np.minimum([one.flatten()[:2] for one in self.grid.windows(side)], last)
        corners = np.random.default_rng(0).permutation(corners).tolist()
        pieces = ((window := Window(*corner, side, side), self.read(window)) for corner in corners)
        return islice(((window, cover) for window, cover in pieces if (cover == PLANT).mean() > 5e-4), MOST_SAMPLES)

    def samples(self, side: int, cells: int) -> Iterator[np.ndarray]:
        return (_plant_cover(cover, cells) for _, cover in self.pieces(side))


def _share(mask: np.ndarray, cells: int) -> np.ndarray:
    return cv2.resize(mask.view(np.uint8) * np.uint8(255), (cells, cells), interpolation=cv2.INTER_AREA) / np.float32(
        255
    )


def _plant_cover(pixels: np.ndarray, cells: int) -> np.ndarray:
    """Return the cover in each cell. Unseen cells get that around them, or the flight's edge would pass for a row."""
    plants, seen = _share(pixels == PLANT, cells), _share(pixels != UNSEEN, cells)
    plants_near, seen_near = (cv2.blur(cv2.blur(one, (31, 31)), (31, 31)) for one in (plants, seen))
    return plants + (1 - seen) * plants_near.clip(min=0) / (seen_near + 1e-3)


def _rows_at(cover: _Cover, spacing: float, pixel_size: float) -> Rows | None:
    """Find the rows that lie about `spacing` metres apart, or return None if they hold too few of the plants."""
    margin = round(BLOCK_MARGIN * spacing / PERIOD / pixel_size)
    side = round(margin * BLOCK / BLOCK_MARGIN)
    cell, core = side / BLOCK, side - 2 * margin
    own = margin / cell, margin / cell, BLOCK - margin / cell, BLOCK - margin / cell

    def block(window: Window) -> tuple[list[tuple[shapely.Geometry, float]], np.ndarray, np.ndarray]:
        corner = np.array([window.col_off, window.row_off]) - margin
        if not (pixels := cover.read(Window(*corner, side, side))).any():
            return [], np.empty(0, object), np.zeros(2)
        plants, seen = _share(pixels == PLANT, BLOCK), _share(pixels != UNSEEN, BLOCK) > 0.5
        rows = list(rows_in(_plant_cover(pixels, BLOCK), seen))
        unsown = _unsown([line for line, _ in rows]) & seen

        def in_field(shapes: Any) -> np.ndarray:
            parts = shapely.get_parts(shapely.intersection(shapes, shapely.box(*own)))
            return shapely.transform(parts[shapely.length(parts) > 0], lambda xy: xy * cell + corner)

        inner = np.s_[BLOCK_MARGIN:-BLOCK_MARGIN, BLOCK_MARGIN:-BLOCK_MARGIN]
        counts = np.array([(plants * ~unsown)[inner].sum(), plants[inner].sum()])
        without = in_field(np.array(outlines(unsown, (0, 0)), object))
        return [(part, apart) for line, apart in rows for part in in_field(line)], without, counts

    found, without, counts = zip(*thread_map(block, cover.grid.windows(core)), strict=True)
    in_rows, in_all = np.sum(counts, 0)
    if not any(found) or in_rows < LEAST_IN_ROWS * in_all:
        return None
    lines, spacings = (np.array(column) for column in zip(*chain(*found), strict=True))
    lines, spacings = joined(lines, spacings * cell * pixel_size, cell * PERIOD / 4)
    areas = shapely.get_parts(shapely.union_all(np.concatenate(without), grid_size=0.01))

    def on_map(shapes: np.ndarray, **columns: np.ndarray) -> gpd.GeoDataFrame:
        placed = gpd.GeoSeries(shapes, crs=cover.grid.crs).affine_transform(cover.grid.transform.to_shapely())
        return gpd.GeoDataFrame(columns, geometry=placed)

    reach = _reach(cover, RowsOnGrid(lines, spacing / pixel_size))
    areas = shapely.simplify(areas[shapely.area(areas) > 0], cell)
    return Rows(
        on_map(lines, spacing_m=spacings.round(3)),
        on_map(areas, area_m2=shapely.area(areas) * pixel_size**2),
        spacing,
        reach,
    )


def _unsown(lines: list[shapely.LineString]) -> np.ndarray:
    """Return the cells of a block that have no rows."""
    return RowsOnGrid(np.array(lines, object), PERIOD).distances(Window(0, 0, BLOCK, BLOCK)) > NO_ROWS


def _reach(cover: _Cover, rows: RowsOnGrid) -> float:
    """Return the distance from a row, in row spacings, within which nine tenths of the crop's cover lie.

    Weeds grow at any distance, so the crop's cover is what exceeds that midway between the rows.
    """
    counts, bins = np.zeros((2, 20)), np.linspace(0, 0.5, 21)
    for window, pixels in cover.pieces(round(8 * rows.spacing)):
        seen = np.nonzero(pixels)
        distances = rows.distances(window)[seen]
        counts += [
            np.histogram(distances, bins, weights=weights)[0]
            for weights in ((pixels[seen] == PLANT).astype(np.float32), None)
        ]
    plants, ground = counts
    crop = (plants - ground * plants[-4:].sum() / max(ground[-4:].sum(), 1)).clip(min=0)
    return float(np.clip(np.interp(0.9 * crop.sum(), crop.cumsum(), bins[1:]), 0.12, 0.4))
