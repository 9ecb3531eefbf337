"""The task of classifying, and training a classifier into a model folder."""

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
from weedsight.engine.fitting import SampledObjective, fit_network, save_network, start_network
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
        self.card, self.train, self.val, self.recipe, self.seed = train.card, train, val, recipe, seed
        self.side, self.truth = self.card.resize or recipe.resize, val.tags() - 1
        self.sampler = PlantCrops(
            train.pixels, train.tags() - 1, self.side, self.card.keep_shape, recipe.balance, recipe.augment
        )
        self.steps_per_epoch = len(train) / recipe.training.batch

    def loss(self, network: Classifier, batch: Batch) -> Tensor:
        return F.cross_entropy(network(batch[0]), batch[1], label_smoothing=self.recipe.smoothing)

    def validate(self, network: Classifier) -> dict[str, float]:
        return self.scores(
            ClassificationPredictor(TorchRuntime(network, self.card), self.card, flips=False)(
                self.val.all_pixels()
            ).probabilities
        )

    def scores(self, probabilities: np.ndarray) -> dict[str, float]:
        named = probabilities.argmax(1)
        confusion = confusion_matrix(self.truth, named, len(self.card.classes))
        found = weeds_found(self.truth, named, weed_indices(self.card.classes))
        return {
            "macro_f1": float(f1_scores(confusion)[confusion.any(1)].mean()),
            "accuracy": float((named == self.truth).mean()),
            "cross_entropy": _cross_entropy(probabilities, self.truth),
            "weeds_found": 1.0 if found is None else found,
        }

    def typical_features(self, network: Classifier) -> Tensor:
        """Each class's mean direction, from training plants."""
        labels, device = self.sampler.labels, network.mean.device
        count = min(TYPICAL_FROM * len(self.card.classes), len(labels))
        chosen, total = (
            np.array(epoch_indices(1 / np.bincount(labels)[labels], 0, count, 0)),
            torch.zeros_like(network.typical),
        )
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
        raise DataError(
            f"A classifier needs two classes or more, but there is only {card.classes[seen.pop() - 1].name}."
        )
    network, objective = (
        start_network(job, card, recipe.training.pretrained),
        ClassificationObjective(train_set, val_set, recipe, job.seed),
    )
    network.temperature.fill_(1)
    progress = fit_network(job, network, objective, recipe.training, "classifier", logger)

    network.typical.copy_(objective.typical_features(network.eval()))
    names = ClassificationPredictor(TorchRuntime(network, card), card)(val_set.all_pixels())
    network.temperature.fill_(best_temperature(names.probabilities, objective.truth))
    scores = objective.scores(names.probabilities)
    card = card.with_network(
        "best",
        threshold=float(np.quantile(names.strangeness, 1 - FALSE_UNKNOWNS, method="higher")),
        validation={key: scores[key] for key in ("macro_f1", "accuracy", "weeds_found")},
        validation_weeds=int(np.isin(val_set.tags(), weed_indices(card.classes)).sum()),
    )
    model = SavedModel(folder, card, str(folder))
    save_network(network, progress, model, "best")
    empty_holdout().to_parquet(model.holdout("best"))
    card.write(folder)
    return model


def best_temperature(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """One imagined mistake keeps a small validation set with none from asking for certainty."""

    def surprise(temperature: float) -> float:
        tempered = probabilities.astype(float).clip(min=1e-12) ** (1 / temperature)
        tempered /= tempered.sum(1, keepdims=True)
        return _cross_entropy(tempered, truth) - np.log(1 - tempered.max(1) + 1e-12).mean() / len(truth)

    return float(minimize_scalar(surprise, bounds=(0.25, 8)).x)


def _cross_entropy(probabilities: np.ndarray, truth: np.ndarray) -> float:
    return float(-np.log(probabilities[np.arange(len(truth)), truth].clip(min=1e-12)).mean())
