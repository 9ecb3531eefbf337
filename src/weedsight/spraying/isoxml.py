"""This module writes ISO 11783-10 task data in version 3.3, which terminals of version 4 read too."""

from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import numpy as np

from weedsight.core.environment import __version__
from weedsight.spraying.prescription import Prescription
from weedsight.spraying.settings import UNITS

GRID_FILE = "GRD00001"
DEFAULT_ZONE, LOST_ZONE, OUTSIDE_ZONE = "1", "2", "3"


def write_isoxml(prescription: Prescription, name: str, stick: Path) -> None:
    cells, unit, folder = prescription.ground.cells, UNITS[prescription.settings.unit], stick / "TASKDATA"
    folder.mkdir(parents=True)
    values = np.round(prescription.rates * unit.iso_steps).astype("<i4")
    values[prescription.grid].tofile(folder / f"{GRID_FILE}.bin")  # Both run north from the south-west corner.

    software = {"ManagementSoftwareManufacturer": "weedsight", "ManagementSoftwareVersion": __version__}
    root = Element("ISO11783_TaskData", software, VersionMajor="3", VersionMinor="3", DataTransferOrigin="1")
    SubElement(root, "CTR", A="CTR1", B="weedsight")
    SubElement(root, "FRM", A="FRM1", B="weedsight", I="CTR1")
    square_metres = round(prescription.field_hectares * 10_000)
    SubElement(root, "PFD", A="PFD1", C=name, D=str(square_metres), E="CTR1", F="FRM1")
    zones = {"H": DEFAULT_ZONE, "I": LOST_ZONE, "J": OUTSIDE_ZONE}
    task = SubElement(root, "TSK", zones, A="TSK1", B=name, C="CTR1", D="FRM1", E="PFD1", G="1")
    # A sprayer that has lost its position goes on spraying, unless it could be over a no-spray area.
    lost_rate = 0 if prescription.settings.no_spray else values.max()
    rates = {DEFAULT_ZONE: ("Default", 0), LOST_ZONE: ("Position lost", lost_rate), OUTSIDE_ZONE: ("Out of field", 0)}
    for code, (title, value) in rates.items():
        SubElement(SubElement(task, "TZN", A=code, B=title), "PDV", A=unit.ddi, B=str(value))
    corner = {"A": f"{cells.south:.9f}", "B": f"{cells.west:.9f}"}
    steps = {"C": f"{cells.north_step:.12f}", "D": f"{cells.east_step:.12f}"}
    size = {"E": str(cells.shape[1]), "F": str(cells.shape[0]), "H": str(prescription.levels.size * 4)}
    SubElement(task, "GRD", corner | steps | size, G=GRID_FILE, I="2", J=DEFAULT_ZONE)
    indent(root)
    ElementTree(root).write(folder / "TASKDATA.XML", "UTF-8", xml_declaration=True)
