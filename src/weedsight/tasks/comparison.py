"""A challenger against the champion, on labelled images that neither has learned from."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from weedsight.core.boxes import Boxes
from weedsight.core.card import Quality, SavedModel
from weedsight.core.classes import IGNORE, Classes, PlantClass, class_indices, class_key, weed_indices
from weedsight.data.model_images import ModelImages, applied
from weedsight.data.sources.manifest import Manifest
from weedsight.errors import DataError, ModelError
from weedsight.metrics.detection import covered
from weedsight.metrics.paired import Difference, Score, differences, mean_ap, mean_iou, ratio
from weedsight.metrics.segmentation import SegmentationScores, class_mask, joint_counts
from weedsight.tasks.detection.scoring import detections
from weedsight.tasks.evaluation import as_scored

FEWEST = 5
"""Resampling fewer images, or groups, than these says nothing."""


@dataclass(frozen=True)
class Comparison:
    """`networks` has each one's differences by score. `units` is what was resampled, such as `21 images`."""

    networks: dict[str, dict[str, Difference]]
    units: str
    forgotten: list[str]
    warnings: list[str]

    def objections(self, margin: float) -> list[str]:
        return [f"it does not know the weed {name}" for name in self.forgotten] + [
            f"the {name} of its {network} network may be lower by {-difference.least:.3f}"
            for network, scores in self.networks.items()
            for name, difference in scores.items()
            if not difference.least >= -margin
        ]


def compare_models(champion: SavedModel, challenger: SavedModel, images: Manifest, cache: Path) -> Comparison:
    """Every network of either is compared. A model that lacks one plays its full network, as it would in use."""
    if champion.card.task != challenger.card.task:
        raise ModelError(f"{champion.name} and {challenger.name} have different tasks, and cannot be compared.")
    groups = images.table["group"].fillna(images.table["digest"])
    units, noun = (groups, "groups") if FEWEST <= groups.nunique() < len(images) else (images.table["digest"], "images")
    if units.nunique() < FEWEST:
        raise DataError(f"Only {units.nunique()} held-out images are there to compare on. Give {FEWEST} or more.")
    warnings = ["The images are of few groups, so the bounds are too narrow."] * (groups.nunique() < FEWEST)
    unit_of = dict(zip(images.table["digest"], units.factorize()[0], strict=True))

    models, networks = (champion, challenger), {}
    pairs: dict[str, tuple[Any, ...]] = {q: (models, q) for model in models for q in model.card.networks}
    if champion.dense_form and challenger.dense_form and images.kind == "areas":
        pairs["dense"] = (champion.dense_form, challenger.dense_form), "best"
    elif champion.dense_form:
        raise DataError(f"{champion.name} has a dense form. Compare it on outlines, with a challenger that has one.")
    for name, (pair, quality) in pairs.items():
        truth = ModelImages(as_scored(images, pair[1].card), pair[1].card)
        weeds = _true_weeds(pair[1].card.classes, pair[0].card.classes, images.about.classes)
        if not truth.counts()[:, weeds].any():
            raise DataError(f"No weed is labelled in the held-out images of {images.about.source}.")
        scores, doubts = zip(*(_scores(model, quality, truth, weeds, cache) for model in pair), strict=True)
        networks[name] = differences(scores[0], scores[1], truth.manifest.table["digest"].map(unit_of).to_numpy())
        warnings += [
            f"The data is unlike that of {m.name}: {d}." for m, own in zip(pair, doubts, strict=True) for d in own
        ]
    return Comparison(networks, f"{units.nunique()} {noun}", _forgotten(*models), list(dict.fromkeys(warnings)))


def _weed_names(classes: Classes) -> set[str]:
    return {class_key(classes[index - 1].name) for index in weed_indices(classes)}


