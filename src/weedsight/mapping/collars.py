"""This module tells whether untagged blank ground is the collar around a flight, or a lost part of the field."""

import numpy as np
import pandas as pd
import shapely

from weedsight.data.imagery.flaws import BLANK, BURNT, COLLAR, DARK, code_of
from weedsight.data.imagery.orthomosaic import Grid
from weedsight.mapping.parts import SEEN

BLOCK_SHARE, WIDEST_MARGIN = 0.97, 0.1
"""Ground that fills `BLOCK_SHARE` of its box is a block. No margin on one side alone exceeds `WIDEST_MARGIN`."""


def with_collars(pieces: pd.DataFrame, grid: Grid) -> pd.DataFrame:
    """Give the class index of a collar to those blank pieces that are one. In doubt ground is lost, and so treated.

    A collar runs along the edge of a raster that tags none. A raster is cut to fit its flight, so a collar is neither a
    plain block nor one whole side. And it borders on good ground, where an overexposure fades out and keeps its plants.
    """
    index, shapes = pieces["class_index"].to_numpy(copy=True), pieces["outline"].to_numpy()
    is_blank, edge = index == -code_of(BLANK), shapely.box(0, 0, grid.width, grid.height).exterior
    ground = shapes[index <= SEEN]
    if not is_blank.any() or shapely.length(shapely.intersection(ground, edge)).sum() < 0.99 * edge.length:
        return pieces
    badly_exposed = shapely.STRtree(shapes[np.isin(-index, [code_of(DARK), code_of(BURNT)])])
    lost_sides = _lost_sides(shapes[(index <= SEEN) & ~is_blank], grid)
    for row in np.flatnonzero(is_blank):
        shape = shapes[row]
        along_edge = shape.boundary.intersection(edge).length
        if along_edge and shape.area < BLOCK_SHARE * shape.envelope.area and not shape.intersects(lost_sides):
            neighbours = shapely.union_all(badly_exposed.geometries[badly_exposed.query(shape)])
            fading = shape.boundary.intersection(neighbours).length
            index[row] = -code_of(COLLAR if fading < (shape.length - along_edge) / 2 else BLANK)
    return pieces.assign(class_index=index)


def _lost_sides(imagery: np.ndarray, grid: Grid) -> shapely.Geometry:
    """Return the midpoints of the sides of a raster that its imagery stays far from, unless it does so all round."""
    size = np.array([grid.width, grid.height] * 2)
    margins = np.abs(shapely.total_bounds(imagery) / size - (0, 0, 1, 1))
    middles = np.array([(0, 0.5), (0.5, 0), (1, 0.5), (0.5, 1)]) * size[:2]
    return shapely.MultiPoint(middles[margins > WIDEST_MARGIN + 2 * margins.min()].tolist())
