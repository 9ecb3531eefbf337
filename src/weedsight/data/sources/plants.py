"""This module crops an image of each plant from labelled images. A plant stays in the split of its image."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pandas as pd

from weedsight.core.boxes import box_sides, joined
from weedsight.core.classes import BACKGROUND, SOIL, PlantClass, class_indices
from weedsight.data.imagery.photos import crop_box
from weedsight.data.labels.annotation import Annotation
from weedsight.data.sources.cache import Decoded, cached
from weedsight.data.sources.manifest import Manifest
from weedsight.errors import DataError

MIN_SIDE, SOIL_TRIES = 4, 30


def cut_plants(images: Manifest, soil: bool = False) -> Manifest:
    """Crop each labelled plant into an image of its own.

    With `soil`, patches of unlabelled ground form a class too, with about as many images as the average class.
    """
    about, counts = images.about, images.stack("counts")
    tagged = images.kind == "tag"
    classes = list(about.classes)
    if (counts[:, BACKGROUND].any() if tagged else soil) and SOIL not in class_indices(classes):
        classes.append(PlantClass(name=SOIL))
    about = about.model_copy(update={"classes": classes})
    if tagged:  # A folder called `background` holds soil.
        tags = np.where(counts.argmax(1) == BACKGROUND, class_indices(classes).get(SOIL, 0), counts.argmax(1))
        moved = np.eye(len(classes) + 1, dtype=int)[tags] * counts.sum(1, keepdims=True)
        return replace(images, table=images.table.assign(counts=moved.tolist()), about=about)

    boxes = [images.boxes(index) for index in range(len(images))]
    boxes = [own.where(~own.difficult & (box_sides(own.corners) >= MIN_SIDE).all(1)) for own in boxes]
    all_boxes = joined(boxes)
    if not len(all_boxes.classes):
        raise DataError(f"No plant is labelled in {about.source}.")
    rows = []
    for index, image in enumerate(images.table.to_dict("records")):
        plants = [(box, classes[class_index - 1].name) for box, class_index, _ in zip(*boxes[index], strict=True)]
        if soil:
            wanted = -(-len(all_boxes.classes) // (len(images) * len(set(all_boxes.classes))))
            rng = np.random.default_rng(int(image["digest"], 16))
            plants += [(box, SOIL) for box in _soil_boxes(images.labels(index), all_boxes.corners, wanted, rng)]
        for number, (box, name) in enumerate(plants, 1):
            decode = partial(_crop_plant, images, index, box, name)
            row = cached(images.cache, (image["entry"], box.tolist(), name), classes, decode)
            inherited = {key: image[key] for key in ("split", "separate", "group", "digest", "pixel_size")}
            rows.append(row | inherited | {"name": f"{image['name']} #{number}"})
    crops = replace(images, table=pd.DataFrame(rows).drop(columns=["skipped", "mask_ignores"]), about=about)
    if empty := set(images.table["split"].dropna()) - set(crops.table["split"]):
        raise DataError(f"No plant is labelled in the {min(empty)} set. Label plants in more places.")
    return crops


def _crop_plant(images: Manifest, index: int, box: np.ndarray, name: str) -> Decoded:
    pixels = crop_box(images.array(index, "pixels"), box)
    return Decoded(pixels, images.about.bands, Annotation((pixels.shape[1], pixels.shape[0]), tags=(name,)))


def _soil_boxes(labels: np.ndarray, plants: np.ndarray, wanted: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield boxes with no labelled or ignored pixel, sized like plants so that size gives no class away."""
    sums = cv2.integral((labels != BACKGROUND).view(np.uint8))
    size, found = np.array(labels.shape[::-1]), 0
    for plant in rng.choice(plants, wanted * SOIL_TRIES):
        sides = np.minimum(box_sides(plant).astype(int), size)
        left, top = rng.integers(0, size - sides + 1)
        right, bottom = sides + (left, top)
        if found < wanted and sums[bottom, right] + sums[top, left] == sums[top, right] + sums[bottom, left]:
            found += 1
            yield np.array([left, top, right, bottom], float)
