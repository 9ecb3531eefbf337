"""Weeds are painted at known places, mapped by their colour, and looked up in every export by another reader."""

import json
import tempfile
from pathlib import Path

import cv2
import geopandas as gpd
import numpy as np
import pyproj
import pytest
import rasterio
import shapefile
import shapely
from isoxml.converter.np_grid import to_numpy_array
from isoxml.util.isoxml_io import isoxml_from_path

from support import UTM, write_raster
from weedsight.core.card import SavedModel
from weedsight.core.classes import PlantClass
from weedsight.engine import runtimes
from weedsight.mapping.mapper import Mapper
from weedsight.mapping.weed_map import WeedMap
from weedsight.spraying.exports import export
from weedsight.spraying.prescription import prescribe
from weedsight.spraying.settings import TERMINALS, PrescriptionSettings

PIXEL, FOOT = 0.02, 1200 / 3937
GRIDS = {
    "metres": (UTM, rasterio.Affine(PIXEL, 0, 500_000, 0, -PIXEL, 5_500_000)),
    "rotated": ("EPSG:32721", rasterio.Affine(PIXEL, 0, 700_000, 0, -PIXEL, 6_100_000) * rasterio.Affine.rotation(25)),
    "feet": ("EPSG:2263", rasterio.Affine(PIXEL / FOOT, 0, 1_000_000, 0, -PIXEL / FOOT, 200_000)),
    "degrees": ("EPSG:4326", rasterio.Affine(PIXEL / 55_800, 0, 9, 0, -PIXEL / 111_412, 60)),
}
# Places in metres from the upper left of a field of 24 × 14.
DOCK, PATCH, GRASS, BEET, FAINT = (8, 2), (19, 11), (14, 3), (4, 11), (11, 12)
SOIL, HOLE, COLLAR, BY_DOCK, PAST_DOCK = (8, 12), (11, 7), (1, 1), (8.55, 2), (9.2, 2)
CLASSES = [
    PlantClass(name="dock", role="weed"),
    PlantClass(name="grass", role="weed"),
    PlantClass(name="beet", role="crop"),
]


class ByColour:
    name = "by colour"

    def __call__(self, pixels):
        plants = np.where(pixels[..., 3:] == 1, pixels[..., :3], 0).transpose(0, 3, 1, 2)
        return np.concatenate([255 - plants.max(1, keepdims=True), plants], 1)


def bare_ground(shape=(700, 1200)):
    """Dock, grass and beet as probabilities, a constant, and alpha. Grain under the least threshold is its texture."""
    pixels = np.full((*shape, 5), (0, 0, 0, 1, 255), np.uint8)
    pixels[..., 1] = np.random.default_rng(0).integers(0, 5, shape)
    return pixels


def known_places():
    pixels = bare_ground()
    plants = [(DOCK, 5, 0, 240), (PATCH, 75, 0, 240), (GRASS, 4, 1, 240), (BEET, 9, 2, 240), (FAINT, 4, 0, 20)]
    for place, radius, band, value in plants:
        pixels[cv2.circle(np.zeros((700, 1200)), [round(at / PIXEL) for at in place], radius, 1, -1) > 0, band] = value
    pixels[:200, :200, 4] = pixels[320:380, 520:580, 4] = pixels[600, 400, 4] = 0  # The last is a glint on SOIL.
    return pixels


class Field:
    def __init__(self, folder, model, grid=GRIDS["metres"], pixels=None, boundary=None, **card):
        self.folder, (self.crs, self.transform) = folder, grid
        pixels = known_places() if pixels is None else pixels
        self.source = write_raster(folder / "Süd <b>.tif", pixels, self.crs, self.transform)
        (folder / "dataset.yml").write_text("bands: [red, green, blue, nir, alpha]")
        card = model.card.with_network("fast", threshold=0.5).model_copy(
            update={"classes": CLASSES, "pixel_size": PIXEL, "synthetic": False, **card}
        )
        self.map = WeedMap(folder / "map")
        self.map.folder.mkdir()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(runtimes, "fastest_runtime", lambda *_: ByColour())
            mapper = Mapper(
                SavedModel(model.folder, card, "swnet/7"),
                "fast",
                folder / "work",
                folder,
                overrule=True,
                boundary=boundary,
            )
            mapper.map(self.source, self.map)

    def degrees(self, places):
        to_degrees = pyproj.Transformer.from_crs(self.crs, 4326, always_xy=True)
        return list(to_degrees.itransform(self.transform * (x / PIXEL, y / PIXEL) for x, y in places))

    def area(self, name, *bounds):
        shape = shapely.Polygon(self.degrees(shapely.box(*bounds).exterior.coords))
        gpd.GeoSeries([shape], crs=4326).to_crs(3857).to_file(self.folder / name)
        return self.folder / name

    def prescribe(self, **settings):
        return prescribe(self.map, PrescriptionSettings(**{"rate": 200, "threshold": 0.5, **settings}))

    def sprayed(self, **settings):
        """The ground that the GeoJSON sprays, in the raster's system."""
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, export(self.prescribe(terminal="isoxml", **settings), Path(folder))["geojson"].path)
            return gpd.read_file(path).query("RATE > 0").to_crs(self.crs).union_all()

    def rates(self, folder, places, **settings):
        """The rates at some places, on which all formats must agree."""
        exports, points = export(self.prescribe(**settings), folder), self.degrees(places)
        exports.pop("dji", None)  # Its pixels are coarser.
        readers = {"geojson": from_geojson, "isoxml": from_isoxml}
        found = {key: readers.get(key, from_shapefile)(folder / file.path, points) for key, file in exports.items()}
        assert found == dict.fromkeys(["geojson", "isoxml", *TERMINALS], found["geojson"])
        return found["geojson"]


def from_features(features, points):
    shapes = [shapely.geometry.shape(feature["geometry"]) for feature in features]
    assert {shape.geom_type for shape in shapes} == {"Polygon"}
    assert shapely.is_valid(shapes).all()
    assert shapely.area(shapes).sum() == pytest.approx(shapely.box(*shapely.total_bounds(shapes)).area, rel=1e-4)
    return [
        features[shapely.contains_xy(shapes, *point).tolist().index(True)]["properties"]["RATE"] for point in points
    ]


def from_geojson(path, points):
    return from_features(json.loads(path.read_bytes())["features"], points)


def from_shapefile(path, points):
    assert pyproj.CRS(path.with_suffix(".prj").read_text()).equals(4326, ignore_axis_order=True)
    with shapefile.Reader(path) as file:
        return from_features(file.__geo_interface__["features"], points)


def from_isoxml(path, points):
    data, files = isoxml_from_path(path)
    grid = data.tasks[0].grids[0]
    values, south, west = (
        to_numpy_array(files[grid.filename], grid),
        float(grid.minimum_north_position),
        float(grid.minimum_east_position),
    )
    rates = np.full(256, np.nan)
    for zone in data.tasks[0].treatment_zones:
        rates[zone.code] = zone.process_data_variables[0].process_data_value / 10_000
    lon, lat = np.transpose(points)
    rows, columns = ((lat - south) / grid.cell_north_size).astype(int), ((lon - west) / grid.cell_east_size).astype(int)
    on_grid = (lat >= south) & (lon >= west) & (rows < len(values)) & (columns < values.shape[1])
    return (rates[values[rows * on_grid, columns * on_grid]] * on_grid).tolist()
