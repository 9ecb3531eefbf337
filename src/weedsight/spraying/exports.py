"""This module writes a prescription as GeoJSON, and as a folder for each terminal's USB stick."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import geopandas as gpd
import numpy as np
import rasterio.warp
import shapely

from weedsight.data.labels.projections import WGS84
from weedsight.spraying import polygons
from weedsight.spraying.dji import write_dji
from weedsight.spraying.isoxml import write_isoxml
from weedsight.spraying.names import terminal_file_name
from weedsight.spraying.prescription import Prescription
from weedsight.spraying.rasters import Raster, drone_raster, isobus_raster
from weedsight.spraying.settings import DJI, ISOXML, TERMINALS, TITLES, UNITS

GIS = "geojson"
LIMITS = {ISOXML: (20e6, "Väderstad's iCon", "cell"), DJI: (10e6, "DJI's remote", "drone_pixel")}
"""Each raster has the most bytes that a terminal is reported to take, that terminal, and the setting that mends it."""


@dataclass(frozen=True)
class Export:
    """This sums up what one file treats. A terminal's limits can make that other than the prescription asks."""

    title: str
    path: str
    polygons: int | None
    hectares: float
    amount: float
    saving: float
    bytes: int
    weeds_left: int
    warning: str | None = None


def export(prescription: Prescription, folder: Path) -> dict[str, Export]:
    """Write the files, and return a summary of each. `geojson` comes first, and holds the exact prescription."""
    record, ground, wanted = prescription.record, prescription.ground, prescription.settings.terminal
    name, exact = terminal_file_name(record.source, record.synthetic), _Zones.of(prescription)

    def write(key: str, path: Path, zones: _Zones, **options: object) -> Export:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        rates = {"RATE": prescription.rates[zones.levels]}
        gpd.GeoDataFrame(rates, geometry=zones.shapes, crs=WGS84).to_file(folder / path, **options)
        return replace(_summary(prescription, key, folder, path, zones.hectares), polygons=len(zones.shapes))

    exports = {GIS: write(GIS, Path(f"{name}.geojson"), exact, RFC7946="YES", COORDINATE_PRECISION=10)}
    for key, terminal in TERMINALS.items():
        if wanted in (None, key):
            zones = exact.at_most(terminal.most_polygons, prescription) if terminal.most_polygons else exact
            zones = zones if terminal.takes_holes else _Zones.of(prescription, holes=False)
            exports[key] = write(key, Path(key, terminal.folder, f"{name}.shp"), zones)
    if wanted in (None, ISOXML):
        write_isoxml(prescription, raster := isobus_raster(prescription), name, folder / ISOXML / "TASKDATA")
        exports[ISOXML] = _of_raster(prescription, ISOXML, folder, "TASKDATA/TASKDATA.XML", raster)
    if wanted in (None, DJI) and not ground.boom:
        raster, boundary = drone_raster(prescription)
        per_hectare = prescription.rates * UNITS[prescription.settings.unit].metric
        write_dji(raster, per_hectare, boundary, name, folder / DJI / "DJI")
        exports[DJI] = _of_raster(prescription, DJI, folder, f"DJI/Rx/{name}.tif", raster)
    return exports


@dataclass(frozen=True)
class _Zones:
    """These are polygons in degrees, the level of each, and the hectares that the sprayer gives each level."""

    shapes: np.ndarray
    levels: np.ndarray
    hectares: np.ndarray

    @classmethod
    def of(cls, prescription: Prescription, switched: np.ndarray | None = None, holes: bool = True) -> _Zones:
        """Outline the prescription's own zones, or those that are `switched` in their place."""
        ground = prescription.ground
        shapes, levels = prescription.zones if switched is None else ground.zones(switched)
        areas = np.bincount(levels, shapely.area(shapes))
        if ground.boom and ground.boom.has_lanes:  # A section sprays its whole lane, even where a boundary cuts that.
            areas = np.bincount((prescription.switched if switched is None else switched).ravel())
        shapes, levels = (shapes, levels) if holes else polygons.without_holes(shapes, levels)
        return cls(ground.cells.to_degrees(shapes), levels, areas * ground.cells.hectares(1))

    def at_most(self, limit: int, prescription: Prescription) -> _Zones:
        """Merge zones until at most `limit` are left, even after the field's edge has cut some in two."""
        ground, zones, target = prescription.ground, self, limit
        while len(zones.shapes) > limit:
            merged = polygons.merge_zones(prescription.switched, ground.switchable, target)
            merged = ground.switched(merged) if ground.boom and ground.boom.has_lanes else merged
            zones, target = self.of(prescription, merged), target * 3 // 4
        return zones


def _of_raster(prescription: Prescription, key: str, folder: Path, path: str, raster: Raster) -> Export:
    levels, each, own = raster.levels, raster.cells.hectares(1), prescription.ground.cells
    if (boom := prescription.ground.boom) and boom.has_lanes:  # Each section takes the rate under its middle.
        levels, each = np.zeros((own.shape[0], own.shape[1] // boom.across), np.uint8), own.hectares(boom.across)
        lanes = {"dst_crs": own.crs, "dst_transform": own.transform * rasterio.Affine.scale(boom.across, 1)}
        rasterio.warp.reproject(raster.levels, levels, raster.cells.transform, src_crs=WGS84, **lanes)
    summary = _summary(prescription, key, folder, Path(key, path), np.bincount(levels.ravel()) * each)
    (most, terminal, setting), warning = LIMITS[key], None
    if summary.bytes > most:
        side = math.ceil(raster.cells.side * math.sqrt(summary.bytes / most) * 4 + 0.05) / 4
        mend = (
            "Load a Shapefile, or give each part of the field its own `boundary`"
            if boom
            else f"Give {setting}={side:g}"
        )
        warning = (
            f"The {TITLES[key]} files have {summary.bytes / 1e6:.0f} MB, and {terminal} takes {most / 1e6:.0f}. {mend}."
        )
    return replace(summary, weeds_left=raster.weeds_left, warning=warning)


def _summary(prescription: Prescription, key: str, folder: Path, path: Path, hectares: np.ndarray) -> Export:
    """Sum up an export from the `hectares` at each rate level."""
    dose = float(hectares @ prescription.rates[: len(hectares)])
    files = [folder / path] if key == GIS else filter(Path.is_file, (folder / key).rglob("*"))
    return Export(
        title=TITLES.get(key, "GIS"),
        path=path.as_posix(),
        polygons=None,
        hectares=float(hectares[1:].sum()),
        amount=dose * UNITS[prescription.settings.unit].per_hectare,
        saving=prescription.saving(dose),
        bytes=sum(file.stat().st_size for file in files),
        weeds_left=prescription.weeds_left,
    )
