"""A classifier is planned, trained, calibrated and saved into a model folder here."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import minimize_scalar
from torch import Tensor

from weedsight.core.card import Card, Network, SavedModel
from weedsight.core.classes import weed_indices
from weedsight.core.hardware import autocast
from weedsight.data.imagery.photos import squared
from weedsight.data.model_images import ModelImages
from weedsight.data.sampling.augment import as_images
from weedsight.data.sampling.crops import epoch_indices
from weedsight.data.sampling.plants import PlantCrops
from weedsight.data.sources.manifest import Manifest
from weedsight.engine.fitting import SampledObjective, fit_network, save_model, start_network
from weedsight.engine.holdout import empty_holdout
from weedsight.engine.job import Job
from weedsight.engine.planning import first_card
from weedsight.engine.settings import Logger
from weedsight.engine.torch_runtime import TorchRuntime
from weedsight.engine.trainer import Batch
from weedsight.errors import DataError
from weedsight.metrics.classification import confusion_matrix, f1_scores, weeds_found
from weedsight.models.base import Classifier
from weedsight.models.timm import has_fixed_input_size
from weedsight.tasks.classification.predictor import ClassificationPredictor
from weedsight.tasks.classification.recipe import ClassifierRecipe

TYPICAL_FROM, FALSE_UNKNOWNS = 40, 0.03
"""A class's typical features come from about this many plants. This share of validation plants may be "unknown"."""


class ClassificationObjective(SampledObjective):
    def __init__(self, train: ModelImages, val: ModelImages, recipe: ClassifierRecipe, seed: int) -> None:
        super().__init__(train.card, val, recipe, seed)
        self.train, self.side, self.truth = train, self.card.resize or recipe.resize, val.tags() - 1
        labels = train.tags() - 1
        self.sampler = PlantCrops(train.pixels, labels, self.side, self.card.keep_shape, recipe.balance, recipe.augment)
        self.steps_per_epoch = len(train) / self.batch

    def loss(self, network: Classifier, batch: Batch) -> Tensor:
        return F.cross_entropy(network(batch[0]), batch[1], label_smoothing=self.recipe.smoothing)

    def validate(self, network: Classifier) -> dict[str, float]:
        predictor = ClassificationPredictor(TorchRuntime(network, self.card), self.card, flips=False)
        return self.scores(predictor(self.val.all_pixels()).probabilities)

    def scores(self, probabilities: np.ndarray) -> dict[str, float]:
        predicted = probabilities.argmax(1)
        confusion = confusion_matrix(self.truth, predicted, len(self.card.classes))
        found = weeds_found(self.truth, predicted, weed_indices(self.card.classes))
        return {
            "macro_f1": float(f1_scores(confusion)[confusion.any(1)].mean()),
            "accuracy": float((predicted == self.truth).mean()),
            "cross_entropy": _cross_entropy(probabilities, self.truth),
            "weeds_found": 1.0 if found is None else found,
        }

    def typical_features(self, network: Classifier) -> Tensor:
        """Return each class's mean feature direction, from training plants."""
        labels, device = self.sampler.labels, network.mean.device
        count = min(TYPICAL_FROM * len(self.card.classes), len(labels))
        chosen = np.array(epoch_indices(1 / np.bincount(labels)[labels], 0, count, 0))
        total = torch.zeros_like(network.typical)
        for part in np.array_split(chosen, -(-count // 16)):
            pixels = np.stack([squared(self.train.pixels(index), self.side, self.card.keep_shape) for index in part])
            with torch.no_grad(), autocast(device):
                features = network.features(as_images(torch.tensor(pixels, device=device), self.card.bands))
            total.index_add_(0, torch.tensor(labels[part], device=device), F.normalize(features.float()))
        return F.normalize(total)


def plan(plants: Manifest, recipe: ClassifierRecipe, base: SavedModel | None) -> Card:
    architecture, arguments = recipe.network, recipe.network.arguments
    if architecture.kind == "timm" and has_fixed_input_size(arguments["encoder"]):
        options = {"img_size": recipe.resize} | (arguments.get("encoder_options") or {})
        architecture = architecture.model_copy(update={"encoder_options": options})
    network = Network(architecture=architecture, flips=recipe.flips)
    return first_card(plants, network, recipe, base, keep_shape=recipe.keep_shape)


def train(job: Job[ClassifierRecipe], folder: Path, logger: Logger) -> SavedModel:
    recipe, card = job.recipe, plan(job.manifest, job.recipe, job.base)
    train_set, val_set = (ModelImages(job.manifest.part(split), card) for split in ("train", "val"))
    if len(seen := set(train_set.tags())) < 2:
        only = card.classes[seen.pop() - 1].name
        raise DataError(f"A classifier needs two classes or more, but there is only {only}.")
    network = start_network(job, card, recipe.training.pretrained)
    objective = ClassificationObjective(train_set, val_set, recipe, job.seed)
    network.temperature.fill_(1)
    progress = fit_network(job, network, objective, recipe.training, "classifier", logger)

    network.typical.copy_(objective.typical_features(network.eval()))
    predicted = ClassificationPredictor(TorchRuntime(network, card), card)(val_set.all_pixels())
    network.temperature.fill_(best_temperature(predicted.probabilities, objective.truth))
    scores = objective.scores(predicted.probabilities)
    threshold = float(np.quantile(predicted.strangeness, 1 - FALSE_UNKNOWNS, method="higher"))
    validation = {key: scores[key] for key in ("macro_f1", "accuracy", "weeds_found")}
    weeds = int(np.isin(val_set.tags(), weed_indices(card.classes)).sum())
    card = card.with_network("best", threshold=threshold, validation=validation, validation_weeds=weeds)
    return save_model(network, progress, empty_holdout(), card, folder)


def best_temperature(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """Fit temperature scaling. One imagined mistake stops a small validation set with none from demanding certainty."""

    def loss(temperature: float) -> float:
        tempered = probabilities.astype(float).clip(min=1e-12) ** (1 / temperature)
        tempered /= tempered.sum(1, keepdims=True)
        return _cross_entropy(tempered, truth) - np.log(1 - tempered.max(1) + 1e-12).mean() / len(truth)

    return float(minimize_scalar(loss, bounds=(0.25, 8)).x)


def _cross_entropy(probabilities: np.ndarray, truth: np.ndarray) -> float:
    return float(-np.log(probabilities[np.arange(len(truth)), truth].clip(min=1e-12)).mean())
