"""A prescription as files: a folder for each terminal's stick, and GeoJSON."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np

from weedsight.field import zones
from weedsight.field.cells import WGS84
from weedsight.field.isoxml import write_isoxml
from weedsight.field.prescription import Prescription
from weedsight.field.settings import ISOXML, TERMINALS, UNITS


@dataclass(frozen=True)
class Export:
    """What one file treats. A cap on polygons can make that more than the prescription asks."""

    title: str
    path: str
    polygons: int | None
    hectares: float
    amount: float
    saving: float


def export(prescription: Prescription, folder: Path) -> dict[str, Export]:
    """`geojson` comes first, and is the prescription as it is."""
    name, wanted, levels = _plain_name(prescription), prescription.settings.terminal, prescription.levels
    exact = zones.polygons(levels)

    def write(
        title: str, path: Path, grid: np.ndarray, shapes: np.ndarray, values: np.ndarray, **options: object
    ) -> Export:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        table = gpd.GeoDataFrame(
            {"RATE": prescription.rates[values]}, geometry=prescription.cells.to_degrees(shapes), crs=WGS84
        )
        table.to_file(folder / path, **options)
        return _summary(prescription, title, path, grid, len(shapes))

    exports = {"geojson": write("GIS", Path(f"{name}.geojson"), levels, *exact, RFC7946="YES", COORDINATE_PRECISION=9)}
    for key, terminal in TERMINALS.items():
        if wanted in (None, key):
            grid = (
                zones.merged(levels, prescription.allowed, terminal.most_polygons) if terminal.most_polygons else levels
            )
            shapes = exact if grid is levels else zones.polygons(grid)
            shapes = shapes if terminal.takes_holes else zones.without_holes(*shapes)
            exports[key] = write(terminal.title, Path(key, terminal.folder, f"{name}.shp"), grid, *shapes)
    if wanted in (None, ISOXML):
        write_isoxml(prescription, name, folder / ISOXML)
        exports[ISOXML] = _summary(prescription, "ISOBUS", Path(ISOXML, "TASKDATA", "TASKDATA.XML"), levels, None)
    return exports


def _summary(prescription: Prescription, title: str, path: Path, levels: np.ndarray, polygons: int | None) -> Export:
    cells, rates = prescription.cells, prescription.rates
    dose = np.bincount(levels.ravel(), minlength=len(rates)) @ rates
    amount = cells.hectares(dose) * UNITS[prescription.settings.unit].per_hectare
    saving = float(1 - dose / (prescription.allowed.sum() * rates.max()))
    return Export(title, path.as_posix(), polygons, cells.hectares((levels > 0).sum()), amount, saving)


def _plain_name(prescription: Prescription) -> str:
    """The field's name in the few, plain characters that terminals show."""
    record = prescription.record
    stem = unicodedata.normalize("NFKD", Path(record.source).stem).encode("ascii", "ignore").decode()
    return ("SYNTHETIC_" * record.synthetic + (re.sub(r"\W+", "_", stem).strip("_") or "field"))[:30]
