"""This module maps one window of a field into files of its own, so that finished parts outlast a kill."""

import math
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pyarrow as pa
import shapely
from pyarrow.feather import write_feather
from rasterio.windows import Window

from weedsight.core.card import GRID, Card
from weedsight.core.files import atomic_write, in_folder
from weedsight.data.imagery.display import shown_bands
from weedsight.data.imagery.flaws import BLANK, code_of
from weedsight.data.imagery.orthomosaic import Grid, pixel_box
from weedsight.engine.outlines import Plant, outlines, simplified
from weedsight.engine.tiling import MARGIN, TILE
from weedsight.mapping.flight import Flight
from weedsight.tasks.base import MappedWindow, Task

NOT_SEEN, SEEN = 255, 0
"""`NOT_SEEN` is both rasters' nodata value. `SEEN` is the class index of seen ground; a flaw's is minus its code."""
CORE, OVERVIEW_SIDE, SIMPLIFY_PIXELS = TILE - 2 * MARGIN, 1600, 0.75
PART_FORMAT = 3
"""Parts of another format are not resumed from."""


def window_sizes(card: Card, grid: Grid) -> tuple[int, int]:
    """Return a window's side and its margin. A model that shrinks whole images gets windows of their size."""
    if card.window:
        margin = min(MARGIN, card.window // 8)
        return card.window - 2 * margin, margin

    def pixels_computed(side: int) -> int:
        return math.ceil(grid.width / side) * math.ceil(grid.height / side) * (side + 2 * MARGIN) ** 2

    # Every window costs the same, so take the size that wastes least on margins and on the field's edge.
    return min(range(GRID, CORE + 1, GRID), key=pixels_computed), MARGIN


@dataclass(frozen=True)
class Part:
    """This is one mapped window, in a folder of its own. A part that the flight did not see has no files.

    `probability` is that of a weed, in percent. `boxes` has a detector's boxes, and the ground that it saw.
    """

    window: Window
    parent: Path
    classes, probability = in_folder("classes.zst"), in_folder("probability.zst")
    pieces, seams = in_folder("pieces.arrow"), in_folder("seams.npy")
    thumbnail, boxes = in_folder("thumbnail.npy"), in_folder("boxes.npz")

    @property
    def folder(self) -> Path:
        return self.parent / f"{self.window.row_off}_{self.window.col_off}"

    def layer(self, path: Path) -> np.ndarray:
        """Read its `classes` or its `probability`."""
        shape = self.window.height, self.window.width
        return np.frombuffer(pa.decompress(path.read_bytes(), math.prod(shape), "zstd"), np.uint8).reshape(shape)


def parts_of(flight: Flight, folder: Path, shift: int) -> list[Part]:
    """Return a part for each window that reaches inside the boundary. `shift` moves the grid of windows."""
    core, _ = window_sizes(flight.card, flight.grid)
    return [Part(window, folder) for window in flight.grid.windows(core, shift % core) if flight.reaches(window)]


def overview_shrink(flight: Flight) -> int:
    return math.ceil(max(flight.grid.width, flight.grid.height) / OVERVIEW_SIDE)


def map_part(part: Part, flight: Flight, task: Task) -> None:
    window, grid = part.window, flight.grid
    core, margin = window_sizes(flight.card, grid)
    width, height = window.width + 2 * margin, window.height + 2 * margin
    wanted = Window(window.col_off - margin, window.row_off - margin, width, height)
    read = wanted.intersection(Window(0, 0, grid.width, grid.height))
    pixels, seen, flaws = flight.read(read)
    top, left = window.row_off - read.row_off, window.col_off - read.col_off
    own = np.s_[top : top + window.height, left : left + window.width]
    seen, flaws = np.ascontiguousarray(seen[own]), np.zeros((0, 0), np.uint8) if flaws is None else flaws[own]
    with atomic_write(part.folder) as folder:
        folder.mkdir()
        if not (seen.any() or flaws.any()):
            return
        # Every window has one shape, so that the network is compiled once.
        axes = zip((top, left), pixels.shape[:2], strict=True)
        padding = [(margin - start, core + margin + start - size) for start, size in axes]
        inner = slice(margin, margin + window.height), slice(margin, margin + window.width)
        pixels = np.pad(pixels, [*padding, (0, 0)], "symmetric") if np.any(padding) else pixels
        nothing, corner = np.zeros(seen.shape, np.uint8), (window.col_off, window.row_off)
        found = MappedWindow(nothing, nothing)
        if seen.any():
            found = task.map_window(pixels, seen, corner, margin, flight.prior)
        if found.boxes:
            view = np.array(pixel_box(read).bounds)
            corners = found.boxes.corners.clip(view[[0, 1, 0, 1]], view[[2, 3, 2, 3]])
            np.savez(folder / part.boxes.name, corners, found.boxes.scores, np.tile(view, (len(corners), 1)))
        pieces, seams = _pieces([*found.plants, *_ground(seen, flaws, window)], window, task.weeds)
        write_feather(pieces, folder / part.pieces.name, "uncompressed")
        np.save(folder / part.seams.name, seams)

        unseen = None if seen.all() else ~seen * np.uint8(NOT_SEEN)
        percent = cv2.convertScaleAbs(found.weed_probability, alpha=100 / 255)
        for path, layer in (part.classes, found.classes), (part.probability, percent):
            (folder / path.name).write_bytes(pa.compress(layer if unseen is None else layer | unseen, "zstd"))
        np.save(folder / part.thumbnail.name, _thumbnail(pixels[inner], seen, flaws, window, flight))


def _ground(seen: np.ndarray, flaws: np.ndarray, window: Window) -> list[Plant]:
    """Outline the seen ground, and that with each flaw."""
    if seen.all():
        return [Plant(SEEN, False, 1.0, pixel_box(window))]
    masks = {SEEN: seen} | {-code: flaws == code for code in range(1, int(flaws.max(initial=0)) + 1)}
    corner = window.col_off, window.row_off
    return [Plant(index, False, 1.0, area) for index, mask in masks.items() for area in outlines(mask, corner)]


def _pieces(plants: list[Plant], window: Window, weeds: list[int]) -> tuple[pa.Table, np.ndarray]:
    """Return a table of the pieces, and the seams of those that lie at the window's edge."""
    columns = dict(zip(Plant._fields, map(np.array, zip(*plants, strict=True)), strict=True))
    shapes, bounds = columns["outline"], pixel_box(window).bounds
    at_edge = (shapely.bounds(shapes) == bounds).any(1)
    columns |= {"pixels": shapely.area(shapes), "corners": shapely.get_num_coordinates(shapes), "at_edge": at_edge}
    stored = shapely.to_wkb(stored_outlines(shapes, columns["class_index"], ~at_edge, weeds))
    return pa.table(columns | {"outline": stored}), _seams(shapes[at_edge], bounds)


def _seams(shapes: np.ndarray, bounds: tuple[float, ...]) -> np.ndarray:
    """Return a row for each side of the shapes that lies on a window's edge: the shape's index, and both ends."""
    polygons, shape = shapely.get_parts(shapes, return_index=True)
    points, ring = shapely.get_coordinates(shapely.get_exterior_ring(polygons), return_index=True)
    on_edges = np.tile(points, 2) == bounds
    at = np.flatnonzero((on_edges[:-1] & on_edges[1:]).any(1) & (ring[:-1] == ring[1:]))
    return np.c_[shape[ring[at]], points[at], points[at + 1]].astype(int)


def stored_outlines(shapes: np.ndarray, indices: np.ndarray, is_whole: np.ndarray, weeds: list[int]) -> np.ndarray:
    """Simplify whole crop plants alone: a weed must keep every cell, and ground and cut pieces must leave no gap."""
    stored, plain = shapes.copy(), is_whole & (indices > SEEN) & ~np.isin(indices, weeds)
    stored[plain] = simplified(shapes[plain], SIMPLIFY_PIXELS)
    return stored


def _thumbnail(pixels: np.ndarray, seen: np.ndarray, flaws: np.ndarray, window: Window, flight: Flight) -> np.ndarray:
    shrink, shown = overview_shrink(flight), shown_bands(flight.card.band_names)
    every = slice(-window.row_off % shrink, None, shrink), slice(-window.col_off % shrink, None, shrink)
    white = max((band.mean + 4 * band.std) * band.scale for band in flight.card.bands)
    picture = (np.take(pixels[every], shown, 2) * np.float32(255 / white)).clip(0, 255).astype(np.uint8)
    has_picture = seen[every] | (flaws[every] > code_of(BLANK) if flaws.size else False)
    picture[~has_picture] = 255
    return picture
