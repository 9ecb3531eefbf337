"""This module joins a field's finished parts into its weed map, whose rasters are Cloud-Optimised GeoTIFFs."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
import rasterio
import rasterio.shutil
from PIL import Image

from weedsight.core.classes import Classes, palette
from weedsight.data.imagery.flaws import CAUSES, code_of
from weedsight.data.imagery.orthomosaic import Grid
from weedsight.mapping.flight import Flight
from weedsight.mapping.inventory import write_plants
from weedsight.mapping.parts import NOT_SEEN, SEEN, Part, overview_shrink
from weedsight.mapping.weed_map import Stand, WeedMap
from weedsight.tasks.base import Task


def assemble(
    parts: list[Part], flight: Flight, weed_map: WeedMap, tags: dict[str, str], task: Task
) -> tuple[dict[str, Stand], float | None, dict[str, float]]:
    """Write the map's files. Return each class's stand, the area seen, and the count of pixels with each flaw."""
    probability, _ = _mosaic(parts, flight.grid, 2, "weed probability (%)", tags)
    with ThreadPoolExecutor() as pool:
        writing = [
            pool.submit(_write_classes, weed_map.classes, parts, flight.grid, flight.card.classes, tags),
            pool.submit(_write, probability, weed_map.probability),
            pool.submit(_write_overview, weed_map.overview, parts, flight),
        ]
        totals = write_plants(weed_map.plants, parts, flight, tags, task)
        for job in writing:
            job.result()
    seen = totals["pixels"][SEEN]
    seen_m2 = flight.pixel_size and seen * flight.pixel_size**2
    stands = {
        plant.name: Stand(plants=count, cover=pixels / seen, plants_per_m2=seen_m2 and count / seen_m2)
        for plant, (pixels, count) in zip(flight.card.classes, totals.loc[1:].to_numpy(), strict=True)
    }
    flawed = {cause: float(totals["pixels"][-code_of(cause)]) for cause in CAUSES}
    return stands, seen_m2, {cause: pixels for cause, pixels in flawed.items() if pixels}


def _write_overview(path: Path, parts: list[Part], flight: Flight) -> None:
    shrink = overview_shrink(flight)
    picture = np.full((-(-flight.grid.height // shrink), -(-flight.grid.width // shrink), 3), 255, np.uint8)
    for part in parts:
        thumbnail = np.load(part.thumbnail)
        top, left = -(-part.window.row_off // shrink), -(-part.window.col_off // shrink)
        picture[top : top + thumbnail.shape[0], left : left + thumbnail.shape[1]] = thumbnail
    Image.fromarray(picture).save(path, quality=88)


def _write_classes(path: Path, parts: list[Part], grid: Grid, classes: Classes, tags: dict[str, str]) -> None:
    names = {f"class_{index}": name for index, name in enumerate(["background", *(plant.name for plant in classes)])}
    mosaic, band = _mosaic(parts, grid, 1, "class", {**tags, **names, f"class_{NOT_SEEN}": "not seen"})
    SubElement(band, "ColorInterp").text = "Palette"
    table = SubElement(band, "ColorTable")
    for colour in [(222, 212, 195), *palette(classes)[1:]]:
        SubElement(table, "Entry", {f"c{channel}": str(value) for channel, value in enumerate((*colour, 255), 1)})
    _write(mosaic, path)


def _mosaic(parts: list[Part], grid: Grid, layer: int, title: str, tags: dict[str, str]) -> tuple[Element, Element]:
    """Return a GDAL virtual raster of one layer of the parts, and its band."""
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
