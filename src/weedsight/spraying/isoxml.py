"""This module writes ISO 11783-10 task data in version 3.3, which terminals of version 4 read too."""

from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import shapely

from weedsight.core.environment import __version__
from weedsight.spraying.prescription import Prescription
from weedsight.spraying.rasters import Raster
from weedsight.spraying.settings import UNITS

GRID_FILE = "GRD00001"
OFF_ZONE, LOST_ZONE, OUTSIDE_ZONE = 1, 253, 254
"""These are treatment zones' codes. Each rate's follows on from the first."""


def write_isoxml(prescription: Prescription, raster: Raster, name: str, folder: Path) -> None:
    settings, unit = prescription.settings, UNITS[prescription.settings.unit]
    folder.mkdir(parents=True)
    (raster.levels + OFF_ZONE).tofile(folder / f"{GRID_FILE}.bin")  # Both run north from the south-west corner.

    software = {"ManagementSoftwareManufacturer": "weedsight", "ManagementSoftwareVersion": __version__}
    root = Element("ISO11783_TaskData", software, VersionMajor="3", VersionMinor="3", DataTransferOrigin="1")
    SubElement(root, "CTR", A="CTR1", B=settings.customer or "weedsight")
    SubElement(root, "FRM", A="FRM1", B=settings.farm or "weedsight", I="CTR1")
    square_metres = str(round(prescription.field_hectares * 10_000))
    field = SubElement(root, "PFD", A="PFD1", C=settings.field_name or name, D=square_metres, E="CTR1", F="FRM1")
    _add_boundary(field, prescription.ground.cells.to_degrees(prescription.ground.outline))
    SubElement(root, "PDT", A="PDT1", B=settings.product or "Spray mix")
    SubElement(root, "VPN", A="VPN1", B="0", C=f"{1 / unit.iso_steps:.9f}", D="1", E=settings.unit)

    zones = {"H": str(OFF_ZONE), "I": str(LOST_ZONE), "J": str(OUTSIDE_ZONE)}
    task = SubElement(root, "TSK", zones, A="TSK1", B=name, C="CTR1", D="FRM1", E="PFD1", G="1")
    rates = {OFF_ZONE + level: (f"{rate:g} {settings.unit}", rate) for level, rate in enumerate(prescription.rates)}
    # A sprayer that has lost its position goes on spraying, unless it could be over a no-spray area.
    rates[LOST_ZONE] = "Position lost", 0 if settings.no_spray else prescription.rates.max()
    rates[OUTSIDE_ZONE] = "Out of field", 0
    for code, (title, rate) in rates.items():
        zone = SubElement(task, "TZN", A=str(code), B=title)
        SubElement(zone, "PDV", A=unit.ddi, B=str(round(rate * unit.iso_steps)), C="PDT1", E="VPN1")
    (east_step, _, west, _, north_step, south), (rows, columns) = raster.cells.transform[:6], raster.cells.shape
    place = {"A": f"{south:.9f}", "B": f"{west:.9f}", "C": f"{north_step:.12f}", "D": f"{east_step:.12f}"}
    SubElement(task, "GRD", place, E=str(columns), F=str(rows), G=GRID_FILE, H=str(rows * columns), I="1")
    indent(root)
    ElementTree(root).write(folder / "TASKDATA.XML", "UTF-8", xml_declaration=True)


def _add_boundary(field: Element, outline: shapely.Geometry) -> None:
    for part in shapely.get_parts(outline):
        polygon = SubElement(field, "PLN", A="1")
        for number, ring in enumerate(shapely.get_rings(part)):
            line = SubElement(polygon, "LSG", A="2" if number else "1")  # A hole, or the outer ring.
            for longitude, latitude in ring.coords:
                SubElement(line, "PNT", A="2", C=f"{latitude:.9f}", D=f"{longitude:.9f}")
