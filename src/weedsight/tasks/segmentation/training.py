"""A segmenter is planned, trained and saved into a model folder here."""

from pathlib import Path

import numpy as np
import pandas as pd

from weedsight.core.card import Card, Network, Quality, SavedModel
from weedsight.core.classes import PlantClass, weed_indices
from weedsight.data.model_images import ModelImages
from weedsight.data.sources.manifest import Manifest
from weedsight.engine.fitting import fit_network, save_model, start_network
from weedsight.engine.holdout import POINTS_PER_WEED, HeldOutImage, holdout_table
from weedsight.engine.job import Job
from weedsight.engine.planning import first_card, with_field_traits
from weedsight.engine.runtimes import Runtime
from weedsight.engine.settings import Logger
from weedsight.engine.torch_runtime import TorchRuntime
from weedsight.engine.trainer import Progress
from weedsight.errors import DataError
from weedsight.metrics.segmentation import weed_plants
from weedsight.models.base import Segmenter
from weedsight.tasks.segmentation.objective import SegmentationObjective, are_pure_plots
from weedsight.tasks.segmentation.plants import find_plants
from weedsight.tasks.segmentation.predictor import CachingPredictor
from weedsight.tasks.segmentation.recipe import SegmenterRecipe
from weedsight.tasks.segmentation.scoring import evaluate

SMALL_IMAGE = 256
"""Images with a shorter side than this are not shrunk for the encoder."""


def plan(manifest: Manifest, recipe: SegmenterRecipe, base: SavedModel | None = None) -> Card:
    classes, weeds = manifest.about.classes, weed_indices(manifest.about.classes)
    for split in ("train", "val"):
        if not manifest.part(split).stack("counts")[:, weeds].any():
            advice = "check each class's `role` (and its `index: 255`, for masks of 0 and 255)."
            raise DataError(f"No weed is labelled in the {split} set. Label weeds in more places, and {advice}")
    if recipe.classes == "weed":
        classes = [classes[weeds[0] - 1]]
        classes = classes if len(weeds) == 1 else [PlantClass(name="weed", role=classes[0].role)]
    network = Network(architecture=recipe.network, flips=recipe.flips is not False)
    card = with_field_traits(first_card(manifest, network, recipe, base, classes=classes), manifest, base)
    if not base and recipe.network.kind == "swnet" and card.image_side < SMALL_IMAGE:
        architecture = card.networks["best"].architecture.model_copy(update={"shrink": 1})
        card = card.with_network("best", architecture=architecture)
    return card.model_copy(update={"pure_plots": are_pure_plots(ModelImages(manifest.originals().part("train"), card))})


def train(job: Job[SegmenterRecipe], folder: Path, logger: Logger) -> SavedModel:
    card = plan(job.manifest, job.recipe, job.base)
    return fit(job, card, start_network(job, card, job.recipe.training.pretrained), None, folder, logger)


def fit(
    job: Job[SegmenterRecipe], card: Card, network: Segmenter, teacher: Segmenter | None, folder: Path, logger: Logger
) -> SavedModel:
    """Train and save the full network or, with a `teacher`, the light one."""
    recipe = job.recipe
    quality: Quality = "fast" if teacher else "best"
    train_set, val_set = (ModelImages(job.manifest.part(split), card) for split in ("train", "val"))
    objective = SegmentationObjective(train_set, val_set, recipe, job.seed + bool(teacher), teacher)
    light_share = recipe.light.share if recipe.light else 0
    share = light_share if teacher else 1 - light_share
    progress = fit_network(job, network, objective, recipe.training, quality, logger, share)
    return finish(network, progress, objective, quality, folder)


def validated_predictor(runtime: Runtime, objective: SegmentationObjective, quality: Quality) -> CachingPredictor:
    """Choose the threshold on the validation images, and whether flips gain enough if the recipe leaves that open."""

    def tried(card: Card) -> tuple[CachingPredictor, float]:
        scores = objective.scores(predictor := CachingPredictor(runtime, card, quality))
        predictor.threshold = scores["threshold"]
        return predictor, scores[objective.recipe.training.goal]

    planned, score = tried(objective.card)
    if objective.recipe.flips is not None or not planned.flips:
        return planned
    one_pass, its_score = tried(objective.card.with_network(quality, flips=False))
    return planned if score - its_score >= objective.recipe.flips_gain else one_pass


def finish(
    network: Segmenter,
    progress: Progress,
    objective: SegmentationObjective,
    quality: Quality,
    folder: Path,
    threshold: float | None = None,
) -> SavedModel:
    """Validate and save a trained network, with the given `threshold` or else the one that validation chooses."""
    predictor, images = validated_predictor(TorchRuntime(network, objective.card), objective, quality), objective.val
    card, predictor.threshold = predictor.card, threshold or predictor.threshold
    scores = evaluate(images, predictor).scores
    validation = {key: scores[key] or 0 for key in ("weed_iou", "weeds_found", "miou")}
    card = card.with_network(quality, threshold=predictor.threshold)
    card = card.with_network(quality, validation=validation, validation_weeds=scores["weed_plants"])

    def weeds_of(index: int, rng: np.random.Generator) -> HeldOutImage:
        labels, probabilities = images.labels(index), predictor.for_photo(images.photo(index))
        pixels, numbers = weed_plants(labels, images.manifest.plants(index), predictor.weeds)
        weeds = []
        for members in pd.Series(numbers).groupby(numbers).indices.values():
            down, across = np.divmod(rng.permutation(pixels[members])[:POINTS_PER_WEED], labels.shape[1])
            weeds.append((int(labels[down[0], across[0]]), np.c_[across, down] + 0.5))
        return HeldOutImage(weeds, find_plants(predictor, probabilities, predictor.classes(probabilities)))

    save_model(network, progress, holdout_table(images, weeds_of), card, folder, quality)
    return SavedModel.open(folder)
