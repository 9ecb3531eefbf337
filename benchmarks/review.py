"""The spot check and the gallery of `review`, with a real field's labels as the answers.

usage: review.py SCRATCH check FIELD...     on the maps that `scout.py SCRATCH FIELD` has left there
       review.py SCRATCH gallery FIELD...
"""

import sys
import time
from dataclasses import replace

import cv2
import geopandas as gpd
import numpy as np
import rasterio
import shapely
from scout import SCRATCH, drawn_marks, folder_of, original, score_map

import weedsight
from weedsight.app import places
from weedsight.app.review.checking import ground_to_check, to_draw_from
from weedsight.app.review.field import open_for_review
from weedsight.app.review.gallery import least_sure
from weedsight.mapping.weed_map import WeedMap
from weedsight.spraying.prescription import prescribe
from weedsight.spraying.settings import PrescriptionSettings
from weedsight.spraying.spot_check import SpotCheck

DRAWS = 200


def weeds_in_cells(field, truth, cells):
    """The number of labelled weeds whose middle lies in each cell."""
    with rasterio.open(field) as file:
        _, _, stats, centres = cv2.connectedComponentsWithStats(
            np.uint8(score_map.read_truth(file, truth) == score_map.WEED)
        )
        x, y = file.transform * (centres[1:][stats[1:, cv2.CC_STAT_AREA] >= 16].T + 0.5)
        points = gpd.points_from_xy(x, y, crs=file.crs).to_crs(4326)
    x, y = shapely.get_coordinates(cells.from_degrees(np.array(points))).T
    return np.histogram2d(y, x, cells.shape, [(0, side) for side in cells.shape])[0]


def check(name):
    path, truth = original(name)
    field = open_for_review(str(path), str(folder_of(name)))
    good = prescribe(field.map.weed_map, PrescriptionSettings(rate=1))
    patches = cv2.resize(
        np.random.default_rng(0).random((12, 12)), good.levels.shape[::-1], interpolation=cv2.INTER_CUBIC
    )
    maps = {
        "good": good,
        "poor: sure weeds alone, no buffer": prescribe(
            field.map.weed_map, PrescriptionSettings(rate=1, threshold=0.97, buffer=0)
        ),
        "poor: blind on a quarter of the ground": replace(
            good, levels=good.levels * (patches > np.quantile(patches, 0.25))
        ),
    }
    weeds, (green, weedy) = weeds_in_cells(path, truth, good.ground.cells), to_draw_from(good, field.imagery, field.map)
    for title, prescription in maps.items():
        sprayed, unsprayed = ground_to_check(prescription)
        counted, covers = {True: weeds * sprayed, False: weeds * unsprayed}, []
        for seed in range(DRAWS):
            drawn = SpotCheck.drawn(
                sprayed, unsprayed, green, weedy & (sprayed | ("blind" not in title)), 0.25, seed
            ).places
            seen = (counted[one.sprayed][one.row :, one.column :][: one.side, : one.side].any() for one in drawn)
            covers.append(
                SpotCheck(
                    places=[
                        one.model_copy(update={"has_weed": bool(yes)}) for one, yes in zip(drawn, seen, strict=True)
                    ]
                ).cover()
            )
        true, (share, least, _) = weeds[prescription.levels > 0].sum() / weeds.sum(), np.transpose(covers)
        figures = f"estimate {share.mean():.3f}, bound {least.mean():.3f}, holds in {(least <= true).mean():.1%}"
        print(f"{name}, {title}: truth {true:.3f}, {figures}")


def gallery(name):
    path, truth = original(name)
    with rasterio.open(path) as file:
        labels, crs, transform = score_map.read_truth(file, truth), file.crs, file.transform
    first = places.newest_map(folder_of(name), str(path))
    points = gpd.GeoSeries(least_sure(WeedMap(first), np.empty(0, object))[:40], crs=4326).to_crs(crs)
    x, y = np.array(~transform * (points.x.to_numpy(), points.y.to_numpy())).astype(int)
    answers = np.take(["soil", "crop", "weed"], labels[y, x], mode="clip")
    gpd.GeoDataFrame({"label": answers}, geometry=points).to_file(asked := SCRATCH / f"truth/{name}_gallery.gpkg")
    print(name, "before", score_map.score(path, truth, first))
    for title, marks in {
        "gallery": asked,
        **{f"random {draw}": drawn_marks(path, truth, draw) for draw in (0, 1)},
    }.items():
        output = folder_of(f"{name} {title}")
        started, base = time.perf_counter(), folder_of(name) / "models/scout/model"
        weed_map = weedsight.run("scout", source=path, output=output, marks=marks, base=base).path("Weed map")
        print(name, title, f"{time.perf_counter() - started:.0f} s", score_map.score(path, truth, weed_map), flush=True)


if __name__ == "__main__":
    for name in sys.argv[3:]:
        {"check": check, "gallery": gallery}[sys.argv[2]](name)
