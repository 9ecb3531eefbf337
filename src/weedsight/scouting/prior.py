"""On its own flight, what a network finds is corrected by the rows and the marks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from rasterio.windows import Window

from weedsight.core.classes import BACKGROUND, IGNORE, weed_indices
from weedsight.core.files import fingerprint
from weedsight.scouting.marks import Marks
from weedsight.scouting.rows import NO_ROWS, RowsOnGrid

ON_ROW, OFF_ROW, CROWD = -0.5, 3.0, 3.0
"""These are added to the log odds of weed against crop, for a plant on a row, clear of the rows, and amid weeds."""
LEAST_ODDS = 10.0, 1.0, -0.2
"""Whatever a plant looks like, it has these log odds where there are no rows, between the rows, and just off one."""


@dataclass(frozen=True)
class FieldPrior:
    """Ground with no rows holds no crop, and a marked plant is what its mark says."""

    rows: RowsOnGrid | None
    marks: Marks

    @cached_property
    def key(self) -> str:
        rows = self.rows and (shapely.to_wkb(self.rows.lines, hex=True).tolist(), self.rows.spacing, self.rows.reach)
        return fingerprint(rows, shapely.to_wkb(self.marks.shapes, hex=True).tolist(), self.marks.indices.tolist())

    def __call__(self, probabilities: np.ndarray, corner: tuple[int, int]) -> np.ndarray:
        window, plants = Window(*corner, *probabilities.shape[:0:-1]), probabilities[BACKGROUND] < 192
        if self.rows and plants.any():
            self._by_rows(probabilities, plants, self.rows, window)
        if (marked := self.marks.painted(plants, window, whole_weeds=True)) is not None:
            at = np.nonzero(marked != IGNORE)
            probabilities[:, marked != IGNORE] = 0
            probabilities[marked[at], *at] = 255
        return probabilities

    def _by_rows(self, probabilities: np.ndarray, plants: np.ndarray, rows: RowsOnGrid, window: Window) -> None:
        at, positions = rows.positions(plants, window)
        own, least, _, weediness = positions
        shift = np.interp((own + least) / 2 / rows.reach, [0.3, 1.3], [ON_ROW, OFF_ROW])
        shift += CROWD * weediness.clip(max=1) * (shift < OFF_ROW)
        shares, weeds = (
            probabilities[1:, at[0], at[1]] + np.float32(0.5),
            np.array(weed_indices(self.marks.classes)) - 1,
        )
        odds = np.log(shares[weeds].sum(0) / np.delete(shares, weeds, 0).sum(0))
        floor = np.select([own > NO_ROWS, least > rows.reach, rows.are_clear(positions)], LEAST_ODDS, -np.inf)
        shares[weeds] *= np.exp(np.maximum(shift, floor - odds))
        probabilities[1:, at[0], at[1]] = (shares / shares.sum(0) * (255 - probabilities[BACKGROUND][at])).round()
