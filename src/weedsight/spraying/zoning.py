"""Which cells to spray for a set of weeds, and at which rate. All lengths are in cells."""

import numpy as np
import shapely

from weedsight.errors import PrescriptionError
from weedsight.spraying.settings import PrescriptionSettings

LONGEST_PIECE, MOST_PAIRS, PAIRS_AT_ONCE = 6, 100_000_000, 200_000
PLANT, FAINT, RIM = range(3)
"""The kinds of outline: a weed of the map; a patch under its threshold; and such a patch with a weed inside it."""
GRAZING = 0.01
"""A weed that reaches less far into a cell does not grow in it."""


class Zoning:
    """Measures once how far each weed is from the cells within `reach`, and then zones for any threshold and buffer."""

    def __init__(
        self,
        outlines: np.ndarray,
        confidence: np.ndarray,
        shape: tuple[int, int],
        reach: float,
        settings: PrescriptionSettings,
        kinds: np.ndarray | None = None,
    ) -> None:
        self.kinds = np.full(len(outlines), PLANT) if kinds is None else kinds
        self.outlines, self.confidence, self.shape, self.settings = outlines, confidence, shape, settings
        pieces, owners = _in_small_pieces(outlines)
        bounds, size = shapely.bounds(pieces).reshape(-1, 4), shape[::-1]
        first = np.floor(bounds[:, :2] - reach).clip(0, size).astype(int)
        spans = np.floor(bounds[:, 2:] + reach + 1).clip(0, size).astype(int) - first
        ends = spans.prod(1).cumsum()
        if (total := int(ends[-1]) if len(ends) else 0) > MOST_PAIRS:
            raise PrescriptionError(
                "The buffer is too wide for so many weeds and such small cells. Choose a larger `cell`."
            )

        found = []
        for start in range(0, max(total, 1), PAIRS_AT_ONCE):
            pair = np.arange(start, min(start + PAIRS_AT_ONCE, total))
            piece = np.searchsorted(ends, pair, "right")
            row, column = np.divmod(ends[piece] - 1 - pair, spans[piece, 0]) + first[piece].T[::-1]
            boxes = shapely.box(column, row, column + 1, row + 1)
            distance, area = shapely.distance(pieces[piece], boxes), np.zeros(len(pair))
            if settings.min_cover or settings.rate_steps:
                area[distance == 0] = shapely.area(
                    shapely.intersection(pieces[piece][distance == 0], boxes[distance == 0])
                )
            found.append(
                [values[distance <= reach] for values in (owners[piece], row * shape[1] + column, distance, area)]
            )
        self.weed, self.cell, self.distance, self.area = map(np.concatenate, zip(*found, strict=True))

    def levels(self, threshold: float, buffer: float) -> np.ndarray:
        """Each cell's rate by its place in the list of rates, from 1; 0 is off.

        A weed takes the level of the weediest cell that it grows in, and gives it to every cell within the buffer.
        """
        settings, sure = self.settings, self.confidence[self.weed] >= threshold
        grows = sure & (self.distance == 0)
        weed, (_, cell) = self.weed[grows], np.unique(self.cell[grows], return_inverse=True)
        cover = _without_doubles(cell, self.area[grows], self.kinds[weed])
        each, its_cell = np.divmod(np.unique(weed * len(cover) + cell), max(len(cover), 1))
        count = _without_doubles(its_cell, np.ones(len(each)), self.kinds[each])
        level = np.searchsorted(settings.rate_steps or [], cover, "right") + 1
        level[(cover < settings.min_cover) | (count < settings.min_count)] = 0

        of_weed, of_cell = np.zeros(len(self.confidence), np.uint8), np.zeros(self.shape, np.uint8)
        np.maximum.at(of_weed, weed, level[cell].astype(np.uint8))
        near = sure & (self.distance <= buffer)
        np.maximum.at(of_cell.reshape(-1), self.cell[near], of_weed[self.weed[near]])
        return of_cell

    def uncovered(self, levels: np.ndarray) -> np.ndarray:
        """The numbers of the weeds that grow, in part or whole, in a cell that is off."""
        off = (self.distance == 0) & (levels.ravel()[self.cell] == 0) & (self.kinds[self.weed] != RIM)
        row, column = np.divmod(self.cell[off], self.shape[1])
        inner = shapely.box(column + GRAZING, row + GRAZING, column + 1 - GRAZING, row + 1 - GRAZING)
        return np.unique(self.weed[off][shapely.intersects(self.outlines[self.weed[off]], inner)])


def _without_doubles(cell: np.ndarray, amounts: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """Add up amounts by cell. Rims hold their weeds, so only the greater of those two counts."""
    plants, faint, rims = (np.bincount(cell, amounts * (kinds == kind)) for kind in (PLANT, FAINT, RIM))
    return faint + np.maximum(plants, rims)


def kinds_of(confidence: np.ndarray, is_rim: np.ndarray, model_threshold: float) -> np.ndarray:
    return np.select([is_rim, confidence < model_threshold], [RIM, FAINT], PLANT)


def halves(shapes: np.ndarray, axis: np.ndarray, cut: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The polygons left by cutting each shape across an axis, and the shape that each came from."""
    rows = np.arange(len(shapes))
    low, high = (shapely.bounds(shapes) + [-1, -1, 1, 1] for _ in range(2))
    low[rows, axis + 2] = high[rows, axis] = cut
    parts, index = shapely.get_parts(shapely.intersection(np.tile(shapes, 2), shapely.box(*np.r_[low, high].T)), True)
    polygons = shapely.area(parts) > 0
    return parts[polygons], index[polygons] % len(shapes)


def _in_small_pieces(outlines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cut up large patches, so that no distance is measured to an outline of a whole field. Also gives their owners."""
    owners, done = np.arange(len(outlines)), []
    while True:
        bounds = shapely.bounds(outlines).reshape(-1, 2, 2)
        sides = bounds[:, 1] - bounds[:, 0]
        large = sides.max(1) > LONGEST_PIECE
        done.append((outlines[~large], owners[~large]))
        if not large.any():
            return np.concatenate([shapes for shapes, _ in done]), np.concatenate([owner for _, owner in done])
        axis = sides[large].argmax(1)
        outlines, index = halves(
            shapely.make_valid(outlines[large]), axis, bounds[large].mean(1)[np.arange(len(axis)), axis]
        )
        owners = owners[large][index]
