"""This module finds where a prescription may spray, and where it must since nothing was seen. Areas are in degrees."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import geopandas as gpd
import numpy as np
import pyproj
import shapely

from weedsight.core.classes import MIN_PLANT_PIXELS
from weedsight.data.imagery.flaws import COLLAR
from weedsight.data.labels.projections import WGS84, datum_shift, reprojected
from weedsight.data.labels.vectors import read_polygons
from weedsight.errors import PrescriptionError
from weedsight.mapping.boundaries import flown_fields, read_boundary
from weedsight.mapping.weed_map import Layer, WeedMap
from weedsight.spraying import polygons
from weedsight.spraying.cells import Cells
from weedsight.spraying.settings import PrescriptionSettings

UNSEEN_WARNING_SHARE = 0.1
MIN_PART_AREA = 0.05 / 111_000**2
"""This area in square degrees is a twentieth of a square metre, or less towards the poles."""


@dataclass(frozen=True)
class Ground:
    """This is a field on its grid. `field`, in cell units, is the boundary if `is_bounded`, else the flown outline.

    Cells are `allowed` if they overlap the field and touch no no-spray area. Of those, `unseen` ones must be treated.
    """

    cells: Cells
    field: shapely.Geometry
    is_bounded: bool
    allowed: np.ndarray
    unseen: np.ndarray
    warnings: list[str]

    @cached_property
    def inside(self) -> np.ndarray:
        """Return a mask of the cells that lie wholly in the field."""
        field = self.cells.to_degrees(self.field)
        return self.cells.touching(field) & ~self.cells.touching(field.boundary)

    @property
    def allowed_whole(self) -> np.ndarray:
        """Return the cells that a grid format may spray. It cannot cut a cell, and must not spray past a boundary."""
        return self.allowed & self.inside if self.is_bounded else self.allowed

    def zones(self, levels: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return polygons in cell units that cover the grid and spray only within the field, and each one's level."""
        return polygons.clipped(levels, self.field, self.inside, self.cells.precision)

    def hectares(self, chosen: np.ndarray) -> float:
        """Return the area of the `chosen` cells that lies within the field."""
        cut = chosen & ~self.inside
        shapes, is_cut = polygons.polygons(cut.view(np.uint8))
        inside = shapely.area(shapely.intersection(shapes[is_cut > 0], self.field)).sum()
        return self.cells.hectares((chosen & ~cut).sum() + inside)


def build_ground(weed_map: WeedMap, settings: PrescriptionSettings, buffer: float) -> Ground:
    """Build the grid over a mapped field, and mark the cells that may be sprayed and those that were not seen."""
    record, seen_parts = weed_map.record(), weed_map.layer(Layer.SEEN)
    _check_datum_shift(record.source, seen_parts.crs, seen_parts, buffer)
    flawed = weed_map.layer(Layer.NOT_SEEN, ("cause",))
    seen, flown = (_in_degrees(parts) for parts in (seen_parts, flawed[flawed["cause"] != COLLAR]))
    flown = shapely.union(seen, flown)
    # The boundary file given to `map` is read again. The map's own copy is the fallback if that file is gone.
    if boundary := settings.boundary or next(filter(Path.exists, map(Path, filter(None, [record.boundary]))), None):
        fields = read_boundary(boundary, WGS84)
        _check_datum_shift(boundary, fields.attrs["crs"], fields, buffer)
    else:
        fields = reprojected(weed_map.layer(Layer.BOUNDARY).geometry, WGS84)
    if len(fields):
        field, warnings = flown_fields(fields.to_numpy(), flown, boundary or "the map's boundary")
    else:
        field, warnings = _outline_of(flown), []

    cells = Cells.around(shapely.GeometryCollection([field, flown]), settings.cell)
    pixel = (record.pixel_size or 0) / cells.side
    smooth = cells.from_degrees(field).simplify(0 if len(fields) else pixel)  # A flight's edge is jagged by pixels.
    shrunk = smooth.buffer(-cells.precision, join_style="mitre")  # Rounding then stays inside.
    outline = shapely.set_precision(shrunk, cells.precision)
    allowed = cells.touching(cells.to_degrees(outline))
    for path in settings.no_spray or ():
        areas = read_polygons(path, WGS84)
        margin = _check_datum_shift(path, areas.attrs["crs"], areas, buffer) / cells.side + 0.001
        forbidden = cells.touching(cells.to_degrees(cells.from_degrees(areas.union_all()).buffer(margin)))
        allowed &= ~forbidden
        if not forbidden.any():
            warnings.append(f"The no-spray areas of {path.name} miss the field. Is it the right file?")
    if not allowed.any():
        raise PrescriptionError("No cell of the field is clear of the no-spray areas.")

    # A glint or a deep shadow can equal the nodata value. No plant hides in so small a gap, nor in a sliver.
    gaps = shapely.get_parts(cells.from_degrees(field.difference(seen)))
    gaps = gaps[shapely.area(gaps) >= np.maximum(MIN_PLANT_PIXELS * pixel**2, shapely.length(gaps) * pixel / 2)]
    unseen = cells.touching(cells.to_degrees(shapely.MultiPolygon(list(gaps)))) & allowed
    if (share := shapely.area(gaps).sum() / outline.area) > UNSEEN_WARNING_SHARE:
        warnings.append(f"{share:.0%} of the field was not seen, and is all treated.")
    if not len(fields) and (collar := record.not_seen.get(COLLAR, 0) * pixel**2 / outline.area) > UNSEEN_WARNING_SHARE:
        warnings.append(
            f"Blank ground at the edge, {collar:.0%} as large as the field, is taken for the flight's collar and is "
            "not sprayed. If any of it is field, give a `boundary`."
        )
    return Ground(cells, outline, bool(len(fields)), allowed, unseen, warnings)


def _outline_of(flown: shapely.Geometry) -> shapely.Geometry:
    """Return the flown area with its holes filled, and without the tiny polygons scattered in its nodata collar."""
    parts = shapely.polygons(shapely.get_exterior_ring(shapely.get_parts(flown)))
    return shapely.union_all(parts[shapely.area(parts) >= min(MIN_PART_AREA, shapely.area(parts).max())])


def _in_degrees(parts: gpd.GeoDataFrame) -> shapely.Geometry:
    """Return the parts as one area in WGS84. They are joined first, while their shared edges still coincide."""
    return reprojected(gpd.GeoSeries([parts.make_valid().union_all()], crs=parts.crs), WGS84).make_valid().iloc[0]


def _check_datum_shift(name: str | Path, crs: pyproj.CRS, shapes: gpd.GeoSeries, buffer: float) -> float:
    """Return the error in metres of the shift from a file's `crs` to WGS84, and raise if it exceeds the buffer."""
    shift = datum_shift(crs, *shapes.iloc[:1].to_crs(crs).get_coordinates().iloc[0])
    if shift.metres <= buffer:
        return shift.metres
    fixes = ["export it in WGS84 or a UTM zone of it"]
    if math.isinf(shift.metres):
        cause = "names no datum whose place is known, so the zones could lie a hundred metres off"
        fixes.insert(0, "assign it the right EPSG code")
    else:
        cause = f"is placed for GPS to only {shift.metres:g} m, and the buffer is {buffer:g} m"
        fixes.append(f"give buffer={shift.metres:g}")
    if shift.grid:
        fixes.append(f"narrow the error by putting PROJ's grid {shift.grid} into {pyproj.datadir.get_user_data_dir()}")
    raise PrescriptionError(f"The coordinate system of {name}, {crs.name}, {cause}. Either {', or '.join(fixes)}.")
