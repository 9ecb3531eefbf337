"""From labelled images to a picture of each plant. A plant stays in the set of its image."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pandas as pd

from weedsight.core.boxes import box_sides, joined
from weedsight.core.classes import BACKGROUND, SOIL, PlantClass, class_indices
from weedsight.data.imagery.photos import cut_out
from weedsight.data.labels.annotation import Annotation
from weedsight.data.sources.cache import Decoded, cached
from weedsight.data.sources.manifest import Manifest
from weedsight.errors import DataError

SMALLEST_SIDE, SOIL_TRIES = 4, 30


def cut_plants(images: Manifest, soil: bool = False) -> Manifest:
    """With `soil`, patches of unlabelled ground are a class too, about as large as the others are on average."""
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
    boxes = [own.where(~own.difficult & (box_sides(own.corners) >= SMALLEST_SIDE).all(1)) for own in boxes]
    every = joined(boxes)
    if not len(every.classes):
        raise DataError(f"No plant is labelled in {about.source}.")
    rows = []
    for index, image in enumerate(images.table.to_dict("records")):
        plants = [(box, classes[kind - 1].name) for box, kind, _ in zip(*boxes[index], strict=True)]
        if soil:
            wanted = -(-len(every.classes) // (len(images) * len(set(every.classes))))
            rng = np.random.default_rng(int(image["digest"], 16))
            plants += [(box, SOIL) for box in _bare_patches(images.labels(index), every.corners, wanted, rng)]
        for number, (box, name) in enumerate(plants, 1):
            decode = partial(_plant, images, index, box, name)
            row = cached(images.cache, (image["entry"], box.tolist(), name), classes, decode)
            inherited = {key: image[key] for key in ("split", "separate", "group", "digest", "pixel_size")}
            rows.append(row | inherited | {"name": f"{image['name']} #{number}"})
    plants_of = replace(images, table=pd.DataFrame(rows).drop(columns=["skipped", "mask_ignores"]), about=about)
    if empty := set(images.table["split"].dropna()) - set(plants_of.table["split"]):
        raise DataError(f"No plant is labelled in the {min(empty)} set. Label plants in more places.")
    return plants_of


def _plant(images: Manifest, index: int, box: np.ndarray, name: str) -> Decoded:
    pixels = cut_out(images.array(index, "pixels"), box)
    return Decoded(pixels, images.about.bands, Annotation((pixels.shape[1], pixels.shape[0]), tags=(name,)))


def _bare_patches(
    labels: np.ndarray, plants: np.ndarray, wanted: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Boxes with no labelled or ignored pixel, sized like plants so that size gives no class away."""
    taken = cv2.integral((labels != BACKGROUND).view(np.uint8))
    size, found = np.array(labels.shape[::-1]), 0
    for like in rng.choice(plants, wanted * SOIL_TRIES):
        sides = np.minimum(box_sides(like).astype(int), size)
        left, top = rng.integers(0, size - sides + 1)
        right, bottom = sides + (left, top)
        if found < wanted and taken[bottom, right] + taken[top, left] == taken[top, right] + taken[bottom, left]:
            found += 1
            yield np.array([left, top, right, bottom], float)
