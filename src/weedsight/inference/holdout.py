"""The labelled and the found weeds of held-out images. A model keeps them, so that a prescription can be tuned."""

import numpy as np
import pandas as pd
import shapely

from weedsight.inference.plants import find_plants, simplified
from weedsight.inference.predictor import Predictor
from weedsight.inference.views import View
from weedsight.metrics.segmentation import weed_plants

POINTS_PER_WEED = 40


def holdout_table(view: View, predictor: Predictor) -> pd.DataFrame:
    """Rows of `kind` image (its extent), labelled (points spread over a weed) and found, as WKB in pixels."""
    rows, rng = [], np.random.default_rng(0)
    for image in range(len(view)):
        labels, probabilities = view.labels(image), view.probabilities(image, predictor)
        height, width = labels.shape
        rows.append((image, "image", 0, 1.0, shapely.box(0, 0, width, height)))
        pixels, numbers = weed_plants(labels, view.manifest.plants(image), predictor.weeds)
        for members in pd.Series(numbers).groupby(numbers).indices.values():
            down, across = np.divmod(rng.permutation(pixels[members])[:POINTS_PER_WEED], width)
            points = shapely.multipoints(np.c_[across, down] + 0.5)
            rows.append((image, "labelled", int(labels[down[0], across[0]]), 1.0, points))
        for plant in find_plants(predictor, probabilities, predictor.classes(probabilities)):
            if plant.class_index in predictor.weeds:
                rows.append((image, "found", plant.class_index, plant.confidence, plant.outline))
    table = pd.DataFrame(rows, columns=["image", "kind", "class_index", "confidence", "geometry"])
    shapes, found = table["geometry"].to_numpy(copy=True), (table["kind"] == "found").to_numpy()
    shapes[found] = simplified(shapes[found], 1)
    return table.assign(geometry=shapely.to_wkb(shapes))
