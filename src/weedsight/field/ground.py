"""Where a prescription may spray, and where it must because the flight saw nothing. Areas are in degrees."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from weedsight.errors import PrescriptionError
from weedsight.field.cells import WGS84, Cells
from weedsight.field.settings import PrescriptionSettings
from weedsight.labels.vectors import read_polygons
from weedsight.metrics.segmentation import SMALLEST_PLANT

MUCH_UNSEEN = 0.1


class Ground(NamedTuple):
    cells: Cells
    allowed: np.ndarray
    unseen: np.ndarray
    warnings: list[str]


def lay_out(seen: shapely.Geometry, pixel_size: float, settings: PrescriptionSettings) -> Ground:
    if settings.boundary:
        field, warnings = _flown_fields(settings.boundary, seen)
    else:
        field, warnings = shapely.union_all(shapely.polygons(shapely.get_exterior_ring(shapely.get_parts(seen)))), []
    cells = Cells.around(shapely.GeometryCollection([field, seen]), settings.cell)
    allowed = cells.inside(field) if settings.boundary else cells.touching(field)
    if settings.no_spray:
        areas = shapely.union_all(read_polygons(settings.no_spray, WGS84))
        forbidden = cells.touching(areas.buffer(cells.north_step / 1000))
        allowed &= ~forbidden
        if not forbidden.any():
            warnings.append(f"The no-spray areas of {settings.no_spray.name} miss the field. Is it the right file?")
    if not allowed.any():
        raise PrescriptionError("No whole cell lies inside the boundary and clear of the no-spray areas.")

    # A glint or a deep shadow can equal the nodata value. No plant hides in so small a gap.
    gaps = shapely.get_parts(field.difference(seen))
    large = shapely.area(cells.from_degrees(gaps)) * (cells.side / pixel_size) ** 2 >= SMALLEST_PLANT
    unseen = cells.touching(shapely.multipolygons(gaps[large])) & allowed if large.any() else np.zeros_like(allowed)
    if (share := unseen.sum() / allowed.sum()) > MUCH_UNSEEN:
        warnings.append(f"The flight did not see {share:.0%} of the field, which is all treated.")
    return Ground(cells, allowed, unseen, warnings)


def _flown_fields(boundary: Path, seen: shapely.Geometry) -> tuple[shapely.Geometry, list[str]]:
    """A farm's file holds many fields. Those count that the flight mostly saw, and the one that it saw most of."""
    fields = read_polygons(boundary, WGS84)
    overlap = shapely.area(shapely.intersection(fields, seen))
    if not overlap.any():
        raise PrescriptionError(f"The boundary {boundary} misses the flight. Check the file and its CRS.")
    flown = (overlap >= shapely.area(fields) / 2) | (overlap == overlap.max())
    others = f"{(~flown).sum()} of the {len(fields)} fields in {boundary.name} were not flown, and are not treated."
    return shapely.union_all(fields[flown]), [] if flown.all() else [others]