def _true_weeds(classes: Classes, champions: Classes, labelled: Classes) -> list[int]:
    """The challenger's classes that are weeds: by the source's roles, or else for either model."""
    roles = {class_key(plant.name): plant.role for plant in labelled if plant.role}
    either = _weed_names(classes) | _weed_names(champions)
    keys = enumerate((class_key(plant.name) for plant in classes), 1)
    return [index for index, key in keys if (roles[key] == "weed" if key in roles else key in either)]


def _forgotten(champion: SavedModel, challenger: SavedModel) -> list[str]:
    """The champion's weeds that the challenger would pass over. A class for every weed stands for any species."""
    old, new = (_weed_names(model.card.classes) for model in (champion, challenger))
    if "weed" in new or old == {"weed"}:
        return []
    unsure = {class_key(plant.name) for plant in champion.card.classes if not plant.role}
    return sorted(old - new - (unsure & class_indices(challenger.card.classes).keys()))


def _scores(
    model: SavedModel, quality: Quality, truth: ModelImages, weeds: list[int], cache: Path
) -> tuple[dict[str, Score], list[str]]:
    """One network's scores against labels in the challenger's classes, and its doubts about the images."""
    images = replace(truth.manifest, about=truth.manifest.about.model_copy(update={"classes": []}))
    view, predictor, doubts = applied(model, quality if quality in model.card.networks else "best", images, cache, True)
    theirs = class_indices(truth.card.classes)
    table = np.zeros(256, np.uint8)  # The challenger's index for each of this model's.
    table[1 : len(model.card.classes) + 1] = [theirs.get(class_key(plant.name), 0) for plant in model.card.classes]
    score = {"segment": _of_pixels, "classify": _of_names, "detect": _of_boxes}[model.card.task]
    return score(view, predictor, truth, weeds, table), doubts


def _of_pixels(
    view: ModelImages, predictor: Any, truth: ModelImages, weeds: list[int], table: np.ndarray
) -> dict[str, Score]:
    weed_or_not, confusions = SegmentationScores([PlantClass(name="weed")]), []
    for index in range(len(view)):
        labels, classes = truth.labels(index), predictor.classes(view.probabilities(index, predictor))
        is_weed = np.where(labels == IGNORE, labels, class_mask(labels, weeds))
        weed_or_not.add(class_mask(classes, predictor.weeds).view(np.uint8), is_weed, truth.manifest.plants(index))
        kinds = slice(len(truth.card.classes) + 1)
        confusions.append(joint_counts(labels, cv2.LUT(classes, table))[kinds, kinds].copy())
    hit, false, missed, plants, found = np.array([list(image.values()) for image in weed_or_not.images]).T
    species = {"miou": mean_iou(np.array(confusions))} if len(weeds) > 1 else {}
    return {"weed_iou": ratio(hit, hit + false + missed), **species, "weeds_found": ratio(found, plants)}


def _of_names(
    view: ModelImages, namer: Any, truth: ModelImages, weeds: list[int], table: np.ndarray
) -> dict[str, Score]:
    named, tags = namer(view.all_pixels()).probabilities.argmax(1) + 1, truth.tags()
    is_weed, called_weed = np.isin(tags, weeds), np.isin(named, weed_indices(view.card.classes))
    return {
        "accuracy": ratio((table[named] == tags) & (tags > 0), tags > 0),
        "weeds_found": ratio(is_weed & called_weed, is_weed),
    }


def _of_boxes(
    view: ModelImages, predictor: Any, truth: ModelImages, weeds: list[int], table: np.ndarray
) -> dict[str, Score]:
    labelled, found = detections(view, predictor, truth)
    to_theirs = table[1 : len(view.card.classes) + 1, None] == np.arange(1, len(truth.card.classes) + 1)
    hits = [
        covered(rows.scored(weeds), predictor.sure_weeds(boxes).corners)
        for rows, boxes in zip(labelled, found, strict=True)
    ]
    return {
        "map": mean_ap(labelled, [Boxes(boxes.corners, boxes.scores @ to_theirs) for boxes in found]),
        "weeds_found": ratio(np.array([one.sum() for one in hits]), np.array([len(one) for one in hits])),
    }
