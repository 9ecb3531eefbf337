"""Training a segmenter into a model folder: the full network, then a light one distilled from it."""

import shutil
from pathlib import Path

import torch

from weedsight.core.card import Card, Network, Quality, SavedModel
from weedsight.core.classes import PlantClass, weed_indices
from weedsight.data.model_images import ModelImages
from weedsight.data.sources.manifest import Manifest
from weedsight.engine.holdout import holdout_table
from weedsight.engine.job import Job, keep
from weedsight.engine.planning import first_card
from weedsight.engine.torch_runtime import TorchRuntime
from weedsight.engine.trainer import Logger, Progress
from weedsight.errors import DataError
from weedsight.models import networks
from weedsight.models.base import Segmenter
from weedsight.tasks.segmentation.objective import SegmentationObjective, are_pure_plots
from weedsight.tasks.segmentation.predictor import CachingPredictor
from weedsight.tasks.segmentation.recipe import SegmenterRecipe
from weedsight.tasks.segmentation.scoring import evaluate

SMALL_IMAGE = 256
"""Images with a shorter side than this are not shrunk for the encoder."""


def plan(manifest: Manifest, recipe: SegmenterRecipe, base: SavedModel | None = None) -> Card:
    classes, weeds = manifest.about.classes, weed_indices(manifest.about.classes)
    for split in ("train", "val"):
        if not manifest.part(split).stack("counts")[:, weeds].any():
            raise DataError(
                f"No weed is labelled in the {split} set. Label weeds in more places, and check each class's `role` "
                "(and its `index: 255`, for masks of 0 and 255)."
            )
    if recipe.classes == "weed":
        classes = [classes[weeds[0] - 1]]
        classes = classes if len(weeds) == 1 else [PlantClass(name="weed", role=classes[0].role)]
    network = Network(architecture=recipe.network, flips=recipe.flips)
    card = first_card(manifest, "segment", network, recipe, base, classes=classes)
    if not base and recipe.network.kind == "swnet" and card.image_side < SMALL_IMAGE:
        card = card.with_network(
            "best", architecture=card.networks["best"].architecture.model_copy(update={"shrink": 1})
        )
    return card.model_copy(update={"pure_plots": are_pure_plots(ModelImages(manifest.originals().part("train"), card))})


def train(job: Job[SegmenterRecipe], folder: Path, logger: Logger) -> SavedModel:
    card = plan(job.manifest, job.recipe, job.base)
    card = _fit(job, card, "best", job.network(card, job.recipe.training.pretrained), None, folder, logger)
    card.write(folder)
    return SavedModel.open(folder)


def distil(job: Job[SegmenterRecipe], teacher: SavedModel, folder: Path, logger: Logger) -> None:
    """Copy a model, and add a light network that learns from the labels and from the full one."""
    shutil.copytree(teacher.folder, folder, dirs_exist_ok=True)
    light, best = job.recipe.light, teacher.card.networks["best"]
    if not light or best.architecture.kind != "swnet":
        return
    architecture = networks.checked(best.architecture.model_copy(update=light.network))
    card = teacher.card.model_copy(update={"networks": {"best": best, "fast": Network(architecture=architecture)}})
    torch.manual_seed(job.seed)
    full = networks.load(teacher, "best")
    student = networks.build(card, "fast", job.recipe.training.pretrained)
    networks.load_matching_weights(student, full.state_dict())
    card = _fit(job, card, "fast", student, full, folder, logger)
    fast = card.networks["fast"].validation
    as_well = all(fast[score] >= best.validation[score] - light.most_loss for score in ("weed_iou", "weeds_found"))
    as_well &= not card.partly_labelled  # Their few weeds cannot show it.
    card.model_copy(update={"fast_finds_as_well": as_well}).write(folder)


def _fit(
    job: Job[SegmenterRecipe],
    card: Card,
    quality: Quality,
    network: Segmenter,
    teacher: Segmenter | None,
    folder: Path,
    logger: Logger,
) -> Card:
    recipe = job.recipe
    train_set, val_set = (ModelImages(job.manifest.part(split), card) for split in ("train", "val"))
    task = SegmentationObjective(train_set, val_set, recipe, job.seed + bool(teacher), teacher)
    light_share = recipe.light.share if recipe.light else 0
    progress = job.fit(network, task, recipe.training, quality, logger, light_share if teacher else 1 - light_share)
    return finish(network, progress, task, quality, folder)


def finish(
    network: Segmenter,
    progress: Progress,
    task: SegmentationObjective,
    quality: Quality,
    folder: Path,
    threshold: float | None = None,
) -> Card:
    """Save a trained network. Returns its card, with the given `threshold` or else validation's."""
    predictor = CachingPredictor(TorchRuntime(network, task.card), task.card, quality)
    predictor.threshold = threshold or task.scores(predictor)["threshold"]
    card = task.card.with_network(quality, threshold=predictor.threshold)
    model = SavedModel(folder, card, str(folder))
    scores = evaluate(task.val, predictor)["scores"]
    keep(network, progress, model, quality)
    holdout_table(task.val, predictor).to_parquet(model.holdout(quality))
    validation = {key: scores[key] or 0 for key in ("weed_iou", "weeds_found", "miou")}
    return card.with_network(quality, validation=validation, validation_weeds=scores["weed_plants"])
