"""This module writes a prescription as GeoJSON, and as a folder for each terminal's USB stick."""

from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely

from weedsight.data.labels.projections import WGS84
from weedsight.spraying import polygons
from weedsight.spraying.isoxml import write_isoxml
from weedsight.spraying.names import terminal_file_name
from weedsight.spraying.prescription import Prescription
from weedsight.spraying.settings import ISOXML, TERMINALS, UNITS


@dataclass(frozen=True)
class Export:
    """This sums up what one file treats. A limit on polygons can make that more than the prescription asks."""

    title: str
    path: str
    polygons: int | None
    hectares: float
    amount: float
    saving: float


def export(prescription: Prescription, folder: Path) -> dict[str, Export]:
    """Write the files, and return a summary of each. `geojson` comes first, and holds the exact prescription."""
    record, ground, wanted = prescription.record, prescription.ground, prescription.settings.terminal
    name, exact = terminal_file_name(record.source, record.synthetic), prescription.zones

    def write(title: str, path: Path, shapes: np.ndarray, levels: np.ndarray, **options: object) -> Export:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        degrees = ground.cells.to_degrees(shapes)
        frame = gpd.GeoDataFrame({"RATE": prescription.rates[levels]}, geometry=degrees, crs=WGS84)
        frame.to_file(folder / path, **options)
        return _summary(prescription, title, path, np.bincount(levels, shapely.area(shapes)), len(shapes))

    exports = {"geojson": write("GIS", Path(f"{name}.geojson"), *exact, RFC7946="YES", COORDINATE_PRECISION=10)}
    for key, terminal in TERMINALS.items():
        if wanted in (None, key):
            shapes = _limit_polygons(terminal.most_polygons, prescription) if terminal.most_polygons else exact
            shapes = shapes if terminal.takes_holes else polygons.without_holes(*shapes)
            exports[key] = write(terminal.title, Path(key, terminal.folder, f"{name}.shp"), *shapes)
    if wanted in (None, ISOXML):
        write_isoxml(prescription, name, folder / ISOXML)
        path, cells = Path(ISOXML, "TASKDATA", "TASKDATA.XML"), np.bincount(prescription.grid.ravel())
        exports[ISOXML] = _summary(prescription, "ISOBUS", path, cells, None)
    return exports


def _limit_polygons(limit: int, prescription: Prescription) -> tuple[np.ndarray, ...]:
    """Merge zones until at most `limit` are left, even after the field's edge has cut some in two."""
    ground, shapes, target = prescription.ground, prescription.zones, limit
    while len(shapes[0]) > limit:
        shapes = ground.zones(polygons.merge_zones(prescription.levels, ground.allowed, target))
        target = target * 3 // 4
    return shapes


def _summary(prescription: Prescription, title: str, path: Path, areas: np.ndarray, polygons: int | None) -> Export:
    """Sum up an export's area, amount and saving. `areas` holds the area at each rate level, in cells."""
    cells, rates = prescription.ground.cells, prescription.rates
    dose = cells.hectares(areas @ rates[: len(areas)])
    amount = dose * UNITS[prescription.settings.unit].per_hectare
    saving = float(1 - dose / (prescription.field_hectares * rates.max()))
    return Export(title, path.as_posix(), polygons, cells.hectares(areas[1:].sum()), amount, saving)
