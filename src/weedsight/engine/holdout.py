"""The labelled and the found weeds of held-out images. A model keeps them, so that a prescription can be tuned.

Its rows are of `kind` image (its extent), labelled (points spread over a weed), found and rim, as WKB in pixels.
"""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd
import shapely

from weedsight.core.boxes import Boxes, LabelledBoxes
from weedsight.data.model_images import ModelImages
from weedsight.engine.outlines import Plant, boxed_plants, find_plants, simplified
from weedsight.metrics.segmentation import weed_plants
from weedsight.tasks.detection.predictor import DetectionPredictor
from weedsight.tasks.segmentation.predictor import SegmentationPredictor

POINTS_PER_WEED, MOST_PIXELS, MOST_CORNERS = 40, 100e6, 2_000_000
Row = tuple[int, str, int, float, shapely.Geometry]


def holdout_table(view: ModelImages, predictor: SegmentationPredictor) -> pd.DataFrame:
    rows: list[Row] = []
    rng, corners = np.random.default_rng(0), 0
    for slot, image in enumerate(_spread(view)):
        labels, probabilities = view.labels(image), view.probabilities(image, predictor)
        pixels, numbers = weed_plants(labels, view.manifest.plants(image), predictor.weeds)
        weeds = []
        for members in pd.Series(numbers).groupby(numbers).indices.values():
            down, across = np.divmod(rng.permutation(pixels[members])[:POINTS_PER_WEED], labels.shape[1])
            weeds.append((int(labels[down[0], across[0]]), np.c_[across, down] + 0.5))
        found = find_plants(predictor, probabilities, predictor.classes(probabilities))
        rows += (own := list(_rows(view, image, slot, weeds, found, predictor.weeds)))
        corners += shapely.get_num_coordinates([row[-1] for row in own]).sum()
        if corners > MOST_CORNERS:  # A barely trained network finds specks everywhere.
            break
    return _table(rows)


def holdout_of_boxes(
    view: ModelImages, labelled: Sequence[LabelledBoxes], found: Sequence[Boxes], predictor: DetectionPredictor
) -> pd.DataFrame:
    rows: list[Row] = []
    rng = np.random.default_rng(0)
    for slot, image in enumerate(_spread(view)):
        weeds = [
            (int(index), rng.uniform(box[:2], box[2:], (POINTS_PER_WEED, 2)))
            for box, index, difficult in zip(*labelled[image], strict=True)
            if index in predictor.weeds and not difficult
        ]
        rows += _rows(view, image, slot, weeds, boxed_plants(predictor, found[image]), predictor.weeds)
    return _table(rows)


def empty_holdout() -> pd.DataFrame:
    """For a model that was validated on single plants, and not on ground."""
    return _table([])


def _spread(view: ModelImages) -> range:
    return range(0, len(view), math.ceil(view.counts().sum() / MOST_PIXELS))


def _rows(
    view: ModelImages,
    image: int,
    slot: int,
    labelled: Iterable[tuple[int, np.ndarray]],
    found: Iterable[Plant],
    weeds: list[int],
) -> Iterator[Row]:
    yield slot, "image", 0, 1.0, shapely.box(0, 0, *view.manifest.table[["width", "height"]].iloc[image])
    for index, points in labelled:
        yield slot, "labelled", index, 1.0, shapely.multipoints(points)
    for plant in found:
        if plant.class_index in weeds:
            kind = "rim" if plant.rim else "found"
            yield slot, kind, plant.class_index, plant.confidence, simplified(np.array([plant.outline]), 1)[0]


def _table(rows: list[Row]) -> pd.DataFrame:
    table = pd.DataFrame(rows, columns=["image", "kind", "class_index", "confidence", "geometry"])
    return table.assign(geometry=shapely.to_wkb(table["geometry"].to_numpy()))
