"""ISOBUS terminals and spray drones take a raster that faces north. Its cells are whole, so a limit turns them off."""

from typing import NamedTuple

import numpy as np
import shapely

from weedsight.spraying.cells import Cells
from weedsight.spraying.prescription import Prescription


class Raster(NamedTuple):
    """It holds a level for each of its `cells`, and counts the weeds that it does not wholly spray."""

    cells: Cells
    levels: np.ndarray
    weeds_left: int


def isobus_raster(prescription: Prescription) -> Raster:
    """Turn off the cells that a boundary cuts, since nothing else keeps the sprayer inside it."""
    ground = prescription.ground
    if not ground.boom:
        levels = prescription.switched * (ground.inside | (not ground.is_bounded))
        return Raster(ground.cells, levels, prescription.weeds_left_by(levels))
    overhang = ground.boom.across + ground.boom.least + 1
    cells = Cells.around(ground.cells.to_degrees(ground.field.convex_hull.buffer(overhang)), ground.cells.side)
    off = ground.cells.onto(cells, ground.boom.too_near(ground.barred))
    if ground.is_bounded:
        off |= ~cells.inside(cells.from_degrees(ground.cells.to_degrees(ground.field)))
    return _regridded(prescription, cells, off)


def drone_raster(prescription: Prescription) -> tuple[Raster, shapely.Polygon]:
    """Return the raster, and the one polygon in degrees within which the drone flies.

    That polygon has no holes and no parts, so pixels that touch other ground within it are off.
    """
    ground = prescription.ground
    cells = ground.cells.coarser(max(round(prescription.settings.drone_pixel / ground.cells.side), 1))
    field = ground.outline
    flown = shapely.Polygon(field.exterior) if field.geom_type == "Polygon" else field.convex_hull
    others = ground.cells.touching(flown.difference(field).buffer(-ground.cells.precision)) & ground.is_bounded
    return _regridded(prescription, cells, ground.cells.onto(cells, ground.barred | others)), ground.cells.to_degrees(
        flown
    )


def _regridded(prescription: Prescription, cells: Cells, off: np.ndarray) -> Raster:
    own, switched = prescription.ground.cells, prescription.switched
    levels = own.onto(cells, switched)
    lost = cells.onto(own, off & (levels > 0))
    return Raster(cells, levels * ~off, prescription.weeds_left_by(switched * ~lost))
