"""Inputs of any size for timing. They are generated, so they say nothing of accuracy."""

import datetime
import json
import shutil
from itertools import islice, product

import cv2
import geopandas as gpd
import numpy as np
import rasterio
import shapely
from PIL import Image

from weedsight.core.files import atomic_write
from weedsight.data import sample
from weedsight.mapping.weed_map import MapRecord, Stand, WeedMap

SIDE, ACROSS = 320, 5
BGR = [3, 1, 0]
"""NIR stands in for blue, so that a colour model can tell the weeds within a few steps."""
CLASSES = "classes: {weed: {role: weed}, crop: {role: crop}}\npixel_size: 0.005\nsynthetic: true\n"


def labelled_photos(root, count):
    """JPEG photos of distinct ground, each with its plants as LabelMe polygons."""
    if not (folder := root / f"photos-{count}").exists():
        with atomic_write(folder) as scratch:
            scratch.mkdir()
            for scene in range(count // ACROSS**2):
                pixels, labels = sample.scene((SIDE * ACROSS,) * 2, 0.3, np.random.default_rng([count, scene]))
                for number, (top, left) in enumerate(product(range(0, SIDE * ACROSS, SIDE), repeat=2)):
                    part, path = np.s_[top : top + SIDE, left : left + SIDE], scratch / f"s{scene}p{number}.jpg"
                    cv2.imwrite(path, pixels[part][..., BGR], [cv2.IMWRITE_JPEG_QUALITY, 90])
                    path.with_suffix(".json").write_text(json.dumps({"shapes": list(_shapes(labels[part]))}))
            (scratch / "dataset.yml").write_text(CLASSES)
    return folder


def overlapping_tiles(root, photos, count, side=128, stride=56):
    """The first so many tiles of some photos, under names that say nothing of their places."""
    if not (folder := root / f"tiles-{count}").exists():
        views = (np.lib.stride_tricks.sliding_window_view(cv2.imread(path), (side, side, 3)) for path in photos)
        tiles = (tile for view in views for row in view[::stride, ::stride, 0] for tile in row)
        with atomic_write(folder) as scratch:
            scratch.mkdir()
            for number, tile in enumerate(islice(tiles, count)):
                cv2.imwrite(scratch / f"tile{number}.jpg", tile)
    return folder


def orthomosaic(root, repeat):
    """The colours of a sample field, `repeat` times across and down: 3.84 megapixels each."""
    if not (folder := root / f"field-{repeat}").exists():
        with atomic_write(folder) as scratch:
            sample.write_field(scratch, 7)
            with rasterio.open(scratch / "field.tif") as small:
                pixels, grid = np.tile(small.read((1, 2, 4, 5)), (repeat, repeat)), small.meta
            grid |= {"count": 4, "height": pixels.shape[1], "width": pixels.shape[2]}
            with rasterio.open(scratch / "field.tif", "w", tiled=True, compress="deflate", zlevel=1, **grid) as large:
                large.write(pixels)
            (scratch / "field.yml").write_text(CLASSES)
    return folder / "field.tif"


def photo(root, width, height):
    if not (path := root / f"photo-{width}" / "photo.jpg").exists():
        path.parent.mkdir(parents=True)
        path.with_name("dataset.yml").write_text(CLASSES)
        cv2.imwrite(path, sample.scene((height, width), 0.2, np.random.default_rng(width))[0][..., BGR])
    return path


def _shapes(labels):
    for index, name in enumerate(sample.CLASSES, 1):
        for border in cv2.findContours((labels == index).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]:
            if len(corners := cv2.approxPolyDP(border, 2.5, True)[:, 0]) > 2:
                yield {"label": name, "points": (corners + 0.25).tolist(), "shape_type": "polygon"}


def large_map(folder, like, hectares, plants):
    """A square field's weed map, with a real map's model and validation. Half its weeds stand in patches."""
    rng, side, weed_map = np.random.default_rng(0), (hectares * 10_000) ** 0.5, WeedMap(folder)
    folder.mkdir(parents=True)
    spots = rng.uniform(0, side, (plants, 2))
    spots[::2] = rng.choice(rng.uniform(0, side, (300, 2)), len(spots[::2])) + rng.normal(0, 4, spots[::2].shape)
    outlines = shapely.buffer(shapely.points(spots % side + sample.FIELD_CORNER), rng.uniform(0.02, 0.08, plants), 4)
    columns = {"class": "weed", "role": "weed", "area_m2": shapely.area(outlines), "confidence": 0.99}
    weeds = gpd.GeoDataFrame(columns, geometry=outlines, crs=sample.FIELD_EPSG)
    ground = gpd.GeoSeries([shapely.box(*sample.FIELD_CORNER, *np.add(sample.FIELD_CORNER, side))], crs=weeds.crs)
    for layer, rows in {"plants": weeds, "faint_weeds": weeds[:0], "seen": ground}.items():
        rows.to_file(weed_map.plants, layer=layer)
    Image.new("RGB", (1600, 1600), sample.SOIL[:3]).save(weed_map.overview)
    shutil.copyfile(like.holdout, weed_map.holdout)
    (west, south), old = sample.FIELD_CORNER, like.record()
    changes = {
        "crs": weeds.crs.to_wkt(),
        "date": datetime.date.today(),
        "source_stamps": {},
        "overview_transform": (side / 1600, 0, west, 0, -side / 1600, south + side),
        "stands": dict.fromkeys(old.stands, Stand(plants=plants, cover=0, plants_per_m2=plants / side**2)),
    }
    weed_map.record_file.write_text(MapRecord.model_dump_json(old.model_copy(update=changes)))
    return weed_map


def plot_grid(field, count, root):
    """About so many plots, which fill a flight and lie a little askew."""
    with rasterio.open(field) as file:
        across, (width, height) = round(count**0.5), (file.width, file.height)
        steps = np.array([width / across, height / -(-count // across)])
        corners = np.c_[np.arange(count) % across, np.arange(count) // across] * steps
        boxes = gpd.GeoSeries(shapely.box(*corners.T, *(corners + 0.9 * steps).T), crs=file.crs).rotate(1)
        plots = gpd.GeoDataFrame({"plot": range(count)}, geometry=boxes.affine_transform(file.transform.to_shapely()))
    plots.to_file(path := root / f"plots-{count}.gpkg")
    return path
