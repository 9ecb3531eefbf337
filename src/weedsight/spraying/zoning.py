"""This module decides which cells to spray for a set of weeds, and at which rate. All lengths are in cells."""

import numpy as np
import shapely

from weedsight.errors import PrescriptionError
from weedsight.spraying.settings import PrescriptionSettings

MAX_PIECE_SIDE, MAX_SIDE_FOR_COVER = 16, 6
"""Larger weeds are cut up. A piece's area in a cell costs far more than whether it reaches it."""
MAX_PAIRS, PAIRS_PER_BATCH = 100_000_000, 200_000
INTRICATE = 1000
"""A shape with more corners than this is worth an index, and losing its small holes."""
PLANT, FAINT, RIM = range(3)
"""An outline is a weed of the map, a faint patch under the map's threshold, or a faint patch around a weed."""
MIN_OVERLAP = 0.01
"""A weed that reaches less far than this into a cell does not count as growing in it."""


class Zoning:
    """This measures each weed's distance to the cells within `reach` once, to zone for any threshold and buffer.

    `further` makes every buffer so much wider, and so much longer.
    """

    def __init__(
        self,
        outlines: np.ndarray,
        confidence: np.ndarray,
        shape: tuple[int, int],
        reach: float,
        settings: PrescriptionSettings,
        kinds: np.ndarray | None = None,
        further: tuple[float, float] = (0, 0),
    ) -> None:
        self.shape, self.reach, self.settings, self.further = shape, reach, settings, further
        self.confidence, self.distance, self.area = np.empty((3, 0))
        self.kinds, self.weed, self.cell = np.empty((3, 0), int)
        self.touches, self.grows = np.empty((2, 0), bool)
        self.add(outlines, confidence, np.full(len(outlines), PLANT) if kinds is None else kinds)

    def add(self, outlines: np.ndarray, confidence: np.ndarray, kinds: np.ndarray) -> None:
        """Measure more weeds. Their outlines are not kept."""
        shape, reach, further = self.shape, self.reach, self.further
        pieces, sources = subdivided(outlines, MAX_SIDE_FOR_COVER if self.settings.weighs_cover else MAX_PIECE_SIDE)
        shapely.prepare(pieces[shapely.get_num_coordinates(pieces) > INTRICATE])
        bounds, size = shapely.bounds(pieces).reshape(-1, 4), shape[::-1]
        first = np.floor(bounds[:, :2] - reach - further).clip(0, size).astype(int)
        spans = np.floor(bounds[:, 2:] + reach + further + 1).clip(0, size).astype(int) - first
        ends = spans.prod(1).cumsum()
        if (total := int(ends[-1]) if len(ends) else 0) + len(self.weed) > MAX_PAIRS:
            cause = "The buffer is too wide for so many weeds and such small cells."
            raise PrescriptionError(f"{cause} Choose a larger `cell`.")

        batches = [[self.weed, self.cell, self.distance, self.touches, self.grows, self.area]]
        for start in range(0, total, PAIRS_PER_BATCH):
            pair = np.arange(start, min(start + PAIRS_PER_BATCH, total))
            piece = np.searchsorted(ends, pair, "right")
            row, column = np.divmod(ends[piece] - 1 - pair, spans[piece, 0]) + first[piece].T[::-1]
            distance, *overlap = self._measure(pieces[piece], np.c_[column, row])
            measured = sources[piece] + len(self.kinds), row * shape[1] + column, distance, *overlap
            batches.append([values[distance <= reach] for values in measured])
        columns = map(np.concatenate, zip(*batches, strict=True))
        self.weed, self.cell, self.distance, self.touches, self.grows, self.area = columns
        self.confidence, self.kinds = np.r_[self.confidence, confidence], np.r_[self.kinds, kinds]

    def _measure(self, pieces: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return each piece's distance to a cell, whether it touches it and grows in it, and its area there."""

        def boxes(chosen: np.ndarray, grown: float | tuple[float, float]) -> np.ndarray:
            return shapely.box(*(cells[chosen] - grown).T, *(cells[chosen] + 1 + grown).T)

        grows = shapely.intersects(pieces, boxes(np.arange(len(cells)), -MIN_OVERLAP))
        distance, area = np.zeros((2, len(cells)))
        distance[~grows] = shapely.distance(pieces[~grows], boxes(~grows, 0))
        touches = distance == 0
        if self.settings.weighs_cover:
            area[touches] = shapely.area(shapely.intersection(pieces[touches], boxes(touches, 0)))
        if any(self.further):
            distance[~touches] = shapely.distance(pieces[~touches], boxes(~touches, self.further))
        return distance, touches, grows, area

    def levels(self, threshold: float, buffer: float) -> np.ndarray:
        """Return each cell's rate level: its position in the list of rates, from 1, or 0 for no spray.

        A weed takes the level of the weediest cell that it grows in, and gives it to every cell within the buffer.
        """
        settings, confident = self.settings, self.confidence[self.weed] >= threshold
        there = confident & self.touches
        weed, (_, cell) = self.weed[there], np.unique(self.cell[there], return_inverse=True)
        cover = _sum_by_cell(cell, self.area[there], self.kinds[weed])
        pair_weed, pair_cell = np.divmod(np.unique(weed * len(cover) + cell), max(len(cover), 1))
        count = _sum_by_cell(pair_cell, np.ones(len(pair_weed)), self.kinds[pair_weed])
        level = np.searchsorted(settings.rate_steps or [], cover, "right") + 1
        level[(cover < settings.min_cover) | (count < settings.min_count)] = 0

        weed_levels, cell_levels = np.zeros(len(self.confidence), np.uint8), np.zeros(self.shape, np.uint8)
        np.maximum.at(weed_levels, weed, level[cell].astype(np.uint8))
        near = confident & (self.distance <= buffer)
        np.maximum.at(cell_levels.reshape(-1), self.cell[near], weed_levels[self.weed[near]])
        return cell_levels

    def uncovered(self, levels: np.ndarray) -> np.ndarray:
        """Return the indices of the weeds that grow, in part or whole, in an unsprayed cell."""
        return np.unique(self.weed[self.grows & (levels.ravel()[self.cell] == 0) & (self.kinds[self.weed] != RIM)])


def _sum_by_cell(cell: np.ndarray, amounts: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """Add up amounts by cell. A rim contains its weeds, so only the greater of those two sums counts."""
    plants, faint, rims = (np.bincount(cell, amounts * (kinds == kind)) for kind in (PLANT, FAINT, RIM))
    return faint + np.maximum(plants, rims)


def outline_kinds(confidence: np.ndarray, is_rim: np.ndarray, model_threshold: float) -> np.ndarray:
    return np.select([is_rim, confidence < model_threshold], [RIM, FAINT], PLANT)


def polygon_parts(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    parts, sources = shapely.get_parts(shapes, return_index=True)
    has_area = shapely.area(parts) > 0
    return parts[has_area], sources[has_area]


def without_small_holes(shapes: np.ndarray, least_area: float) -> np.ndarray:
    """Fill the holes of less than an area in intricate shapes. What lies in such a hole goes with it."""
    result, intricate = shapes.copy(), np.flatnonzero(shapely.get_num_coordinates(shapes) > INTRICATE)
    for row in intricate:
        rings, part = shapely.get_rings(parts := shapely.get_parts(shapes[row]), return_index=True)
        kept = (np.diff(part, prepend=-1) > 0) | (shapely.area(shapely.polygons(rings)) >= least_area)
        filled = shapely.polygons(rings[kept], indices=part[kept])
        outer, inner = shapely.STRtree(shapely.point_on_surface(parts)).query(filled, "contains")
        result[row] = shapely.multipolygons(np.delete(filled, inner[outer != inner]))
    return result


def halves(shapes: np.ndarray, axis: np.ndarray, cut: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split each shape at `cut` on its `axis`. Return the polygons, and the index of the shape that each is from."""
    rows = np.arange(len(shapes))
    low, high = (shapely.bounds(shapes) + [-1, -1, 1, 1] for _ in range(2))
    low[rows, axis + 2] = high[rows, axis] = cut
    parts, index = polygon_parts(shapely.intersection(np.tile(shapes, 2), shapely.box(*np.r_[low, high].T)))
    return parts, index % len(shapes)


def subdivided(outlines: np.ndarray, side: float) -> tuple[np.ndarray, np.ndarray]:
    """Cut the outlines into pieces of up to `side` across. Return those, and the index of the outline of each."""
    sources, done = np.arange(len(outlines)), []
    while True:
        bounds = shapely.bounds(outlines).reshape(-1, 2, 2)
        sides = bounds[:, 1] - bounds[:, 0]
        large = sides.max(1) > side
        done.append((outlines[~large], sources[~large]))
        if not large.any():
            return np.concatenate([shapes for shapes, _ in done]), np.concatenate([indices for _, indices in done])
        axis = sides[large].argmax(1)
        middles = bounds[large].mean(1)[np.arange(len(axis)), axis]
        outlines, index = halves(shapely.make_valid(outlines[large]), axis, middles)
        sources = sources[large][index]
