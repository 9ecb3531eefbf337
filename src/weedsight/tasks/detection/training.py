"""A detector is trained, given its second stage and saved into a model folder here."""

import math
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from weedsight.core.card import GRID, Network, SavedModel
from weedsight.core.classes import weed_indices
from weedsight.data.model_images import ModelImages
from weedsight.data.sampling.boxes import BoxCrops
from weedsight.engine.fitting import SampledObjective, fit_network, save_model, start_network
from weedsight.engine.holdout import POINTS_PER_WEED, HeldOutImage, holdout_table
from weedsight.engine.job import Job
from weedsight.engine.planning import first_card, with_field_traits
from weedsight.engine.settings import Logger
from weedsight.engine.torch_runtime import TorchRuntime
from weedsight.engine.trainer import Batch
from weedsight.metrics.detection import best_threshold, coco_scores
from weedsight.models.base import Detector, Targets
from weedsight.tasks.classification.predictor import ClassificationPredictor
from weedsight.tasks.detection.predictor import DetectionPredictor
from weedsight.tasks.detection.recipe import DetectorRecipe
from weedsight.tasks.detection.scoring import box_scores, detections
from weedsight.tasks.loading import in_pytorch

MOST_VALIDATION_PIXELS, KEPT_SCORES = 30e6, ("map", "map50", "weeds_found")


class DetectionObjective(SampledObjective):
    def __init__(self, train: ModelImages, val: ModelImages, recipe: DetectorRecipe, seed: int) -> None:
        every = math.ceil(val.counts().sum() / MOST_VALIDATION_PIXELS)
        val = ModelImages(val.manifest.where(np.arange(len(val)) % every == 0), train.card)
        super().__init__(train.card, val, recipe, seed)
        resize, most = self.card.resize, self.card.networks["best"].architecture.arguments.get("queries")
        side = resize or min(recipe.crop, math.ceil(self.card.image_side / GRID) * GRID)
        self.sampler = BoxCrops(train, side, bool(resize), most, recipe.augment)
        self.steps_per_epoch = (len(train) if resize else train.epoch_pixels() / side**2) / self.batch

    def loss(self, network: Detector, batch: Batch) -> Tensor:
        images, corners, classes, unknown = batch
        found = network(images)
        with torch.autocast(images.device.type, enabled=False):
            return network.loss(found, Targets(corners, classes), unknown)

    def validate(self, network: Detector) -> dict[str, float]:
        predictor = DetectionPredictor(TorchRuntime(network, self.card), self.card)
        scores = coco_scores(*detections(self.val, predictor), self.card.classes)
        return {name: scores[name] or 0 for name in ("map", "map50")}


def train(job: Job[DetectorRecipe], folder: Path, logger: Logger, classifiers: Sequence[SavedModel] = ()) -> SavedModel:
    """Train a detector. `classifiers` are its second stage if the recipe says so, or leaves that open and it helps.

    They are the full one, and may begin with a small one.
    """
    recipe = job.recipe
    card = first_card(job.manifest, Network(architecture=recipe.network), recipe, job.base)
    card = with_field_traits(card, job.manifest, job.base)
    network = start_network(job, card, recipe.training.pretrained)
    train_set, val_set = (ModelImages(job.manifest.part(split), card) for split in ("train", "val"))
    objective = DetectionObjective(train_set, val_set, recipe, job.seed)
    progress = fit_network(job, network, objective, recipe.training, "detector", logger)

    runtime = TorchRuntime(network, card)
    labelled, found = detections(val_set, DetectionPredictor(runtime, card))
    if classifiers and recipe.second_stage is not False:
        second_stage = [ClassificationPredictor(in_pytorch(one).runtime, one.card, flips=False) for one in classifiers]
        _, classified = detections(val_set, DetectionPredictor(runtime, card, second_stage))
        alone, both = (coco_scores(labelled, boxes, card.classes)["map"] or 0 for boxes in (found, classified))
        if recipe.second_stage or both > alone + recipe.second_stage_gain:
            card, found = card.model_copy(update={"second_stage": True}), classified
    card = card.with_network("best", threshold=best_threshold(labelled, found, weed_indices(card.classes)))
    scores = box_scores(labelled, found, predictor := DetectionPredictor(runtime, card))
    validation = {key: scores[key] for key in KEPT_SCORES if scores[key] is not None}
    card = card.with_network("best", validation=validation, validation_weeds=scores["weed_plants"])

    def weeds_of(image: int, rng: np.random.Generator) -> HeldOutImage:
        weeds = labelled[image].where(np.isin(labelled[image].classes, predictor.weeds) & ~labelled[image].difficult)
        points = [rng.uniform(box[:2], box[2:], (POINTS_PER_WEED, 2)) for box in weeds.corners]
        return HeldOutImage(zip(weeds.classes.tolist(), points, strict=True), predictor.plants(found[image]))

    model = save_model(network, progress, holdout_table(val_set, weeds_of), card, folder)
    if card.second_stage:
        places = model.second_stage_folder, model.small_classifier_folder
        for classifier, place in zip(reversed(classifiers), places, strict=False):
            shutil.copytree(classifier.folder, place)
    return model
