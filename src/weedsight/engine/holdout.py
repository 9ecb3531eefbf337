"""A model keeps a table of the labelled and predicted weeds of held-out images, so that a prescription can be tuned.

Its rows are of `kind` image (its extent), labelled (points spread over a weed), found and rim, as WKB in pixels.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely

from weedsight.core.classes import weed_indices
from weedsight.data.model_images import ModelImages
from weedsight.engine.outlines import Plant, simplified

POINTS_PER_WEED, MOST_PIXELS, MOST_CORNERS = 40, 100e6, 2_000_000
COLUMNS = ["image", "kind", "class_index", "confidence", "geometry"]


class HeldOutImage(NamedTuple):
    """This holds the class index and some points of each `labelled` weed, and all the plants that were `found`."""

    labelled: Iterable[tuple[int, np.ndarray]]
    found: Iterable[Plant]


def holdout_table(images: ModelImages, weeds_of: Callable[[int, np.random.Generator], HeldOutImage]) -> pd.DataFrame:
    """Tabulate the weeds of an even spread of the images."""
    rows: list[tuple[int, str, int, float, shapely.Geometry]] = []
    rng, weeds, corners = np.random.default_rng(0), weed_indices(images.card.classes), 0
    for slot, image in enumerate(range(0, len(images), math.ceil(images.counts().sum() / MOST_PIXELS))):
        (labelled, found), first_row = weeds_of(image, rng), len(rows)
        rows.append((slot, "image", 0, 1.0, shapely.box(0, 0, *images.manifest.table[["width", "height"]].iloc[image])))
        rows += [(slot, "labelled", index, 1.0, shapely.multipoints(points)) for index, points in labelled]
        found = [plant for plant in found if plant.class_index in weeds]
        for plant, outline in zip(
            found, simplified(np.array([plant.outline for plant in found], object), 1), strict=True
        ):
            rows.append((slot, "rim" if plant.rim else "found", plant.class_index, plant.confidence, outline))
        corners += shapely.get_num_coordinates([row[-1] for row in rows[first_row:]]).sum()
        if corners > MOST_CORNERS:  # A barely trained network finds specks everywhere.
            break
    table = pd.DataFrame(rows, columns=COLUMNS)
    return table.assign(geometry=shapely.to_wkb(table["geometry"].to_numpy()))


def empty_holdout() -> pd.DataFrame:
    """Return the table of a model that was validated on single plants, and not on ground."""
    return pd.DataFrame(columns=COLUMNS)
