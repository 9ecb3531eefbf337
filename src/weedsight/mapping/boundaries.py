"""A field's boundary, from a file that may hold a whole farm's."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely

from weedsight.data.labels.vectors import read_polygons
from weedsight.errors import DataError, PrescriptionError

NEIGHBOURS, THE_SAME = 0.1, 0.98
"""Two fields drawn by hand may share this much of the smaller. Sharing this much of the larger, they are one."""


def read_boundary(path: Path, crs: str | None) -> gpd.GeoSeries:
    """Read each field's polygon. One that lies in another could as well be a pond, and is asked about."""
    fields = read_polygons(path, crs)
    shapes, areas = fields.to_numpy(), shapely.area(fields.to_numpy())
    inner, outer = shapely.STRtree(shapes).query(shapes, "intersects")
    shared = shapely.area(shapely.intersection(shapes[inner], shapes[outer]))
    nested = (areas[inner] <= areas[outer]) & (shared > NEIGHBOURS * areas[inner]) & (shared < THE_SAME * areas[outer])
    if nested.any():
        first, second = (fields.index[side[nested][0]] + 1 for side in (inner, outer))
        raise DataError(
            f"In {path}, a polygon of feature {first} lies in one of feature {second}. Is it a part of the field, or "
            "ground to leave out, such as a pond? Merge a part with its field. Cut other ground out as a hole, or "
            "move it to a file of its own and give that as no_spray."
        )
    return fields


def flown_fields(fields: np.ndarray, flown: shapely.Geometry, name: str | Path) -> tuple[shapely.Geometry, list[str]]:
    """Join the fields that the flight mostly covers, and the one that it covers most of. Also warns of the others."""
    overlap = shapely.area(shapely.intersection(fields, flown))
    if not overlap.any():
        raise PrescriptionError(f"The boundary {name} misses the flight. Check the file and its CRS.")
    chosen = (overlap >= shapely.area(fields) / 2) | (overlap == overlap.max())
    others = f"{(~chosen).sum()} of the {len(fields)} fields in {Path(name).name} were not flown, and are not treated."
    return shapely.union_all(fields[chosen]), [] if chosen.all() else [others]
