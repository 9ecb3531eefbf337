"""Where a prescription may spray, and where it must because the flight saw nothing. Areas are in degrees."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import geopandas as gpd
import numpy as np
import pyproj
import shapely

from weedsight.core.classes import SMALLEST_PLANT
from weedsight.data.imagery.flaws import COLLAR
from weedsight.data.labels.projections import WGS84, datum_shift, reprojected
from weedsight.data.labels.vectors import read_polygons
from weedsight.errors import PrescriptionError
from weedsight.mapping.boundaries import flown_fields, read_boundary
from weedsight.mapping.weed_map import Layer, WeedMap
from weedsight.spraying import polygons
from weedsight.spraying.cells import Cells
from weedsight.spraying.settings import PrescriptionSettings

MUCH_UNSEEN = 0.1
CRUMB = 0.05 / 111_000**2
"""In square degrees: a twentieth of a square metre, or less towards the poles."""


@dataclass(frozen=True)
class Ground:
    """`field` is the boundary if it `is_bounded`, else the flight's outline, in cell units.

    Cells are `allowed` if they reach into it and touch no no-spray area. Of those, the `unseen` ones must be treated.
    """

    cells: Cells
    field: shapely.Geometry
    is_bounded: bool
    allowed: np.ndarray
    unseen: np.ndarray
    warnings: list[str]

    @cached_property
    def inside(self) -> np.ndarray:
        """The cells that lie wholly in the field."""
        return self.cells.inside(self.cells.to_degrees(self.field))

    @property
    def allowed_whole(self) -> np.ndarray:
        """The cells that a grid may spray. It cannot cut one, and must not spray past a boundary."""
        return self.allowed & self.inside if self.is_bounded else self.allowed

    def zones(self, levels: np.ndarray) -> tuple[np.ndarray, ...]:
        """Polygons in cell units that cover the whole grid and spray only within the field, and the level of each."""
        return polygons.clipped(levels, self.field, self.inside, self.cells.precision)

    def hectares(self, chosen: np.ndarray) -> float:
        """Measure some cells, as far as they lie in the field."""
        cut = chosen & ~self.inside
        shapes, is_cut = polygons.polygons(cut.view(np.uint8))
        inside = shapely.area(shapely.intersection(shapes[is_cut > 0], self.field)).sum()
        return self.cells.hectares((chosen & ~cut).sum() + inside)


def lay_out(weed_map: WeedMap, settings: PrescriptionSettings, buffer: float) -> Ground:
    record, seen_parts = weed_map.record(), weed_map.layer(Layer.SEEN)
    _require_exact(record.source, seen_parts.crs, seen_parts, buffer)
    flawed = weed_map.layer(Layer.NOT_SEEN, ("cause",))
    seen, flown = (_in_degrees(parts) for parts in (seen_parts, flawed[flawed["cause"] != COLLAR]))
    flown = shapely.union(seen, flown)
    # The boundary of `map` counts as its file now is. The map's own copy serves where that file is gone.
    if boundary := settings.boundary or next(filter(Path.exists, map(Path, filter(None, [record.boundary]))), None):
        fields = read_boundary(boundary, WGS84)
        _require_exact(boundary, fields.attrs["crs"], fields, buffer)
    else:
        fields = reprojected(weed_map.layer(Layer.BOUNDARY).geometry, WGS84)
    if len(fields):
        field, warnings = flown_fields(fields.to_numpy(), flown, boundary or "the map's boundary")
    else:
        field, warnings = _outline_of(flown), []

    cells = Cells.around(shapely.GeometryCollection([field, flown]), settings.cell)
    pixel = (record.pixel_size or 0) / cells.side
    smooth = cells.from_degrees(field).simplify(0 if len(fields) else pixel)  # A flight's edge has a step a pixel.
    shrunk = smooth.buffer(-cells.precision, join_style="mitre")  # Rounding then stays inside.
    outline = shapely.set_precision(shrunk, cells.precision)
    allowed = cells.touching(cells.to_degrees(outline))
    for path in settings.no_spray or ():
        areas = read_polygons(path, WGS84)
        leeway = _require_exact(path, areas.attrs["crs"], areas, buffer) / cells.side + 0.001
        forbidden = cells.touching(cells.to_degrees(cells.from_degrees(areas.union_all()).buffer(leeway)))
        allowed &= ~forbidden
        if not forbidden.any():
            warnings.append(f"The no-spray areas of {path.name} miss the field. Is it the right file?")
    if not allowed.any():
        raise PrescriptionError("No cell of the field is clear of the no-spray areas.")

    # A glint or a deep shadow can equal the nodata value. No plant hides in so small a gap, nor in a sliver.
    gaps = shapely.get_parts(cells.from_degrees(field.difference(seen)))
    gaps = gaps[shapely.area(gaps) >= np.maximum(SMALLEST_PLANT * pixel**2, shapely.length(gaps) * pixel / 2)]
    unseen = cells.touching(cells.to_degrees(shapely.MultiPolygon(list(gaps)))) & allowed
    if (share := shapely.area(gaps).sum() / outline.area) > MUCH_UNSEEN:
        warnings.append(f"{share:.0%} of the field was not seen, and is all treated.")
    if not len(fields) and (collar := record.not_seen.get(COLLAR, 0) * pixel**2 / outline.area) > MUCH_UNSEEN:
        warnings.append(
            f"Blank ground at the edge, {collar:.0%} as large as the field, is taken for the flight's collar and is "
            "not sprayed. If any of it is field, give a `boundary`."
        )
    return Ground(cells, outline, bool(len(fields)), allowed, unseen, warnings)


def _outline_of(flown: shapely.Geometry) -> shapely.Geometry:
    """The ground of a flight with its holes filled, and without the crumbs that lie about in its collar."""
    parts = shapely.polygons(shapely.get_exterior_ring(shapely.get_parts(flown)))
    return shapely.union_all(parts[shapely.area(parts) >= min(CRUMB, shapely.area(parts).max())])


def _in_degrees(parts: gpd.GeoDataFrame) -> shapely.Geometry:
    """One area. Its parts are joined first, while the edges that they share are still the same."""
    return reprojected(gpd.GeoSeries([parts.make_valid().union_all()], crs=parts.crs), WGS84).make_valid().iloc[0]


def _require_exact(name: str | Path, crs: pyproj.CRS, shapes: gpd.GeoSeries, buffer: float) -> float:
    """Stop where a file's own `crs` places it in WGS84 less exactly than the buffer. Returns how exactly it does."""
    shift = datum_shift(crs, *shapes.iloc[:1].to_crs(crs).get_coordinates().iloc[0])
    if shift.metres <= buffer:
        return shift.metres
    mends = ["export it in WGS84 or a UTM zone of it"]
    if math.isinf(shift.metres):
        cause = "names no datum whose place is known, so the zones could lie a hundred metres off"
        mends.insert(0, "assign it the right EPSG code")
    else:
        cause = f"is placed for GPS to only {shift.metres:g} m, and the buffer is {buffer:g} m"
        mends.append(f"give buffer={shift.metres:g}")
    if shift.grid:
        mends.append(f"narrow the error by putting PROJ's grid {shift.grid} into {pyproj.datadir.get_user_data_dir()}")
    raise PrescriptionError(f"The coordinate system of {name}, {crs.name}, {cause}. Either {', or '.join(mends)}.")
