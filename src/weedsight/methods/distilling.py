"""Distilling teaches a light network from a full one, for mapping at speed."""

import shutil
from pathlib import Path

import torch

from weedsight.core.card import Network, SavedModel
from weedsight.engine.job import Job
from weedsight.engine.settings import Logger
from weedsight.models import networks
from weedsight.tasks.segmentation.recipe import SegmenterRecipe
from weedsight.tasks.segmentation.training import fit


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
    card = fit(job, card, student, full, folder, logger).card
    fast = card.networks["fast"].validation
    as_well = all(fast[score] >= best.validation[score] - light.most_loss for score in ("weed_iou", "weeds_found"))
    as_well &= not card.partly_labelled  # Their few weeds cannot show it.
    card.model_copy(update={"fast_finds_as_well": as_well}).write(folder)
