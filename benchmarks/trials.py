"""Booms, `plots` and `compare` on real fields. usage: trials.py SCRATCH [booms] [change] [dates]

`booms` takes the maps that `scout.py SCRATCH 000 002 004 potato` has left there.
"""

from itertools import pairwise

import cv2
import geopandas as gpd
import numpy as np
import rasterio
import shapely
from scout import folder_of, original, score_map

from weedsight.data.imagery.orthomosaic import Orthomosaic
from weedsight.data.labels.projections import local_crs
from weedsight.errors import DataError
from weedsight.trials.offset import measure_offset
from yardsticks import kedro, main, shared

LIGHT, SHIFT = np.float32([0.72, 0.8, 0.88]), (0.24, -0.18)


def booms(_output):
    """Score square cells and 0.5 m sections along the rows, on an AB line and with none, against the labels."""
    for name in ("000", "002", "004", "potato"):
        (field, truth), given = original(name), {"rate": 200, "terminal": "mueller", "output": folder_of(name)}
        square = kedro("prescribe", source=field, **given)
        free = kedro("prescribe", source=field, section_width=0.5, heading="rows", **given)
        ground = gpd.read_file(next(free["Prescription"].glob("*.geojson"))).total_bounds
        way = np.radians(free["metrics"]["heading_degrees"])
        line = gpd.GeoSeries(
            [shapely.LineString([(0, 0), (50 * np.sin(way), 50 * np.cos(way))])], crs=local_crs(*ground[:2])
        )
        line.to_crs(4326).to_file(path := folder_of(name) / "ab.geojson")
        guided = kedro("prescribe", source=field, section_width=0.5, heading=path, **given)
        for title, run in {"square cells": square, "AB line": guided, "no AB line": free}.items():
            zones, figures = next(run["Prescription"].glob("*.geojson")), run["metrics"]
            scores = score_map.score(field, truth, next(folder_of(name).glob("fields/*/map")), zones)
            print(
                name,
                title,
                scores["covered"],
                scores["sprayed"],
                f"saving {figures['saving']:.3f}",
                figures["saving_by_section_width"],
            )


def _written(path, pixels, like, shift=(0, 0)):
    profile = like.profile | {"count": 3, "transform": rasterio.Affine.translation(*shift) * like.transform}
    with rasterio.open(path, "w", **profile) as file:
        file.write(pixels.transpose(2, 0, 1))
    return path


def change(output):
    """A third of the potato field's weeds is painted out of the later flight, and another third out of the earlier."""
    field, truth = original("potato")
    with rasterio.open(field) as file:
        pixels, labels = np.dstack(file.read((1, 2, 3))), score_map.read_truth(file, truth)
        _, weeds, boxes, middles = cv2.connectedComponentsWithStats(np.uint8(labels == score_map.WEED))
        rng, green = np.random.default_rng(0), cv2.dilate(np.uint8(labels != 0), np.ones((15, 15), np.uint8))
        fates = rng.choice(["gone", "survived", "new"], len(boxes))

        def without(fate):
            painted = pixels.copy()
            for number in np.flatnonzero(fates[1:] == fate) + 1:
                left, top, width, height, _ = boxes[number]
                box = np.s_[max(top - 8, 0) : top + height + 8, max(left - 8, 0) : left + width + 8]
                mask = cv2.dilate(np.uint8(weeds[box] == number), np.ones((15, 15), np.uint8)) > 0
                while True:  # Soil from anywhere that is bare.
                    y, x = rng.integers(0, np.subtract(labels.shape, mask.shape))
                    if not green[(soil := np.s_[y : y + mask.shape[0], x : x + mask.shape[1]])][mask].any():
                        break
                mask &= (labels[box] == 0) | (weeds[box] == number)
                painted[box][mask] = pixels[soil][mask]
            return painted

        flights = {
            "before": _written(output / "before.tif", without("new"), file),
            "after": _written(output / "after.tif", (without("gone") * LIGHT).astype(np.uint8), file, SHIFT),
            "same": _written(output / "same.tif", (pixels * LIGHT).astype(np.uint8), file, SHIFT),
        }
        places = shapely.points(np.transpose(file.transform * (middles[1:].T + 0.5)) + SHIFT)
    runs = folder_of("potato")
    for flight in flights.values():
        kedro("scout", source=flight, output=runs)
    for before, after in ((flights["before"], flights["after"]), (field, flights["same"])):
        run = kedro("compare", source=after, before=before, output=runs)
        print(after.stem, run["metrics"]["weeds"], "offset", np.round(run["metrics"]["offset"], 3), run["Report"])
        if after == flights["after"]:
            found = gpd.read_file(run["Change"] / "change.gpkg", layer="weeds")
            weed, nearest = found.sindex.nearest(places, return_all=False, max_distance=0.03)
            right = found["change"].to_numpy()[nearest] == fates[1:][weed]
            print(f"Of {len(places)} labelled weeds, {len(weed)} are on a map, and {right.sum()} in the right group")


def dates(_output):
    """The offset between real flights of one trial, weeks apart."""
    trial = gpd.read_file(shared("data/trial/plots.geojson"))
    crs = local_crs(*trial.to_crs(4326).union_all().centroid.coords[0])
    for before, after in pairwise(sorted(shared("data/trial").glob("*.tif"))):
        with Orthomosaic({before: None}) as first, Orthomosaic({after: None}) as second:
            try:
                offset = measure_offset(first, second, trial.to_crs(crs).union_all().convex_hull, crs)
                print(
                    before.stem, after.stem, np.round(offset.at_middle, 3), f"±{offset.off:.3f} on {offset.spots} spots"
                )
            except DataError as error:
                print(before.stem, after.stem, error)


if __name__ == "__main__":
    main(booms, change, dates)
