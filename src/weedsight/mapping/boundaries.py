"""This module reads a field's boundary from a file that may hold a whole farm's."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely

from weedsight.data.labels.vectors import read_polygons
from weedsight.errors import DataError, PrescriptionError

NEIGHBOUR_OVERLAP, DUPLICATE_OVERLAP = 0.1, 0.98
"""Neighbours drawn by hand may overlap by a tenth of the smaller. Fields that share 98% of the larger are one."""


def read_boundary(path: Path, crs: str | None) -> gpd.GeoSeries:
    """Read each field's polygon. Raise if one lies in another, since it could as well be a pond."""
    fields = read_polygons(path, crs)
    shapes, areas = fields.to_numpy(), shapely.area(fields.to_numpy())
    inner, outer = shapely.STRtree(shapes).query(shapes, "intersects")
    shared = shapely.area(shapely.intersection(shapes[inner], shapes[outer]))
    overlapping = (areas[inner] <= areas[outer]) & (shared > NEIGHBOUR_OVERLAP * areas[inner])
    if (nested := overlapping & (shared < DUPLICATE_OVERLAP * areas[outer])).any():
        first, second = (fields.index[side[nested][0]] + 1 for side in (inner, outer))
        raise DataError(
            f"In {path}, a polygon of feature {first} lies in one of feature {second}. Is it a part of the field, or "
            "ground to leave out, such as a pond? Merge a part with its field. Cut other ground out as a hole, or "
            "move it to a file of its own and give that as no_spray."
        )
    return fields


def flown_fields(fields: np.ndarray, flown: shapely.Geometry, name: str | Path) -> tuple[shapely.Geometry, list[str]]:
    """Join the fields that the flight mostly covers, and the one that it covers most of. Warn of the others."""
    overlap = shapely.area(shapely.intersection(fields, flown))
    if not overlap.any():
        raise PrescriptionError(f"The boundary {name} misses the flight. Check the file and its CRS.")
    chosen = (overlap >= shapely.area(fields) / 2) | (overlap == overlap.max())
    others = f"{(~chosen).sum()} of the {len(fields)} fields in {Path(name).name} were not flown, and are not treated."
    return shapely.union_all(fields[chosen]), [] if chosen.all() else [others]
