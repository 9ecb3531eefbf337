"""Painted fields of row crops, whose rows and plants are known."""

from dataclasses import dataclass

import cv2
import geopandas as gpd
import numpy as np
import rasterio
import shapely

from support import UTM, write_raster

SOIL, CROP, WEED = 0, 1, 2
PIXEL = 0.01
GRID = rasterio.Affine(PIXEL, 0, 500_000, 0, -PIXEL, 5_500_000)
COLOURS = {"crop": (95, 160, 50), "weed": (55, 125, 75), "thistle": (120, 175, 125)}


def straight(side, spacing=50, degrees=0):
    """Lines in pixels across a square."""
    lines = shapely.MultiLineString([[(x, -side), (x, 2 * side)] for x in np.arange(25 - side, 2 * side, spacing)])
    return within(shapely.affinity.rotate(lines, degrees, (side / 2, side / 2)), shapely.box(0, 0, side, side))


def within(lines, area):
    return [line for line in shapely.get_parts(shapely.intersection(lines, area)) if line.length > 0]


@dataclass
class Sown:
    pixels: np.ndarray
    truth: np.ndarray
    plants: dict

    def write(self, path, transform=GRID, **options):
        return write_raster(path, self.pixels, transform=transform, **options)

    def marks(self, path, count=12, **names):
        """Points on the first plants of some kinds, under the given names."""
        rows = [
            (name, shapely.Point(GRID * (x + 0.5, y + 0.5)))
            for kind, name in names.items()
            for x, y in self.plants[kind][:count]
        ]
        gpd.GeoDataFrame(rows, columns=["label", "geometry"], crs=UTM).to_crs(4326).to_file(path)
        return path


def sow(rows, side=1024, weeds=260, thistles=0, seed=0, scattered_crop=0):
    """Four-leaved crop plants every 26 cm along the rows, and round weeds anywhere, the rows included."""
    rng = np.random.default_rng(seed)
    grey = cv2.GaussianBlur(rng.normal(0, 40, (side, side)), (0, 0), 1.5)
    pixels, truth = np.zeros((side, side, 3), np.uint8) + np.uint8([135, 112, 90]), np.zeros((side, side), np.uint8)
    spots = [
        shapely.get_coordinates(shapely.line_interpolate_point(row, np.arange(rng.uniform(0, 20), row.length, 26)))
        for row in rows
    ]
    spots = np.concatenate([*spots, rng.uniform(0, side, (scattered_crop, 2))])
    spots = rng.permutation(spots + rng.normal(0, 0.8, spots.shape)).round().astype(int).clip(0, side - 1)
    plants = {"crop": spots.tolist(), "weed": [], "thistle": []}
    for centre in plants["crop"]:
        for angle in rng.uniform(0, 90) + np.array([0, 90]):
            for canvas, value in ((pixels, COLOURS["crop"]), (truth, CROP)):
                cv2.ellipse(canvas, centre, (6, 2), angle, 0, 360, value, -1)
    for kind, count, radius in (("weed", weeds, 3), ("thistle", thistles, 5)):
        while len(plants[kind]) < count:
            x, y = rng.integers(10, side - 10, 2).tolist()
            if not truth[y - radius - 2 : y + radius + 3, x - radius - 2 : x + radius + 3].any():
                plants[kind].append([x, y])
                for canvas, value in ((pixels, COLOURS[kind]), (truth, WEED)):
                    cv2.circle(canvas, (x, y), radius, value, -1)
    pixels = pixels * np.exp(grey / 130)[..., None] + rng.normal(0, 1.5, pixels.shape)
    return Sown(pixels.clip(0, 255).astype(np.uint8), truth, plants)
