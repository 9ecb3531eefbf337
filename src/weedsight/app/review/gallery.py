"""The gallery offers the plants that a map is least sure of, from all over the field."""

import cv2
import numpy as np
import pyogrio
import rasterio
import shapely
from rasterio.windows import Window

from weedsight.data.imagery.frames import METRES_PER_DEGREE, transformer
from weedsight.data.labels.projections import WGS84
from weedsight.mapping.parts import NOT_SEEN
from weedsight.mapping.weed_map import Layer, WeedMap

PLACES, GROUND, PLANT = 240, 1.5, 0.025
"""This many places of this many metres are looked at. Doubt is summed within about the last, in metres."""


def least_sure(weed_map: WeedMap, marked: np.ndarray) -> list[shapely.Point]:
    """Return points on plants in degrees, the least sure first. None lies near another, or near a `marked` shape."""
    record, found = weed_map.record(), []
    bounds, size = pyogrio.read_bounds(weed_map.plants, layer=Layer.PLANTS)[1].reshape(4, -1), record.pixel_size or 1
    with rasterio.open(weed_map.classes) as classes, rasterio.open(weed_map.probability) as probability:
        side, whole = round(GROUND / size), Window(0, 0, classes.width, classes.height)
        corners = np.transpose(~classes.transform * tuple((bounds[:2] + bounds[2:]) / 2)) // side * side
        chosen = np.random.default_rng(len(marked)).permutation(np.unique(corners.astype(int), axis=0))[:PLACES]
        for left, top in sorted(chosen.tolist(), key=lambda corner: corner[::-1]):
            window = Window(left, top, side, side).intersection(whole)
            own, weed = (file.read(1, window=window) for file in (classes, probability))
            plants = (own > 0) & (own != NOT_SEEN)
            doubt = cv2.GaussianBlur(plants * (50 - np.abs(weed - np.float32(50))), (0, 0), PLANT / size) * plants
            row, column = divmod(int(doubt.argmax()), doubt.shape[1])
            found += [(doubt.max(), *classes.xy(top + row, left + column))] * bool(plants.any())
    _, x, y = np.reshape(sorted(found, reverse=True), (-1, 3)).T
    points = shapely.points(*transformer(str(record.crs), WGS84).transform(x, y))
    near_marks = shapely.STRtree(marked).query(points, "dwithin", 0.15 / METRES_PER_DEGREE)[0]
    return list(np.delete(points, near_marks))
