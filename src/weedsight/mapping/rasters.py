"""Joining a map's parts into Cloud-Optimised GeoTIFFs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

import rasterio
import rasterio.shutil

from weedsight.core.classes import Classes, palette
from weedsight.data.imagery.orthomosaic import Grid
from weedsight.mapping.parts import NOT_SEEN, Part


def write_classes(path: Path, parts: Sequence[Part], grid: Grid, classes: Classes, tags: Mapping[str, str]) -> None:
    names = {f"class_{index}": name for index, name in enumerate(["background", *(plant.name for plant in classes)])}
    mosaic, band = _mosaic(parts, grid, 1, "class", {**tags, **names, f"class_{NOT_SEEN}": "not seen"})
    SubElement(band, "ColorInterp").text = "Palette"
    table = SubElement(band, "ColorTable")
    for colour in [(222, 212, 195), *palette(classes)[1:]]:
        SubElement(table, "Entry", {f"c{channel}": str(value) for channel, value in enumerate((*colour, 255), 1)})
    _write(mosaic, path)


def write_probability(path: Path, parts: Sequence[Part], grid: Grid, tags: Mapping[str, str]) -> None:
    _write(_mosaic(parts, grid, 2, "weed probability (%)", tags)[0], path)


def _mosaic(
    parts: Sequence[Part], grid: Grid, layer: int, title: str, tags: Mapping[str, str]
) -> tuple[Element, Element]:
    """A GDAL virtual raster of one layer of the parts, and its band."""
    mosaic = Element("VRTDataset", rasterXSize=str(grid.width), rasterYSize=str(grid.height))
    if grid.crs:
        SubElement(mosaic, "SRS").text = grid.crs
    if not grid.transform.is_identity:
        SubElement(mosaic, "GeoTransform").text = ", ".join(map(str, grid.transform.to_gdal()))
    metadata = SubElement(mosaic, "Metadata")
    for key, value in tags.items():
        SubElement(metadata, "MDI", key=key).text = value
    band = SubElement(mosaic, "VRTRasterBand", dataType="Byte", band="1", blockXSize="512", blockYSize="512")
    SubElement(band, "Description").text = title
    SubElement(band, "NoDataValue").text = str(NOT_SEEN)
    for part in parts:
        size = {"xSize": str(part.window.width), "ySize": str(part.window.height)}
        source = SubElement(band, "SimpleSource")
        SubElement(source, "SourceFilename").text = str(part.raster)
        SubElement(source, "SourceBand").text = str(layer)
        SubElement(source, "SrcRect", size, xOff="0", yOff="0")
        SubElement(source, "DstRect", size, xOff=str(part.window.col_off), yOff=str(part.window.row_off))
    return mosaic, band


def _write(mosaic: Element, path: Path) -> None:
    options = {"compress": "deflate", "level": 1, "resampling": "nearest", "bigtiff": "if_safer"}
    with rasterio.open(tostring(mosaic, "unicode")) as source:
        rasterio.shutil.copy(source, path, driver="COG", **options)
