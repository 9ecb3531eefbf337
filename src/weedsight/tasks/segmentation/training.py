"""A segmenter is planned and trained here."""

from pathlib import Path

from weedsight.core.card import Card, Network, SavedModel
from weedsight.core.classes import PlantClass, weed_indices
from weedsight.data.model_images import ModelImages
from weedsight.data.sources.manifest import Manifest
from weedsight.engine.fitting import fit_network, start_network
from weedsight.engine.job import Job
from weedsight.engine.planning import first_card, with_field_traits
from weedsight.engine.settings import Logger
from weedsight.errors import DataError
from weedsight.models.base import Segmenter
from weedsight.tasks.segmentation.objective import SegmentationObjective, are_pure_plots
from weedsight.tasks.segmentation.recipe import SegmenterRecipe
from weedsight.tasks.segmentation.validation import finish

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
    recipe, card = job.recipe, plan(job.manifest, job.recipe, job.base)
    network, objective = start_network(job, card, recipe.training.pretrained), objective_for(job, card, job.seed)
    share = 1 - recipe.light.share if recipe.light else 1
    time_share = share - recipe.light.tiny.share if recipe.light and recipe.light.tiny else share
    progress = fit_network(job, network, objective, recipe.training, "best", logger, share, time_share)
    return finish(network, progress, objective, "best", folder)


def objective_for(
    job: Job[SegmenterRecipe], card: Card, seed: int, teacher: Segmenter | None = None
) -> SegmentationObjective:
    train_set, val_set = (ModelImages(job.manifest.part(split), card) for split in ("train", "val"))
    return SegmentationObjective(train_set, val_set, job.recipe, seed, teacher)
