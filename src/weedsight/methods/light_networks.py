"""A light network maps at speed. It is the smallest that validation shows to do as well as the full one."""

import shutil
from pathlib import Path

import torch

from weedsight.core.card import Architecture, Card, Network, SavedModel
from weedsight.engine.fitting import fit_network
from weedsight.engine.job import Job
from weedsight.engine.settings import Logger
from weedsight.models import networks
from weedsight.tasks.segmentation.recipe import LightSettings, SegmenterRecipe, TinySettings
from weedsight.tasks.segmentation.training import SMALL_IMAGE, objective_for
from weedsight.tasks.segmentation.validation import finish


def add_light_network(job: Job[SegmenterRecipe], full: SavedModel, folder: Path, logger: Logger) -> None:
    """Copy a model, and add the tiny network or else a distilled one."""
    shutil.copytree(full.folder, folder, dirs_exist_ok=True)
    if not (light := job.recipe.light) or full.card.networks["best"].architecture.kind != "swnet":
        return
    # Neither the few weeds of partial labels, nor plots of only crop or only weeds, show what a network misses.
    may_be_tiny = not (full.card.partly_labelled or full.card.pure_plots)
    card = _train_tiny(job, full, light.tiny, folder, logger) if light.tiny and may_be_tiny else None
    if not (card and _does_as_well(card, light)):
        card = _distil(job, full, light, folder, logger)
    card.model_copy(update={"fast_finds_as_well": _does_as_well(card, light)}).write(folder)


def _does_as_well(card: Card, light: LightSettings) -> bool:
    best, fast = card.networks["best"].validation, card.networks["fast"].validation
    is_close = all(fast[score] >= best[score] - light.most_loss for score in ("weed_iou", "weeds_found"))
    return is_close and not card.partly_labelled


def _with_light(card: Card, architecture: Architecture) -> Card:
    fast = Network(architecture=networks.checked(architecture))
    return card.model_copy(update={"networks": {"best": card.networks["best"], "fast": fast}})


def _train_tiny(job: Job[SegmenterRecipe], full: SavedModel, tiny: TinySettings, folder: Path, logger: Logger) -> Card:
    """Train on the labels alone: a teacher's pass would take twice as long as the step itself."""
    card = _with_light(full.card, Architecture(kind="tiny", stride=4 if full.card.image_side >= SMALL_IMAGE else 2))
    torch.manual_seed(job.seed)
    network, objective = networks.build(card, "fast"), objective_for(job, card, job.seed + 1)
    settings = job.recipe.training.model_copy(update={"rate": tiny.rate, "patience": None, "frozen_norms": False})
    progress = fit_network(job, network, objective, settings, "tiny", logger, tiny.steps, tiny.share)
    return finish(network, progress, objective, "fast", folder).card


def _distil(job: Job[SegmenterRecipe], full: SavedModel, light: LightSettings, folder: Path, logger: Logger) -> Card:
    """Train a slimmer form of the full network, from its weights, on the labels and on its answers."""
    card = _with_light(full.card, full.card.networks["best"].architecture.model_copy(update=light.network))
    torch.manual_seed(job.seed)
    teacher, student = networks.load(full, "best"), networks.build(card, "fast", job.recipe.training.pretrained)
    networks.load_matching_weights(student, teacher.state_dict())
    objective = objective_for(job, card, job.seed + 1, teacher)
    progress = fit_network(job, student, objective, job.recipe.training, "fast", logger, light.share)
    return finish(student, progress, objective, "fast", folder).card
