"""A field's network is trained on the labels that the field gave itself. It is scored on none of them."""

import math
from pathlib import Path

import numpy as np

from weedsight.core.card import Architecture, Network, SavedModel
from weedsight.core.hardware import give_back_memory
from weedsight.data.model_images import ModelImages
from weedsight.engine.fitting import fit_network, save_model, start_network
from weedsight.engine.holdout import empty_holdout
from weedsight.engine.job import Job
from weedsight.engine.planning import first_card, with_field_traits
from weedsight.engine.settings import Logger
from weedsight.models.base import Segmenter
from weedsight.scouting.adapting import knows_no_more
from weedsight.scouting.recipe import ScoutRecipe
from weedsight.scouting.tiles import stride_for
from weedsight.tasks.segmentation.objective import SegmentationObjective

AGAIN = 0.3
"""Going on from the same flight's own model takes this share of the steps, and of the learning rate."""


class SelfTaught(SegmentationObjective):
    """There is no truth to validate on, so the last weights are kept. The sample is small enough to hold in memory."""

    def __init__(self, images: ModelImages, recipe: ScoutRecipe, seed: int) -> None:
        super().__init__(images, images, recipe, seed)
        self.sampler.images = [tuple(map(np.array, images[index])) for index in range(len(images))]

    def validate(self, network: Segmenter) -> dict[str, float]:
        return {}


def teach(job: Job[ScoutRecipe], folder: Path, logger: Logger) -> SavedModel:
    """Train a network on a field's own labels, from the job's base or else from nothing."""
    about, recipe = job.manifest.about, job.recipe
    stride = stride_for(about.pixel_size or 1)
    architecture = (
        Architecture(**{"stride": stride} | recipe.network.model_dump())
        if recipe.network.kind == "tiny"
        else recipe.network
    )
    card = first_card(job.manifest, Network(architecture=architecture), recipe, job.base, taught_by=about.taught_by)
    card = with_field_traits(card, job.manifest.where(~job.manifest.table["digest"].duplicated()), job.base)
    recipe = recipe.model_copy(update={"crop": recipe.crop * stride // 2})
    training = recipe.training
    if job.base and job.base.card.taught_by and job.base.card.sources[0] == about.source and training.steps:
        shorter = {"steps": math.ceil(training.steps * AGAIN), "rate": training.rate * AGAIN}
        training = training.model_copy(update=shorter)
    elif job.base and not knows_no_more(job.base.card, about.source):
        training = training.model_copy(update={"rate": recipe.base_rate, "encoder_rate": None, "frozen_norms": True})
    network = start_network(job, card, training.pretrained)
    progress = fit_network(
        job, network, SelfTaught(ModelImages(job.manifest, card), recipe, job.seed), training, "best", logger
    )
    give_back_memory()  # The same process goes on to map.
    return save_model(network, progress, empty_holdout(), card, folder)
