"""A challenger is compared with the champion, on labelled images that neither has learned from."""

from dataclasses import dataclass, replace

import numpy as np

from weedsight.core.card import Quality, SavedModel
from weedsight.core.classes import Classes, class_indices, class_key, weed_indices
from weedsight.data.model_images import ModelImages
from weedsight.data.sampling.splits import FEWEST_TO_COMPARE as FEWEST
from weedsight.data.sources.manifest import Manifest
from weedsight.errors import DataError, ModelError
from weedsight.metrics.paired import Difference, Score, differences
from weedsight.tasks.base import Truth
from weedsight.tasks.loading import ready_for, task_of

Pair = tuple[SavedModel, SavedModel]


@dataclass(frozen=True)
class Comparison:
    """This holds each network's differences by score. `units` is what was resampled, such as `21 images`."""

    networks: dict[str, dict[str, Difference]]
    units: str
    forgotten: list[str]
    warnings: list[str]

    def objections(self, margin: float) -> list[str]:
        objections = [f"it does not know the weed {name}" for name in self.forgotten]
        for network, scores in self.networks.items():
            drops = {name: -difference.least for name, difference in scores.items() if not difference.least >= -margin}
            objections += [f"the {name} of its {network} network may be lower by {drops[name]:.3f}" for name in drops]
        return objections


def compare_models(champion: SavedModel, challenger: SavedModel, images: Manifest) -> Comparison:
    """Compare every network of either model. A model that lacks one runs its full network, as it would in use."""
    if champion.card.task != challenger.card.task:
        raise ModelError(f"{champion.name} and {challenger.name} have different tasks, and cannot be compared.")
    groups = images.table["group"].fillna(images.table["digest"])
    units, noun = (groups, "groups") if FEWEST <= groups.nunique() < len(images) else (images.table["digest"], "images")
    if units.nunique() < FEWEST:
        raise DataError(f"Only {units.nunique()} held-out images are there to compare on. Give {FEWEST} or more.")
    warnings = ["The images are of few groups, so the bounds are too narrow."] * (groups.nunique() < FEWEST)
    unit_of = dict(zip(images.table["digest"], units.factorize()[0], strict=True))

    models, networks = (champion, challenger), {}
    pairs: dict[str, tuple[Pair, Quality]] = {name: (models, name) for model in models for name in model.card.networks}
    if champion.dense_form and challenger.dense_form and images.kind == "areas":
        pairs["dense"] = (champion.dense_form, challenger.dense_form), "best"
    elif champion.dense_form:
        raise DataError(f"{champion.name} has a dense form. Compare it on outlines, with a challenger that has one.")
    for name, (pair, quality) in pairs.items():
        truth = ModelImages(task_of(pair[1].card.task).scorable(images, pair[1].card), pair[1].card)
        weeds = _true_weeds(pair[1].card.classes, pair[0].card.classes, images.about.classes)
        if not truth.counts()[:, weeds].any():
            raise DataError(f"No weed is labelled in the held-out images of {images.about.source}.")
        scores, doubts = zip(*(_scores(model, quality, truth, weeds) for model in pair), strict=True)
        networks[name] = differences(scores[0], scores[1], truth.manifest.table["digest"].map(unit_of).to_numpy())
        for model, own in zip(pair, doubts, strict=True):
            warnings += [f"The data is unlike that of {model.name}: {doubt}." for doubt in own]
    return Comparison(networks, f"{units.nunique()} {noun}", _forgotten(*models), list(dict.fromkeys(warnings)))


def _weed_names(classes: Classes) -> set[str]:
    return {class_key(classes[index - 1].name) for index in weed_indices(classes)}


def _true_weeds(classes: Classes, champions: Classes, labelled: Classes) -> list[int]:
    """List the challenger's classes that are weeds: by the source's roles, or else for either model."""
    roles = {class_key(plant.name): plant.role for plant in labelled if plant.role}
    either = _weed_names(classes) | _weed_names(champions)
    keys = enumerate((class_key(plant.name) for plant in classes), 1)
    return [index for index, key in keys if (roles[key] == "weed" if key in roles else key in either)]


def _forgotten(champion: SavedModel, challenger: SavedModel) -> list[str]:
    """List the champion's weeds that the challenger would miss. A class for every weed stands for any species."""
    old, new = (_weed_names(model.card.classes) for model in (champion, challenger))
    if "weed" in new or old == {"weed"}:
        return []
    unsure = {class_key(plant.name) for plant in champion.card.classes if not plant.role}
    return sorted(old - new - (unsure & class_indices(challenger.card.classes).keys()))


def _scores(
    model: SavedModel, quality: Quality, truth: ModelImages, weeds: list[int]
) -> tuple[dict[str, Score], list[str]]:
    """Score one network against labels in the challenger's classes. Also return its doubts about the images."""
    unlabelled = replace(truth.manifest, about=truth.manifest.about.model_copy(update={"classes": []}))
    task, images, doubts = ready_for(model, quality if quality in model.card.networks else "best", unlabelled, True)
    theirs, indices = class_indices(truth.card.classes), np.zeros(256, np.uint8)
    indices[1 : len(model.card.classes) + 1] = [theirs.get(class_key(plant.name), 0) for plant in model.card.classes]
    return task.compare(images, Truth(truth, weeds, indices)), doubts
