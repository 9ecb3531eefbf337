"""Another field's model is a `base` for this flight where it agrees with what the flight shows for sure."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import cv2
import numpy as np

from weedsight.core.card import Card, SavedModel
from weedsight.core.classes import IGNORE, Classes, weed_indices
from weedsight.data.imagery.vegetation import around
from weedsight.data.model_input import band_positions
from weedsight.errors import ModelError
from weedsight.mapping.survey import survey
from weedsight.scouting.colour_model import opened
from weedsight.scouting.tiles import Tile
from weedsight.tasks.loading import for_fields, in_pytorch
from weedsight.tasks.segmentation.task import Segmentation

LEAST_AGREEMENT = {"soil": 0.98, "weed": 0.7, "crop": 0.8}
"""A base fits if it calls at least these shares of what is sure by the same name."""
RIM = 4


def in_this_light(base: SavedModel, source: Path, own: Card, boundary: Path | None, folder: Path) -> SavedModel:
    """Write a copy of the network that `base` maps with, which takes this flight's pixels as they are."""
    base = for_fields(base)
    if base.card.task != own.task or base.card.resize or not base.card.pixel_size:
        needed = "a segmenter that learned from crops of images with a known `pixel_size`"
        raise ModelError(f"{base.name} cannot be the base of `scout`, which needs {needed}.")
    if not weed_indices(base.card.classes) or any(plant.role is None for plant in base.card.classes):
        raise ModelError(f"{base.name} cannot be the base of `scout`: its classes do not all have a `role`.")
    positions, quality = band_positions(base, own.band_names, own.synthetic), base.quality(None, prefer_fast=True)
    bands = [
        band.model_copy(update={"scale": own.bands[at].scale})
        for band, at in zip(base.card.bands, positions, strict=True)
    ]
    network = base.card.networks[quality].model_copy(update={"flips": False})
    familiar = base.card.familiar.model_copy(update={"depths": [own.familiar.depths[at] for at in positions]})
    card = base.card.model_copy(update={"bands": bands, "networks": {"best": network}, "familiar": familiar})
    with opened(source, card, boundary) as (flight, _):
        gains = np.asarray(survey(flight).flight.colour_gains).tolist()
    bands = [
        band.model_copy(update={"mean": band.mean / gain, "std": band.std / gain})
        for band, gain in zip(bands, gains, strict=True)
    ]
    folder.mkdir()
    card.model_copy(update={"bands": bands}).write(folder)
    shutil.copyfile(base.weights(quality), (copy := SavedModel.open(folder, base.name)).weights("best"))
    return copy


def with_base(
    tiles: Sequence[Tile], labels: Sequence[np.ndarray], base: SavedModel, classes: Classes
) -> tuple[list[np.ndarray], list[str]]:
    """Return the base's predictions as labels, corrected by the sure ones. Also say how it does not fit, if so."""
    predictor, counts, merged = cast(Segmentation, in_pytorch(base)).predictor, np.zeros((3, 3)), []
    roles = np.full(256, 3, np.uint8)  # Each index's place in LEAST_AGREEMENT.
    roles[: len(classes) + 1] = [0, *(list(LEAST_AGREEMENT).index(str(plant.role)) for plant in classes)]
    for tile, sure in zip(tiles, labels, strict=True):
        predicted = predictor.classes(predictor.probabilities(tile.pixels))
        ours, theirs = cv2.LUT(sure, roles), cv2.LUT(predicted, roles)
        # Nobody outlines a plant to the pixel, so the rim of one is the base's to draw.
        is_rim = np.where(ours == 0, around(tile.green > 0, RIM), (theirs == 0) & around(theirs > 0, RIM))
        judged = (ours < 3) & ~is_rim
        counts += np.bincount(ours[judged].astype(int) * 3 + theirs[judged].astype(int), minlength=9).reshape(3, 3)
        own = np.where(judged & ((ours != theirs) | (sure > len(base.card.classes))), sure, predicted)
        own[(judged & (ours == 2) & (theirs == 1)) | ~tile.seen] = IGNORE  # The base may know a weed in a row.
        merged.append(own)
    shares = np.diag(counts) / counts.sum(1).clip(min=1)
    rows = zip(LEAST_AGREEMENT.items(), shares, counts.sum(1), strict=True)
    misfits = [
        f"it calls only {share:.0%} of the sure {name} {name}"
        for (name, least), share, count in rows
        if count and share < least
    ]
    return merged, misfits


def knows_no_more(base: Card, flight: str) -> bool:
    """Tell whether a base has nothing to teach a flight: it learned from rows alone, or from this very flight."""
    return base.taught_by == ["rows"] or (bool(base.taught_by) and base.sources[0] == flight)
