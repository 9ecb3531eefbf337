"""This module writes a spray drone's files as DJI Agras is reported to read them. DJI publishes no specification."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import rasterio
import shapely

from weedsight.data.labels.projections import WGS84
from weedsight.spraying.rasters import Raster


def write_dji(raster: Raster, rates: np.ndarray, boundary: shapely.Polygon, name: str, folder: Path) -> None:
    """Write the `rates`, which must be per hectare, with north up and no nodata value."""
    (rows, columns), path = raster.cells.shape, folder / "Rx" / f"{name}.tif"
    north_up = raster.cells.transform * rasterio.Affine(1, 0, 0, 0, -1, rows)
    for part in ("Rx", "Shapefile"):
        (folder / part).mkdir(parents=True)
    with rasterio.open(path, "w", "GTiff", columns, rows, 1, WGS84, north_up, "float32") as file:
        file.write(rates.astype(np.float32)[raster.levels[::-1]], 1)
    # Ten decimals of a pixel's size would add up to centimetres across a field.
    steps = [f"{step:.14f}" for step in (north_up.a, 0, 0, north_up.e)]
    path.with_suffix(".tfw").write_text(
        "".join(f"{line}\n" for line in (*steps, *(f"{at:.10f}" for at in north_up * (0.5, 0.5))))
    )
    gpd.GeoDataFrame({"NAME": [name]}, geometry=[boundary], crs=WGS84).to_file(folder / "Shapefile" / f"{name}.shp")
