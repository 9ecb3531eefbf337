"""This module joins a field's finished parts into its weed map, whose rasters are Cloud-Optimised GeoTIFFs."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby, pairwise
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
from PIL import Image

from weedsight.core.classes import Classes, palette
from weedsight.data.imagery.flaws import CAUSES, code_of
from weedsight.data.imagery.orthomosaic import Grid
from weedsight.mapping.cogs import TILE, write_cog
from weedsight.mapping.flight import Flight
from weedsight.mapping.inventory import write_plants
from weedsight.mapping.parts import NOT_SEEN, SEEN, Part, overview_shrink
from weedsight.mapping.weed_map import Stand, WeedMap
from weedsight.tasks.base import Task


def assemble(
    parts: list[Part], flight: Flight, weed_map: WeedMap, tags: dict[str, str], task: Task
) -> tuple[dict[str, Stand], float | None, dict[str, float]]:
    """Write the map's files. Return each class's stand, the area seen, and the count of pixels with each flaw."""
    grid = flight.grid
    rasters = {
        "classes": _classes_template(grid, flight.card.classes, tags),
        "probability": _template(grid, "weed probability (%)", tags)[0],
    }
    with ThreadPoolExecutor() as pool:
        writing = [
            pool.submit(write_cog, getattr(weed_map, name), tostring(template, "unicode"), _strips(parts, grid, name))
            for name, template in rasters.items()
        ]
        writing.append(pool.submit(_write_overview, weed_map.overview, parts, flight))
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


def _strips(parts: list[Part], grid: Grid, layer: str) -> Iterator[np.ndarray]:
    """Yield one layer of the whole field, by rows of windows. Each strip overwrites the last."""
    rows = {top: list(row) for top, row in groupby(parts, lambda part: part.window.row_off)}
    side = max(part.window.height for part in parts)
    bottoms = (top + row[0].window.height for top, row in rows.items())
    cuts, room = sorted({0, grid.height, *rows, *bottoms}), np.empty((side, grid.width), np.uint8)
    for top, bottom in pairwise(cuts):
        for start in range(top, bottom, side):  # Unseen ground may be taller than a window.
            (strip := room[: bottom - start]).fill(NOT_SEEN)
            for part in rows.get(top, ()):
                strip[:, part.window.toslices()[1]] = part.layer(getattr(part, layer))
            yield strip


def _classes_template(grid: Grid, classes: Classes, tags: dict[str, str]) -> Element:
    names = {f"class_{index}": name for index, name in enumerate(["background", *(plant.name for plant in classes)])}
    raster, band = _template(grid, "class", {**tags, **names, f"class_{NOT_SEEN}": "not seen"})
    SubElement(band, "ColorInterp").text = "Palette"
    table = SubElement(band, "ColorTable")
    for colour in [(222, 212, 195), *palette(classes)[1:]]:
        SubElement(table, "Entry", {f"c{channel}": str(value) for channel, value in enumerate((*colour, 255), 1)})
    return raster


def _template(grid: Grid, title: str, tags: dict[str, str]) -> tuple[Element, Element]:
    """Return a GDAL virtual raster that says all about a layer but its pixels, and its band."""
    raster = Element("VRTDataset", rasterXSize=str(grid.width), rasterYSize=str(grid.height))
    if grid.crs:
        SubElement(raster, "SRS").text = grid.crs
    if not grid.transform.is_identity:
        SubElement(raster, "GeoTransform").text = ", ".join(map(str, grid.transform.to_gdal()))
    metadata = SubElement(raster, "Metadata")
    for key, value in tags.items():
        SubElement(metadata, "MDI", key=key).text = value
    band = SubElement(raster, "VRTRasterBand", dataType="Byte", band="1", blockXSize="512", blockYSize="512")
    SubElement(band, "Description").text = title
    SubElement(band, "NoDataValue").text = str(NOT_SEEN)
    if halvings := max(math.ceil(math.log2(max(grid.width, grid.height) / TILE)), 0):  # Else GDAL would compute them.
        SubElement(raster, "OverviewList").text = " ".join(str(2 << level) for level in range(halvings))
    return raster, band
