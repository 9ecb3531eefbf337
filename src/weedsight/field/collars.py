"""Blank ground that no tag marks: is it the collar around a flight, or a part of the field that was lost?"""

import numpy as np
import pandas as pd
import shapely

from weedsight.imagery.flaws import BLANK, BURNT, COLLAR, DARK, code_of
from weedsight.imagery.orthomosaic import Grid

BLOCK_SHARE = 0.97
"""Ground that fills this share of its box is a block."""


def with_collars(pieces: pd.DataFrame, grid: Grid) -> pd.DataFrame:
    """Give the class index of a collar to those blank pieces that are one. In doubt ground is lost, and so treated.

    A collar runs along the raster's edge. It is no plain block, since a raster is cut to fit its flight. And it
    borders on good ground, where an overexposure fades out, and has plants left in it.
    """
    index, shapes = pieces["class_index"].to_numpy(copy=True), pieces["outline"].to_numpy()
    edge = shapely.box(0, 0, grid.width, grid.height).exterior
    spoilt = shapely.STRtree(shapes[np.isin(-index, [code_of(DARK), code_of(BURNT)])])
    for row in np.flatnonzero(index == -code_of(BLANK)):
        shape = shapes[row]
        along_edge = shape.boundary.intersection(edge).length
        if along_edge and shape.area < BLOCK_SHARE * shape.envelope.area:
            neighbours = shapely.union_all(spoilt.geometries[spoilt.query(shape)])
            fading = shape.boundary.intersection(neighbours).length
            index[row] = -code_of(COLLAR if fading < (shape.length - along_edge) / 2 else BLANK)
    return pieces.assign(class_index=index)
