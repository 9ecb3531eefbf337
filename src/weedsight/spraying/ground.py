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
from weedsight.spraying.boom import Boom, lengthened, widened
from weedsight.spraying.cells import Cells
from weedsight.spraying.course import course_of
from weedsight.spraying.settings import PrescriptionSettings

UNSEEN_WARNING_SHARE = 0.1
MIN_PART_AREA = 0.05 / 111_000**2
"""This area in square degrees is a twentieth of a square metre, or less towards the poles."""


@dataclass(frozen=True)
class Ground:
    """This is a field on its grid. `field`, in cell units, is the boundary if `is_bounded`, else the flown outline.

    Cells are `allowed` if they overlap the field and are not `barred` by a no-spray area that touches them. Of those,
    `unseen` ones must be treated.
    """

    cells: Cells
    field: shapely.Geometry
    is_bounded: bool
    allowed: np.ndarray
    barred: np.ndarray
    unseen: np.ndarray
    warnings: list[str]
    boom: Boom | None

    @cached_property
    def inside(self) -> np.ndarray:
        """Return a mask of the cells that lie wholly in the field."""
        return self.cells.inside(self.field)

    @cached_property
    def outline(self) -> shapely.Geometry:
        """Return a boundary for a terminal, in cell units. A flight's edge is smoothed outwards, to lose no zone."""
        return self.field if self.is_bounded else self.field.buffer(2, join_style="mitre", mitre_limit=2).simplify(1)

    @cached_property
    def switchable(self) -> np.ndarray:
        """Return the cells on which a zone may lie. A boom's sections reach past a flight's edge."""
        if not (boom := self.boom):
            return self.allowed
        if not self.is_bounded:
            return widened(boom.over(self.allowed), 0, 2 * boom.least) & ~boom.too_near(self.barred)
        return (boom.under_middles(self.allowed) if boom.has_lanes else self.allowed) & ~boom.too_near(self.barred)

    def switched(self, needed: np.ndarray) -> np.ndarray:
        """Return the levels that the zones must have for the sprayer to give each cell what is `needed`."""
        if not self.boom:
            return needed
        return lengthened(self.boom.over(needed) * self.switchable, self.switchable, self.boom.least)

    def surely_sprayed(self, switched: np.ndarray) -> np.ndarray:
        """Return the least level that each cell gets from these zones, wherever the sections pass."""
        if not self.boom:
            return switched
        is_cut = self.is_bounded and not self.boom.has_lanes
        return self.boom.under_middles(switched * self.inside if is_cut else switched) * self.allowed

    def zones(self, levels: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return polygons in cell units that cover the grid and spray only within the field, and each one's level."""
        if self.boom and not self.is_bounded:
            return polygons.polygons(levels)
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

    extent, boom = shapely.GeometryCollection([field, flown]).convex_hull, None
    if extent.bounds[2] - extent.bounds[0] > 180:
        advice = "Give each side a `boundary` and a flight of its own."
        raise PrescriptionError(f"The field crosses the 180th meridian, which no terminal's file can. {advice}")
    if settings.heading is not None:
        boom = Boom.of(settings, course_of(settings.heading, weed_map, field.centroid))
        warnings += boom.course.warnings
    cells = boom.cells_around(extent) if boom else Cells.around(extent, settings.cell)
    pixel = (record.pixel_size or 0) / cells.side
    smooth = cells.from_degrees(field).simplify(0 if len(fields) else pixel)  # A flight's edge is jagged by pixels.
    shrunk = smooth.buffer(-cells.precision, join_style="mitre")  # Rounding then stays inside.
    outline = shapely.set_precision(shrunk, cells.precision)
    barred = np.zeros(cells.shape, bool)
    for path in settings.no_spray or ():
        areas = read_polygons(path, WGS84, settings.no_spray_width, "Give their width in metres as `no_spray_width`.")
        margin = _check_datum_shift(path, areas.attrs["crs"], areas, buffer) / cells.side + 0.001
        forbidden = cells.touching(cells.from_degrees(areas.union_all()).buffer(margin))
        barred |= forbidden
        if not forbidden.any():
            warnings.append(f"The no-spray areas of {path.name} miss the field. Is it the right file?")
    if not (allowed := cells.touching(outline) & ~barred).any():
        raise PrescriptionError("No cell of the field is clear of the no-spray areas.")

    # A glint or a deep shadow can equal the nodata value. No plant hides in so small a gap, nor in a sliver.
    gaps = shapely.get_parts(cells.from_degrees(field.difference(seen)))
    gaps = gaps[shapely.area(gaps) >= np.maximum(MIN_PLANT_PIXELS * pixel**2, shapely.length(gaps) * pixel / 2)]
    unseen = cells.touching(shapely.MultiPolygon(list(gaps))) & allowed
    if (share := shapely.area(gaps).sum() / outline.area) > UNSEEN_WARNING_SHARE:
        warnings.append(f"{share:.0%} of the field was not seen, and is all treated.")
    if not len(fields) and (collar := record.not_seen.get(COLLAR, 0) * pixel**2 / outline.area) > UNSEEN_WARNING_SHARE:
        warnings.append(
            f"Blank ground at the edge, {collar:.0%} as large as the field, is taken for the flight's collar and is "
            "not sprayed. If any of it is field, give a `boundary`."
        )
    return Ground(cells, outline, bool(len(fields)), allowed, barred, unseen, warnings, boom)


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
